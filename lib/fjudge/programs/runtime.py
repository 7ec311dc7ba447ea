"""The pinned Pythons that jails run, each with a shell and its usual tools. None of the host's own files is used."""

import contextlib
import functools
from pathlib import Path

from fjudge.programs import conda

VERSIONS = ("3.11", "3.12", "3.14")
WITH_COMPILERS = "3.12-build"  # also has GCC 13, make and git, as FrontierCS 2's images do
ALL = (*VERSIONS, WITH_COMPILERS)
MOUNT = "/usr"


def set_name(version: str) -> str:
    return f"runtime-{version}"


@functools.cache
def identity(version: str) -> str:
    """Changes with any of its pins."""
    return conda.prefix_of(set_name(version)).name


def prefix(version: str) -> Path:
    """Installed on first use, so this may block."""
    folder = conda.ensure(set_name(version), **{conda.SEEN_AT: MOUNT})
    if not (folder / "bin/sh").exists():  # no package has it
        with contextlib.suppress(FileExistsError):
            (folder / "bin/sh").symlink_to("bash")
    return folder
