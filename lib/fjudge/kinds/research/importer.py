"""Reads research task folders in FrontierCS's layout. A task includes the `common` folders above it.

The root is the folder that holds all tasks. Files are named by their paths from it.
"""

import fnmatch
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from fjudge.errors import ProblemError
from fjudge.kinds import folders
from fjudge.kinds.base import ProblemDraft
from fjudge.kinds.research.config import SET_UP_SCRIPT, read_config
from fjudge.kinds.research.spec import REPORT_FILES, Spec
from fjudge.kinds.task_folders import EVALUATE_SCRIPT, is_research_task, research_tasks_below
from fjudge.records import Bucket, Manifest
from fjudge.text import read_text, unusual_encoding

_SUITE = "hidden"
_STATEMENT_FILES = ("readme", "readme.md", "README.md", "README")
_SECOND_TRACK = "2.0"  # a checkout's other folder of tasks, beside `research`
_MAX_DEPTH = 3  # of a task below a checkout's `problems` folder
_MAX_DEPTH_OUTSIDE_CHECKOUT = 2


def find(path: Path) -> Mapping[str, Path]:
    """Return the task folders at or under `path`, by their paths from the root.

    Outside a checkout, a lone task has its folder's name.
    """
    path = Path(os.path.abspath(path))
    checkout_root = _problems_folder_above(path)
    if is_research_task(path):
        return {path.relative_to(checkout_root or path.parent).as_posix(): path}
    tasks = _find_below(path, checkout_root)
    if (path / _SECOND_TRACK).is_dir():
        for name, task in _find_below(path / _SECOND_TRACK, None).items():
            if task not in tasks.values():
                tasks[f"{_SECOND_TRACK}/{name}" if name in tasks else name] = task
    return tasks


def _find_below(path: Path, checkout_root: Path | None) -> dict[str, Path]:
    for parent in (path / "research/problems", path / "problems", path):
        max_depth = _MAX_DEPTH if parent.name == "problems" or checkout_root else _MAX_DEPTH_OUTSIDE_CHECKOUT
        if tasks := list(research_tasks_below(parent, max_depth)):
            root = parent if parent.name == "problems" else (checkout_root or path)
            return {task.relative_to(root).as_posix(): task for task in tasks}
    return {}


def load(problem_id: str, folder: Path, include: Sequence[Path]) -> ProblemDraft:
    """Read one task. Raises ProblemError."""
    folders.check_id(problem_id, folder)
    root = _problems_folder_above(folder) or _root_outside_checkout(folder)
    home = folder.relative_to(root).as_posix()
    config = read_config(folder, home)
    _check_scripts(folder)

    paths = _list_files(folder, root)
    warnings = [*config.warnings, *_drop_misleading_files(paths, config.spec)]
    if config.spec.project and f"{config.spec.project}/pyproject.toml" not in paths:
        raise ProblemError(f"{folder / 'config.yaml'}: uv_project lies outside the task and its common folders")

    statement = folders.first_existing(folder, _STATEMENT_FILES)
    if not statement:
        warnings.append(f"{folder / _STATEMENT_FILES[0]}: missing, so the task has no statement")
    public_names = {f"{home}/{statement}"} if statement else set()
    for pattern in config.public_patterns:
        matches = fnmatch.filter(paths, pattern) + fnmatch.filter(paths, f"{pattern}/*")
        if not matches:
            warnings.append(f"{folder / 'config.yaml'}: public: no file matches {pattern}")
        public_names.update(matches)

    files = {
        name: folders.blob_of(Bucket.PUBLIC if name in public_names else Bucket.HIDDEN, path)
        for name, path in sorted(paths.items())
    }
    for path in paths.values():
        folders.check_python_encoding(path)
    problem = Manifest(
        id=problem_id,
        statement=read_text(folder / statement) if statement else "",
        limits={},  # they depend on the operator's settings, so `kind.limits` computes them
        suites={_SUITE: config.feedback},
        official_suite=_SUITE,
        files=files,
        spec=msgspec.to_builtins(config.spec),
    )
    return ProblemDraft(problem, {blob: paths[name] for name, blob in files.items()}, warnings)


def _problems_folder_above(folder: Path) -> Path | None:
    """Return the `problems` folder of the checkout that `folder` is in, if it is in one."""
    return next((parent for parent in folder.parents[:_MAX_DEPTH] if parent.name == "problems"), None)


def _root_outside_checkout(folder: Path) -> Path:
    """Return the root for a task that is in no checkout: the parent of its outermost group, or else its own parent."""
    groups = [parent for parent in folder.parents[: _MAX_DEPTH - 1] if (parent / "common").is_dir()]
    outermost = groups[-1] if groups else folder
    return outermost.parent


def _list_files(folder: Path, root: Path) -> dict[str, Path]:
    """Return the files of a task and of the `common` folders of its groups, by name."""
    groups = [parent for parent in folder.parents if root in parent.parents]
    common_folders = [group / "common" for group in groups if (group / "common").is_dir()]
    paths = [path for part in (folder, *common_folders) for path in folders.files_below(part)]
    return {path.relative_to(root).as_posix(): path for path in paths}


def _drop_misleading_files(paths: dict[str, Path], spec: Spec) -> list[str]:
    """Remove old reports, and placeholders for data files, from `paths`. Return a warning for each."""
    warnings = []
    for report in REPORT_FILES:
        if old_report := paths.pop(f"{spec.home}/{report}", None):
            warnings.append(f"{old_report}: left out, since every evaluation would mistake it for its own report")
    for name in spec.data:
        if name in paths and _is_placeholder(paths[name]):
            placeholder = paths.pop(name)
            warnings.append(f"{placeholder}: left out, since it is empty or a Git LFS pointer")
    return warnings


def _is_placeholder(path: Path) -> bool:
    return not folders.first_bytes(path) or folders.is_lfs_pointer(path)


def _check_scripts(folder: Path) -> None:
    """Refuse a task that has no evaluate.sh, or has a script that bash cannot read."""
    if not (folder / EVALUATE_SCRIPT).is_file():
        raise ProblemError(f"{folder / EVALUATE_SCRIPT}: missing; it must run the evaluator and print the score")
    for name in (EVALUATE_SCRIPT, SET_UP_SCRIPT, "run_evaluator.sh"):
        script = folder / name
        if not script.is_file():
            continue
        content = script.read_bytes()
        if encoding := unusual_encoding(content):
            raise ProblemError(f"{script}: it is {encoding}, which bash cannot run; save it as plain UTF-8")
        if b"\r\n" in content:
            raise ProblemError(f"{script}: it has Windows line endings, which bash cannot run; convert them to LF")
