"""Enforces a workspace's disk limit, and keeps its commands from filling the host's disk.

Neither ends the episode. An `error` gives no reward at all, so an agent could use it to avoid a 0.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from fjudge.sandbox import Jail
from fjudge.sandbox.spec import MIB
from fjudge_workspace.disk import MAX_FILES, Disk
from fjudge_workspace.host_limits import FULL_DISK_BYTES, LOW_DISK_BYTES, FrozenProcesses

_POLL_S = 0.1
_NOISE_BYTES = 16 * MIB  # a smaller fall in the host's free space is not blamed on a command
_SMALL_FILE_BYTES = 4 * MIB  # an agent that is short of space can still save its solution
_FULL_HOST = "the host's disk is nearly full"


@dataclass
class Watch:
    why_stopped: str | None = None  # if the guard has stopped the command


class DiskGuard:
    """Watches one workspace's commands, one at a time."""

    def __init__(self, disk: Disk, jail: Jail, frozen: FrozenProcesses) -> None:
        self.disk = disk
        self._jail = jail
        self._frozen = frozen
        self._first_excess: float | None = None  # the disk's fullness when it went over the limit, if it still is

    @property
    def max_file_bytes(self) -> int:
        """The largest file that the next command may write."""
        return min(_SMALL_FILE_BYTES, self.disk.limit_bytes) if self.notice else self.disk.limit_bytes

    @property
    def notice(self) -> str | None:
        """What the agent must be told, if it is short of space."""
        if self.disk.fullness > 1:
            cause = f"/work or /tmp is over its limit of {self.disk.limit_bytes // MIB} MiB or {MAX_FILES} files"
        elif self.disk.free_bytes() < LOW_DISK_BYTES:
            cause = _FULL_HOST
        else:
            return None
        return f"{cause}; delete what you do not need. Until then, you can write only a few small files"

    @property
    def is_ignored(self) -> bool:
        """Whether the files have kept growing, in small steps, far past the limit."""
        return self._first_excess is not None and self.disk.fullness > self._first_excess + 1

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[Watch]:
        """Stop the command that runs in the block if it takes too much space. Start it before the first `await`."""
        watch = Watch()
        self.disk.start_watching()
        # These are apart, so that a slow measurement does not delay the host's protection.
        watchers = [asyncio.create_task(self._watch_files(watch)), asyncio.create_task(self._watch_host(watch))]
        try:
            yield watch
        finally:
            for watcher in watchers:
                watcher.cancel()
        await self._check_after_command()

    async def _watch_files(self, watch: Watch) -> None:
        at_start = self.disk.fullness
        max_fullness = at_start + _SMALL_FILE_BYTES / self.disk.limit_bytes if at_start > 1 else 1
        while not watch.why_stopped:
            await asyncio.sleep(_POLL_S)
            await self.disk.update(self._jail.pids)
            grown_bytes = (self.disk.fullness - at_start) * self.disk.limit_bytes
            if self.disk.fullness > max_fullness:
                self._stop(watch, "its files passed the disk limit")
            elif grown_bytes > _NOISE_BYTES and self.disk.free_bytes() < LOW_DISK_BYTES:
                self._stop(watch, _FULL_HOST)

    async def _watch_host(self, watch: Watch) -> None:
        min_free_bytes = min(FULL_DISK_BYTES, self.disk.free_bytes() - _NOISE_BYTES)
        while self.disk.free_bytes() >= min_free_bytes:
            await asyncio.sleep(_POLL_S)
        self._stop(watch, _FULL_HOST)

    def _stop(self, watch: Watch, reason: str) -> None:
        watch.why_stopped = reason
        self._jail.stop()

    async def _check_after_command(self) -> None:
        await self.disk.update(self._jail.pids, force=self.disk.fullness > 1)
        if self.disk.fullness > 1 and self._jail.frozen_bytes is not None:
            self._frozen.end(self._jail, "your files were over the disk limit")
            await self._jail.ready()
            await self.disk.update(self._jail.pids, force=True)  # they may have held deleted files
        self._first_excess = (self._first_excess or self.disk.fullness) if self.disk.fullness > 1 else None
        if self.disk.free_bytes() < FULL_DISK_BYTES:  # a deleted file that waits in a socket cannot be measured
            self._frozen.end_all(_FULL_HOST)
