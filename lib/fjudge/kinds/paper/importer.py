"""Reads paper task folders in FrontierCS 2's layouts, with the shared modules that their evaluators import."""

import math
import os
import re
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from fjudge.environments.requirements import normalise_requirements
from fjudge.errors import ProblemError
from fjudge.kinds import folders
from fjudge.kinds.base import ProblemDraft
from fjudge.kinds.data_files import read_toml
from fjudge.kinds.paper import star_layout, toml_layout, verifier_needs
from fjudge.kinds.paper.definition import Definition
from fjudge.kinds.paper.spec import (
    DEVELOPMENT,
    HIDDEN,
    JUDGE_PREFIX,
    MEASURE_SCRIPT,
    REFERENCE_PATCH,
    REPO_PREFIX,
    SHARED_MODULES_PREFIX,
    STAR_FILE,
    TOML_FILE,
    Comparison,
    Spec,
    Verifier,
)
from fjudge.records import Blob, Bucket, Feedback, Manifest
from fjudge.text import read_text

_CHECKS_FILE = f"{JUDGE_PREFIX}checks.toml"
_EVALUATOR_FILE = f"{JUDGE_PREFIX}evaluator.py"
# Where to look for task folders. The first pattern that matches any task is used.
_TASK_PATTERNS = (
    *("paper/problems/*", "tasks/problems/*/*", "tasks/*/problems/*/*", "tasks/*"),
    *("problems/*/*", "problems/*", "*", "*/*"),
)


def find(path: Path) -> Mapping[str, Path]:
    """Return the task folders at or under `path`, by name."""
    path = Path(os.path.abspath(path))
    if any(os.path.isfile(path / name) for name in (TOML_FILE, STAR_FILE)):
        return {path.name: path}
    for pattern in _TASK_PATTERNS:
        if files := sorted(file for name in (TOML_FILE, STAR_FILE) for file in path.glob(f"{pattern}/{name}")):
            return {file.parent.name: file.parent for file in files}
    return {}


def load(problem_id: str, folder: Path, include: Sequence[Path]) -> ProblemDraft:
    """Read one task. `include` lists extra places to look for FrontierCS 2's `shared` folder. Raises ProblemError."""
    folders.check_id(problem_id, folder)
    task = _read_definition(folder)
    warnings = list(task.warnings)

    paths = _list_files(folder, task)
    if (_CHECKS_FILE in paths) == (_EVALUATOR_FILE in paths):
        raise ProblemError(f"{folder}: a task needs either {_CHECKS_FILE} or {_EVALUATOR_FILE}, but not both")
    comparison = _read_comparison(folder, paths) if _CHECKS_FILE in paths else None
    verifier, build_files = verifier_needs.read(folder, task, paths, has_evaluator=not comparison)
    if not comparison:
        paths |= build_files | _find_shared_modules(folder, include)
    files = {name: _hash_file(name, path) for name, path in sorted(paths.items())}

    several_gpus = (f"{task.gpu_count} GPUs for one evaluation",) if task.gpu_count > 1 else ()
    spec = Spec(
        title=task.title,
        quota=task.quota,
        scope=task.scope,
        cores=math.ceil(task.cpu_millis / 1000),
        memory_bytes=task.memory_bytes,
        feedback=task.feedback,
        executables=tuple(name for name in files if paths[name].stat().st_mode & stat.S_IXUSR),
        comparison=comparison,
        judge_config={} if comparison else task.judge_config,
        needs_image=bool(verifier.image_lacked),
        unsupported=task.unsupported + several_gpus,
        verifier=msgspec.UNSET if verifier == Verifier() else verifier,
    )
    statement = folder / REPO_PREFIX / "README.md"
    if not statement.is_file():
        warnings.append(f"{statement}: missing, so the task has no statement")
    problem = Manifest(
        id=problem_id,
        statement=read_text(statement) if statement.is_file() else "",
        limits={
            "time_ms": 1000 * spec.quota.eval_timeout_seconds,
            "memory_bytes": spec.memory_bytes,
            "cores": spec.cores,
            "run_s": spec.quota.wall_time_seconds,
            "train_calls": spec.quota.max_train_calls,
            **({"gpu": True} if verifier.gpu else {}),
        },
        suites={DEVELOPMENT: Feedback.SCORE, HIDDEN: Feedback.NONE},
        official_suite=DEVELOPMENT,
        files=files,
        spec=msgspec.to_builtins(spec),
    )
    return ProblemDraft(problem, {blob: paths[name] for name, blob in files.items()}, warnings)


