"""Imports problems into a judge: uploads the files that are missing from its store, then each problem's manifest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fjudge import api
from fjudge.client import ApiError, Client
from fjudge.errors import ProblemError
from fjudge.kinds.registry import kind_of
from fjudge.records import Blob

_CONCURRENCY = 4


class ImportResult(Struct, frozen=True, omit_defaults=True):
    """The result of importing one problem."""

    id: str
    change: str  # as in `api.Imported`, or "failed"
    version: str | None = None
    error: str | None = None
    warnings: Sequence[str] = ()
    lacks: Sequence[str] = ()  # as in `api.Problem`, but empty if its folder has all but the hardware
    fetchable: bool = False


def examples_folder() -> Path:
    """Return the folder of example problems, which is beside this file in a wheel and at the top of a checkout."""
    packaged = Path(__file__).parent / "examples"
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / "examples"


def import_all(
    client: Client, folders: Mapping[str, Path], include: Sequence[Path] = (), repair: bool = False
) -> Iterator[ImportResult]:
    """Import the problems in `folders`, which maps ids to folders, and yield their results in order.

    A broken problem gives a failed result, and does not stop the others.
    """
    threads = ThreadPoolExecutor(_CONCURRENCY)
    try:
        yield from threads.map(
            lambda problem_id: _import_one(client, problem_id, folders[problem_id], include, repair), folders
        )
    finally:
        threads.shutdown(cancel_futures=True)


def upload(
    client: Client, paths: Mapping[Blob, Path], repair: bool = False, on_sent: Callable[[int], None] | None = None
) -> None:
    """Upload the files that are missing from the judge's store or, with `repair`, every file.

    `on_sent` is called with the size of each part that is sent.
    """
    blobs: Sequence[Blob] = list(paths)
    if not repair:
        blobs = client.request(api.Page[Blob], "POST", "files/missing", blobs).items
    for blob in blobs:
        client.upload(f"files/{blob.bucket}/{blob.digest}", paths[blob], on_sent=on_sent)


def _import_one(client: Client, problem_id: str, folder: Path, include: Sequence[Path], repair: bool) -> ImportResult:
    try:
        kind = kind_of(problem_id)
        draft = kind.load(problem_id, folder, include)
        upload(client, draft.paths, repair)
        imported = client.request(api.Imported, "POST", "problems", draft.problem)
        # Only the judge knows whether an earlier attachment supplies what the folder lacks.
        described = client.problem(problem_id) if kind.needs(draft.problem, {}).lacks else None
    except (ProblemError, OSError) as error:
        return ImportResult(problem_id, "failed", error=str(error))
    except ApiError as error:
        if error.status in (401, 403):  # the token is at fault, so every other problem would fail too
            raise
        return ImportResult(problem_id, "failed", error=f"{folder}: {error}")
    result = ImportResult(problem_id, imported.change, imported.version, warnings=draft.warnings or ())
    return replace(result, lacks=described.lacks or (), fetchable=described.fetchable) if described else result
