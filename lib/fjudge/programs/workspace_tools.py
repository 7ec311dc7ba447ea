"""The pinned programs and Python packages that workspaces get beside their system. No evaluation has them."""

import shutil
import subprocess
from pathlib import Path

from fjudge.errors import HostError
from fjudge.programs import conda

SET = "workspace-tools"
MOUNT = "/judge/tools"
PYTHON = "3.11"  # that of a workspace with no environment, and the one that gdb embeds
PIP_FOLDER = "pip"  # in the set's folder. It holds pip and no other package


def numpy_set(python: str) -> str:
    """Return the name of the pinned set that has NumPy for this version of Python."""
    return SET if python == PYTHON else f"workspace-numpy-{python}"


def prefix() -> Path:
    """Return the tools' folder. The first call installs them, and so may block for a long time."""
    folder = conda.ensure(SET, **{conda.MOUNT_VARIABLE: MOUNT})
    conda.make_once(folder / PIP_FOLDER, _copy_pip)
    return folder


def numpy_prefix(python: str) -> Path:
    """Return a folder in which NumPy is installed for one of `runtime.VERSIONS`. The first call installs it."""
    return prefix() if python == PYTHON else conda.ensure(numpy_set(python))


def site_packages(python: str) -> str:
    """Return where this version of Python keeps its packages, relative to its prefix."""
    return f"lib/python{python}/site-packages"


def _copy_pip(folder: Path) -> None:
    """Copy pip, and compile it. A jail cannot keep its bytecode, and compiling takes most of a short pip command."""
    for source in (folder.parent / site_packages(PYTHON)).glob("pip*"):
        shutil.copytree(source, folder / source.name)
    command: list[str | Path] = [folder.parent / "bin/python", "-I", "-m", "compileall", "-q", folder]
    compiler = subprocess.run(command, capture_output=True, text=True)
    if compiler.returncode != 0:
        raise HostError(f"could not compile pip: {compiler.stdout}{compiler.stderr}")
