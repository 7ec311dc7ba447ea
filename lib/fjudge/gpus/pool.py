"""Leases each GPU to one job at a time, across all the host's workers. Nothing else limits a job's GPU memory."""

import asyncio
import contextlib
import fcntl
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from fjudge.environments import mounting
from fjudge.errors import HostError, TransientError
from fjudge.gpus.discovery import Gpu
from fjudge.gpus.settings import GpuSettings
from fjudge.programs import runtime
from fjudge.sandbox import Command, Sandbox
from fjudge.text import excerpt_of_end
from fjudge.worker.executor import JobExecutor
from fjudge.worker.lock_files import open_lock, try_lock

POLL_S = 0.05
_CHECK_SCRIPT = Path(__file__).with_name("cuda_check_in_jail.py")
_CHECK_TIMEOUT_S = 120
_CHECK_MEMORY_BYTES = 4 << 30


class GpuPool:
    """The GPUs that one worker may lease. Each has a lock file, which all workers of the host share."""

    def __init__(self, gpus: Sequence[Gpu], lock_folder: Path, settings: GpuSettings) -> None:
        self.gpus = gpus
        self.settings = settings
        self.proven: set[tuple[Gpu, str]] = set()  # where the referee has passed its proof, with environments' digests
        self._locks = {gpu: open_lock(lock_folder / gpu.uuid) for gpu in gpus}
        self._held: set[Gpu] = set()

    @contextlib.asynccontextmanager
    async def lease(self, among: Sequence[Gpu] = ()) -> AsyncIterator[Gpu]:
        """Lease a GPU, from `among` if that is given. Do so before leasing cores, so that no core waits for a GPU."""
        gpu = await self._acquire(among or self.gpus)
        try:
            yield gpu
        finally:
            fcntl.flock(self._locks[gpu], fcntl.LOCK_UN)
            self._held.remove(gpu)

    async def self_test(self, executor: JobExecutor) -> None:
        """Run a kernel on each GPU, in a jail. Raise HostError if one of them fails."""
        for gpu in self.gpus:
            await asyncio.to_thread(gpu.create_device_nodes)
            try:
                async with self.lease([gpu]), executor.pool.lease(1) as cores:
                    await check_cuda(gpu, executor.sandbox, cores, executor.scratch)
            except TransientError as error:
                raise HostError(f"{error}\nRemedy: repair the GPU's driver, or omit it from FJUDGE_GPUS") from error

    async def _acquire(self, candidates: Sequence[Gpu]) -> Gpu:
        while True:
            for gpu in candidates:
                if gpu not in self._held and try_lock(self._locks[gpu]):
                    self._held.add(gpu)
                    return gpu
            await asyncio.sleep(POLL_S)


async def check_cuda(gpu: Gpu, sandbox: Sandbox, cores: Sequence[int], scratch: Path) -> None:
    """Run a small kernel on a GPU that the caller has leased. Raise TransientError unless its answer is right."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        system = await mounting.pinned_system(runtime.VERSIONS[0], Path(folder)) | gpu.jail_contents()
        limits = mounting.limits(_CHECK_TIMEOUT_S, _CHECK_MEMORY_BYTES, len(cores))
        argv = ("/usr/bin/python3", "-c", _CHECK_SCRIPT.read_text())
        async with sandbox.open(system.jail_spec(cores)) as jail:
            report = await jail.run(Command(argv=argv, limits=limits, files={}, env=system.variables))
    if not report.clean:
        cause = excerpt_of_end(report.stderr, 500).strip() or report.exceeded or f"signal {report.signal}"
        raise TransientError(f"CUDA does not work in a jail on {gpu.name} ({gpu.uuid}): {cause}")
