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
