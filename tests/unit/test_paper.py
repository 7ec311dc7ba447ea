"""Checks, scopes, turns and task folders."""

import stat

import pytest

from fjudge.errors import ProblemError
from fjudge.kinds.paper import comparing, importer, patching, plan, rules
from fjudge.kinds.paper.tasks import Check, Comparison, Scope
from fjudge.kinds.registry import find_problems
from tests.support.papers import TASK, write_task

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
def test_check(options, candidate, reference, passes):
    assert rules.compare("w", Check(metric="m", **options), candidate, reference).passed == passes


async def test_sides_take_turns_and_each_goes_first_in_turn():
    order = []

    class Recording(comparing._Trial):
        async def _run(self, side):
            order.append(side[0])

    declared = Comparison(run="", repeats=3, workloads=(), checks=())
    await Recording(None, declared, *[None] * 6, 999).take_turns()
    assert "".join(order) == "rccrrc"


@pytest.mark.parametrize(
    ("changes", "options", "category"),
    [
        ({"src/a.c": (FILE, b"system()\nnew\n"), "src/deep/b.c": (FILE, b"")}, {"forbidden_added": ("system",)}, None),
        ({"src/a.c": (FILE, b"system()\nsystem()\n")}, {"forbidden_added": ("system",)}, "content_policy"),
        ({}, {}, "empty"),
        ({"Makefile": (FILE, b"x")}, {}, "out_of_scope"),
        ({"src2/a.c": (FILE, b"x")}, {}, "out_of_scope"),
        ({"src/fixed.c": (FILE, b"x")}, {"deny_paths": ("**/fix*.c",)}, "out_of_scope"),
        ({"src/deep/b.c": (FILE, b"")}, {"allowed_paths": ("src/*.c",)}, "out_of_scope"),
        ({"src/b.h": (FILE, b"")}, {"allowed_suffixes": (".c",)}, "out_of_scope"),
        ({"src/b.c": (FILE, b"")}, {"allow_new_files": False}, "out_of_scope"),
        ({"src/a.c": None}, {}, "out_of_scope"),
        ({"src/a.c": None, "src/b.c": BEFORE["src/a.c"]}, {"allow_rename": True}, None),
        ({"src/a.c": (PROGRAM, b"")}, {}, "forbidden_file_type"),
        ({"src/b.c": (LINK, b"")}, {"allow_executable": True}, "forbidden_file_type"),
        ({"src/a.c": (FILE, b"four")}, {"max_file_bytes": 3}, "too_large"),
        ({"src/b.c": (FILE, b""), "src/c.c": (FILE, b"")}, {"max_changed_files": 1}, "too_many_files"),
        ({"src/a.c": (FILE, b"FORK")}, {"forbidden_content": ("^fork",), "ignore_case": True}, "content_policy"),
    ],
)
def test_scope_is_judged_by_the_tree(changes, options, category):
    scope = Scope(**{"max_bytes": 99, "allowed_paths": ("./src/",)} | options)
    after = {name: entry for name, entry in (BEFORE | changes).items() if entry}
    assert patching.breach(scope.rules(), b"", BEFORE, after) == category


def test_binary_patch_is_rejected():
    scope, after = Scope(max_bytes=99, allowed_paths=("src/",)), BEFORE | {"src/b.c": (FILE, b"")}
    assert patching.breach(scope.rules(), b"diff\nGIT binary patch\n", BEFORE, after) == "forbidden_file_type"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"task.toml": TASK.format(name="other", calls=1)}, "the folder's name"),
        ({"task.toml": TASK.format(name="t", calls=1) + "alowed_suffixes = []"}, "unknown field `alowed_suffixes`"),
        ({"task.toml": TASK.format(name="t", calls='"5"')}, "max_train_calls"),
        ({"judge/measure.py": None}, "measure.py is missing"),
        ({"judge/evaluator.py": ""}, "either"),
        ({"judge/evaluator.py": "", "judge/checks.toml": None}, "tasks/shared"),
    ],
)
def test_broken_task_is_refused_with_its_cause(tmp_path, files, cause):
    with pytest.raises(ProblemError, match=cause):
        importer.load("paper/t", write_task(tmp_path / "t", files=files), ())


def test_task_needs_its_image_only_if_that_adds_to_the_usual_tools(tmp_path):
    usual = "FROM base\n# tools\nRUN apt-get update \\\n  && apt-get install -y build-essential git\n"
    usual += "COPY judge /opt/frontier/task\n"
    lacking = []
    for text in (usual, usual.replace("git", "verilator"), usual + "RUN pip install torch"):
        folder = write_task(tmp_path / "t", files={"docker/verifier.Dockerfile": text})
        lacking.append(bool(plan.needs(importer.load("paper/t", folder, ()).problem, {}).lacks))
    assert lacking == [False, True, True]
    (folder / "judge/evaluator.py").touch()
    assert list(find_problems(folder)) == list(find_problems(tmp_path)) == ["paper/t"]
