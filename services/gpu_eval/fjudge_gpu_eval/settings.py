"""The settings of the gpu-eval service. It reads them once, at start."""

from typing import Self

from msgspec import Struct

from fjudge import settings
from fjudge.errors import HostError
from fjudge.gpus.settings import GpuSettings
from fjudge.worker.settings import WorkerSettings


class GpuEvalSettings(Struct, frozen=True, kw_only=True):
    worker: WorkerSettings
    gpus: GpuSettings
    takes_cpu_jobs: bool
    takes_gpu_jobs: bool

    @classmethod
    def read(cls) -> Self:
        """Read the settings from the environment. Raise HostError if a value is missing or invalid."""
        queues = settings.text("EVAL_QUEUES", "all")
        if queues not in ("all", "cpu", "gpu"):
            raise HostError(f"FJUDGE_EVAL_QUEUES must be all, cpu or gpu, not {queues!r}")
        return cls(
            worker=WorkerSettings.read(),
            gpus=GpuSettings.read(),
            takes_cpu_jobs=queues != "gpu",
            takes_gpu_jobs=queues != "cpu",
        )
