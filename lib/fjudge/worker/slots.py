"""Decides whether a worker has room for another job, and abandons jobs that keep more urgent ones from running."""

import asyncio
import contextlib
from collections.abc import Callable

from fjudge.errors import TransientError
from fjudge.jobs import describe_required_gpu
from fjudge.worker.cores import CorePool, CoreRequester
from fjudge.worker.held_jobs import HeldJob, HeldJobs

_REBALANCE_EVERY_S = 0.25
_NOTICEABLE_WAIT_S = 1  # a shorter wait for cores is ignored
_LONG_JOB_RETRY_DELAY_S = 5


class Slots:
    """A worker's slots, each of which holds one job.

    A background job takes no slot. If it did, it could keep out the submission to which it should give way.
    """

    def __init__(self, count: int, jobs: HeldJobs, pool: CorePool, on_extra_slot: Callable[[], None]) -> None:
        self._count = count
        self._jobs = jobs
        self._pool = pool
        self._on_extra_slot = on_extra_slot
        self._has_extra_slot = False

    def has_free_slot(self) -> bool:
        capacity = self._count + 1 if self._has_extra_slot else self._count
        return self._taken() < capacity

    def jobs_waiting_for_cores(self) -> list[HeldJob]:
        """Return the jobs that have waited for cores for a noticeable time."""
        return [held for held in self._jobs if held.requester.waited_s > _NOTICEABLE_WAIT_S]

    async def keep_rebalancing(self) -> None:
        """Keep abandoning the jobs that keep submissions from cores. They are sent again later. Never return."""
        while True:
            await asyncio.sleep(self._rebalance_in_s())
            self._preempt_background_jobs()
            self._make_room_for_a_short_job()
            with contextlib.suppress(TransientError):
                await self._jobs.report_abandoned()

    def _rebalance_in_s(self) -> float:
        """Return when to look again. There is seldom anything to do without a background job or a noticeable wait."""
        if self._has_extra_slot or self._jobs.has_unreported or any(held.requester.background for held in self._jobs):
            return _REBALANCE_EVERY_S
        longest_wait_s = max((held.requester.waited_s for held in self._jobs), default=0)
        return max(_REBALANCE_EVERY_S, _NOTICEABLE_WAIT_S - longest_wait_s)

    def _taken(self) -> int:
        return sum(not held.requester.background for held in self._jobs)

    def _preempt_background_jobs(self) -> None:
        """Abandon the background jobs that hold cores, if a submission's job is waiting for cores or for a GPU."""
        running = [held for held in self._jobs if held.requester.background and held.requester.holds_cores]
        if running and (self._pool.longest_wait_s() > _NOTICEABLE_WAIT_S or self._may_wait_for_a_gpu()):
            for held in running:
                self._jobs.abandon(held)

    def _may_wait_for_a_gpu(self) -> bool:
        """Return whether a submission's job needs a GPU and is not running. A job leases its GPU before its cores."""
        return any(
            describe_required_gpu(held.job.spec.queue) and not held.requester.background
            for held in self._jobs
            if not held.requester.holds_cores
        )

    def _make_room_for_a_short_job(self) -> None:
        """Offer one extra slot while a long job waits for cores and a core is idle.

        Otherwise waiting long jobs could fill every slot, and no short job could come to use the idle core. If the
        extra slot is taken and several long jobs wait, the newest of them is abandoned to free it.
        """
        long_jobs = [held for held in self.jobs_waiting_for_cores() if _is_long_and_takes_a_slot(held.requester)]
        self._has_extra_slot = bool(long_jobs) and self._pool.has_idle_core()
        if self._has_extra_slot:
            self._on_extra_slot()
            if len(long_jobs) > 1 and self._taken() > self._count:
                self._jobs.abandon(long_jobs[-1], _LONG_JOB_RETRY_DELAY_S)


def _is_long_and_takes_a_slot(requester: CoreRequester) -> bool:
    is_short = requester.ticket is not None and requester.ticket.short
    return not is_short and not requester.background
