"""What an episode's jail holds: a system, the tools, the problem's public files, and the variables of its commands."""

import asyncio
import subprocess
from pathlib import Path, PurePosixPath

from fjudge import trees
from fjudge.environments import mounting
from fjudge.environments.mounting import JailContents
from fjudge.environments.spec import Environment
from fjudge.programs import workspace_tools
from fjudge.worker.context import JobContext
from fjudge.workspaces.messages import WORK, WorkspaceLayout
from fjudge_workspace import home, toolbox


async def plain_system(scratch: Path) -> JailContents:
    """Return the system and the tools of every workspace that has no environment. This may install them."""
    return await _with_tools(await mounting.pinned_system(workspace_tools.PYTHON, scratch), None)


async def jail_contents(layout: WorkspaceLayout, plain: JailContents, context: JobContext) -> JailContents:
    """Fetch and assemble everything that a workspace with this layout holds. `plain` is from `plain_system`."""
    environment = layout.environment
    system = await _with_tools(await mounting.mount(environment, context), environment) if environment else plain
    return system | await _problem_contents(layout, context)


async def _with_tools(system: JailContents, environment: Environment | None) -> JailContents:
    # On the PATH, the workspace's own Python comes first, then the system, and last the tools.
    return await toolbox.contents(system) | system | await home.contents(environment)


async def _problem_contents(layout: WorkspaceLayout, context: JobContext) -> JailContents:
    paths = {name: await context.files.fetch(blob) for name, blob in layout.files.items()}
    folders = {}
    if layout.copies or layout.links:
        copies = {path: paths[name] for path, name in layout.copies.items()}
        scripts = [path for path in copies if path.endswith(".sh")]
        folders[home.WORK_FILES] = work = await mounting.copy_tree(copies, context.folder / "work-files", scripts)
        for repository in layout.repositories:
            await asyncio.to_thread(_commit_all, work / repository)
        for name, target in layout.links.items():
            path = PurePosixPath(name)
            (trees.make_folder(work, path.parent) / path.name).symlink_to(target)
    folders |= {name: paths.pop(name) for name in layout.files if name.startswith("/")}
    folders[layout.folder] = await mounting.copy_tree(paths, context.folder / "public")
    return JailContents(folders, layout.variables, links={layout.work_alias: WORK} if layout.work_alias else {})


def _commit_all(folder: Path) -> None:
    """Make a folder a git repository, so that `git diff` shows the agent's changes."""
    git = [str(workspace_tools.prefix() / "bin/git"), "-c", "user.name=judge", "-c", "user.email=judge@localhost"]
    for arguments in ("init --template= --initial-branch=main", "add --force .", "commit --message=Start"):
        command = [*git, *arguments.split()]
        subprocess.run(command, cwd=folder, env={}, umask=0o022, check=True, capture_output=True)
