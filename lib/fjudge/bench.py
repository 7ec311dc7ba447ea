"""What a job works with: files by digest, the sandbox, leased cores and a folder of its own."""

import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec

from fjudge.cores import CorePool
from fjudge.errors import TransientError
from fjudge.jobs import Action, Work
from fjudge.records import Blob, Bucket
from fjudge.sandbox import Sandbox


class Files(Protocol):
    async def fetch(self, blob: Blob) -> Path:
        """A local copy, checked against its digest, that lasts as long as the job."""

    async def keep(self, bucket: Bucket, path: Path) -> Blob:
        """Store a file that the job made. It may be moved away."""


@dataclass(frozen=True)
class Bench:
    files: Files
    sandbox: Sandbox
    pool: CorePool
    cores: int  # as many as the job declared
    folder: Path


type Handlers = Mapping[Action[Any, Any], Callable[[Any, Bench], Awaitable[Any]]]


@dataclass(frozen=True)
class Workshop:
    """Does jobs, for a worker and for `fjudge judge` alike."""

    handlers: Handlers
    sandbox: Sandbox
    pool: CorePool
    scratch: Path

    async def perform(self, work: Work, files: Files) -> bytes:
        action = next((known for known in self.handlers if known.name == work.action), None)
        if action is None:
            raise TransientError(f"this worker does not know the action {work.action}; is it an older release?")
        task = msgspec.json.decode(work.task, type=action.task_type)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            bench = Bench(files, self.sandbox, self.pool, work.cores, Path(folder))
            return msgspec.json.encode(await self.handlers[action](task, bench))
