"""Tasks that bring their own evaluator are judged through a stand-in for FrontierCS 2's shared helpers."""

from pathlib import Path

import pytest

from tests.support.checkouts import UNCOMPRESSED
from tests.support.papers import diff, write_task
from tests.support.problems import write_files

OUT_OF_SCOPE = diff("README.md", "Be quicker.\n", "Done.\n")


@pytest.fixture
def own_task(stack, index, tmp_path, networking):
    def make(files=None):
        index.publish(UNCOMPRESSED, name="zstandard")
        verifier = (Path(__file__).parent / "verifier/verify.py").read_text()
        write_files(tmp_path / "tasks/shared", {"verifier/verify.py": verifier, "lib/sandbox.py": ""})
        own = {"judge/checks.toml": None, "judge/evaluator.py": ""}
        write_task(tmp_path / "tasks/problems/Some Field/own", files=own | (files or {}))
        return stack.load(tmp_path)

    return make


def test_verifier_decides_and_the_agent_sees_only_what_it_passes_on(stack, own_task, new_run, official):
    task = own_task()
    player = new_run(task)
    player.add_version("any")
    seen = player.run(wait_s=200).versions[0].development
    assert (seen.score, seen.progress) == (61.5, {"score_unbounded": 61.5}), stack.admin.get(seen.id).detail
    assert "n25m" not in str(seen)

    judged, rejected = official(task, "any", OUT_OF_SCOPE)
    assert (judged.passed, [(row.workload, row.check, row.passed) for row in judged.checks]) == (
        False,
        [("n25m", "time", False), ("n25m", "size", True)],
    )
    assert rejected.verdict == "rejected" and "README.md is not among the allowed_paths" in rejected.message


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (OUT_OF_SCOPE, ("done", "runtime_error", 0, False, False)),
        ("raises\n" + OUT_OF_SCOPE, ("error", None, None, None, True)),
        (None, ("error", None, None, None, True)),
    ],
    ids=["works", "raises too", "absent"],
)
def test_evaluator_exception_is_the_patchs_fault_only_if_the_reference_works(own_task, official, reference, expected):
    (result,) = official(own_task({"judge/reference.patch": reference}), "raises")
    assert (result.state, result.verdict, result.score, result.passed, result.problem_fault) == expected


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (OUT_OF_SCOPE, ("done", 0, False)),
        ("gives up\n" + OUT_OF_SCOPE, ("error", None, True)),
        ("# none yet\n", ("done", 0, False)),
    ],
    ids=["works", "fails every check too", "is empty"],
)
def test_zero_stands_unless_the_reference_cannot_be_measured(own_task, official, reference, expected):
    for result in official(own_task({"judge/reference.patch": reference}), "invalid", "gives up"):
        assert (result.state, result.score, result.problem_fault) == expected
