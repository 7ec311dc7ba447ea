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
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fjudge.programs import runtime
from fjudge.sandbox.config import host_owner
from fjudge_workspace.host_limits import LOW_DISK_BYTES

MAX_FILES = 200_000  # in each folder
_FOLDERS = ("/work", "/tmp")
_LISTING = ("-printf", r"%D %i %k\n")  # makes `find` print each file's device, inode and size in KiB
_MIN_INTERVAL_S = 1  # of commands' running time, between measurements
_PAUSE_PER_MEASURING_TIME = 10  # so that measuring a large tree takes only a tenth of the time
_EARLIEST = 0.3  # the part of that pause that applies even when the folders may be full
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
        self._pause_s = 0.0  # the least time between measurements that the last one's duration calls for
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

    async def update(self, pids: Callable[[], Sequence[int]], *, force: bool = False) -> None:
        """Measure again if the limit may have been passed. `pids` lists the workspace's processes."""
        last_time, last_free_bytes = self._last_look
        self.start_watching()
        now, free_bytes = self._last_look
        self._unmeasured_s += now - last_time
        self._unmeasured_bytes += max(0, last_free_bytes - free_bytes)
        room_bytes = min((1 - self.fullness) * self.limit_bytes, free_bytes - LOW_DISK_BYTES)
        may_have_filled = self._unmeasured_bytes > max(0, room_bytes)
        # Other programs' deletions can hide the fall in free space, so the folders are also measured at intervals.
        interval_s = _EARLIEST * self._pause_s if may_have_filled else max(_MIN_INTERVAL_S, self._pause_s)
        if force or self._unmeasured_s > interval_s:
            self.fullness = await asyncio.get_running_loop().run_in_executor(_THREADS, self._measure, pids)
            self._pause_s = _PAUSE_PER_MEASURING_TIME * (time.monotonic() - now)
            self._unmeasured_s = self._unmeasured_bytes = 0

    def _measure(self, pids: Callable[[], Sequence[int]]) -> float:
        """Return the fullness. Files that are deleted but still open or mapped count against the fuller folder."""
        listings = [_run_as_owner("find", str(folder), *_LISTING).splitlines() for folder in self.folders.values()]
        used_bytes = max(map(_size_bytes, listings))
        if tables := [f"/proc/{pid}/{table}" for pid in pids() for table in ("fd", "map_files")]:
            deleted = _run(_program("find"), "-L", *tables, "-maxdepth", "1", "-links", "0", *_LISTING).splitlines()
            on_this_disk = b"%d " % self._root.stat().st_dev  # the others are in memory
            used_bytes += _size_bytes([line for line in deleted if line.startswith(on_this_disk)])
        return max(used_bytes / self.limit_bytes, max(map(len, listings)) / MAX_FILES)


async def remove(folder: Path) -> None:
    """Remove a folder that agents have written to."""
    await asyncio.get_running_loop().run_in_executor(_THREADS, _run_as_owner, "rm", "-rf", str(folder))


def _size_bytes(listing: Sequence[bytes]) -> int:
    """Return the space that the listed files take. A file with several names counts once."""
    return 1024 * sum(int(line.split()[2]) for line in set(listing))


def _run_as_owner(name: str, *arguments: str) -> bytes:
    launcher = () if os.geteuid() == 0 else (sys.executable, "-I", "-S", "-c", _AS_OWNER)
    return _run(*launcher, _program(name), *arguments)


def _program(name: str) -> str:
    """Return the path of one of the pinned tools, which cope with trees of any depth."""
    return str(runtime.prefix(runtime.VERSIONS[0]) / "bin" / name)


def _run(*command: str) -> bytes:
    """Return a command's output. Its exit status is ignored, since a file may vanish while it runs."""
    return subprocess.run(command, env={}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
