"""Runs the scheduler's cycles. Every gateway has a scheduler, and they all work at once.

A cycle records a batch of workers' reports in one transaction. In a second, it plans a batch of evaluations and claims
the next jobs. Reports are acknowledged, and jobs are published, only after their transaction has committed.
"""

import asyncio
import collections
import contextlib
import time
from collections.abc import Callable, Sequence

from fjudge import api, broker
from fjudge.errors import TransientError
from fjudge.logs import describe, log
from fjudge.messages import Cancel, Control, Job
from fjudge_gateway.db import database, sweeping
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.scheduler import closing, dispatch, leases, planning, requeueing, speeds
from fjudge_gateway.scheduler.due import DueEvaluation, DueQueue
from fjudge_gateway.scheduler.inbox import ReportInbox
from fjudge_gateway.scheduler.job_times import JobTimes
from fjudge_gateway.scheduler.pacing import Pacing
from fjudge_gateway.scheduler.recording import FollowUps, Recorder, WorkspacesToClose
from fjudge_gateway.scheduler.savepoints import TRANSIENT_ERRORS, Savepoints
from fjudge_gateway.scheduler.upkeep import Upkeep
from fjudge_gateway.settings import GatewaySettings

_IDLE_CYCLE_S = 0.5
_RETRY_BUSY_S = 0.02  # how soon to come back to an evaluation that another gateway had locked
_BROADCAST_INTERVAL_S = 0.5  # every worker receives each control message, so the cycles' are sent together


