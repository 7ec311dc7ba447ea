"""The judge checks problems through its workers, and keeps the findings of each version."""

from tests.support.checks import ACCEPTS_ANYTHING, SOUND, once_checked
from tests.support.problems import write_problem
from tests.support.stack import eventually
from tests.support.tasks import write_task


def test_void_problem_is_named_to_all_explained_to_operators_and_sound_once_mended(stack, agent, http, tmp_path):
    problem_id = stack.load(write_problem(tmp_path / "lenient", files={"chk.cc": ACCEPTS_ANYTHING}))
    assert agent.problem(problem_id).check_state == "unchecked"
    assert http.post(f"/api/v1/problems/{problem_id}/-/check").status_code == 403
    assert stack.cli("problems", "recheck", "lenient").returncode == 0
    assert once_checked(stack, problem_id) == {("broken", "empty_output_scores", True)}
    assert f"void    {problem_id}: empty output scores 100" in stack.cli("problems", "findings", "lenient").stdout
    assert not list(stack.admin.submissions(problem=problem_id))

    assert [finding.voids_scores for finding in agent.problem(problem_id).findings] == [True]
    assert "empty" not in http.get(f"/api/v1/problems/{problem_id}").text
    (listed,) = [problem for problem in agent.problems() if problem.id == problem_id]
    assert listed == agent.problem(problem_id)

    stack.load(write_problem(tmp_path / "lenient"))
    assert agent.problem(problem_id).findings == []
    stack.admin.check_problem(problem_id)
    assert once_checked(stack, problem_id) == SOUND
    stack.load(write_problem(tmp_path / "lenient", files={"chk.cc": ACCEPTS_ANYTHING}))
    assert once_checked(stack, problem_id) == {("broken", "empty_output_scores", True)}


def test_checker_that_does_not_compile_voids_scores(stack, new_problem):
    problem_id = new_problem(files={"chk.cc": "?"})
    stack.admin.check_problem(problem_id)
    assert once_checked(stack, problem_id) == {("broken", "does_not_build", True)}


def test_check_that_needs_a_missing_image_waits_and_tells_only_operators_why(stack, agent, tmp_path):
    problem_id = stack.load(write_task(tmp_path / "imageless", "runtime: {docker: {image: lab/private}}\n"))
    stack.admin.check_problem(problem_id)
    eventually(lambda: "lab/private" in stack.admin.problem(problem_id).check_message)
    seen = agent.problem(problem_id)
    assert (seen.check_state, seen.check_message, seen.findings) == ("waiting", "", [])


def test_unknown_problem_cannot_be_checked(stack):
    assert stack.http(stack.token).post("/api/v1/problems/algorithmic/nothing/-/check").status_code == 404
