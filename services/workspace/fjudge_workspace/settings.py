"""The settings of the workspace service. It reads them once, at start."""

from typing import Self
from urllib.parse import urlsplit

from msgspec import Struct

from fjudge import settings
from fjudge.gpus.settings import GpuSettings
from fjudge.worker.settings import WorkerSettings
from fjudge_workspace.host_limits import memory_bytes

_DEFAULT_PORTS = {"amqp": 5672, "amqps": 5671, "http": 80, "https": 443}


class WorkspaceSettings(Struct, frozen=True, kw_only=True):
    worker: WorkerSettings
    max_workspaces: int  # open at once on this worker
    disk_bytes: int  # the size of each workspace's /work, and of its /tmp
    background_bytes: int  # the memory that all workspaces' frozen processes may hold together
    gpus: GpuSettings
    allows_network: bool

    @property
    def servers(self) -> list[tuple[str, int]]:
        """The hosts and ports of the broker and the store."""
        urls = [urlsplit(url) for url in (self.worker.broker_url, self.worker.store_url)]
        return [(url.hostname or "localhost", url.port or _DEFAULT_PORTS.get(url.scheme, 0)) for url in urls]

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
