"""A cgroup for each execution, on v1 or v2. It limits memory and processes, counts CPU time, and can freeze them."""

import contextlib
import errno
import io
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fjudge.errors import TransientError

_CHILD_NAME = re.compile(r"fjudge-(?P<pid>\d+)-[0-9a-f]+")


class Cgroup(Struct, frozen=True):
    """A cgroup's folder for each controller. On v2 they are all the same folder."""

    version: int
    memory: Path
    cpu: Path
    pids: Path
    freezer: Path | None = None  # None if its processes cannot be frozen

    @property
    def folders(self) -> set[Path]:
        return {folder for folder in (self.memory, self.cpu, self.pids, self.freezer) if folder}

    @property
    def join_files(self) -> list[str]:
        """The files to which a process writes "0" to join this cgroup."""
        # On v1, moving one thread through `tasks` avoids the slow system-wide lock that `cgroup.procs` takes.
        name = "tasks" if self.version == 1 else "cgroup.procs"
        return [f"{folder}/{name}" for folder in self.folders]

    @property
    def usage_file(self) -> str:
        """The file that gives the CPU time used so far."""
        return f"{self.cpu}/cpuacct.usage" if self.version == 1 else f"{self.cpu}/cpu.stat"

    @contextlib.contextmanager
    def child(self, memory_bytes: int, processes: int, *, freezable: bool = False) -> Iterator["Cgroup"]:
        """Create a child cgroup with these limits, and remove it when the block ends."""
        name = f"fjudge-{os.getpid()}-{secrets.token_hex(6)}"  # workers in different containers may have the same pid
        freezer = self.freezer / name if self.freezer and freezable else None
        child = Cgroup(self.version, self.memory / name, self.cpu / name, self.pids / name, freezer)
        folders = child.folders
        try:
            for folder in folders:
                folder.mkdir()
            child._set_limits(memory_bytes, processes)
            yield child
        finally:
            for folder in folders:
                _remove(folder)

    def freezer_command(self, frozen: bool) -> tuple[Path, str]:
        """Return the file, and the word to write to it, that freeze or thaw the processes."""
        assert self.freezer
        if self.version == 1:
            return self.freezer / "freezer.state", "FROZEN" if frozen else "THAWED"
        return self.freezer / "cgroup.freeze", str(int(frozen))

    def set_frozen(self, frozen: bool) -> None:
        """Start to freeze the processes, or thaw them. On v1, a frozen process cannot even be killed."""
        file, word = self.freezer_command(frozen)
        _write(file.parent, file.name, word)

    def threads(self) -> list[int]:
        """Return the ids of all threads in this cgroup."""
        file = self.pids / ("tasks" if self.version == 1 else "cgroup.threads")
        return list(map(int, file.read_text().split()))

    def held_bytes(self) -> int:
        """Return the memory in use, less the cached files, which the kernel can drop."""
        used = int((self.memory / ("memory.usage_in_bytes" if self.version == 1 else "memory.current")).read_text())
        counters = _read_counters(self.memory, "memory.stat")
        return max(0, used - counters["active_file"] - counters["inactive_file"])

    def is_frozen(self) -> bool:
        """Return whether all of the processes have stopped."""
        assert self.freezer
        if self.version == 1:
            return (self.freezer / "freezer.state").read_text().strip() == "FROZEN"
        return bool(_read_counters(self.freezer, "cgroup.events")["frozen"])

    def memory_kills(self) -> int:
        """Return how many processes the kernel has killed for exceeding this cgroup's memory limit.

        Raise TransientError if a process was killed because the host, not the cgroup, was out of memory.
        """
        events = _read_counters(self.memory, "memory.oom_control" if self.version == 1 else "memory.events")
        if not events.get("oom_kill"):
            return 0
        if self.version == 1:
            peak = int((self.memory / "memory.max_usage_in_bytes").read_text())
            limit = int((self.memory / "memory.limit_in_bytes").read_text())
            reached_limit = peak >= limit * 0.9  # if a huge page was refused, the peak stays a little below the limit
        else:
            reached_limit = events["oom"] > 0
        if not reached_limit:
            raise TransientError("the host ran out of memory and killed the program")
        return events["oom_kill"]

    def peak_bytes(self) -> int | None:
        """Return the peak memory use, or None if the kernel does not record it (v2 before Linux 5.19)."""
        path = self.memory / ("memory.max_usage_in_bytes" if self.version == 1 else "memory.peak")
        return int(path.read_text()) if path.exists() else None

    def remove_leftovers(self) -> None:
        """Remove the child cgroups of workers that were killed during an execution."""
        for folder in self.folders:
            for entry in folder.iterdir():
                match = _CHILD_NAME.fullmatch(entry.name)
                if match and not Path("/proc", match["pid"]).exists():
                    if folder == self.freezer:
                        with contextlib.suppress(OSError):
                            replace(self, freezer=entry).set_frozen(False)
                    _remove(entry)

    def _set_limits(self, memory_bytes: int, processes: int) -> None:
        _write(self.pids, "pids.max", processes)
        if self.version == 1:
            _write(self.memory, "memory.limit_in_bytes", memory_bytes)
            swap_limits = {"memory.memsw.limit_in_bytes": memory_bytes, "memory.swappiness": 0}
        else:
            _write(self.memory, "memory.max", memory_bytes)
            swap_limits = {"memory.swap.max": 0}
        for name, value in swap_limits.items():
            with contextlib.suppress(FileNotFoundError):  # kernels without swap accounting do not have these files
                _write(self.memory, name, value)


def _write(folder: Path, name: str, value: int | str) -> None:
    """Write to a control file. Every execution needs several, and `Path.write_text` takes longer than the kernel."""
    file = os.open(f"{folder}/{name}", os.O_WRONLY)
    try:
        os.write(file, str(value).encode())
    finally:
        os.close(file)


def _read_counters(folder: Path, name: str) -> dict[str, int]:
    with io.FileIO(f"{folder}/{name}") as file:
        return {key: int(value) for key, value in map(str.split, file.readall().decode().splitlines())}


def _remove(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError as error:
        # A cgroup that is still busy, or belongs to another user, is left for a later `remove_leftovers`.
        if error.errno not in (errno.ENOENT, errno.EBUSY, errno.EACCES, errno.EPERM):
            raise
