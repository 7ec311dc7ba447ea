"""Carries out the steps of a fetch. Each file is attached as soon as it is whole and checked, and never before."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fjudge import api, settings
from fjudge.client import ApiError, Client
from fjudge.environments.spec import IMAGE, IMAGE_PREFIX
from fjudge.errors import OutsideError, ProblemError
from fjudge.kinds.registry import kind_of
from fjudge.programs import conda
from fjudge.records import Amendment, Blob, Bucket
from fjudge.worker import work_folder
from fjudge_cli import display
from fjudge_cli.fetch import FetchError, registry, urls
from fjudge_cli.fetch.checks import check_data
from fjudge_cli.fetch.judge_files import read_files, read_manifest
from fjudge_cli.fetch.mirrors import Mirrors
from fjudge_cli.fetch.planning import Step, downloads_of, plan_steps
from fjudge_cli.fetch.progress import Meter, show_progress
from fjudge_cli.importing import upload


def list_downloads(client: Client, problem_ids: Sequence[str]) -> list[tuple[str, str, str, str]]:
    """Return the problem, the attachment, the method and the source of each download that a fetch would make."""
    return [
        (problem_id, attachment, step.method, " or ".join(step.sources))
        for step in plan_steps(read_manifest(client, problem_id) for problem_id in problem_ids)
        for problem_id, attachments in step.attachments.items()
        for attachment in attachments
    ]


def fetch_all(client: Client, problem_ids: Sequence[str], mirrors: Mirrors) -> bool:
    """Fetch what the problems lack, and report each step. Return whether they now lack nothing but hardware."""
    steps = plan_steps(read_manifest(client, problem_id) for problem_id in problem_ids)
    if steps:
        work_root = Path(settings.text("WORK_DIR", str(conda.cache_home() / "work"))).resolve()
        with work_folder.claim(work_root, "fetch") as folder:
            _Fetcher(client, mirrors, folder).run(steps)
    else:
        display.say("nothing to fetch")
    is_complete = True
    for problem_id in problem_ids:
        if lacks := kind_of(problem_id).needs(read_manifest(client, problem_id), {}).lacks:
            display.note(f"error: {problem_id} still lacks {'; '.join(lacks)}")
            is_complete = False
    if not is_complete:
        display.note("note: `problems attach` takes data and images that you get in another way")
    return is_complete


@dataclass(frozen=True)
class _Fetcher:
    client: Client
    mirrors: Mirrors
    folder: Path

    def run(self, steps: Sequence[Step]) -> None:
        """Carry out every step. One that fails does not stop the others."""
        all_succeeded = True
        for number, step in enumerate(steps, 1):
            first, *others = step.attachments
            tasks = f"{first} and {len(others)} more" if others else first
            title = f"[{number}/{len(steps)}] {step.sources[0]}, for {tasks}"
            with tempfile.TemporaryDirectory(dir=self.folder / "scratch") as scratch:
                try:
                    with show_progress(title) as meter:
                        blobs, causes = self._download(step, Path(scratch), meter)
                    self._attach(step, blobs)
                except* (FetchError, ProblemError, OutsideError, conda.InstallError) as failures:
                    causes = [str(failures.exceptions[0])]
            for cause in causes:
                display.note(f"error: {cause}")
                all_succeeded = False
        if all_succeeded and any(step.method == "image" for step in steps):
            shutil.rmtree(self.folder / "layers")

    def _download(self, step: Step, scratch: Path, meter: Meter) -> tuple[dict[str, Blob], list[str]]:
        """Download, check and upload a step's files. Return them by attachment, and why any others are missing."""
        if step.method == "script":
            return self._run_scripts(step, scratch, meter)
        attachments = {name for names in step.attachments.values() for name in names}
        path = scratch / "download"
        if step.method == "image":
            registry.pull(step.sources[0], path, self.folder / "layers", self.mirrors, meter)
            bucket = Bucket.ENVIRONMENTS
        else:
            urls.download(self.mirrors.for_url(step.sources[0]), path, meter)
            meter.start("checking")
            for name in attachments:
                check_data(name, path)
            bucket = Bucket.PUBLIC if step.public else Bucket.HIDDEN
        return dict.fromkeys(attachments, self._upload(bucket, path, meter)), []

    def _run_scripts(self, step: Step, scratch: Path, meter: Meter) -> tuple[dict[str, Blob], list[str]]:
        conda.check_platform()
        from fjudge_cli.fetch import scripts  # it loads the sandbox, which other downloads do not need

        problem_id, attachments = next(iter(step.attachments.items()))
        problem = read_manifest(self.client, problem_id)  # an earlier step may have attached its image
        if any(download.attachment == IMAGE for download in downloads_of(problem)):
            raise FetchError(f"{step.sources[0]} cannot run without the task's image")
        stored = {**problem.files, **problem.attached}
        needed = {blob: name for name, blob in stored.items() if not name.startswith(IMAGE_PREFIX)}
        draft = read_files(self.client, problem, needed, scratch, meter)
        buckets = scripts.buckets_for(draft, attachments, scratch / "task")
        paths = {name: scratch / f"download-{number}" for number, name in enumerate(attachments)}
        absent = scripts.run_scripts(draft, step.sources, paths, scratch, self.mirrors, meter)
        meter.start("checking")
        made = {name: path for name, path in paths.items() if name not in absent}
        for name, path in made.items():  # one bad file casts doubt on the others of the same run
            check_data(name, path)
        blobs = {name: self._upload(buckets[name], path, meter) for name, path in made.items()}
        return blobs, [f"no {', '.join(absent)}: {cause}" for cause in set(absent.values())]

    def _upload(self, bucket: Bucket, path: Path, meter: Meter) -> Blob:
        meter.start("uploading to the judge", path.stat().st_size)
        blob = Blob.of_file(bucket, path)
        try:
            upload(self.client, {blob: path}, on_sent=meter.advance)
        except ApiError as error:
            raise FetchError(f"the judge refused the file: {error}") from error
        return blob

    def _attach(self, step: Step, blobs: Mapping[str, Blob]) -> None:
        for problem_id, names in step.attachments.items():
            if attached := {name: blobs[name] for name in names if name in blobs}:
                try:
                    amended = self.client.request(
                        api.Imported, "POST", "amendments", Amendment(problem_id, {**attached})
                    )
                except ApiError as error:
                    raise FetchError(f"{problem_id}: {error}") from error
                display.say(f"{amended.change} {problem_id} {amended.version[:12]}: attached {', '.join(attached)}")
