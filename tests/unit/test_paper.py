"""Paper tasks: metric checks, patch scopes, the order of executions and importing task folders."""

import stat
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from fjudge.errors import ProblemError
from fjudge.kinds.paper import importer, scoring
from fjudge.kinds.paper.spec import CheckSpec, Comparison, Scope
from fjudge.kinds.registry import find_problems
from fjudge.records import CheckResult, Outcome, Verdict
from fjudge_gpu_eval.paper import patch_in_jail, task_verifier, workloads
from tests.support.papers import TASK, write_task
from tests.support.problems import LFS_POINTER

FILE, PROGRAM, LINK = stat.S_IFREG, stat.S_IFREG | stat.S_IXUSR, stat.S_IFLNK
BEFORE = {"src/a.c": (FILE, b"old\nsystem()\n"), "src/fixed.c": (FILE, b""), "Makefile": (FILE, b"")}


@pytest.mark.parametrize(
    ("options", "candidate", "reference", "passes"),
    [
        ({"better": "lower"}, 5, 5, False),
        ({"better": "lower", "slack": 0}, 5, 5, True),
        ({"better": "higher"}, 5.001, 5, True),
        ({"better": "lower", "ratio": 0.96}, 2.4, 2.5, True),
        ({"better": "lower", "ratio": 0.96}, -97, -100, False),
        ({"better": "lower", "ratio": 0.96}, -104, -100, True),
        ({"better": "higher", "ratio": 1.1}, 10.9, 10, False),
        ({"better": "higher", "slack": 0.01}, 0.56, 0.57, True),
        ({"better": "lower", "slack": 0.005}, 0.1051, 0.1, False),
        ({"better": "lower", "slack": 9}, None, 1, False),
    ],
)
def test_check_compares_the_candidate_with_the_reference_using_ratio_and_slack(options, candidate, reference, passes):
    assert scoring.compare("w", CheckSpec(metric="m", **options), candidate, reference).passed == passes


def zero(metrics=None, passed=False, **fields):
    checks = (CheckResult(workload="w", check="time", passed=passed),)
    return Outcome(verdict=Verdict.WRONG_ANSWER, score=0.0, metrics=metrics or {}, checks=checks, **fields)


@pytest.mark.parametrize(
    ("reference", "zero_stands", "failure_is_zero"),
    [
        (Outcome(score=5.0), True, True),
        (zero(passed=True), True, True),
        (zero({"seconds": 2.5, "margin": 0}), True, True),
        (zero(notes=(scoring.EMPTY_REFERENCE,)), True, True),
        (Outcome(problem_fault=True, notes=(scoring.EMPTY_REFERENCE,)), True, False),
        (scoring.rejected_outcome("out_of_scope"), True, False),
        (scoring.rejected_outcome("malformed"), False, False),
        (zero({"beats_reference": 0, "reference_score": 0.0, "seconds": 0}), False, False),
        (zero({"reference_score": 86.9, "margin": -86.9}), False, False),
        (Outcome(problem_fault=True), False, False),
    ],
)
def test_only_the_reference_decides_whether_a_zero_stands(reference, zero_stands, failure_is_zero):
    given = {"reference": reference, "visible_metrics": ["seconds"]}
    for patch in (zero(), zero({"seconds": 9}, passed=True), scoring.failed_outcome(Verdict.RUNTIME_ERROR)):
        assert scoring.may_be_tasks_fault(patch)
        assert scoring.confirm_zero(patch, **given).score == (0 if zero_stands else None)
    assert scoring.score_evaluator_failure(Outcome(), **given).score == (0 if failure_is_zero else None)


async def test_reference_and_candidate_alternate_in_going_first():
    order = []

    class Recording(workloads.WorkloadRunner):
        async def _execute(self, side):
            order.append(side[0])

    declared = Comparison(run="", repeats=3, workloads=(), checks=())
    await Recording(None, declared, *[None] * 6, 999).run_repeats()
    assert "".join(order) == "rccrrc"


