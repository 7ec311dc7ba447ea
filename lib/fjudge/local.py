"""Judges one submission in this process, with the same plan and graders as the services, and no servers."""

import asyncio
import shutil
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path

from fjudge import __version__
from fjudge.bench import Workshop
from fjudge.jobs import Work
from fjudge.kinds.algorithmic import building, grading
from fjudge.kinds.algorithmic.tasks import BUILD, GRADE
from fjudge.kinds.base import Draft
from fjudge.kinds.registry import kind_of
from fjudge.programs import conda, toolchain
from fjudge.records import Blob, Bucket, Outcome, Provenance, digest_of


class _Files:
    """Copies in a folder, which jails can read whatever the modes of the originals."""

    def __init__(self, folder: Path, originals: Mapping[Blob, Path]) -> None:
        self._folder = folder
        self._originals = originals
        self.kept: list[Path] = []

    async def fetch(self, blob: Blob) -> Path:
        path = self._folder / blob.digest
        if not path.exists():
            shutil.copyfile(self._originals[blob], path)
            path.chmod(0o755)
        return path

    async def keep(self, bucket: Bucket, path: Path) -> Blob:
        blob = Blob.of_file(bucket, path)
        self.kept.append(path.replace(self._folder / blob.digest))
        return blob


class LocalJudge:
    def __init__(self, scratch: Path) -> None:
        self._shop = Workshop.from_settings({BUILD: building.build, GRADE: grading.grade}, scratch)
        self.provenance = Provenance(socket.gethostname(), toolchain.name(), self._shop.sandbox.limitations)

    async def start(self) -> None:
        await self._shop.sandbox.self_test()
        await building.prepare(self._shop)

    async def evaluate(self, draft: Draft, source: bytes) -> Outcome:
        problem, kind = draft.problem, kind_of(draft.problem.id)
        submitted = Blob.of_bytes(Bucket.SUBMISSIONS, source)
        results: dict[str, bytes] = {}
        with tempfile.TemporaryDirectory(dir=self._shop.scratch) as name:
            folder = Path(name)
            (folder / "source").write_bytes(source)
            originals = {**draft.paths, submitted: folder / "source"}
            while True:
                plan = kind.step(problem, problem.official_suite, {kind.submission_file: submitted}, results)
                if isinstance(plan, Outcome):
                    return plan
                async with asyncio.TaskGroup() as group:
                    jobs = {
                        name: group.create_task(self._perform(work, folder, originals))
                        for name, work in plan.items()
                        if name not in results
                    }
                results |= {name: job.result() for name, job in jobs.items()}

    async def _perform(self, work: Work, folder: Path, originals: Mapping[Blob, Path]) -> bytes:
        """Shared work, such as a checker's build, is remembered between runs with the files that it made."""
        files = _Files(folder, originals)
        memo = conda.cache_home() / "built" / digest_of([work, toolchain.name(), __version__])
        if work.shared and conda.is_made(memo):
            for path in memo.glob("file-*"):
                shutil.copy(path, folder / path.name.removeprefix("file-"))
            return (memo / "result").read_bytes()
        result, _ = await self._shop.perform(work, files)

        def remember(into: Path) -> None:
            into.chmod(0o700)
            (into / "result").write_bytes(result)
            for path in files.kept:
                shutil.copy(path, into / f"file-{path.name}")

        if work.shared and files.kept:
            conda.make_once(memo, remember)
        return result
