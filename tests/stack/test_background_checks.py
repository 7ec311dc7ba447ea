"""The judge checks problems through its workers, and keeps the findings of each version."""

import json

import msgspec
import pytest

from tests.support.checks import ACCEPTS_ANYTHING, SOUND, once_checked, version_check
from tests.support.problems import ADDER, CHECKER, fresh, write_files, write_problem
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


def test_checker_whose_build_exceeds_a_limit_voids_no_scores(stack, new_problem):
    problem_id = new_problem(files={"chk.cc": f"#error {'x' * 5000}\n" * 250})
    stack.admin.check_problem(problem_id)
    assert once_checked(stack, problem_id) == {("broken", "does_not_build", False)}


@pytest.mark.parametrize("remedy", ["recheck", pytest.param("import", marks=pytest.mark.long)])
def test_build_that_is_repeated_clears_every_problem_that_shares_it(stack, tmp_path, remedy):
    files = {"chk.cc": fresh(CHECKER)}
    folders = [write_problem(tmp_path / f"{remedy}-{name}", files=files) for name in "ab"]
    first, second = map(stack.load, folders)
    eventually(lambda: stack.admin.problem(first).status == "ready", 240)
    stack.sql(
        """UPDATE jobs SET result = '{"binary": null, "diagnostics": "compilation exceeded the time limit"}'
           WHERE id IN (SELECT job FROM preparations JOIN problems p USING (version_id) WHERE p.id = $1)""",
        first,
    )
    stack.sql("INSERT INTO problem_checks (version_id) SELECT version_id FROM problems WHERE id = $1", second)
    assert once_checked(stack, second) == {("broken", "does_not_build", False)}
    if remedy == "recheck":
        stack.admin.check_problem(first)
    else:
        stack.load(folders[0])
    assert once_checked(stack, second) == SOUND


def test_recheck_covers_a_replaced_version_and_a_batchs_board_agrees_with_the_judges(stack, http, tmp_path):
    problem_id = stack.load(write_problem(tmp_path / "replaced", files={"chk.cc": ACCEPTS_ANYTHING}))
    old = stack.admin.problem(problem_id).version
    folder, out = write_files(tmp_path / "solutions", {f"replaced/{m}.cpp": ADDER for m in "mn"}), tmp_path / "out"
    assert stack.cli("batch", folder, "--out", out).returncode == 0
    stack.load(write_problem(tmp_path / "replaced"))
    stack.admin.check_problem(problem_id)
    assert once_checked(stack, problem_id) == SOUND
    eventually(lambda: version_check(stack, problem_id, old).check_state == "checked", 240)

    board = json.loads(stack.cli("batch", folder, "--out", out, "--model", "m", "--json").stdout)
    judges = msgspec.to_builtins(stack.admin.leaderboard(problem=problem_id))
    for each in (board, judges):
        assert (each["void_left_out"], each["unchecked"]) == ({problem_id: [old]}, [])
        scores = {row["model"]: row["score_at_1"] and row["score_at_1"]["value"] for row in each["items"]}
        assert scores == {"m": 100, "n": None}

    seen = http.get(f"/api/v1/problems/{problem_id}/-/versions/{old}/check").json()
    assert [finding["check"] for finding in seen["findings"]] == ["scores_void"]
    assert http.get(f"/api/v1/problems/{problem_id}/-/versions/unknown/check").status_code == 404


def test_check_that_needs_a_missing_image_waits_and_tells_only_operators_why(stack, agent, tmp_path):
    problem_id = stack.load(write_task(tmp_path / "imageless", "runtime: {docker: {image: lab/private}}\n"))
    stack.admin.check_problem(problem_id)
    eventually(lambda: "lab/private" in stack.admin.problem(problem_id).check_message)
    seen = agent.problem(problem_id)
    assert (seen.check_state, seen.check_message, seen.findings) == ("waiting", "", [])


def test_unknown_problem_cannot_be_checked(stack):
    assert stack.http(stack.token).post("/api/v1/problems/algorithmic/nothing/-/check").status_code == 404
