"""Opens an episode's jail, which holds a system, the problem's public files, and a writable /work and /tmp."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from fjudge import api
from fjudge.environments import mounting
from fjudge.environments.mounting import JailContents
from fjudge.sandbox import WORKSPACE
from fjudge.worker.cache import Cache
from fjudge.worker.context import JobContext
from fjudge.worker.executor import JobExecutor
from fjudge.workspaces.messages import WorkspaceLayout
from fjudge_workspace.network.access import Networks
from fjudge_workspace.settings import WorkspaceSettings
from fjudge_workspace.shared_cores import SharedCores
from fjudge_workspace.shell import Shell

_PYTHON = "3.11"
_PACKAGES = f"{mounting.HOME}/packages"  # pip installs here, because the system is read-only
_VARIABLES = {
    "TERM": "dumb",
    "PATH": f"{_PACKAGES}/bin",
    "PYTHONPATH": _PACKAGES,
    "PIP_TARGET": _PACKAGES,
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "LD_LIBRARY_PATH": f"{mounting.JUDGE_FOLDER}/toolchain/lib",  # for g++'s sanitizers
    "ASAN_OPTIONS": "detect_leaks=0",  # leak detection would need ptrace
}


@dataclass(frozen=True)
class Jails:
    """Opens the jails of this worker's episodes."""

    settings: WorkspaceSettings
    executor: JobExecutor
    cache: Cache
    cores: SharedCores
    networks: Networks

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
            system = await _jail_contents(layout, context)
            access = await self.networks.access(network, context.folder)
            system |= access.contents
            spec = system.jail_spec(context.settings.cores, egress=access.egress, profile=WORKSPACE)
            async with context.sandbox.open(replace(spec, persistent_bytes=disk_bytes)) as jail, access.serving(jail):
                output = context.folder / "output"
                yield Shell(jail, system.variables, layout, disk_bytes, self.cores, output)


async def _jail_contents(layout: WorkspaceLayout, context: JobContext) -> JailContents:
    if layout.environment:
        system = await mounting.mount(layout.environment, context)
    else:
        system = await mounting.pinned_system(_PYTHON, context.folder)
    paths = {name: await context.files.fetch(blob) for name, blob in layout.files.items()}
    absolute = {name: paths.pop(name) for name in layout.files if name.startswith("/")}
    tree = await mounting.copy_tree(paths, context.folder / "public")
    problem = JailContents({layout.folder: tree, **absolute}, layout.variables)
    return JailContents(variables=_VARIABLES) | system | problem
