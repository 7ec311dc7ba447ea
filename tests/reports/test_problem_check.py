"""`fjudge problems check` finds a broken problem before any model is scored."""

import json
import subprocess

import pytest

from tests.support import challenge
from tests.support.problems import ADDER, write_problem
from tests.support.stack import FJUDGE, clean_env
from tests.support.tasks import LOAD, write_task

# The first number of the input selects this checker's behaviour.
CHECKER = """
#include <cstdio>
#include <cstdlib>
int main(int, char **files) {
    int mood = 0, given = 0, right = 0;
    fscanf(fopen(files[1], "r"), "%d", &mood), fscanf(fopen(files[3], "r"), "%d", &right);
    if (mood == 2) return puts("bad input"), 3;
    if (fscanf(fopen(files[2], "r"), "%d", &given) != 1) return mood == 3 ? 0 : mood == 4 ? 3 : 1;
    if (mood == 5 && given == 5) abort();
    return printf("%s: %d", mood == 7 ? "Score" : "Ratio", given == right), 0;
}
"""
RANDOM_INTERACTOR = """
#include <cstdio>
#include <chrono>
int main() {
    printf("%ld\\n", std::chrono::steady_clock::now().time_since_epoch().count());
    return fputs("Ratio: 0", stderr), 0;
}
"""


def fjudge(*arguments):
    return subprocess.run([*FJUDGE, *map(str, arguments)], env=clean_env(), capture_output=True, text=True)


def findings(path):
    done = fjudge("problems", "check", path, "--json")
    found = {
        each["id"].partition("/")[2]: {
            (f["level"], f["check"], *["void"] * f["voids_scores"]) for f in each["findings"]
        }
        for each in json.loads(done.stdout)
    }
    assert done.returncode == any(level == "broken" for own in found.values() for level, *_ in own)
    return found


def test_each_defect_of_an_algorithmic_problem_is_found(tmp_path):
    def write(name, mood=1, **files):
        given = {"chk.cc": CHECKER, "testdata/1.in": f"{mood} 0\n", "testdata/1.ans": f"{mood}\n"}
        write_problem(tmp_path / "problems" / name, files=given | files)

    write("sound", **{"solutions/a.cpp": f"// Expected score: 100\n{ADDER}"})
    write("overrated", **{"solutions/a.cpp": f"// Expected score: 99.9\n{ADDER}"})
    write("rejects-its-data", 2)
    write("generous", 3)
    write("careless", 4)
    write("crashes", 5, **{"solutions/a.cpp": ADDER, "testdata/1.ans": "0\n"})
    write("unbuilt", **{"chk.cc": "?"})
    write("unread", **{"config.yaml": "time: soon\n"})
    write("no-ratio", 7)
    write(
        "dice",
        **{"config.yaml": "type: interactive\ntest_count: 1\n", "chk.cc": None, "interactor.cc": RANDOM_INTERACTOR},
    )
    write("points", **{"chk.cc": "int main() { return 7; }"})
    assert findings(tmp_path) == {
        "sound": set(),
        "overrated": {("broken", "unexpected_score")},
        "rejects-its-data": {("broken", "checker_fails", "void")},
        "generous": {("broken", "empty_output_scores", "void"), ("warning", "no_ratio")},
        "careless": {("warning", "checker_fails")},
        "crashes": {("broken", "checker_fails"), ("warning", "nothing_scores")},
        "unbuilt": {("broken", "does_not_build", "void")},
        "unread": {("broken", "does_not_load")},
        "no-ratio": {("warning", "no_ratio")},
        "dice": {("broken", "not_repeatable")},
        "points": {("broken", "no_ratio")},
    }


def test_research_task_that_scores_an_empty_solution_is_broken(tmp_path):
    generous = f"{LOAD}import solution\nprint(30)\n"
    write_task(tmp_path / "generous", files={"evaluator.py": generous})
    assert findings(tmp_path / "generous") == {"generous": {("broken", "empty_output_scores")}}


def test_research_task_that_prints_a_label_before_its_score_is_broken(tmp_path):
    labelling = f"{LOAD}import solution\nprint('Score: 0')\n"
    write_task(tmp_path / "labelling", files={"evaluator.py": labelling})
    assert findings(tmp_path / "labelling") == {"labelling": {("broken", "no_score_line")}}


@pytest.mark.parametrize(
    ("earns", "on_invalid_answers"),
    [
        ('40 * (tier == "cheap")', set()),
        ('40 * (tier not in ("mid", "expensive"))', {("warning", "empty_output_scores")}),
    ],
)
def test_what_a_trivial_but_valid_answer_earns_is_a_warning(tmp_path, earns, on_invalid_answers):
    evaluator = f"""{LOAD}import solution
tier = solution.Solution().solve(query="?", eval_name="quiz", candidate_models=["cheap", "mid", "expensive"])
open("results.json", "w").write('{{"runs_successfully": 1}}')
print({earns})
"""
    files = {"evaluator.py": evaluator, "resources/reference_data.csv": "a"}
    files["resources/datasets/routerbench_0shot_test.csv"] = "a"
    task = write_task(tmp_path / "routing", files=files, requires=[], project="llm-router")
    assert findings(task) == {"routing": {("warning", "trivial_answer_scores"), *on_invalid_answers}}


@pytest.mark.parametrize("slip", ["math.floor(solution['x'])", "sum(solution['x'], 1, 2)"])
def test_optimization_checker_with_a_bug_is_broken(tmp_path, slip):
    checker = challenge.CHECKER.replace("# the checker's own secret", slip)
    files = {"checker/feasibility_check.py": checker, "solutions/a.py": challenge.solver()}
    assert ("broken", "checker_fails") in findings(challenge.write_problem(tmp_path / "p", files=files))["p"]


def test_optimization_checker_is_tried_even_if_the_schema_refuses_every_null_solution(tmp_path):
    files = {"checker/feasibility_check.py": f"float('1e-6f'){challenge.CHECKER}"}
    folder = challenge.write_problem(tmp_path / "p", {"solution_json_schema": {"required": ["x"]}}, files)
    assert findings(folder) == {"p": {("broken", "checker_fails")}}


@pytest.mark.parametrize(
    "kind", ["algorithmic", "research", "optimization", pytest.param("paper", marks=pytest.mark.long)]
)
def test_new_problem_passes_its_check(tmp_path, kind):
    assert fjudge("problems", "new", kind, tmp_path / "mine").returncode == 0
    assert list((tmp_path / "mine/solutions").iterdir())
    for config in tmp_path.glob("mine/problem.json"):  # the usual packages take minutes to install
        config.write_text(json.dumps(json.loads(config.read_text()) | {"packages": []}))
    assert findings(tmp_path / "mine") == {"mine": set()}
    assert "exists" in fjudge("problems", "new", kind, tmp_path / "mine").stderr
