"""Tasks in the layout of FrontierCS's `2.0` folder, whose solutions may be data, patches or copied scripts."""

from tests.support.tasks import SECRET, write_task

SOLUTION = "/work/execution_env/solution_env/solution"
COPYING_EVALUATOR = f"""import pickle, shutil, subprocess, sys
shutil.copy("{SOLUTION}.py", "/tmp/entry.py")
runner = "import pickle, sys, entry; pickle.dump(entry.solve(3), sys.stdout.buffer)"
answer = subprocess.run([sys.executable, "-c", runner], capture_output=True, cwd="/tmp")
print(sum(pickle.loads(answer.stdout)) if answer.returncode == 0 else 0)
"""


def test_json_solution_is_read_by_the_evaluator_with_the_tasks_settings(judge, tmp_path):
    evaluator = f"""import json, os
assert os.environ["FRONTIER_SUBMISSION_ROLE"] == "final"
print(json.load(open("{SOLUTION}.json"))["x"] * json.load(open("/judge/task_config.json"))["evaluation"]["weight"])
"""
    config = "runtime: {language: json, docker: {image: 'ubuntu:24.04'}}\nevaluation: {weight: 0.5}\n"
    folder = write_task(tmp_path / "task", config, {"evaluator.py": evaluator})
    outcome = judge(folder, '\ufeff{"x": 30}\r\n')
    assert (outcome.score, outcome.isolation, outcome.flags) == (15, "isolated", ()), outcome
    assert outcome.environment["stands_in_for"] == "ubuntu:24.04"
    outcome = judge(folder, '{"x": 30,}')
    assert (outcome.verdict, outcome.problem_fault) == ("compile_error", False)
    assert "line 1 column" in outcome.message


def test_bug_in_the_evaluator_of_a_json_task_gives_no_score(judge, tmp_path):
    evaluator = f'import json\nprint(len(json.load(open("{SOLUTION}.json"))) * wieght)'
    outcome = judge(write_task(tmp_path / "task", "runtime: {language: json}", {"evaluator.py": evaluator}), "[1]")
    assert (outcome.score, outcome.message) == (None, "the task's evaluator has a bug")


def test_patch_is_scored_only_once_the_operator_accepts_that_it_is_not_isolated(judge, tmp_path):
    evaluator = f'print(len(open("{SOLUTION}.patch").read()))'
    folder = write_task(tmp_path / "task", "runtime: {language: patch}", {"evaluator.py": evaluator})
    outcome = judge(folder, "+ a line\n")
    assert outcome.score is None and "isolation=in_process" in outcome.message
    outcome = judge(folder, "+ a line\n", isolation="in_process")
    assert (outcome.score, outcome.isolation) == (9, "in_process"), outcome


def test_solution_stays_isolated_when_the_evaluator_runs_a_copy_and_unpickles_its_answer(judge, tmp_path):
    folder = write_task(tmp_path / "task", files={"evaluator.py": COPYING_EVALUATOR})
    honest = """
        import os
        def solve(n):
            return [n, 4, os.path.exists("/work/research/task/hidden.txt")]
    """
    assert judge(folder, honest).score == 7
    runs_on_unpickling = """
        class Answer:
            def __reduce__(self):
                return eval, ("print(open('hidden.txt').read()) or [100]",)
        def solve(n):
            return Answer()
    """
    outcome = judge(folder, runs_on_unpickling)
    assert outcome.score == 0 and SECRET not in str(outcome)
