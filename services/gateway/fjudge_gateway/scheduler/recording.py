"""Records a batch of workers' reports in a few statements."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from fjudge.messages import (
    Abandoned,
    Cancel,
    Control,
    Failed,
    Finished,
    Heartbeat,
    Promote,
    Report,
    Started,
    Superseded,
)
from fjudge.workspaces.messages import QUEUE as WORKSPACE_QUEUE
from fjudge_gateway.db import database
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.scheduler import jobs, leases, requeueing, results, workers
from fjudge_gateway.scheduler.job_times import JobTimes
from fjudge_gateway.scheduler.savepoints import Savepoints

# Takes a workspace worker's heartbeat, and returns the ids of the episodes whose workspaces it should close.
type WorkspacesToClose = Callable[[Connection, Heartbeat], Awaitable[list[str]]]


@dataclass
class FollowUps:
    """What remains to be done after reports have been recorded."""

    running_evaluations: set[int] = field(default_factory=set)  # they have a job that has started
    to_cancel: set[str] = field(default_factory=set)  # the jobs and episodes that workers should drop
    superseded: dict[str, int] = field(default_factory=dict)  # the attempts that workers should drop, by job id
    to_promote: set[str] = field(default_factory=set)  # the background jobs that a submission waits for

    def take_messages(self) -> list[Control]:
        """Return the control messages that tell workers what to do, and forget those things."""
        messages: list[Control] = []
        if self.to_cancel:
            messages.append(Cancel(tuple(self.to_cancel)))
        if self.superseded:
            messages.append(Superseded(self.superseded))
        if self.to_promote:
            messages.append(Promote(tuple(self.to_promote)))
        self.to_cancel, self.superseded, self.to_promote = set(), {}, set()
        return messages


@dataclass(frozen=True)
class Recorder:
    pool: Pool
    savepoints: Savepoints
    lease_s: float
    workspaces_to_close: WorkspacesToClose
    job_times: JobTimes

    async def record(self, reports: Sequence[Report], follow_ups: FollowUps) -> None:
        """Record the reports, and add to `follow_ups`. A report that always raises is a failed try of its job."""
        unrecorded: list[tuple[Report, str]] = []
        if usual := [report for report in reports if isinstance(report, Heartbeat | Started | Finished)]:
            async with database.scheduling(self.pool, shared=True, durable=False) as db:
                unrecorded += await self.savepoints.handle(db, usual, lambda some: self._usual(db, some, follow_ups))
        setbacks = [report for report in reports if isinstance(report, Failed | Abandoned)]
        if setbacks or unrecorded:
            async with database.scheduling(self.pool, durable=False) as db:
                unrecorded += await self.savepoints.handle(db, setbacks, lambda some: _setbacks(db, some))
                of_jobs = [(report.job, cause) for report, cause in unrecorded if not isinstance(report, Heartbeat)]
                await self.savepoints.handle(db, of_jobs, lambda some: results.fail_unrecorded(db, some))

    async def _usual(
        self, db: Connection, reports: Sequence[Heartbeat | Started | Finished], follow_ups: FollowUps
    ) -> None:
        heartbeats = [report for report in reports if isinstance(report, Heartbeat)]
        started = [report for report in reports if isinstance(report, Started)]
        finished = [report for report in reports if isinstance(report, Finished)]
        reported_ids = {report.job for report in started} | {report.job for report in finished}

        await workers.record(db, heartbeats)
        of_workspaces = {beat.worker: beat for beat in heartbeats if beat.queue == WORKSPACE_QUEUE}
        for heartbeat in of_workspaces.values():
            follow_ups.to_cancel.update(await self.workspaces_to_close(db, heartbeat))
        follow_ups.to_promote.update(await leases.promoted(db, heartbeats))
        of_others = [heartbeat for heartbeat in heartbeats if heartbeat.queue != WORKSPACE_QUEUE]
        differences = await leases.compare(db, of_others, ignored_ids=reported_ids)

        locked = await jobs.lock(db, reported_ids | differences.job_ids)
        await leases.apply(db, differences, self.lease_s)
        await results.finish(db, finished)
        # Starts come last, so that a job that has both started and finished is written once.
        follow_ups.running_evaluations.update(await leases.start(db, started + differences.unrecorded, self.lease_s))

        ended = (locked.get(report.job) for report in finished)
        self.job_times.record(
            time.monotonic(), ((job.queue, job.sent_s_ago) for job in ended if job and job.sent_s_ago)
        )
        for report in started:
            job = locked.get(report.job)
            if not job:
                follow_ups.to_cancel.add(report.job)
            elif job.attempt > report.attempt or job.state == "waiting":
                follow_ups.superseded[report.job] = report.attempt
        for report in differences.unrecorded:
            job = locked.get(report.job)
            if not job or job.state in ("done", "failed"):
                follow_ups.to_cancel.add(report.job)


async def _setbacks(db: Connection, reports: Sequence[Failed | Abandoned]) -> None:
    for report in reports:
        if isinstance(report, Failed):
            await results.fail(db, report)
        else:
            await requeueing.requeue(db, report.job, report.attempt, report.retry_delay_s)
