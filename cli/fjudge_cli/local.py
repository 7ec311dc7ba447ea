"""Judges submissions in this process, with the same plans and job handlers as the services, but with no servers."""

import asyncio
import dataclasses
import functools
import shutil
import socket
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from fjudge import __version__, trees
from fjudge.errors import HostError
from fjudge.gpus import discovery
from fjudge.gpus.pool import GpuPool
from fjudge.gpus.settings import GpuSettings
from fjudge.jobs import JobSpec, describe_required_gpu, gpu_queue
from fjudge.kinds.algorithmic.jobs import BUILD, DIAGNOSE, GRADE
from fjudge.kinds.algorithmic.probes import PROBE
from fjudge.kinds.base import Plan, ProblemDraft, Results, SubmittedSolution
from fjudge.kinds.gpu_models import matching_models
from fjudge.kinds.registry import kind_of
from fjudge.programs import conda, toolchain
from fjudge.records import Blob, Bucket, Cpu, Offer, Outcome, Provenance, digest_of
from fjudge.worker import cpu_speed
from fjudge.worker.executor import Handlers, JobExecutor
from fjudge.worker.handoff import MissingOffer
from fjudge.worker.settings import ExecutorSettings
from fjudge_compiler import cpp
from fjudge_compiler import handlers as compiler
from fjudge_gpu_eval import handlers as gpu_eval
from fjudge_judge import handlers as judge

# These jobs' jails need no /proc or /sys, so they work even on a host that cannot mount those.
_CPP_ACTIONS = {job_type.name for job_type in (BUILD, GRADE, DIAGNOSE, PROBE)}


class NoGpu(HostError):
    """The problem needs a GPU that this host does not have."""


class _LocalFiles:
    """Takes the place of the store for one job.

    Files are copied into `folder`, so that jails can read them whatever the modes of the originals.
    """

    def __init__(self, folder: Path, originals: dict[str, Path]) -> None:
        self._folder = folder
        self._originals = originals  # by digest; shared by the jobs of one evaluation
        self.stored_digests: list[str] = []  # of the files that the job produced

    async def fetch(self, blob: Blob) -> Path:
        path = self._folder / blob.digest
        if not path.exists():
            shutil.copyfile(self._originals[blob.digest], path)
            path.chmod(0o755)
        return path

    async def open_once(self, blob: Blob) -> IO[bytes]:
        return self._originals[blob.digest].open("rb")

    async def fetch_unpacked(self, blob: Blob, unpack: Callable[[Path, Path], None]) -> Path:
        def unpack_into(folder: Path) -> None:
            (folder / "content").mkdir()
            unpack(self._originals[blob.digest], folder / "content")

        cache_entry = conda.cache_home() / "unpacked" / f"{blob.digest}-{trees.FORMAT}"
        return conda.make_once(cache_entry, unpack_into) / "content"

    async def store(self, bucket: Bucket, path: Path) -> Blob:
        blob = Blob.of_file(bucket, path)
        self._originals[blob.digest] = path.replace(self._folder / blob.digest)
        self.stored_digests.append(blob.digest)
        return blob

    def offer(self, path: Path) -> None:
        """Decline, because there is no other worker."""

    def take_offer(self, offer: Offer, path: Path) -> None:
        raise MissingOffer(offer)

    async def keep_stored(self, blob: Blob, content: bytes) -> None:
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            file.write(content)
        await self.store(blob.bucket, Path(file.name))


