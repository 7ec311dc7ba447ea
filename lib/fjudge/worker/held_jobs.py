"""The jobs that a worker holds. Each runs in an asyncio task until it is reported, cancelled or abandoned."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import msgspec
import structlog

from fjudge import broker, monitoring
from fjudge.errors import JudgeError, OutsideError, TransientError
from fjudge.logs import describe, log
from fjudge.messages import QUICK_JOB_S, Abandoned, Failed, Finished, Job
from fjudge.records import Provenance
from fjudge.store import MissingFile
from fjudge.worker.cache import Cache
from fjudge.worker.cores import CoreRequester
from fjudge.worker.executor import JobExecutor
from fjudge.worker.handoff import MissingOffer
from fjudge.worker.health import WorkerHealth

_REPORT_RETRY_S = 0.5


@dataclass
class HeldJob:
    job: Job  # the latest message for it, which has the current attempt number
    requester: CoreRequester
    task: asyncio.Task[None]


class HeldJobs:
    """Executes jobs and sends their reports to the gateways. Iterating yields the jobs, oldest first."""

    def __init__(
        self,
        *,
        executor: JobExecutor,
        cache: Cache,
        link: broker.Link,
        health: WorkerHealth,
        provenance: Callable[[], Provenance],
        on_job_ended: Callable[[], None],
    ) -> None:
        self._executor = executor
        self._cache = cache
        self._link = link
        self._health = health
        self._provenance = provenance
        self._on_job_ended = on_job_ended
        self._by_id: dict[str, HeldJob] = {}
        self._unreported: list[Abandoned] = []

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[HeldJob]:
        return iter(self._by_id.values())

    @property
    def has_unreported(self) -> bool:
        """Whether `report_abandoned` still has a job to report."""
        return bool(self._unreported)

    def get(self, job_id: str) -> HeldJob | None:
        return self._by_id.get(job_id)

    def add(self, job: Job, may_start: asyncio.Event, tasks: asyncio.TaskGroup) -> None:
        """Hold a job, and execute it once `may_start` is set."""
        task = tasks.create_task(self._execute_and_report(job, may_start))
        self._by_id[job.id] = HeldJob(job, CoreRequester(job.background), task)
        monitoring.HELD.inc()
        task.add_done_callback(lambda _: self._remove(job))

    def cancel(self, job_ids: Iterable[str]) -> None:
        """Stop the jobs without reporting them. Ids of other workers' jobs are ignored."""
        for held in self._find(job_ids):
            if not held.task.cancelling():
                log.info("job cancelled", submission=held.job.submission, job=held.job.id)
                held.task.cancel()

    def promote(self, job_ids: Iterable[str]) -> None:
        """Turn background jobs into ordinary ones. Ids of other workers' jobs are ignored."""
        for held in self._find(job_ids):
            log.info("job promoted", job=held.job.id)
            self._executor.pool.promote(held.requester)

    def abandon(self, held: HeldJob, retry_delay_s: float = 0) -> None:
        """Stop a job so that a gateway can send it again. `report_abandoned` tells the gateways."""
        if not held.task.cancelling():
            log.info("job given back", submission=held.job.submission, job=held.job.id)
            self._unreported.append(Abandoned(held.job.id, held.job.attempt, retry_delay_s))
            held.task.cancel()

    async def report_abandoned(self) -> None:
        """Report the abandoned jobs that have stopped.

        A job is not reported earlier, because if it were sent back at once it would be mistaken for the one that is
        still stopping.
        """
        stopped = [report for report in self._unreported if report.job not in self._by_id]
        for report in stopped:
            self._unreported.remove(report)  # if the report is lost, the job's lease expires instead
            await self._link.publish(broker.REPORTS, "", report)

    def _find(self, job_ids: Iterable[str]) -> list[HeldJob]:
        return [self._by_id[job_id] for job_id in job_ids if job_id in self._by_id]

    def _remove(self, job: Job) -> None:
        del self._by_id[job.id]
        monitoring.HELD.dec()
        self._on_job_ended()

    async def _execute_and_report(self, job: Job, may_start: asyncio.Event) -> None:
        await may_start.wait()
        structlog.contextvars.bind_contextvars(submission=job.submission, job=job.id, action=job.spec.action)
        log.info("job started", attempt=job.attempt)
        started = time.monotonic()
        report = await self._execute(self._by_id[job.id])
        on_disk = isinstance(report, Failed) or job.attempt > 1 or time.monotonic() - started > QUICK_JOB_S
        if not (isinstance(report, Failed) and report.missing_offer):  # that job is replaced, and has not failed
            monitoring.JOBS.labels(job.spec.action, "failed" if isinstance(report, Failed) else "finished").inc()
        while True:
            try:
                await self._link.publish(broker.REPORTS, "", report, on_disk=on_disk)
                return
            except TransientError:
                await asyncio.sleep(_REPORT_RETRY_S)

    async def _execute(self, held: HeldJob) -> Finished | Failed:
        try:
            with self._cache.for_job(held.job.sources, held.job.handoff) as files:
                result, leased_s = await self._executor.perform(
                    held.job.spec, files, held.requester, held.job.replaces_lost_file
                )
        except MissingOffer as error:
            log.info("job lacks an offered file", offer=error.offer)
            return Failed(job=held.job.id, attempt=held.job.attempt, cause=describe(error), missing_offer=error.offer)
        except Exception as error:
            log.error("job failed", cause=describe(error), exc_info=not isinstance(error, JudgeError))
            if not isinstance(error, MissingFile | OutsideError):  # those two are not this worker's fault
                self._health.record_failure()
            missing = error.digest if isinstance(error, MissingFile) else None
            return Failed(job=held.job.id, attempt=held.job.attempt, cause=describe(error), missing=missing)
        self._health.record_success()
        log.info("job finished", leased_ms=round(leased_s * 1000, 1))
        return Finished(job=held.job.id, provenance=self._provenance(), result=msgspec.Raw(result))
