"""Keeps all of a worker's workspaces together from using up their host's memory or disk."""

import contextlib
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from fjudge.sandbox import Jail

LOW_DISK_BYTES = 512 << 20  # with less free space, a command is stopped if its files grow
FULL_DISK_BYTES = 256 << 20  # with less, any command is stopped if the space goes on falling
_MIN_FREE_DISK_BYTES = 1 << 30  # with less of either of these, the worker takes no new episodes
_MIN_FREE_MEMORY_BYTES = 1 << 30


class FrozenProcesses:
    """The background processes of all idle workspaces, which hold memory and may hold deleted files."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._on_end: dict[Jail, Callable[[str], None]] = {}

    @contextlib.contextmanager
    def of(self, jail: Jail, on_end: Callable[[str], None]) -> Iterator[None]:
        """Include a jail during the block. `on_end` gets the reason whenever its background processes are killed."""
        self._on_end[jail] = on_end
        try:
            yield
        finally:
            del self._on_end[jail]

    def fit_in_memory(self) -> None:
        """Kill those of the workspaces that hold the most memory, until the rest are within the limit."""
        held = {jail: jail.frozen_bytes for jail in self._on_end if jail.frozen_bytes}
        while sum(held.values()) > self._max_bytes:
            largest = max(held, key=held.__getitem__)
            del held[largest]
            self.end(largest, "the host cannot keep that much of their memory between calls")

    def end_all(self, reason: str) -> None:
        for jail in self._on_end:
            self.end(jail, reason)

    def end(self, jail: Jail, reason: str) -> None:
        if jail.frozen_bytes is not None:
            jail.end_background()
            self._on_end[jail](reason)


def has_room_for_episodes(folder: Path) -> bool:
    """Return whether the host has enough free memory, and enough space on the folder's disk, for more episodes."""
    has_memory = memory_bytes("MemAvailable") > _MIN_FREE_MEMORY_BYTES
    return has_memory and shutil.disk_usage(folder).free > _MIN_FREE_DISK_BYTES


def memory_bytes(name: str) -> int:
    """Return one of the figures in /proc/meminfo."""
    (kib,) = re.findall(rf"^{name}: +(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE)
    return int(kib) * 1024
