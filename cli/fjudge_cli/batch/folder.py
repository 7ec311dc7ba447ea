"""Reads a folder of solutions: `<problem>/<model>[_<n>].<ext>`, and `.FAILED` for one that was not generated."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from fjudge.errors import JudgeError
from fjudge.kinds.registry import KINDS, kind_of
from fjudge.records import Blob, Bucket

FAILED = ".FAILED"
_EXTENSIONS = {extension for kind in KINDS.values() for extension in kind.extensions}
_STEM = re.compile(r"(.+?)(?:_([0-9]{1,9}))?", re.DOTALL)


@dataclass(frozen=True)
class Solution:
    path: Path
    name: str  # its path from the folder
    written_problem: str  # as the folder names it
    problem: str | None  # None: the judge has no such problem
    model: str
    attempt: int
    digest: str  # of `content` when the folder was read

    def content(self) -> tuple[bytes, bool]:
        return _content(self.path)


def model_and_attempt(path: Path) -> tuple[str, int]:
    match = _STEM.fullmatch(path.stem)
    assert match
    return match[1], int(match[2] or 0)


def read(folder: Path, known: Collection[str]) -> tuple[list[Solution], list[Path]]:
    """The solutions, and the files that are none."""
    found: dict[tuple[str, str, int], Solution] = {}
    others = []
    for parent, subfolders, names in folder.walk(on_error=_raise, follow_symlinks=True):
        subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name != "__pycache__")
        paths = [parent / name for name in sorted(names) if name[0] != "."]
        own = [path for path in paths if parent != folder and _is_solution(path, folder)]
        others += [path for path in paths if path not in own]
        written = parent.relative_to(folder).as_posix()
        for path in sorted(own, key=lambda path: path.suffix == FAILED):
            problem = _problem(written, [path] if path.suffix != FAILED else own, folder, known)
            model, attempt = model_and_attempt(path)
            if (twin := found.get(key := (problem or written, model, attempt))) is None:
                digest = Blob.of_bytes(Bucket.SUBMISSIONS, _content(path)[0]).digest
                found[key] = Solution(path, f"{written}/{path.name}", written, problem, model, attempt, digest)
            elif path.suffix != FAILED:  # a marker beside a solution is an old one
                raise JudgeError(f"{twin.path} and {path} are both attempt {attempt} of {model}; keep one")
    return list(found.values()), others


def _is_solution(path: Path, folder: Path) -> bool:
    return path.suffix in (*_EXTENSIONS, FAILED) and str(path.relative_to(folder)).isprintable() and path.is_file()


def _content(path: Path) -> tuple[bytes, bool]:
    """With whether it is a solution. If not, it says why there is none."""
    content = path.read_bytes()
    return (content, path.suffix != FAILED) if content.strip() else (b"the file is empty", False)


def _problem(written: str, files: Sequence[Path], folder: Path, known: Collection[str]) -> str | None:
    """A folder is named with or without its kind. Where two kinds have the name, its place or its files decide."""
    fitting = [name for name in (written, *(f"{kind}/{written}" for kind in KINDS)) if name in known]
    for decides in (
        lambda kind: kind.name == folder.resolve().parent.name,
        lambda kind: any(path.suffix in kind.extensions for path in files),
    ):
        fitting = [name for name in fitting if decides(kind_of(name))] or fitting
    if len(fitting) > 1:
        raise JudgeError(f"{folder / written} could be {' or '.join(fitting)}; name the folder with its kind")
    return fitting[0] if fitting else None


def _raise(error: OSError) -> None:
    raise error
