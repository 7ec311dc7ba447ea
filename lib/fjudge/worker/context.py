"""What a job's handler works with: settings, stored files, the sandbox, leased cores and a temporary folder."""

import asyncio
import collections
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Protocol

from fjudge.records import Blob, Bucket, Offer
from fjudge.sandbox import Sandbox
from fjudge.worker.cores import CorePool, CoreRequester
from fjudge.worker.settings import ExecutorSettings

# How often `distribute` looks for an idle core. It also waits this long at first: quicker work is not worth more jails.
_BORROW_EVERY_S = 0.03


class Files(Protocol):
    """A job's access to stored files."""

    async def fetch(self, blob: Blob) -> Path:
        """Return a local copy of a file, checked against its digest. The copy lasts until the job ends."""

    async def open_once(self, blob: Blob) -> IO[bytes]:
        """Open a file that other jobs are unlikely to need, checked against its digest. It need not be cached."""

    async def fetch_unpacked(self, blob: Blob, unpack: Callable[[Path, Path], None]) -> Path:
        """Return the folder that `unpack(archive, empty_folder)` fills. Jobs share the folder: do not write to it."""

    async def store(self, bucket: Bucket, path: Path) -> Blob:
        """Store a file that the job made. This may move the file away from `path`."""

    def offer(self, path: Path) -> Offer | None:
        """Move a file that the job made to where later jobs on this host find it. Return None if it must be stored."""

    def take_offer(self, offer: Offer, path: Path) -> None:
        """Make a file that an earlier job offered appear at `path`. Other jobs may share it: do not write to it."""

    async def keep_stored(self, blob: Blob, content: bytes) -> None:
        """Store a file that many jobs' results refer to, unless it is stored already."""


class JobContext:
    """Everything that a handler is given besides its input. The executor makes one for each job."""

    def __init__(
        self,
        *,
        settings: ExecutorSettings,
        files: Files,
        sandbox: Sandbox,
        folder: Path,
        pool: CorePool,
        declared_cores: int = 1,
        max_cores: int = 1,
        requester: CoreRequester | None = None,
        replaces_lost_file: bool = False,
    ) -> None:
        self.settings = settings
        self.files = files
        self.sandbox = sandbox
        self.folder = folder
        self.replaces_lost_file = replaces_lost_file  # the job has succeeded before
        self.leased_s = 0.0  # how long the job has held its own cores, which excludes fetching, storing and waiting
        self._pool = pool
        self._declared_cores = declared_cores
        self._max_cores = max_cores
        self._requester = requester or CoreRequester()

    @contextlib.asynccontextmanager
    async def lease(self, *, up_to: int = 0, short: bool = False) -> AsyncIterator[Sequence[int]]:
        """Lease the number of cores that the job declared, or as many as `up_to` if this worker has more.

        `short` has the same meaning as in `CorePool.lease`.
        """
        count = max(self._declared_cores, min(up_to, len(self._pool)))
        async with self._pool.lease(count, short=short, requester=self._requester) as cores:
            started = time.monotonic()
            try:
                yield cores
            finally:
                self.leased_s += time.monotonic() - started

    async def distribute[Item](
        self, items: Sequence[Item], process: Callable[[int, Iterator[Item]], Awaitable[None]], *, short: bool = False
    ) -> None:
        """Process the items on the job's own core, and also on any cores that become idle meanwhile.

        `process(core, share)` is called once for each core, and `share` yields the items for that core. The share of
        a borrowed core ends as soon as another job waits for a core.
        """
        remaining = collections.deque(items)
        borrowed_count = 0

        def share(*, borrowed: bool) -> Iterator[Item]:
            while remaining and not (borrowed and self._pool.has_waiters()):
                yield remaining.popleft()

        async def process_on_idle_core() -> None:
            nonlocal borrowed_count
            with self._pool.borrow(short=short) as core:
                if core is not None:
                    borrowed_count += 1
                    await process(core, share(borrowed=True))
                    borrowed_count -= 1

        async def keep_borrowing() -> None:
            while remaining:
                await asyncio.sleep(_BORROW_EVERY_S)
                if remaining and 1 + borrowed_count < self._max_cores:
                    tasks.create_task(process_on_idle_core())

        async with asyncio.TaskGroup() as tasks, self.lease(short=short) as (core,):
            borrowing = tasks.create_task(keep_borrowing())
            await process(core, share(borrowed=False))
            borrowing.cancel()
