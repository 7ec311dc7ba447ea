"""Reads a folder of solutions, each named `<problem>/<model>[_<n>].<ext>`.

A file with the extension `.FAILED` marks an attempt for which the model generated no solution.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fjudge import api
from fjudge.errors import JudgeError
from fjudge.kinds.registry import KINDS, kind_of
from fjudge.records import Blob, Bucket

FAILED = ".FAILED"
_EXTENSIONS = {extension for kind in KINDS.values() for extension in kind.extensions}
_STEM = re.compile(r"(?P<model>.+?)(?:_(?P<attempt>[0-9]{1,9}))?", re.DOTALL)


@dataclass(frozen=True)
class Solution:
    """One attempt of one model at one problem."""

    path: Path
    name: str  # the path relative to the solutions folder
    problem_folder: str  # the problem as the path names it, with or without its kind
    problem: str | None  # the problem's id, or None if the judge has no such problem
    model: str
    attempt: int
    digest: str  # of the content, at the time when the folder was read


def model_and_attempt(path: Path) -> tuple[str, int]:
    """Parse a file name of the form `<model>[_<n>].<ext>`. The attempt is 0 if the name gives none."""
    match = _STEM.fullmatch(path.stem)
    assert match
    return match["model"], int(match["attempt"] or 0)


def read_content(path: Path) -> tuple[bytes, bool]:
    """Return the content to submit for a file, and whether the model generated a solution.

    If the model did not, the content says why.
    """
    content = path.read_bytes()
    if not content.strip():
        return b"the file is empty", False
    return content, path.suffix != FAILED


def read_solutions(folder: Path, known_problems: Mapping[str, api.Problem]) -> tuple[list[Solution], list[Path]]:
    """Return the solutions under `folder`, and the files that are not solutions. Hidden files are ignored."""
    solutions: dict[tuple[str, str, int], Solution] = {}
    other_files = []
    for parent, subfolders, names in folder.walk(on_error=_raise, follow_symlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != "__pycache__")
        paths = [parent / name for name in sorted(names) if not name.startswith(".")]
        problem_folder = parent.relative_to(folder).as_posix()
        named = [known_problems[problem] for problem in _problems_named(problem_folder, known_problems)]
        extensions = {*_EXTENSIONS, FAILED, *(problem.about.get("extension") for problem in named)}
        solution_files = [path for path in paths if parent != folder and _is_solution(path, folder, extensions)]
        other_files += [path for path in paths if path not in solution_files]
        # Markers come last. A marker for an attempt that also has a solution is out of date, and is ignored.
        for path in sorted(solution_files, key=lambda path: path.suffix == FAILED):
            is_marker = path.suffix == FAILED
            # A marker's extension does not tell the problem's kind, but those of the files beside it may.
            problem = _find_problem(problem_folder, solution_files if is_marker else [path], folder, known_problems)
            model, attempt = model_and_attempt(path)
            key = (problem or problem_folder, model, attempt)
            if key not in solutions:
                name = f"{problem_folder}/{path.name}"
                solutions[key] = Solution(path, name, problem_folder, problem, model, attempt, _digest(path))
            elif not is_marker:
                raise JudgeError(f"{solutions[key].path} and {path} are both attempt {attempt} of {model}; keep one")
    return list(solutions.values()), other_files


def _is_solution(path: Path, folder: Path, extensions: Collection[str | None]) -> bool:
    return path.suffix in extensions and str(path.relative_to(folder)).isprintable() and path.is_file()


def _digest(path: Path) -> str:
    content, _ = read_content(path)
    return Blob.of_bytes(Bucket.SUBMISSIONS, content).digest


def _find_problem(problem_folder: str, files: Sequence[Path], root: Path, known: Collection[str]) -> str | None:
    """Return the id of the problem that a folder names, with or without its kind, or None if there is none.

    If several kinds have a problem of that name, prefer the kind that the parent of `root` is named after (as in
    `algorithmic/solutions`), and then the kind that accepts the extensions of `files`.
    """
    matches = _problems_named(problem_folder, known)
    by_location = [problem for problem in matches if kind_of(problem).name == root.resolve().parent.name]
    matches = by_location or matches
    by_extension = [problem for problem in matches if any(file.suffix in kind_of(problem).extensions for file in files)]
    matches = by_extension or matches
    if len(matches) > 1:
        raise JudgeError(f"{root / problem_folder} could be {' or '.join(matches)}; name the folder with its kind")
    return matches[0] if matches else None


def _problems_named(problem_folder: str, known: Collection[str]) -> list[str]:
    possible_ids = (problem_folder, *(f"{kind}/{problem_folder}" for kind in KINDS))
    return [problem for problem in possible_ids if problem in known]


def _raise(error: OSError) -> None:
    raise error
