"""Says which of Ubuntu's packages each pinned system stands in for."""

from collections.abc import Iterable, Mapping

from fjudge.programs import runtime

_BINUTILS = "addr2line ar as c++filt ld nm objcopy objdump ranlib readelf size strings strip"
_COMPILER = f"gcc cc cpp gcov {_BINUTILS}"
# Each table maps a package to programs that it would install. Tests call each with --version.
_IN_EVERY_SYSTEM = {
    "bash": "bash",
    "bzip2": "bzip2",
    "ca-certificates": "",
    "coreutils": "cat timeout sha256sum",
    "diffutils": "cmp diff",
    "findutils": "find xargs",
    "gawk": "awk gawk",
    "grep": "grep",
    "gzip": "gzip",
    "libc6": "",
    "libgcc-s1": "",
    "libgmp10": "",
    "libgomp1": "",
    "libmpfr6": "",
    "libstdc++6": "",
    "python-is-python3": "python",
    "python3": "python3",
    "python3-dev": "",
    "python3-pip": "pip pip3",
    "python3-venv": "",
    "sed": "sed",
    "tar": "tar",
    "zlib1g": "",
    "zstd": "zstd",
}
_WITH_COMPILERS = {
    "binutils": _BINUTILS,
    "build-essential": f"{_COMPILER} g++ c++ make patch perl bzip2 xz tar",
    "g++": f"{_COMPILER} g++ c++",
    "gcc": _COMPILER,
    "git": "git perl",
    "libc6-dev": "",
    "make": "make",
    "patch": "patch",
    "perl": "perl",
    "procps": "free pgrep ps",
    "util-linux": "flock prlimit setsid taskset unshare",
    "xz-utils": "xz",
}
_WITH_LIBRARIES = {
    "ccache": "ccache",
    "cmake": "cmake ctest",
    "libglpk-dev": "",
    "libmimalloc-dev": "",
    "libseccomp-dev": "",
    "libseccomp2": "",
    "libtbb-dev": "",
    "ninja-build": "ninja",
    "pkg-config": "pkg-config",
    "unzip": "",
    "zlib1g-dev": "",
}
# The packages that are Python libraries, each with the requirement for the version in Ubuntu 24.04.
_PYTHON_LIBRARIES = {
    "python3-matplotlib": "matplotlib==3.7.5",  # the first series with wheels for Python 3.12; Ubuntu has 3.6.3
    "python3-numpy": "numpy==1.26.4",
    "python3-pil": "pillow==10.2.0",
    "python3-pytest": "pytest==7.4.4",
    "python3-scipy": "scipy==1.11.4",
    "python3-yaml": "pyyaml==6.0.1",
}


def provided(python: str) -> Mapping[str, str]:
    """Return the packages that one of `runtime.ALL` stands in for, each with its programs, separated by spaces."""
    if python not in runtime.HAVE_COMPILERS:
        return _IN_EVERY_SYSTEM
    return _IN_EVERY_SYSTEM | _WITH_COMPILERS | (_WITH_LIBRARIES if python == runtime.WITH_LIBRARIES else {})


def missing(apt_names: Iterable[str], python: str) -> list[str]:
    """Return the packages, in order and once each, that one of `runtime.ALL` does not stand in for.

    That includes Python libraries. To install those from the package index, see `python_requirements`.
    """
    return [name for name in dict.fromkeys(apt_names) if name not in provided(python)]


def python_requirements(apt_names: Iterable[str]) -> dict[str, str]:
    """Return a requirement for each package that is a known Python library, by the package's name."""
    return {name: _PYTHON_LIBRARIES[name] for name in apt_names if name in _PYTHON_LIBRARIES}