@pytest.mark.parametrize(
    ("changes", "options", "breach"),
    [
        ({"src/a.c": (FILE, b"system()\nnew\n"), "src/deep/b.c": (FILE, b"")}, {"forbidden_added": ("system",)}, None),
        ({"src/a.c": (FILE, b"system()\nsystem()\n")}, {"forbidden_added": ("system",)}, "content_policy: src/a.c"),
        ({}, {}, "empty: the patch changes no file"),
        ({"Makefile": (FILE, b"x")}, {}, "out_of_scope: Makefile is not among the allowed_paths: ./src/"),
        ({"src2/a.c": (FILE, b"x")}, {}, "out_of_scope: src2/a.c"),
        ({"src/fixed.c": (FILE, b"x")}, {"deny_paths": ("**/fix*.c",)}, "out_of_scope: src/fixed.c is among the deny"),
        ({"src/deep/b.c": (FILE, b"")}, {"allowed_paths": ("src/*.c",)}, "out_of_scope: src/deep/b.c"),
        ({"src/b.h": (FILE, b"")}, {"allowed_suffixes": (".c",)}, "out_of_scope: src/b.h has none of the allowed_suff"),
        (
            {"src/b.c": (FILE, b"")},
            {"allow_new_files": False},
            "out_of_scope: the patch adds src/b.c, and allow_new_files",
        ),
        ({"src/a.c": None}, {}, "out_of_scope: the patch deletes src/a.c, and allow_delete"),
        ({"src/a.c": None, "src/b.c": BEFORE["src/a.c"]}, {"allow_rename": True}, None),
        ({"src/a.c": (PROGRAM, b"")}, {}, "forbidden_file_type: the patch changes whether src/a.c is executable"),
        ({"src/b.c": (LINK, b"")}, {"allow_executable": True}, "forbidden_file_type: src/b.c is not a regular file"),
        ({"src/a.c": (FILE, b"four")}, {"max_file_bytes": 3}, "too_large: src/a.c has 4 bytes"),
        (
            {"src/b.c": (FILE, b""), "src/c.c": (FILE, b"")},
            {"max_changed_files": 1},
            "too_many_files: the patch changes 2",
        ),
        ({"src/a.c": (FILE, b"FORK")}, {"forbidden_content": ("^fork",), "ignore_case": True}, "content_policy"),
    ],
)
def test_scope_is_checked_on_the_patched_tree_and_a_violation_names_its_file_and_rule(changes, options, breach):
    scope = Scope(**{"max_bytes": 99, "allowed_paths": ("./src/",)} | options)
    after = {name: entry for name, entry in (BEFORE | changes).items() if entry}
    found = [": ".join(each) for each in patch_in_jail.violations(scope.rules(), b"", BEFORE, after)]
    assert found[0].startswith(breach) if breach else found == []


def test_binary_patch_is_rejected():
    scope, after = Scope(max_bytes=99, allowed_paths=("src/",)), BEFORE | {"src/b.c": (FILE, b"")}
    assert (
        next(patch_in_jail.violations(scope.rules(), b"diff\nGIT binary patch\n", BEFORE, after))[0]
        == "forbidden_file_type"
    )


def test_unknown_key_that_is_not_a_misspelling_is_a_warning(tmp_path):
    config = f"owner = 'me'\nversion = 'r1'\n{TASK.format(name='t', calls=1)}[verifier]\ndisk = 1\nworkspace_bytes = 1"
    warnings = importer.load("paper/t", write_task(tmp_path / "t", files={"task.toml": config}), ()).warnings
    assert [each.partition("task.toml: ")[2] for each in warnings] == [
        "unknown key 'owner', ignored",
        "[verifier]: unknown key 'disk', ignored",
    ]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"task.toml": TASK.format(name="other", calls=1)}, "the folder's name"),
        ({"task.toml": TASK.format(name="t", calls=1) + "alowed_suffixes = []"}, "unknown field `alowed_suffixes`"),
        ({"task.toml": TASK.format(name="t", calls='"5"')}, "max_train_calls"),
        ({"task.toml": TASK.format(name="t", calls=1) + "[verifier]\ncpu_milis = 2"}, "did you mean cpu_millis"),
        ({"task.toml": TASK.format(name="t", calls=1) + "[verfier]\ncpu_millis = 2"}, "did you mean verifier"),
        ({"judge/input.txt": LFS_POINTER}, "input.txt: it is a Git LFS pointer"),
        ({"judge/measure.py": None}, "measure.py is missing"),
        ({"judge/evaluator.py": ""}, "either"),
        ({"judge/evaluator.py": "", "judge/checks.toml": None}, "tasks/shared"),
    ],
)
def test_broken_task_is_refused_with_its_cause(tmp_path, files, cause):
    with pytest.raises(ProblemError, match=cause):
        importer.load("paper/t", write_task(tmp_path / "t", files=files), ())


def test_evaluator_of_a_paper_task_is_not_taken_for_a_research_task(tmp_path):
    folder = write_task(tmp_path / "t")
    (folder / "judge/evaluator.py").touch()
    assert list(find_problems(folder)) == list(find_problems(tmp_path)) == ["paper/t"]


@pytest.mark.parametrize(
    ("result", "summary"),
    [
        ("", "the verifier left no valid result.json"),
        ('{"status": "failed", "summary": "the evaluator raised"}', "the evaluator raised"),
    ],
)
async def test_failed_verifier_is_explained_before_its_log(tmp_path, monkeypatch, result, summary):
    (tmp_path / "result.json").write_text(result)
    (tmp_path / "log").write_text("Traceback")
    monkeypatch.setattr(task_verifier, "_run_verifier", AsyncMock(return_value=SimpleNamespace(exceeded=None)))
    outcome = await task_verifier.verify(None, None, {}, None, SimpleNamespace(folder=tmp_path), ())
    assert (outcome.detail, outcome.problem_fault) == (f"{summary}\nTraceback", True)
