"""Keeps each workspace's /work and /tmp on the host's disk, and keeps track of their size.

Quotas and loop devices need a particular file system or root, so the folders are measured instead. That takes a
while, and is done only when they may have passed their limit.
"""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fjudge.programs import runtime
from fjudge.sandbox.config import host_owner

MAX_FILES = 200_000  # in each folder
_FOLDERS = ("/work", "/tmp")
_MIN_INTERVAL_S = 1  # of commands' running time, between measurements
_INTERVALS_PER_MEASUREMENT = 10  # so that measuring takes at most a tenth of the time
_THREADS = ThreadPoolExecutor(32, "disk")  # of their own, so that a large tree cannot delay other episodes' starts
# Runs a command as the root of a new user namespace, who can enter this user's folders whatever their modes are.
_AS_OWNER = """import os, pathlib, sys
files = {"setgroups": "deny", "uid_map": f"0 {os.geteuid()} 1", "gid_map": f"0 {os.getegid()} 1"}
os.unshare(os.CLONE_NEWUSER)
for name, content in files.items():
    pathlib.Path("/proc/self", name).write_text(content)
os.execv(sys.argv[1], sys.argv[1:])"""


class Disk:
    """One workspace's folders. `fullness` is the largest fraction of a limit in use at the last measurement."""

    def __init__(self, root: Path, limit_bytes: int) -> None:
        self.folders = {path: root / path.lstrip("/") for path in _FOLDERS}
        for folder in self.folders.values():
            folder.mkdir()
            folder.chmod(0o755)
            os.chown(folder, *host_owner())
        self.limit_bytes = limit_bytes
        self.fullness = 0.0
        self._root = root
        self._interval_s: float = _MIN_INTERVAL_S
        self._unmeasured_s = 0.0
        self._unmeasured_bytes = 0  # by how much the host's free space has fallen while commands ran
        self.start_watching()

    @classmethod
    @contextlib.asynccontextmanager
    async def create(cls, parent: Path, limit_bytes: int) -> AsyncIterator["Disk"]:
        """Make empty folders under `parent`, and remove them when the block ends."""
        root = Path(tempfile.mkdtemp(dir=parent))
        try:
            yield cls(root, limit_bytes)
        finally:
            await remove(root)

    def free_bytes(self) -> int:
        """Return the free space on the host's disk."""
        return shutil.disk_usage(self._root).free

    def start_watching(self) -> None:
        """Note that a command starts. The folders cannot have changed since the last one."""
        self._last_look = (time.monotonic(), self.free_bytes())

    async def update(self, *, force: bool = False) -> None:
        """Measure the folders again if they may have passed their limit."""
        last_time, last_free_bytes = self._last_look
        self.start_watching()
        now, free_bytes = self._last_look
        self._unmeasured_s += now - last_time
        self._unmeasured_bytes += max(0, last_free_bytes - free_bytes)
        # Other programs' deletions can hide the fall in free space, so the folders are also measured at intervals.
        may_have_filled = self.fullness <= 1 < self.fullness + self._unmeasured_bytes / self.limit_bytes
        if force or may_have_filled or self._unmeasured_s > self._interval_s:
            self.fullness = await asyncio.get_running_loop().run_in_executor(_THREADS, self._measure)
            self._interval_s = max(_MIN_INTERVAL_S, _INTERVALS_PER_MEASUREMENT * (time.monotonic() - now))
            self._unmeasured_s = self._unmeasured_bytes = 0

    def _measure(self) -> float:
        fullness = 0.0
        for folder in self.folders.values():
            lines = _run_as_owner("find", str(folder), "-printf", r"%i %k\n").splitlines()
            used_kib = sum(int(line.split()[1]) for line in set(lines))  # a file with several names counts once
            fullness = max(fullness, used_kib * 1024 / self.limit_bytes, len(lines) / MAX_FILES)
        return fullness


async def remove(folder: Path) -> None:
    """Remove a folder that agents have written to."""
    await asyncio.get_running_loop().run_in_executor(_THREADS, _run_as_owner, "rm", "-rf", str(folder))


def _run_as_owner(program: str, *arguments: str) -> bytes:
    """Run one of the pinned tools, which cope with trees of any depth and follow no links. Return its output.

    Its exit status is ignored, since a file may vanish while it runs.
    """
    command = [str(runtime.prefix(runtime.VERSIONS[0]) / "bin" / program), *arguments]
    if os.geteuid() != 0:
        command = [sys.executable, "-I", "-S", "-c", _AS_OWNER, *command]
    return subprocess.run(command, env={}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
