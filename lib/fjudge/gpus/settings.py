"""The settings that choose GPUs. Workers, `fjudge judge` and `fjudge doctor` all use them."""

import os
from pathlib import Path
from typing import Self

from msgspec import Struct

from fjudge import settings
from fjudge.errors import HostError


class GpuSettings(Struct, frozen=True, kw_only=True):
    chosen: tuple[str, ...]  # FJUDGE_GPUS: NVML's indexes or UUIDs, or the single word "none"
    cuda_visible_devices: str | None  # None if it is not set. An empty value hides every GPU
    node_folder: Path  # holds the driver's device nodes
    referee_tolerance: float  # the largest factor by which the referee's times may differ from those of `do_bench`

    @classmethod
    def read(cls) -> Self:
        """Read the settings from the environment."""
        tolerance = settings.number("REFEREE_TOLERANCE", 1.3)
        if tolerance < 1:
            raise HostError(f"FJUDGE_REFEREE_TOLERANCE is a factor, and must be at least 1, not {tolerance:g}")
        return cls(
            chosen=tuple(settings.listed("GPUS")),
            cuda_visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
            node_folder=Path(settings.text("GPU_NODES", "/dev")),
            referee_tolerance=tolerance,
        )
