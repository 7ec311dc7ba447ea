"""The pinned GCC, and the small C programs of our own that are built with it."""

import functools
import re
import subprocess
from pathlib import Path

from fjudge.errors import HostError
from fjudge.programs import conda

SYSROOT = "x86_64-conda-linux-gnu/sysroot"


@functools.cache
def prefix() -> Path:
    return conda.ensure("toolchain")


@functools.cache
def name() -> str:
    """How results name the toolchain: its version, and the digest of all its pins."""
    pins = (conda.PINS / "toolchain.txt").read_text()
    version = re.findall(r"^gxx=([\d.]+)", pins, re.MULTILINE)[0]
    return f"g++ {version} ({conda.prefix_of('toolchain').name})"


def build_static(sources: Path) -> Path:
    """A static binary of one of our folders of C files, built once for each content."""
    files = sorted(sources.glob("*.[ch]"))

    def make(folder: Path) -> None:
        units = [str(file) for file in files if file.suffix == ".c"]
        command = [str(prefix() / "bin/gcc"), "-O2", "-Wall", "-static", "-s", "-o", sources.name, *units]
        done = subprocess.run(command, cwd=folder, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
        if done.returncode != 0:
            raise HostError(f"could not build {sources.name}: {done.stderr}")

    folder = conda.folder_for(sources.name, name().encode() + b"".join(map(Path.read_bytes, files)))
    return conda.make_once(folder, make) / sources.name
