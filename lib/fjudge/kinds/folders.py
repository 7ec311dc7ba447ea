"""What every importer does with a problem's folder."""

from pathlib import Path

import msgspec

from fjudge.errors import ProblemError
from fjudge.records import Blob, Bucket, ProblemId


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
