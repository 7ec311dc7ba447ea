"""What an episode's jail holds: a system, the problem's public files, and the variables of its commands."""

from fjudge.environments import mounting
from fjudge.environments.mounting import JailContents
from fjudge.worker.context import JobContext
from fjudge.workspaces.messages import WorkspaceLayout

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


async def jail_contents(layout: WorkspaceLayout, context: JobContext) -> JailContents:
    if layout.environment:
        system = await mounting.mount(layout.environment, context)
    else:
        system = await mounting.pinned_system(_PYTHON, context.folder)
    paths = {name: await context.files.fetch(blob) for name, blob in layout.files.items()}
    absolute = {name: paths.pop(name) for name in layout.files if name.startswith("/")}
    tree = await mounting.copy_tree(paths, context.folder / "public")
    problem = JailContents({layout.folder: tree, **absolute}, layout.variables)
    return JailContents(variables=_VARIABLES) | system | problem
