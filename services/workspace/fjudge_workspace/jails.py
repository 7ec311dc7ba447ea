"""Opens an episode's jail, which holds a system, the problem's public files, and a writable /work and /tmp."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from fjudge import api
from fjudge.environments import index, mounting
from fjudge.sandbox import WORKSPACE
from fjudge.worker.cache import Cache
from fjudge.worker.context import JobContext
from fjudge.worker.executor import JobExecutor
from fjudge.workspaces.messages import WorkspaceLayout
from fjudge_workspace.contents import jail_contents
from fjudge_workspace.settings import WorkspaceSettings
from fjudge_workspace.shared_cores import SharedCores
from fjudge_workspace.shell import Shell


@dataclass(frozen=True)
class Jails:
    """Opens the jails of this worker's episodes."""

    settings: WorkspaceSettings
    executor: JobExecutor
    cache: Cache
    cores: SharedCores

    @contextlib.asynccontextmanager
    async def open(self, layout: WorkspaceLayout, network: api.NetworkAccess) -> AsyncIterator[Shell]:
        """Open a jail, and yield the shell that runs tools in it."""
        executor = self.executor
        disk_bytes = self.settings.disk_bytes
        with self.cache.for_job() as files, tempfile.TemporaryDirectory(dir=executor.scratch) as folder:
            context = JobContext(
                settings=executor.settings,
                files=files,
                sandbox=executor.sandbox,
                folder=Path(folder),
                pool=executor.pool,
            )
            system = await jail_contents(layout, context)
            egress = None
            if network == "open":
                system |= index.certificates(context.settings.package_index, context.folder)
                egress = mounting.egress(context)
            spec = system.jail_spec(context.settings.cores, egress=egress, profile=WORKSPACE)
            async with context.sandbox.open(replace(spec, persistent_bytes=disk_bytes)) as jail:
                await jail.ready()
                output = context.folder / "output"
                yield Shell(jail, system.variables, layout, disk_bytes, self.cores, output)