class Scheduler:
    """`own_pool` has a connection for the cycles alone, so that requests cannot hold them up."""

    def __init__(
        self,
        *,
        pool: Pool,
        own_pool: Pool,
        versions: VersionCache,
        settings: GatewaySettings,
        workspaces_to_close: WorkspacesToClose,
        on_served_queues_changed: Callable[[], None],
    ) -> None:
        self._pool = pool
        self._own_pool = own_pool
        self._versions = versions
        self._lease_s = settings.lease_s
        self._wakeup = asyncio.Event()
        self._cancelling = asyncio.Lock()
        self._savepoints = Savepoints()
        self._due = DueQueue()
        self._inbox = ReportInbox(settings, self.wake)
        self.link = self._inbox.link
        self._job_times = JobTimes()
        self._recorder = Recorder(own_pool, self._savepoints, self._lease_s, workspaces_to_close, self._job_times)
        self._upkeep = Upkeep(
            own_pool, self._inbox, self._lease_s, lambda: self.has_been_listening, on_served_queues_changed
        )
        self._pacing = Pacing()
        self._has_more = False  # whether the last cycle left work undone
        self._follow_ups = FollowUps()
        self._broadcast_at = 0.0
        # The probe has its own connection, because a connection that the broker blocks cannot acknowledge reports.
        self._probe: broker.Link = broker.Link(
            settings.broker_url, settings.ca_file, "gateway-probe", lambda _: self._probe.probe(beside=self.link)
        )

    @property
    def connected(self) -> bool:
        """Whether this gateway can both receive reports and publish jobs."""
        return self._inbox.is_subscribed and not self._probe.is_blocked

    @property
    def has_been_listening(self) -> bool:
        """Whether this gateway has kept up with workers' reports for a whole lease period.

        Only then does a worker's silence mean that the worker is gone.
        """
        return self.connected and self._inbox.has_been_listening

    @property
    def max_silence_s(self) -> float:
        """How long a worker may go unheard before it counts as gone."""
        return self._lease_s + self._upkeep.extra_s

    def wake(self) -> None:
        """Start the next cycle without waiting for the idle interval."""
        self._wakeup.set()

    async def cancel(self, submission_ids: Sequence[str], by: api.Role) -> None:
        """Cancel the submissions' open evaluations, and tell workers to drop their jobs."""
        # Serve one request at a time, or a flood of them would take every connection just to wait for the lock.
        async with self._cancelling, database.scheduling(self._pool) as db:
            dropped = await closing.cancel(db, submission_ids, by)
        await self.cancel_on_workers(dropped)
        self.wake()

    async def broadcast(self, message: Control) -> None:
        """Send a control message to every worker."""
        await self.link.publish(broker.CONTROL, "", message)

    async def cancel_on_workers(self, job_ids: Sequence[str]) -> None:
        """Tell workers to drop these jobs, or to close these episodes' workspaces."""
        if job_ids:
            with contextlib.suppress(TransientError):  # a later heartbeat of the worker causes a retry
                await self.broadcast(Cancel(tuple(job_ids)))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._probe.run())
            await self._run_cycles()

    async def _run_cycles(self) -> None:
        last_cause = None
        while True:
            await self._wait_for_work()
            try:
                await self._run_cycle()
                last_cause = None
            except Exception as error:  # whatever was not committed is still to do, so the cycle can be tried again
                unexpected = not isinstance(error, TRANSIENT_ERRORS)
                cause = describe(error)
                if cause != last_cause:
                    log.error("cannot schedule", cause=cause, exc_info=unexpected)
                    last_cause = cause
                # Heartbeats may be going unrecorded, so restart the lease period. The exception is a first unexpected
                # error: the next cycle has savepoints, and will record them.
                if self._savepoints.enabled or not unexpected:
                    self._inbox.restart_listening()
                if unexpected:
                    self._savepoints.enable()
                await asyncio.sleep(_IDLE_CYCLE_S)

    async def _wait_for_work(self) -> None:
        if not self._has_more and not self._inbox.is_filling_up:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_CYCLE_S):
                    await self._wakeup.wait()
                    await asyncio.sleep(self._pacing.pause_s)
        self._wakeup.clear()
        self._has_more = False

    async def _run_cycle(self) -> None:
        if not self.connected:
            self._inbox.restart_listening()
        batch = self._inbox.next_batch()
        await self._recorder.record(batch.reports, self._follow_ups)
        async with database.scheduling(self._own_pool, shared=True, durable=False) as db:
            still_to_mark = await leases.mark_running(db, self._follow_ups.running_evaluations)
            dropped = await self._plan_due(db)
            # More jobs would bring more reports, so an overloaded gateway sends none until it has caught up.
            may_send = self.connected and not self._inbox.is_overloaded
            claimed = await dispatch.claim(db, self._lease_s, self._job_times) if may_send else dispatch.Claimed([])
        self._follow_ups.running_evaluations = still_to_mark
        self._follow_ups.to_cancel.update(dropped)
        self._has_more |= claimed.has_more
        spare_jobs = {queue: spare / max(1, self._inbox.gateways) for queue, spare in claimed.spare_jobs.items()}
        sent = collections.Counter(job.spec.queue for job in claimed.jobs)
        self._pacing.record_cycle(time.monotonic(), sent, spare_jobs)
        await self._send(claimed.jobs)
        await self._inbox.acknowledge(batch)
        await self._broadcast_follow_ups()
        with sweeping.log_failures("cannot expire leases"):
            await self._upkeep.do_if_due()

    async def _plan_due(self, db: Connection) -> list[str]:
        """Plan a batch of the due evaluations. Return the ids of the jobs that workers should drop."""
        dropped: list[str] = []

        async def plan(evaluations: Sequence[DueEvaluation]) -> None:
            planned = await planning.plan(db, self._versions, evaluations)
            dropped.extend(planned.dropped_jobs)
            self._has_more |= planned.has_more

        taken = await self._due.take(db)
        for evaluation, cause in await self._savepoints.handle(db, taken.evaluations, plan):
            dropped += await planning.give_up(db, evaluation, cause)
        self._has_more |= taken.has_more
        if taken.skipped_busy:
            asyncio.get_running_loop().call_later(_RETRY_BUSY_S, self.wake)
        return dropped

    async def _send(self, jobs: list[Job]) -> None:
        await self._publish([job for job in jobs if not job.spec.timed])
        if timed := [job for job in jobs if job.spec.timed]:
            async with database.scheduling(self._own_pool, shared=True, durable=False) as db:
                timed = await speeds.assign(db, timed, self.has_been_listening)
            await self._publish(timed)

    async def _publish(self, jobs: list[Job]) -> None:
        published = await asyncio.gather(*(dispatch.publish(self.link, job, self._lease_s) for job in jobs))
        if unsent := [job for job, is_sent in zip(jobs, published, strict=True) if not is_sent]:
            async with database.scheduling(self._own_pool) as db:
                for job in unsent:
                    await requeueing.requeue(db, job.id, job.attempt)

    async def _broadcast_follow_ups(self) -> None:
        if time.monotonic() - self._broadcast_at < _BROADCAST_INTERVAL_S:
            return
        for message in self._follow_ups.take_messages():
            self._broadcast_at = time.monotonic()
            with contextlib.suppress(TransientError):  # a later heartbeat of the worker causes a retry
                await self.broadcast(message)
