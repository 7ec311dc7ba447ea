"""Opens an episode's jail, which holds a system, the problem's public files, and a writable /work and /tmp."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from fjudge import api
from fjudge.environments.mounting import JailContents
from fjudge.sandbox import WORKSPACE
from fjudge.store import Store
from fjudge.worker.cache import Cache
from fjudge.worker.context import JobContext
from fjudge.worker.executor import JobExecutor
from fjudge.workspaces.messages import WorkspaceLayout
from fjudge_workspace.commands import Commands, Host
from fjudge_workspace.contents import jail_contents, plain_system
from fjudge_workspace.disk import Disk, remove
from fjudge_workspace.disk_guard import DiskGuard
from fjudge_workspace.gpus import SharedGpus
from fjudge_workspace.host_limits import FrozenProcesses
from fjudge_workspace.network.access import Networks
from fjudge_workspace.settings import WorkspaceSettings
from fjudge_workspace.shared_cores import SharedCores
from fjudge_workspace.shell import Shell


@dataclass(frozen=True)
class Jails:
    """Opens the jails of this worker's episodes."""

    settings: WorkspaceSettings
    executor: JobExecutor
    cache: Cache
    host: Host
    networks: Networks
    plain_system: JailContents
    disk_folder: Path  # holds each workspace's /work and /tmp

    @classmethod
    async def create(cls, settings: WorkspaceSettings, folder: Path) -> Self:
        """Set up in the folder that this worker has claimed, and remove the workspaces of a worker that was killed."""
        worker = settings.worker
        executor = JobExecutor.create(worker.executor, {}, folder / "scratch")
        cache = Cache(Store(worker.store_url, worker.ca_file), folder / "cache", worker.cache_bytes)
        host = Host(
            cores=SharedCores(executor.pool),
            gpus=SharedGpus.find(settings.gpus, worker.executor.lock_folder),
            frozen=FrozenProcesses(settings.background_bytes),
            can_freeze=executor.sandbox.can_freeze,
        )
        disk_folder = folder / "workspaces"
        await remove(disk_folder)
        disk_folder.mkdir(exist_ok=True)
        networks = Networks.create(worker.executor, settings.servers)
        return cls(settings, executor, cache, host, networks, await plain_system(executor.scratch), disk_folder)

    @contextlib.asynccontextmanager
    async def open(self, layout: WorkspaceLayout, network: api.NetworkAccess, gpu: bool) -> AsyncIterator[Shell]:
        """Open a jail, and yield the shell that runs tools in it."""
        executor = self.executor
        async with contextlib.AsyncExitStack() as cleanup:
            context = JobContext(
                settings=executor.settings,
                files=cleanup.enter_context(self.cache.for_job()),
                sandbox=executor.sandbox,
                folder=Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=executor.scratch))),
                pool=executor.pool,
            )
            system = await jail_contents(layout, self.plain_system, context)
            access = await self.networks.access(network, context.folder)
            system |= access.contents
            device = cleanup.enter_context(self.host.gpus.assign()) if gpu else None
            if device:
                system |= device.jail_contents()
            disk = await cleanup.enter_async_context(Disk.create(self.disk_folder, self.settings.disk_bytes))
            spec = system.jail_spec(context.settings.cores, egress=access.egress, profile=WORKSPACE)
            jail = await cleanup.enter_async_context(context.sandbox.open(replace(spec, disk_folders=disk.folders)))
            await cleanup.enter_async_context(access.serving(jail))
            guard = DiskGuard(disk, jail, self.host.frozen)
            commands = Commands(jail, self.host, layout, system.variables, guard, device, context.folder / "output")
            cleanup.enter_context(self.host.frozen.of(jail, commands.note_killed_background))
            yield Shell(commands)
