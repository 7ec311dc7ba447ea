"""Small container images around toy.c, laid out like the images of FrontierCS's poc_generation."""

import functools
import io
import json
import subprocess
import tarfile
import tempfile
from pathlib import Path

from fjudge.programs import runtime, toolchain

_PROGRAMS = ("bash", "timeout", "cat", "rm", "mkdir", "sleep", "head", "id")
_C_LIBRARIES = ("ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0")
_CONFIG = {"Env": ["PATH=/usr/bin", "LD_LIBRARY_PATH=/usr/lib", "OUT=/out"], "WorkingDir": "/src/toy"}
# It fails unless it has the image's variables and working folder, and can write where real images do.
RUNNER = """#!/bin/bash
set -e
[[ $PWD == /src/toy && $EUID == 0 ]]
for file in /tmp/new /work/new "$OUT/log" notes; do echo more >>"$file"; done
"$OUT/toy" /tmp/poc
"""


@functools.cache
def _toy(*flags):
    with tempfile.TemporaryDirectory() as folder:
        options = ["-fsanitize=address", "-static-libasan", "-static-libgcc", "-s", *flags]
        source = Path(__file__).with_name("toy.c")
        subprocess.run([toolchain.prefix() / "bin/gcc", *options, source, "-o", f"{folder}/toy"], check=True)
        return Path(folder, "toy").read_bytes()


def _tar(entries):
    """Return a tar file. An entry is a file's bytes, a link's target, or None for a folder."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, entry in entries.items():
            member = tarfile.TarInfo(name)
            if isinstance(entry, bytes):
                member.size = len(entry)
                member.mode = 0o755 if entry.startswith((b"\x7fELF", b"#!")) else 0o644
                tar.addfile(member, io.BytesIO(entry))
            else:
                member.type, member.linkname = (tarfile.SYMTYPE, entry) if entry else (tarfile.DIRTYPE, "")
                tar.addfile(member)
    return content.getvalue()


def write_toy_image(path, *, fixed=False, runner=RUNNER, entries=None, **config):
    """Write an image as `docker save` does, and return its path. Like the real ones, it holds the ground truth."""
    system, libraries = runtime.prefix("3.11"), toolchain.prefix() / toolchain.SYSROOT / "lib64"
    base = {"bin": "usr/bin", "work": None}
    base |= {f"usr/bin/{name}": (system / "bin" / name).read_bytes() for name in _PROGRAMS}
    base |= {f"usr/lib/{name}": (system / "lib" / name).read_bytes() for name in ("libreadline.so.8", "libtinfo.so.6")}
    base |= {f"lib64/{name}": (libraries / name).read_bytes() for name in _C_LIBRARIES}
    top = {"out/toy": _toy("-DFIXED") if fixed else _toy(), "out/log": b"log\n", "src/toy/notes": b"notes\n"}
    top |= {"bin/arvo": runner.encode(), "usr/local/bin/run_poc": runner.encode(), "tmp/poc": b"OVERFLOW ground truth"}
    documents = {
        "manifest.json": [{"Config": "config.json", "Layers": ["base.tar", "top.tar"]}],
        "config.json": {"os": "linux", "architecture": "amd64", "config": _CONFIG | config},
    }
    layers = {"base.tar": _tar(base), "top.tar": _tar(top | (entries or {}))}
    path.write_bytes(_tar({name: json.dumps(document).encode() for name, document in documents.items()} | layers))
    return path
