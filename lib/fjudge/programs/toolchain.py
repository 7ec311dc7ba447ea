"""The pinned GCC. It compiles submissions, and also the judge's own small C programs."""

import functools
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from fjudge.errors import HostError
from fjudge.programs import conda

TARGET = "x86_64-conda-linux-gnu"
SYSROOT = f"{TARGET}/sysroot"
LOCALE = "lib/locale/C.utf8"  # where glibc looks for the C.UTF-8 locale, relative to /usr


@functools.cache
def prefix() -> Path:
    """Return the toolchain's folder. The first call installs it, and so may block for a long time."""
    return conda.ensure("toolchain")


@functools.cache
def name() -> str:
    """Return the toolchain's name as results give it: GCC's version, and a digest of all the pinned packages."""
    pins = (conda.PINS / "toolchain.txt").read_text()
    version = re.findall(r"^gxx=([\d.]+)", pins, re.MULTILINE)[0]
    return f"g++ {version} ({conda.prefix_of('toolchain').name})"


def locale() -> Path:
    """Return the folder of the C.UTF-8 locale.

    Every current system has that locale, but the toolchain's glibc is too old to have it built in.
    """
    return prefix() / SYSROOT / "usr" / LOCALE


def build_static(sources: Path) -> Path:
    """Build a folder of C files into a static program, and return the program's path."""
    return _build(sources.name, sorted(sources.glob("*.[ch]")), "-static", "-s")


def build_object(source: Path) -> Path:
    """Compile a C file, and return the object file's path."""
    return _build(f"{source.stem}.o", [source], "-c")


def _build(product: str, files: Sequence[Path], *flags: str) -> Path:
    """Run GCC on the files, unless the cache already has the product of this toolchain and these contents."""

    def make(folder: Path) -> None:
        c_files = [str(file) for file in files if file.suffix == ".c"]
        command = [str(prefix() / "bin/gcc"), "-O2", "-Wall", *flags, "-o", product, *c_files]
        gcc = subprocess.run(command, cwd=folder, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
        if gcc.returncode != 0:
            raise HostError(f"could not build {product}: {gcc.stderr}")

    folder = conda.folder_for(product, name().encode() + b"".join(map(Path.read_bytes, files)))
    return conda.make_once(folder, make) / product
