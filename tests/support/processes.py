"""What a process has left on the host."""

import contextlib
from pathlib import Path


def descendants(pid):
    """Their names by their ids."""
    found = {}
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, (thread / "children").read_text().split()):
                found |= {child: Path(f"/proc/{child}/comm").read_text().strip(), **descendants(child)}
    return found


def leftover_cgroups(pid):
    return list(Path("/sys/fs/cgroup").glob(f"**/fjudge-{pid}-*"))


def patients(worker_pid):
    """The worker's running solutions that are ready for a signal."""
    ready = []
    for pid, name in descendants(worker_pid).items():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if name == "a" and "SigCgt:\t0000000000000000" not in Path(f"/proc/{pid}/status").read_text():
                ready.append(pid)
    return ready
