"""What an episode's jail holds: a system, the tools, the problem's public files, and the variables of its commands."""

from pathlib import PurePosixPath

from fjudge import trees
from fjudge.environments import mounting
from fjudge.environments.mounting import JailContents
from fjudge.programs import workspace_tools
from fjudge.worker.context import JobContext
from fjudge.workspaces.messages import WORK, WorkspaceLayout
from fjudge_workspace import home, toolbox


async def jail_contents(layout: WorkspaceLayout, context: JobContext) -> JailContents:
    """Fetch and assemble everything that a workspace with this layout holds."""
    if layout.environment:
        system = await mounting.mount(layout.environment, context)
    else:
        system = await mounting.pinned_system(workspace_tools.PYTHON, context.folder)
    problem = await _problem_contents(layout, context)
    # On the PATH, the workspace's own Python comes first, then the system, and last the tools.
    tools = await toolbox.contents(system, context.folder)
    return tools | system | problem | await home.contents(layout.environment, context.folder)


async def _problem_contents(layout: WorkspaceLayout, context: JobContext) -> JailContents:
    paths = {name: await context.files.fetch(blob) for name, blob in layout.files.items()}
    folders = {}
    if layout.copies or layout.links:
        copies = {path: paths[name] for path, name in layout.copies.items()}
        folders[home.WORK_FILES] = work = await mounting.copy_tree(copies, context.folder / "work-files")
        for name, target in layout.links.items():
            path = PurePosixPath(name)
            (trees.make_folder(work, path.parent) / path.name).symlink_to(target)
    folders |= {name: paths.pop(name) for name in layout.files if name.startswith("/")}
    folders[layout.folder] = await mounting.copy_tree(paths, context.folder / "public")
    return JailContents(folders, layout.variables, links={layout.work_alias: WORK} if layout.work_alias else {})
