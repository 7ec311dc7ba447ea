"""Prepares a workspace's home folder, which holds git's settings and the Python that pip installs into.

The system and the task's environment are read-only. So `python` is a virtual environment of the workspace's own, which
searches its own packages, then the environment's, and last the pinned pip and NumPy. pip sees all three as installed,
and upgrades a read-only package by installing another in front of it.
"""

import asyncio
import re

from fjudge.environments.mounting import HOME, JUDGE_FOLDER, MOUNT, JailContents
from fjudge.environments.spec import Environment
from fjudge.programs import runtime, workspace_tools
from fjudge.workspaces.messages import WORK
from fjudge_workspace.shared_folders import launcher, shared_folder

WORK_FILES = f"{JUDGE_FOLDER}/work"  # what /work starts with, if anything
_FOLDER = f"{JUDGE_FOLDER}/home"
_NUMPY_MOUNT = f"{JUDGE_FOLDER}/numpy"
_VENV = f"{HOME}/.venv"
_READY = f"{_VENV}/.ready"
_VERSION = re.compile(r"\d+\.\d+")  # an image reports its own, and it becomes part of a path on the host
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


async def contents(environment: Environment | None) -> JailContents:
    """Return what ENSURE_HOME needs, and the variables that make its Python the default."""
    version = _VERSION.match(environment.interpreter if environment else workspace_tools.PYTHON)
    python = version[0] if version else "3"
    files, links = _venv(python, on_environment=environment is not None)
    files |= {"set_up.sh": _SET_UP_SCRIPT, "files/.gitconfig": _GIT_SETTINGS}
    folders = {}
    has_numpy = environment is not None and "numpy" in map(str.lower, environment.lock)
    if not has_numpy and python in runtime.VERSIONS:
        folders[_NUMPY_MOUNT] = await asyncio.to_thread(workspace_tools.numpy_prefix, python)
        site = workspace_tools.site_packages(python)
        # The rest of its metadata names the file that it was built from, which `pip freeze` would print.
        (metadata,) = (folders[_NUMPY_MOUNT] / site).glob("numpy-*.dist-info/METADATA")
        for name in ("numpy", f"{metadata.parent.name}/METADATA"):
            links[f"packages/{name}"] = f"{_NUMPY_MOUNT}/{site}/{name}"
    folders[_FOLDER] = await shared_folder("workspace-home", files, links)
    return JailContents(folders, {"PATH": f"{_VENV}/bin", "VIRTUAL_ENV": _VENV, "PIP_DISABLE_PIP_VERSION_CHECK": "1"})


def _venv(python: str, *, on_environment: bool) -> tuple[dict[str, str], dict[str, str]]:
    """Return the virtual environment's files and links. The host must not read an environment's files, so it links."""
    venv = _VENV.replace(HOME, "files")
    interpreter = f"{MOUNT if on_environment else runtime.MOUNT}/bin/python"
    suffixes = ("", "3", python)
    files = {f"{venv}/bin/pip{suffix}": launcher(f"{_VENV}/bin/python -m pip") for suffix in suffixes}
    links = {f"{venv}/bin/python{suffix}": interpreter for suffix in suffixes}
    site = workspace_tools.site_packages(python)
    search_path = [f"{_FOLDER}/packages", f"{workspace_tools.MOUNT}/{workspace_tools.PIP_FOLDER}"]
    if on_environment:
        links[f"{venv}/pyvenv.cfg"] = f"{MOUNT}/pyvenv.cfg"
        # The plain line lets pip hide the folder from a package's build. The other line runs the folder's .pth files.
        search_path[:0] = [f"{MOUNT}/{site}", f"import site; site.addsitedir('{MOUNT}/{site}')"]
    else:
        files[f"{venv}/pyvenv.cfg"] = f"home = {runtime.MOUNT}/bin\ninclude-system-site-packages = false\n"
    files[f"{venv}/{site}/zz_workspace.pth"] = "".join(f"{line}\n" for line in search_path)
    return files, links
