"""What every importer does with a problem's folder."""

import os
from pathlib import Path

import msgspec

from fjudge.errors import ProblemError
from fjudge.records import Blob, Bucket, ProblemId

_LEFT_OUT = ("__pycache__", ".git", ".venv", ".DS_Store")
_MOST_FILES = 50_000


def check_id(problem_id: str, folder: Path) -> None:
    try:
        msgspec.convert(problem_id, ProblemId)
    except msgspec.ValidationError:
        raise ProblemError(f"{folder}: name the folder with letters, digits and _ . + - only") from None


def blob_of(bucket: Bucket, path: Path) -> Blob:
    try:
        if path.exists() and not path.is_file():
            raise ProblemError(f"{path}: not a regular file")
        return Blob.of_file(bucket, path)
    except OSError as error:
        raise ProblemError(f"{path}: {error.strerror}") from error


def files_below(start: Path) -> list[Path]:
    """Links are followed, since the files go elsewhere."""

    def refuse(error: OSError) -> None:
        raise ProblemError(f"{error.filename}: {error.strerror}")

    found: list[Path] = []
    for here, below, names in os.walk(start, onerror=refuse, followlinks=True):
        below[:] = [name for name in below if name not in _LEFT_OUT]
        found += [Path(here, name) for name in names if name not in _LEFT_OUT]
        if len(found) > _MOST_FILES:
            raise ProblemError(f"{start}: more than {_MOST_FILES} files; pack its data into an archive")
    if odd := next((path for path in found if not str(path.relative_to(start)).isprintable()), None):
        raise ProblemError(f"{odd!a}: its name is not printable text")
    return found