class LocalJudge:
    """Does the work of the gateway's scheduler and of every worker, for commands such as `fjudge judge`."""

    def __init__(self, scratch: Path, more_handlers: Handlers | None = None) -> None:
        handlers = {**compiler.HANDLERS, **judge.HANDLERS, **gpu_eval.make_handlers(None), **(more_handlers or {})}
        self._executor = JobExecutor.create(ExecutorSettings.read(), handlers, scratch)
        self._gpu_settings = GpuSettings.read()
        self._gpu_executor: JobExecutor | None = None
        self._uses_compiler = False
        self._tested_full_system = False
        self._cpu: Cpu | None = None
        self._prepare_lock = asyncio.Lock()
        self._cached_files: dict[str, Path] = {}  # the files that shared jobs produced, by digest

    @property
    def provenance(self) -> Provenance:
        """The host, toolchain, limitations and CPU that the jobs so far have run with."""
        toolchain_name = toolchain.name() if self._uses_compiler else None
        return Provenance(socket.gethostname(), toolchain_name, self._executor.sandbox.limitations, self._cpu)

    @property
    def slots(self) -> int:
        """The number of jobs that can run at once."""
        return self._executor.slots

    async def wait_until_starved_of_cores(self) -> None:
        """Return once a job has waited for a second while other processes held every core."""
        starved_polls = 0
        while starved_polls < 5:
            await asyncio.sleep(0.2)
            starved_polls = starved_polls + 1 if self._executor.pool.is_waiting_without_cores() else 0

    async def evaluate(self, draft: ProblemDraft, source: bytes, suite: str) -> Outcome:
        """Judge a solution on one suite of a problem."""
        kind = kind_of(draft.problem.id)
        source_blob = Blob.of_bytes(Bucket.SUBMISSIONS, source)
        step = functools.partial(
            kind.step, draft.problem, SubmittedSolution(suite, {kind.submission_file: source_blob})
        )
        outcome, _ = await self._run_steps(draft, {source_blob: source}, step)
        assert outcome
        return outcome

    async def run_jobs(self, draft: ProblemDraft, plan: Plan, sources: Mapping[Blob, bytes] | None = None) -> Results:
        """Run the jobs of one plan on a problem's files and on submitted `sources`, and return their results."""
        _, results = await self._run_steps(
            draft, sources or {}, lambda results: None if results.keys() >= plan.keys() else plan
        )
        return results

    async def _run_steps(
        self, draft: ProblemDraft, sources: Mapping[Blob, bytes], step: Callable[[Results], Plan | Outcome | None]
    ) -> tuple[Outcome | None, Results]:
        """Run the jobs that `step` plans, until it returns an outcome or None. Return that, and the jobs' results."""
        results: dict[str, bytes] = {}
        with tempfile.TemporaryDirectory(dir=self._executor.scratch) as folder:
            originals = self._cached_files | {blob.digest: path for blob, path in draft.paths.items()}
            for blob, source in sources.items():
                originals[blob.digest] = Path(folder, f"source-{blob.digest}")
                originals[blob.digest].write_bytes(source)
            while True:
                plan = step(results)
                if plan is None or isinstance(plan, Outcome):
                    return plan, results
                async with self._prepare_lock:
                    await self._prepare(plan)
                async with asyncio.TaskGroup() as group:
                    running = {
                        name: group.create_task(self._run_job(job, Path(folder), originals))
                        for name, job in plan.items()
                        if name not in results
                    }
                results |= {name: future.result() for name, future in running.items()}

    async def _prepare(self, plan: Plan) -> None:
        """Do the self-tests and setup that a worker does at its start, each when a job first needs it."""
        if not self._cpu:
            await self._executor.sandbox.self_test(full_system=False)
            self._cpu = await cpu_speed.measure(self._executor)
        for job in plan.values():
            if job.action not in _CPP_ACTIONS and not self._tested_full_system:
                await self._executor.sandbox.self_test()
                self._tested_full_system = True
            if job.action == BUILD.name and not self._uses_compiler:
                self._uses_compiler = True
                await cpp.prepare(self._executor)
            if describe_required_gpu(job.queue) and not self._gpu_executor:
                self._gpu_executor = await self._create_gpu_executor(job.queue)

    async def _create_gpu_executor(self, queue: str) -> JobExecutor:
        """Return an executor that uses those of this host's GPUs that can serve `queue`."""
        gpus = [gpu for gpu in discovery.find(self._gpu_settings) if queue in _queues_served_by(gpu.name)]
        if not gpus:
            raise NoGpu(f"the problem needs {describe_required_gpu(queue)}, and this host has none")
        pool = GpuPool(gpus, self._executor.settings.lock_folder, self._gpu_settings)
        await pool.self_test(self._executor)
        return dataclasses.replace(self._executor, handlers=gpu_eval.make_handlers(pool))

    async def _run_job(self, job: JobSpec, folder: Path, originals: dict[str, Path]) -> bytes:
        """Run a job and return its result.

        A shared job that produces files, such as a checker's build, is cached on disk for later commands.
        """
        cache_entry = conda.cache_home() / "built" / digest_of([job, toolchain.name(), __version__])
        if job.shared and conda.is_made(cache_entry):
            originals |= self._load_cached_files(cache_entry)
            return (cache_entry / "result").read_bytes()
        files = _LocalFiles(folder, originals)
        executor = self._gpu_executor if self._gpu_executor and describe_required_gpu(job.queue) else self._executor
        result, _ = await executor.perform(job, files)

        def write_cache_entry(entry: Path) -> None:
            entry.chmod(0o700)
            (entry / "result").write_bytes(result)
            for digest in files.stored_digests:
                shutil.copy(originals[digest], entry / f"file-{digest}")

        if job.shared and files.stored_digests:
            self._load_cached_files(conda.make_once(cache_entry, write_cache_entry))
        return result

    def _load_cached_files(self, cache_entry: Path) -> dict[str, Path]:
        """Make a cache entry's files available to later evaluations. Return their paths by digest."""
        files = {path.name.removeprefix("file-"): path for path in cache_entry.glob("file-*")}
        self._cached_files |= files
        return files


def _queues_served_by(gpu_name: str) -> list[str]:
    """Return the queue for any GPU, and the queue of each model that a GPU of this name counts as."""
    return [gpu_queue(None), *(gpu_queue(model) for model in matching_models(gpu_name))]
