"""Resolve the conda package sets and rewrite their pins: `./run exec python tools/update_pins.py [SET...]`."""

import asyncio
import sys

import rattler
from rattler.package.build_string import BuildString

from fjudge.programs import conda, runtime, workspace_tools

# The programs, other than Python, that evaluators' scripts and environment builds call.
_TOOLS = "bash coreutils diffutils findutils gawk grep gzip sed tar which pip uv ca-certificates"
# Paper tasks' evaluators also call what Debian's build-essential, git and the base image's process tools provide.
_BUILD_TOOLS = "gxx=13 sysroot_linux-64=2.34 binutils make patch bzip2 xz git util-linux procps-ng"
# The CUDA version is that of the PyTorch in kinds/research/locks.
_CUDA_TOOLS = "cuda-version=12.8 cuda-nvcc-impl cuda-driver-dev cuda-cccl"
# Other packages that tasks ask apt for. Their versions are those of Ubuntu 24.04 where the channel has them.
# A newer TBB needs a newer C++ library than GCC 13 links against.
_LIBRARIES = "ccache cmake=3.28 ninja pkg-config unzip glpk=5.0 libseccomp mimalloc tbb-devel=2021.11 zlib"
# What agents expect in a workspace. CMake 4 refuses projects that ask for an old version, as many do.
_WORKSPACE_TOOLS = "git make cmake=3 gdb curl procps-ng time pip numpy patch unzip xz bc util-linux"
SETS = {
    "python": ["python=3.12"],
    # Newer compilers reject some real FrontierCS solutions. libnl is for nsjail.
    "toolchain": ["gxx=12", "sysroot_linux-64=2.34", "mold", "libnl"],
    "servers": ["rabbitmq-server=4.2", "minio-server", "postgresql=18", "socat"],
    "network": ["passt"],
    # For `problems fetch`: the registry client, and the programs that a task's download script may call.
    "registry-client": ["crane"],
    "download-tools": ["curl", "wget", "unzip", "bzip2", "xz"],
    "second-store": ["seaweedfs"],  # used only by tests
    **{runtime.set_name(version): [f"python={version}", *_TOOLS.split()] for version in runtime.VERSIONS},
    runtime.set_name(runtime.WITH_COMPILERS): ["python=3.12", *_TOOLS.split(), *_BUILD_TOOLS.split()],
    runtime.set_name(runtime.WITH_NVCC): ["python=3.11", *_TOOLS.split(), *_CUDA_TOOLS.split()],
    runtime.set_name(runtime.WITH_LIBRARIES): ["python=3.12", *f"{_TOOLS} {_BUILD_TOOLS} {_LIBRARIES}".split()],
    **{workspace_tools.numpy_set(version): [f"python={version}", "numpy"] for version in runtime.VERSIONS},
    workspace_tools.SET: [f"python={workspace_tools.PYTHON}", *_WORKSPACE_TOOLS.split()],
}
# The oldest system that the pinned packages must run on, as conda's virtual packages.
OLDEST_HOST = {"__glibc": ".".join(map(str, conda.OLDEST_GLIBC)), "__linux": "5.14", "__unix": "0"}


def pin_line(record: rattler.RepoDataRecord) -> str:
    checksum = (record.sha256 or b"").hex()
    return f"{record.name.normalized}={record.version}={record.build} {checksum}\n"


async def main() -> None:
    host = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), BuildString("0"))
        for name, version in OLDEST_HOST.items()
    ]
    for name in sys.argv[1:] or SETS:
        records = await rattler.solve([conda.channel()], SETS[name], virtual_packages=host)
        pins = sorted(pin_line(record) for record in records)
        (conda.PINS / f"{name}.txt").write_text("# Written by tools/update_pins.py\n" + "".join(pins))


if __name__ == "__main__":
    asyncio.run(main())
