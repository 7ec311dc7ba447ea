"""Adds the pinned tools to a workspace. They come last on the PATH, so that a system keeps any of its own."""

import asyncio

from fjudge.environments.mounting import JUDGE_FOLDER, TOOLCHAIN_MOUNT, JailContents
from fjudge.programs import toolchain, workspace_tools
from fjudge.programs.workspace_tools import MOUNT
from fjudge_workspace.shared_folders import launcher, shared_folder

_PROGRAMS = f"{JUDGE_FOLDER}/bin"
# The set has many more programs, such as a Python, that must not pass for the system's.
_TOOLS = "git make cmake ctest curl time ps pgrep pkill pidof top free setsid flock patch unzip xz bc"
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


async def contents(system: JailContents) -> JailContents:
    """Return the tools for a workspace on this system. The first call installs them."""
    files = {
        ".specs": _GCC_SPECS,
        ".printers.py": _GDB_PRINTERS,
        "gdb": launcher(f"{MOUNT}/bin/gdb -ix {_PROGRAMS}/.printers.py"),
        **{name: launcher(f"{TOOLCHAIN_MOUNT}/bin/{name} -specs={_PROGRAMS}/.specs") for name in _COMPILERS.split()},
    }
    links = {name: f"{MOUNT}/bin/{name}" for name in _TOOLS.split()}
    links |= {name: f"{TOOLCHAIN_MOUNT}/bin/{toolchain.TARGET}-{name}" for name in _BINUTILS.split()}
    folders = {
        MOUNT: await asyncio.to_thread(workspace_tools.prefix),
        TOOLCHAIN_MOUNT: toolchain.prefix(),
        _PROGRAMS: await shared_folder("workspace-programs", files, links),
    }
    variables = {"PATH": _PROGRAMS, "TERM": "dumb"}
    if TOOLCHAIN_MOUNT in system.folders:  # its g++ is the system's own, and is called without our specs
        variables["LD_LIBRARY_PATH"] = f"{TOOLCHAIN_MOUNT}/lib"  # for the sanitizers
    return JailContents(folders, variables)
