"""Checks this gateway's readiness, and updates the metrics of the whole judge, which are the same on every gateway."""

import asyncio
from collections.abc import Awaitable

from prometheus_client import Gauge

from fjudge import api, monitoring
from fjudge.errors import TransientError
from fjudge.logs import describe, log
from fjudge.records import Bucket
from fjudge.store import Store
from fjudge_gateway.db import database
from fjudge_gateway.db.database import Pool
from fjudge_gateway.operating import backlog, faults
from fjudge_gateway.problems.catalog import Catalog
from fjudge_gateway.scheduler import jobs
from fjudge_gateway.scheduler.loop import Scheduler

_CHECK_TIMEOUT_S = 3
_REFRESH_EVERY_S = 5
_JOBS = Gauge("fjudge_jobs", "Jobs that have not ended", ["queue", "state"])
_SLOTS = Gauge("fjudge_worker_slots", "Slots of the workers that take jobs", ["queue"])
_OLDEST_WAITING = Gauge(
    "fjudge_oldest_waiting_seconds", "The age of the oldest job that a submission waits for", ["queue"]
)
_STALLED = Gauge("fjudge_queue_stalled", "Whether jobs keep expiring unstarted although a worker is idle", ["queue"])
_DEAD_LETTERS = Gauge("fjudge_dead_letters", "Submissions with no score through a fault of the judge")
_BROKEN_PROBLEMS = Gauge("fjudge_broken_problems", "Problems whose checker or environment does not build")


class Health:
    """Keeps the readiness flag and the judge-wide gauges up to date."""

    def __init__(self, pool: Pool, store: Store, catalog: Catalog, scheduler: Scheduler) -> None:
        self._pool = pool
        self._store = store
        self._catalog = catalog
        self._scheduler = scheduler
        self._ready = False
        self._reported_queues: set[str] = set()
        monitoring.ready_when(lambda: self._ready)

    async def check_dependencies(self) -> dict[str, bool]:
        """Return whether the database, the store and the broker each work. The gateway is ready if they all do.

        A stalled queue counts as a failure of the broker.
        """
        stalled: list[str] = []

        async def find_stalled() -> None:
            stalled.extend(await jobs.stalled_queues(self._pool))

        database_works, store_works = await asyncio.gather(
            _succeeds(find_stalled()), _succeeds(self._store.check([Bucket.SUBMISSIONS]))
        )
        works = {"database": database_works, "store": store_works, "broker": self._scheduler.connected and not stalled}
        self._ready = all(works.values())
        return works

    async def refresh(self) -> None:
        """Check readiness, and update every gauge from the database."""
        await self.check_dependencies()
        self._set_queue_gauges(await backlog.queues(self._pool))
        _DEAD_LETTERS.set(await faults.count_dead_letters(self._pool))
        _BROKEN_PROBLEMS.set(await self._catalog.count_broken())

    async def run(self) -> None:
        """Keep the metrics fresh for the metrics port, whose thread cannot query the database."""
        while True:
            try:
                await self.refresh()
            except Exception as error:  # a failure, such as an unreadable manifest, must not stop the gateway
                log.debug("cannot refresh the metrics", cause=describe(error))
            await asyncio.sleep(_REFRESH_EVERY_S if self._ready else 1)

    def _set_queue_gauges(self, backlogs: list[api.Backlog]) -> None:
        """Set the gauges of each queue, and remove those of queues that have disappeared."""
        names = {queue_backlog.queue for queue_backlog in backlogs}
        for name in self._reported_queues - names:
            for gauge in (_JOBS, _SLOTS, _OLDEST_WAITING, _STALLED):
                gauge.remove_by_labels({"queue": name})
        self._reported_queues = names
        for queue_backlog in backlogs:
            name = queue_backlog.queue
            _SLOTS.labels(name).set(queue_backlog.slots)
            _STALLED.labels(name).set(queue_backlog.stalled)
            _OLDEST_WAITING.labels(name).set(queue_backlog.oldest_waiting_s)
            _JOBS.labels(name, "waiting").set(queue_backlog.waiting)
            _JOBS.labels(name, "sent").set(queue_backlog.sent)
            _JOBS.labels(name, "running").set(queue_backlog.running)


async def _succeeds(check: Awaitable[object]) -> bool:
    try:
        await asyncio.wait_for(check, _CHECK_TIMEOUT_S)
    except (*database.UNAVAILABLE, TransientError):
        return False
    return True
