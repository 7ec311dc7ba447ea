"""Small checkouts in FrontierCS 2's two layouts, for tasks that bring their own evaluator."""

import json
import uuid
from pathlib import Path

from fjudge import api
from tests.support.papers import TASK
from tests.support.problems import write_files

UNCOMPRESSED = "class ZstdDecompressor:\n    def stream_reader(self, file): return file"  # stands in for zstandard
BASE = "ARG VERIFIER_BASE\nFROM ${VERIFIER_BASE}\n"
ONE_STAGE = BASE + "COPY judge /opt/frontier/task\n"
_LIBRARY = 'BIG = {"cpu_millis": 8000, "memory_bytes": 2 * GiB}\nCARD = {"count": 1, "model": "NVIDIA L4"}\n'
_STAR_ARGUMENTS = {
    "display_name": '"Sorting"',
    "judge": '{"cpu_millis": 1000, "memory_bytes": 1 * GiB}',
    "train_calls": "7",
    "train_cumulative_seconds": "900",
    "judge_timeout_seconds": "120",
    "submission_max_bytes": "20 * KiB",
    "mode_stages": "False",
    "source": '[paper("https://example.org/sorting")]',
}
_JUDGE_CONFIG = {
    "edit_scope": {"allowed_paths": ["sort.py"], "max_patch_bytes": 2000},
    "evaluation": {"answering_timeout_seconds": 3600, "solver_visible_metrics": ["swaps"]},
}


def write_star_task(root, dockerfile=ONE_STAGE, files=None, **arguments):
    """Write a checkout whose one task has a task.star, and return the task's folder. Each argument is Starlark."""
    listed = "".join(f"    {name} = {value},\n" for name, value in (_STAR_ARGUMENTS | arguments).items())
    own = {
        "task.star": f'load("//lib/fcs.star", "BIG", "CARD", "fcs_task", "paper")\n\nfcs_task(\n{listed})\n',
        "generated/judge/config.yaml": json.dumps(_JUDGE_CONFIG),
        "verifier/Dockerfile": dockerfile,
    }
    write_files(root, {"lib/fcs.star": _LIBRARY})
    return _write(root / "shared", root / "tasks" / _new_name(), own | (files or {}))


def write_toml_task(root, dockerfile=ONE_STAGE, files=None, tables=""):
    """Write a checkout whose one task has a task.toml that ends with `tables`, and return the task's folder."""
    name = _new_name()
    own = {"task.toml": TASK.format(name=name, calls=5) + tables, "docker/verifier.Dockerfile": dockerfile}
    return _write(root / "tasks/shared", root / "tasks/problems/Field" / name, own | (files or {}))


def submit_on(stack, task, suite):
    """Submit a patch on one suite as the operator, and return its id. The stand-in verifier ignores the patch."""
    return stack.admin.submit_many([api.NewSubmission(task, "any", suite=suite)]).items[0].id


def judge_on(stack, task, suite="development"):
    """Submit as `submit_on` does, and return the result."""
    return stack.admin.wait(submit_on(stack, task, suite), timeout_s=600)


def _new_name():
    return f"p{uuid.uuid4().hex[:8]}"


def _write(shared, folder, files):
    verifier = Path(__file__).parents[1] / "paper/verifier/run_evaluator.py"
    write_files(shared, {"verifier/verify.py": verifier.read_text(), "lib/sandbox.py": ""})
    return write_files(folder, {"repo/README.md": "Sort.\n", "judge/evaluator.py": "score = 1\n"} | files)
