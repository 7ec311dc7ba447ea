"""Lends this host's GPUs to agents' commands, through the locks that evaluations use too."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Self

from fjudge.errors import HostError
from fjudge.gpus import discovery
from fjudge.gpus.discovery import Gpu
from fjudge.gpus.pool import POLL_S, GpuPool
from fjudge.gpus.settings import GpuSettings
from fjudge.logs import describe, log

_PAUSE_S = 3 * POLL_S  # between two commands on one GPU, so that an evaluation that waits for it gets it first


class SharedGpus:
    """Each workspace has one GPU's device in its jail, and leases that GPU for each command."""

    def __init__(self, pool: GpuPool) -> None:
        self._pool = pool
        self._workspaces = dict.fromkeys(pool.gpus, 0)
        self._turns = {gpu: asyncio.Lock() for gpu in pool.gpus}

    @classmethod
    def find(cls, settings: GpuSettings, lock_folder: Path) -> Self:
        """Find the usable GPUs, and log the others. Episodes that need none must not depend on them."""
        try:
            survey = discovery.survey(settings)
        except HostError as error:
            survey = discovery.Survey(faults=[describe(error)])
        usable = []
        for gpu in survey.gpus:
            try:
                gpu.create_device_nodes()
                gpu.jail_contents()
                usable.append(gpu)
            except HostError as error:
                survey.faults.append(describe(error))
        for fault in survey.faults:
            log.warning("a GPU cannot be used", cause=fault)
        return cls(GpuPool(usable, lock_folder, settings))

    def __len__(self) -> int:
        return len(self._workspaces)

    @contextlib.contextmanager
    def assign(self) -> Iterator[Gpu]:
        """Yield the GPU that the fewest workspaces have."""
        if not self._workspaces:
            raise HostError("this worker has no GPU")
        gpu = min(self._workspaces, key=self._workspaces.__getitem__)
        self._workspaces[gpu] += 1
        try:
            yield gpu
        finally:
            self._workspaces[gpu] -= 1

    @contextlib.asynccontextmanager
    async def lease(self, gpu: Gpu) -> AsyncIterator[None]:
        """Wait until no evaluation or other command has the GPU, and hold it until the block ends."""
        turn = self._turns[gpu]
        await turn.acquire()
        try:
            async with self._pool.lease([gpu]):
                yield
        finally:
            asyncio.get_running_loop().call_later(_PAUSE_S, turn.release)
