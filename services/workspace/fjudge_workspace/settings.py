"""The settings of the workspace service. It reads them once, at start."""

from typing import Self

from msgspec import Struct

from fjudge import settings
from fjudge.gpus.settings import GpuSettings
from fjudge.worker.settings import WorkerSettings
from fjudge_workspace.host_limits import memory_bytes


class WorkspaceSettings(Struct, frozen=True, kw_only=True):
    worker: WorkerSettings
    max_workspaces: int  # open at once on this worker
    disk_bytes: int  # the size of each workspace's /work, and of its /tmp
    background_bytes: int  # the memory that all workspaces' frozen processes may hold together
    gpus: GpuSettings
    allows_network: bool

    @classmethod
    def read(cls) -> Self:
        """Read the settings from the environment. Raise HostError if a value is missing or invalid."""
        return cls(
            worker=WorkerSettings.read(),
            max_workspaces=settings.number("WORKSPACES", 256),
            disk_bytes=settings.number("WORKSPACE_DISK_BYTES", 4 << 30),
            background_bytes=settings.number("WORKSPACE_BACKGROUND_BYTES", memory_bytes("MemTotal") // 4),
            gpus=GpuSettings.read(),
            allows_network=settings.switch("WORKSPACE_NETWORK", True),
        )
