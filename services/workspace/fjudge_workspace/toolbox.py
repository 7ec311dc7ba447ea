"""Adds the pinned tools to a workspace. They come last on the PATH, so that a system keeps any of its own."""

import asyncio
from pathlib import Path, PurePosixPath

from fjudge import trees
from fjudge.environments.mounting import TOOLCHAIN_MOUNT, JailContents, write_readable
from fjudge.programs import toolchain, workspace_tools
from fjudge.programs.workspace_tools import MOUNT, PROGRAMS_MOUNT

# The set has many more programs, such as a Python, that must not pass for the system's.
_TOOLS = "git make cmake ctest curl time ps pgrep pkill pidof top free"
_BINUTILS = "addr2line ar as c++filt gprof ld nm objcopy objdump ranlib readelf size strings strip"
_COMPILERS = "cc c++ gcc g++"
# An image's loader does not search the toolchain, so what is built on an image must say where its libraries are.
_GCC_SPECS = f"*link_libgcc:\n+ -rpath {TOOLCHAIN_MOUNT}/lib\n"
# Makes gdb show the elements of the C++ library's containers.
_GDB_PRINTERS = f"""import glob, sys
sys.path += glob.glob("{TOOLCHAIN_MOUNT}/share/gcc-*/python")
from libstdcxx.v6 import register_libstdcxx_printers
register_libstdcxx_printers(None)
"""


async def contents(system: JailContents, scratch: Path) -> JailContents:
    """Return the tools for a workspace on this system. The first call installs them."""
    folders = {
        MOUNT: await asyncio.to_thread(workspace_tools.prefix),
        TOOLCHAIN_MOUNT: toolchain.prefix(),
        PROGRAMS_MOUNT: _write_programs(scratch),
    }
    variables = {"PATH": PROGRAMS_MOUNT, "TERM": "dumb"}
    if TOOLCHAIN_MOUNT in system.folders:  # its g++ is the system's own, and is called without our specs
        variables["LD_LIBRARY_PATH"] = f"{TOOLCHAIN_MOUNT}/lib"  # for the sanitizers
    return JailContents(folders, variables)


def write_launcher(path: Path, command: str) -> None:
    """Write a program that runs a shell command, followed by its own arguments."""
    write_readable(path, f'#!/bin/bash\nexec {command} "$@"\n').chmod(0o755)


def _write_programs(scratch: Path) -> Path:
    folder = trees.make_folder(scratch, PurePosixPath("programs"))
    write_readable(folder / ".specs", _GCC_SPECS)
    write_readable(folder / ".printers.py", _GDB_PRINTERS)
    write_launcher(folder / "gdb", f"{MOUNT}/bin/gdb -ix {PROGRAMS_MOUNT}/.printers.py")
    for name in _COMPILERS.split():
        write_launcher(folder / name, f"{TOOLCHAIN_MOUNT}/bin/{name} -specs={PROGRAMS_MOUNT}/.specs")
    for name in _TOOLS.split():
        (folder / name).symlink_to(f"{MOUNT}/bin/{name}")
    for name in _BINUTILS.split():
        (folder / name).symlink_to(f"{TOOLCHAIN_MOUNT}/bin/{toolchain.TARGET}-{name}")
    return folder