def _read_definition(folder: Path) -> Definition:
    has_only_star = (folder / STAR_FILE).exists() and not (folder / TOML_FILE).exists()
    task = star_layout.read(folder) if has_only_star else toml_layout.read(folder)
    for pattern in (*task.scope.forbidden_added, *task.scope.forbidden_content):
        try:
            re.compile(pattern)
        except re.error as error:
            path = folder / task.files[0]
            raise ProblemError(f"{path}: {pattern!r} is not a valid regular expression: {error}") from error
    return task


def _list_files(folder: Path, task: Definition) -> dict[str, Path]:
    """Return the task's own files, by name."""
    parts = [folder / REPO_PREFIX, folder / JUDGE_PREFIX]
    if (folder / "datasets").is_dir():
        parts.append(folder / "datasets")
    paths = {path.relative_to(folder).as_posix(): path for part in parts for path in folders.files_below(part)}
    return paths | {name: folder / name for name in task.files}


def _hash_file(name: str, path: Path) -> Blob:
    """Check and hash one of a task's files. Only the starter code is public.

    The starter may keep its authors' Git LFS pointers. If one of those files matters, the reference will fail.
    """
    if name.startswith(REPO_PREFIX):
        return folders.blob_of(Bucket.PUBLIC, path, allow_lfs_pointer=True)
    blob = folders.blob_of(Bucket.HIDDEN, path)
    folders.check_python_encoding(path)
    return blob


def _read_comparison(folder: Path, paths: Mapping[str, Path]) -> Comparison:
    """Read and validate checks.toml."""
    path = folder / _CHECKS_FILE
    comparison: Comparison = read_toml(path, Comparison)
    inputs = [JUDGE_PREFIX + workload.input for workload in comparison.workloads if workload.input]
    for name in (REFERENCE_PATCH, MEASURE_SCRIPT, *inputs):
        if name not in paths:
            raise ProblemError(f"{path}: {name} is missing")
    workload_names = [workload.name for workload in comparison.workloads]
    for name in workload_names:
        if workload_names.count(name) > 1:
            raise ProblemError(f"{path}: the workload {name} is listed twice")
    for suite in (DEVELOPMENT, HIDDEN):
        if not comparison.workloads_in(suite):
            raise ProblemError(f"{path}: no workload is in the suite {suite}")
    for check in comparison.checks:
        if check.ratio is not None and check.slack is not None:
            raise ProblemError(f"{path}: {check.metric}: give ratio or slack, not both")
    try:
        return replace(comparison, packages=normalise_requirements(comparison.packages))
    except ValueError as error:
        raise ProblemError(f"{path}: packages: {error}") from error


def _find_shared_modules(folder: Path, include: Sequence[Path]) -> dict[str, Path]:
    """Return the modules in the checkout's `shared` folder, by their names among the task's files."""
    for shared in (*include, *(parent / "shared" for parent in folder.parents[:4])):
        if (shared / "verifier/verify.py").is_file():
            return {
                SHARED_MODULES_PREFIX + path.name: path
                for part in ("lib", "verifier")
                for path in (shared / part).glob("*.py")
            }
    raise ProblemError(
        f"{folder}: the evaluator needs the checkout's shared or tasks/shared folder; name that with --include"
    )
