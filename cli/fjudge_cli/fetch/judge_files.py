"""Reads a problem's manifest and files back from the judge, which only an operator may do."""

from pathlib import Path
from urllib.parse import quote

from fjudge.client import Client, Unreachable
from fjudge.kinds.base import ProblemDraft
from fjudge.records import Blob, Manifest
from fjudge_cli.fetch import FetchError
from fjudge_cli.fetch.progress import Meter


def read_manifest(client: Client, problem_id: str) -> Manifest:
    return client.request(Manifest, "GET", f"manifests/{quote(problem_id)}")


def read_files(client: Client, problem: Manifest, names: dict[Blob, str], folder: Path, meter: Meter) -> ProblemDraft:
    """Save some of a problem's files and attachments, given their names in its manifest."""
    meter.start("reading the task from the judge", sum(blob.size for blob in names))
    paths = {blob: folder / blob.digest for blob in names}
    for blob, name in names.items():
        address = f"manifests/{quote(problem.id)}/-/files/{quote(name, safe='')}"
        try:
            client.download(address, paths[blob], on_received=meter.advance)
        except Unreachable as error:
            raise FetchError(str(error)) from error
        if Blob.of_file(blob.bucket, paths[blob]) != blob:
            raise FetchError(f"{name} has changed on the judge meanwhile; run the command again")
    return ProblemDraft(problem, paths, ())
