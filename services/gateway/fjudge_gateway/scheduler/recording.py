"""Records a batch of workers' reports in a few statements."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from fjudge.messages import Abandoned, Failed, Finished, Heartbeat, Report, Started
from fjudge.workspaces import messages
from fjudge_gateway.db import database
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.scheduler import jobs, leases, requeueing, results, workers
from fjudge_gateway.scheduler.savepoints import Savepoints

# Takes a workspace worker's heartbeat, and returns the ids of the episodes whose workspaces it should close.
type WorkspacesToClose = Callable[[Connection, Heartbeat], Awaitable[list[str]]]


@dataclass
class FollowUps:
    """What remains to be done after reports have been recorded."""

    running_evaluations: set[int] = field(default_factory=set)  # they have a job that has started
    to_cancel: set[str] = field(default_factory=set)  # the jobs and episodes that workers should drop
    to_promote: set[str] = field(default_factory=set)  # the background jobs that a submission waits for


@dataclass(frozen=True)
class Recorder:
    pool: Pool
    savepoints: Savepoints
    lease_s: float
    workspaces_to_close: WorkspacesToClose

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
        of_workspaces = {beat.worker: beat for beat in heartbeats if beat.queue == messages.QUEUE}
        for heartbeat in of_workspaces.values():
            follow_ups.to_cancel.update(await self.workspaces_to_close(db, heartbeat))
        follow_ups.to_promote.update(await leases.promoted(db, heartbeats))
        of_others = [heartbeat for heartbeat in heartbeats if heartbeat.queue != messages.QUEUE]
        differences = await leases.compare(db, of_others, ignored_ids=reported_ids)
        started += differences.unrecorded

        existing = await jobs.lock(db, reported_ids | differences.job_ids)
        ended = await leases.apply(db, differences, self.lease_s)
        await results.finish(db, finished)
        # Starts come last, so that a job that has both started and finished is written once.
        follow_ups.running_evaluations.update(await leases.start(db, started, self.lease_s))
        deleted = {report.job for report in started} - existing
        follow_ups.to_cancel.update(deleted.union(ended) - {report.job for report in finished})


async def _setbacks(db: Connection, reports: Sequence[Failed | Abandoned]) -> None:
    for report in reports:
        if isinstance(report, Failed):
            await results.fail(db, report)
        else:
            await requeueing.requeue(db, report.job, report.attempt, report.retry_delay_s)
