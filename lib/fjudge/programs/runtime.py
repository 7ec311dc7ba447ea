"""The pinned Pythons that jails run, each with a shell and its usual tools. They use none of the host's files."""

import contextlib
import functools
from pathlib import Path

from fjudge.programs import conda, toolchain, workspace_tools

VERSIONS = ("3.11", "3.12", "3.14", "3.13", "3.10")  # a task gets the first that its project supports
WITH_COMPILERS = "3.12-build"  # also has GCC 13, binutils, make, patch and git, as FrontierCS 2's images do
WITH_LIBRARIES = "3.12-libraries"  # has all that, and the build tools and C libraries that only some tasks ask for
HAVE_COMPILERS = (WITH_COMPILERS, WITH_LIBRARIES)
WITH_NVCC = "3.11-cuda"  # also has CUDA 12.8's compiler, for libraries that build their kernels on first use
ALL = (*VERSIONS, *HAVE_COMPILERS, WITH_NVCC)
MOUNT = "/usr"
LOCALE_MOUNT = "/judge/locale"
# Links that no package provides. People call GNU time by its full path. Its link leads nowhere outside a workspace.
_LINKS = {"bin/sh": "bash", toolchain.LOCALE: LOCALE_MOUNT, "bin/time": f"{workspace_tools.MOUNT}/bin/time"}
_CUDA_LINKS = {"lib64": "targets/x86_64-linux/lib"}  # where NVIDIA's own installer puts the libraries


def set_name(version: str) -> str:
    """Return the name of this Python's file in pins/, without the extension."""
    return f"runtime-{version}"


@functools.cache
def identity(version: str) -> str:
    """Return a name for this Python that changes whenever one of its pinned packages does."""
    return conda.prefix_of(set_name(version)).name


def prefix(version: str) -> Path:
    """Return this Python's folder. The first call installs it, and so may block for a long time."""
    folder = conda.ensure(set_name(version), **{conda.MOUNT_VARIABLE: MOUNT})
    for name, target in (_LINKS | _CUDA_LINKS if version == WITH_NVCC else _LINKS).items():
        link = folder / name
        if not link.is_symlink():
            link.parent.mkdir(exist_ok=True)
            link.parent.chmod(0o755)
            with contextlib.suppress(FileExistsError):  # another process has just created it
                link.symlink_to(target)
    return folder
