"""Prepares a workspace's home folder, which holds git's settings and the Python that pip installs into.

The system and the task's environment are read-only. So `python` is a virtual environment of the workspace's own, which
searches its own packages, then the environment's, and last the pinned pip and NumPy. pip sees all three as installed,
and upgrades a read-only package by installing another in front of it.
"""

import asyncio
from pathlib import Path, PurePosixPath

from fjudge import trees
from fjudge.environments.mounting import HOME, JUDGE_FOLDER, MOUNT, JailContents, write_readable
from fjudge.environments.spec import Environment
from fjudge.programs import runtime, workspace_tools
from fjudge.workspaces.messages import WORK
from fjudge_workspace.toolbox import write_launcher

WORK_FILES = f"{JUDGE_FOLDER}/work"  # what /work starts with, if anything
_FOLDER = f"{JUDGE_FOLDER}/home"
_NUMPY_MOUNT = f"{JUDGE_FOLDER}/numpy"
_VENV = f"{HOME}/.venv"
_READY = f"{_VENV}/.ready"
_GIT_SETTINGS = """[user]
name = agent
email = agent@localhost
[init]
defaultBranch = main
"""
# An environment's `home` holds what its packages downloaded in the build. Its scripts name its own Python, which would
# not find what pip has added, so each gets a launcher.
_SET_UP_SCRIPT = f"""cp -RnT {_FOLDER}/files {HOME}
[ ! -d {WORK_FILES} ] || cp -RnT {WORK_FILES} {WORK}
if [ -d {MOUNT} ]; then
    cp -RsT {MOUNT}/home {HOME}
    for script in {MOUNT}/bin/*; do
        launcher={_VENV}/bin/${{script##*/}}
        read -r -n 100 line <"$script" && [[ $line == '#!{MOUNT}/bin/python'* && ! -e $launcher ]] || continue
        printf '#!/bin/bash\\nexec {_VENV}/bin/python %q "$@"\\n' "$script" >"$launcher"
        launchers+=("$launcher")
    done
    [ -z "$launchers" ] || chmod +x "${{launchers[@]}}"
fi
[ -e {_VENV}/bin/python ] && : >{_READY}
"""
# A line of bash that fills the home folder and /work at the first call, and again if a command has deleted the home.
ENSURE_HOME = f"[ -e {_READY} ] || (. {_FOLDER}/set_up.sh) </dev/null 2>/dev/null"


async def contents(environment: Environment | None, scratch: Path) -> JailContents:
    """Return what ENSURE_HOME needs, and the variables that make its Python the default."""
    python = ".".join(environment.interpreter.split(".")[:2]) if environment else workspace_tools.PYTHON
    folder = trees.make_folder(scratch, PurePosixPath("home"))
    write_readable(folder / "set_up.sh", _SET_UP_SCRIPT)
    files = trees.make_folder(folder, PurePosixPath("files"))
    write_readable(files / ".gitconfig", _GIT_SETTINGS)
    _write_venv(trees.make_folder(files, PurePosixPath(_VENV).relative_to(HOME)), python, environment is not None)

    folders = {_FOLDER: folder}
    packages = trees.make_folder(folder, PurePosixPath("packages"))
    has_numpy = environment is not None and "numpy" in map(str.lower, environment.lock)
    if not has_numpy and python in runtime.VERSIONS:
        folders[_NUMPY_MOUNT] = await asyncio.to_thread(workspace_tools.numpy_prefix, python)
        site = workspace_tools.site_packages(python)
        for entry in (folders[_NUMPY_MOUNT] / site).glob("numpy*"):
            (packages / entry.name).symlink_to(f"{_NUMPY_MOUNT}/{site}/{entry.name}")
    return JailContents(folders, {"PATH": f"{_VENV}/bin", "VIRTUAL_ENV": _VENV, "PIP_DISABLE_PIP_VERSION_CHECK": "1"})


def _write_venv(folder: Path, python: str, on_environment: bool) -> None:
    """Write the virtual environment. It only links to an environment's files, which the host must not read."""
    programs = trees.make_folder(folder, PurePosixPath("bin"))
    for suffix in ("", "3", python):
        (programs / f"python{suffix}").symlink_to(f"{MOUNT if on_environment else runtime.MOUNT}/bin/python")
        write_launcher(programs / f"pip{suffix}", f"{_VENV}/bin/python -m pip")
    site = workspace_tools.site_packages(python)
    search_path = [f"{_FOLDER}/packages", f"{workspace_tools.MOUNT}/{workspace_tools.PIP_FOLDER}"]
    if on_environment:
        (folder / "pyvenv.cfg").symlink_to(f"{MOUNT}/pyvenv.cfg")
        # The plain line lets pip hide the folder from a package's build. The other line runs the folder's .pth files.
        search_path[:0] = [f"{MOUNT}/{site}", f"import site; site.addsitedir('{MOUNT}/{site}')"]
    else:
        write_readable(folder / "pyvenv.cfg", f"home = {runtime.MOUNT}/bin\ninclude-system-site-packages = false\n")
    write_readable(trees.make_folder(folder, PurePosixPath(site)) / "zz_workspace.pth", "\n".join(search_path) + "\n")
