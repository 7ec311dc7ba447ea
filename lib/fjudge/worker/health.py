"""Decides whether a worker is well enough to take jobs.

After a job fails through the worker's own fault, the worker takes no more until its disk, store and sandbox have
passed their checks. Otherwise a broken worker would use up the retries of every job in its queue.
"""

import asyncio
from collections.abc import Callable

from fjudge.errors import HostError, JudgeError, TransientError
from fjudge.logs import describe, log
from fjudge.store import Store
from fjudge.worker import work_folder
from fjudge.worker.cache import Cache
from fjudge.worker.executor import JobExecutor
from fjudge.worker.service import Service

_MAX_BACKOFF_S = 30


class WorkerHealth:
    """Counts a worker's failures and runs its checks. A new worker is unhealthy until the checks first pass."""

    def __init__(
        self, service: Service, executor: JobExecutor, store: Store, cache: Cache, on_change: Callable[[], None]
    ) -> None:
        self._service = service
        self._executor = executor
        self._store = store
        self._cache = cache
        self._on_change = on_change
        self._consecutive_failures = 0
        self._needs_check = asyncio.Event()
        self._needs_check.set()

    @property
    def is_healthy(self) -> bool:
        return not self._needs_check.is_set()

    async def check_at_start(self) -> None:
        """Raise HostError if this host cannot do the service's jobs, unless the service prefers to keep trying."""
        if self._service.retries_prepare:
            self._consecutive_failures = 1  # so that `keep_recovering` tests the host
        else:
            await self._test_host()

    def record_success(self) -> None:
        """Note that a job has finished."""
        self._consecutive_failures = 0

    def record_failure(self) -> None:
        """Note that a job has failed through this worker's fault, which makes the worker unhealthy."""
        self._consecutive_failures += 1
        self._needs_check.set()
        self._on_change()

    async def keep_recovering(self, retry_delay_s: float) -> None:
        """Whenever the worker is unhealthy, repeat the checks until they pass. Never return."""
        while True:
            await self._needs_check.wait()
            # The backoff slows down a worker whose fault the checks cannot see.
            repeated_failures = max(0, self._consecutive_failures - 1)
            await asyncio.sleep(min(repeated_failures**2, _MAX_BACKOFF_S))
            try:
                await self._check()
            except (JudgeError, OSError) as error:
                log.warning("not taking jobs", cause=describe(error))
                if isinstance(error, HostError):
                    self._consecutive_failures += 1
                await asyncio.sleep(retry_delay_s)
            else:
                self._needs_check.clear()
                self._on_change()

    async def _check(self) -> None:
        scratch = self._executor.scratch
        scratch.mkdir(exist_ok=True)
        if work_folder.is_nearly_full(scratch):
            self._cache.free_disk()
        if work_folder.is_nearly_full(scratch):
            raise TransientError(f"the disk under {scratch} is nearly full")
        await self._store.check(self._service.reads, self._service.writes)
        if self._consecutive_failures:
            await self._test_host()

    async def _test_host(self) -> None:
        async with self._executor.pool.lease(1, short=True) as cores:
            await self._executor.sandbox.self_test(cores)
        if self._service.prepare:
            await self._service.prepare(self._executor)
