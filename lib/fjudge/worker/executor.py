"""Executes one job: finds its handler, and gives the handler a context to work in."""

import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from fjudge.errors import TransientError
from fjudge.jobs import JobSpec, JobType
from fjudge.sandbox import Sandbox, cgroup_discovery
from fjudge.worker.context import Files, JobContext
from fjudge.worker.cores import CorePool, CoreRequester
from fjudge.worker.settings import ExecutorSettings

type Handlers = Mapping[JobType[Any, Any], Callable[[Any, JobContext], Awaitable[Any]]]


@dataclass(frozen=True)
class JobExecutor:
    """Executes jobs, both in a worker service and in `fjudge judge`."""

    settings: ExecutorSettings
    handlers: Handlers
    sandbox: Sandbox
    pool: CorePool
    scratch: Path
    slots: int  # how many jobs may run at once, and how many cores one job may distribute its work over

    @classmethod
    def create(cls, settings: ExecutorSettings, handlers: Handlers, scratch: Path, slots: int | None = None) -> Self:
        """Set up this host's pool of cores and its sandbox. `slots` overrides the number in the settings."""
        pool = CorePool.within_quota(settings.cores, settings.lock_folder, cgroup_discovery.cpu_quota())
        return cls(settings, handlers, Sandbox(scratch), pool, scratch, slots or settings.slots or len(pool))

    async def perform(
        self, job: JobSpec, files: Files, requester: CoreRequester | None = None, replaces_lost_file: bool = False
    ) -> tuple[bytes, float]:
        """Run the job's handler. Return its result as JSON, and for how many seconds the job held its cores."""
        job_type = self._job_type(job.action)
        job_input = msgspec.json.decode(job.task, type=job_type.input_type)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            context = JobContext(
                settings=self.settings,
                files=files,
                sandbox=self.sandbox,
                folder=Path(folder),
                pool=self.pool,
                declared_cores=job.cores,
                max_cores=self.slots,
                requester=requester,
                replaces_lost_file=replaces_lost_file,
            )
            result = await self.handlers[job_type](job_input, context)
            return msgspec.json.encode(result), context.leased_s

    def _job_type(self, action: str) -> JobType[Any, Any]:
        for job_type in self.handlers:
            if job_type.name == action:
                return job_type
        raise TransientError(f"this worker does not know the action {action}; is it an older release?")
