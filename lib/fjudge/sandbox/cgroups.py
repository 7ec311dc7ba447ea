"""One cgroup for each run, on v1 or v2: caps its memory and processes, and counts its CPU time."""

import contextlib
import errno
import math
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from fjudge.errors import TransientError

_V1_CONTROLLERS = ("memory", "cpuacct", "pids")
_V2_CONTROLLERS = ("memory", "pids")
_RUN_NAME = re.compile(r"fjudge-(\d+)-[0-9a-f]+")
_LEAF = "fjudge-self"
_ROUNDS_OF_MOVING = 10


class Unavailable(Exception):
    """This process has no cgroup in which it may make others."""


class Cgroup(Struct, frozen=True):
    """A folder for each controller. On v2 they are one and the same."""

    version: int
    memory: Path
    cpu: Path
    pids: Path

    @property
    def folders(self) -> set[Path]:
        return {self.memory, self.cpu, self.pids}

    @property
    def join_files(self) -> list[Path]:
        # Moving one thread through v1's `tasks` skips a slow lock over the whole system.
        return [folder / ("tasks" if self.version == 1 else "cgroup.procs") for folder in self.folders]

    @property
    def usage_file(self) -> Path:
        return self.cpu / ("cpuacct.usage" if self.version == 1 else "cpu.stat")

    @contextlib.contextmanager
    def child(self, memory_bytes: int, processes: int) -> Iterator["Cgroup"]:
        name = f"fjudge-{os.getpid()}-{secrets.token_hex(6)}"  # workers in containers may share a pid
        child = Cgroup(self.version, self.memory / name, self.cpu / name, self.pids / name)
        try:
            for folder in child.folders:
                folder.mkdir()
            child._cap(memory_bytes, processes)
            yield child
        finally:
            for folder in child.folders:
                _remove(folder)

    def _cap(self, memory_bytes: int, processes: int) -> None:
        (self.pids / "pids.max").write_text(str(processes))
        if self.version == 1:
            (self.memory / "memory.limit_in_bytes").write_text(str(memory_bytes))
            optional = {"memory.memsw.limit_in_bytes": memory_bytes, "memory.swappiness": 0}
        else:
            (self.memory / "memory.max").write_text(str(memory_bytes))
            optional = {"memory.swap.max": 0}
        for name, value in optional.items():  # absent from kernels that do not account for swap
            if (self.memory / name).exists():
                (self.memory / name).write_text(str(value))

    def ran_out_of_memory(self) -> bool:
        """Whether the kernel killed a process for passing this cgroup's own limit."""
        events = _read_pairs(self.memory / ("memory.oom_control" if self.version == 1 else "memory.events"))
        if not events.get("oom_kill"):
            return False
        if self.version == 1:
            peak, limit = (int((self.memory / f"memory.{n}_in_bytes").read_text()) for n in ("max_usage", "limit"))
            at_limit = peak >= limit * 0.9  # a refused huge page can leave the peak a little short
        else:
            at_limit = events["oom"] > 0
        if not at_limit:
            raise TransientError("the host ran out of memory and killed the program")
        return True

    def peak_bytes(self) -> int | None:
        """None on v2 before Linux 5.19."""
        path = self.memory / ("memory.max_usage_in_bytes" if self.version == 1 else "memory.peak")
        return int(path.read_text()) if path.exists() else None

    def remove_leftovers(self) -> None:
        """Remove the cgroups of workers that were killed in the middle of a run."""
        for folder in self.folders:
            for entry in folder.iterdir():
                if (match := _RUN_NAME.fullmatch(entry.name)) and not Path("/proc", match[1]).exists():
                    _remove(entry)


def find_parent() -> Cgroup:
    """The cgroup under which runs get theirs. On v2 this may move the process into a leaf of its own."""
    own = _own_folders()
    try:
        if all(name in own for name in _V1_CONTROLLERS):
            parent = Cgroup(1, *(own[name] for name in _V1_CONTROLLERS))
        elif "" in own:
            folder = _v2_parent(own[""])
            parent = Cgroup(2, folder, folder, folder)
        else:
            raise Unavailable("no cgroup file system with the memory and pids controllers is mounted")
        with parent.child(64 << 20, 8):
            return parent
    except OSError as error:
        raise Unavailable(f"{error.filename or 'cgroup'}: {error.strerror}") from error


def cpu_quota() -> float:
    """How many cores' worth of time this process's cgroups allow, as under `docker --cpus`."""
    own, least = _own_folders(), math.inf
    start = own.get("cpu") or own.get("")
    for folder in (start, *start.parents) if start else ():
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                least = min(least, int(quota) / int(period)) if quota.isdigit() else least
    return least


def _own_folders() -> dict[str, Path]:
    """This process's cgroup folder for each controller; v2's has the empty name."""
    mounts = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        if fields[-3] in ("cgroup", "cgroup2"):
            for name in fields[-1].split(",") if fields[-3] == "cgroup" else [""]:
                mounts[name] = (Path(fields[3]), Path(fields[4]))
    folders = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        for name in names.split(","):
            if name in mounts and Path(path).is_relative_to(mounts[name][0]):
                root, mount_point = mounts[name]
                folders[name] = mount_point / Path(path).relative_to(root)
    return folders


def _v2_parent(own: Path) -> Path:
    """v2 gives controllers only to the children of a cgroup that holds no process itself."""
    if own.name == _LEAF:  # an earlier call, here or in another process, moved us
        own = own.parent
    ours = os.access(own / "cgroup.procs", os.W_OK) and _lists_controllers(own / "cgroup.controllers")
    if not ours or (own / "cgroup.procs").read_text().split() != [str(os.getpid())]:
        for folder in (own, *own.parents):
            if os.access(folder / "cgroup.procs", os.W_OK) and _lists_controllers(folder / "cgroup.subtree_control"):
                return folder
    if not ours:
        raise Unavailable(f"{own} is not delegated to this user with the memory and pids controllers")
    if (own / "cgroup.type").exists():  # the true root lacks this file, and may hold processes
        _move_processes(own, own / _LEAF)
    (own / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in _V2_CONTROLLERS))
    return own


def _move_processes(source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for _ in range(_ROUNDS_OF_MOVING):  # one that forks before its turn leaves a child behind
        for pid in (source / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                (target / "cgroup.procs").write_text(pid)


def _lists_controllers(path: Path) -> bool:
    return set(_V2_CONTROLLERS) <= set(path.read_text().split())


def _read_pairs(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}


def _remove(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError as error:
        # One that is still busy, or is another user's, waits for a later `remove_leftovers`.
        if error.errno not in (errno.ENOENT, errno.EBUSY, errno.EACCES, errno.EPERM):
            raise
