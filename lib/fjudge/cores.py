"""The host-wide pool of cores: a lock file for each, shared by every worker on the host.

Only the process that holds the turnstile lock may take cores. A worker that gives a core back
therefore cannot take it again ahead of another that has been waiting. The kernel drops the locks
of a process that dies.
"""

import asyncio
import contextlib
import fcntl
import os
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path

from fjudge.errors import HostError

_POLL_S = 0.005  # for cores held by other processes; our own wake the waiter at once
_TURNSTILE_PATIENCE_S = 1.0


class CorePool:
    def __init__(self, cores: Iterable[int], folder: Path) -> None:
        try:
            self._locks = {core: open_lock(folder / f"core-{core}") for core in sorted(cores, reverse=True)}
            self._turnstile = open_lock(folder / f"turnstile-{min(self._locks)}")
        except OSError as error:
            raise HostError(f"cannot use the core locks: {error}\nRemedy: set FJUDGE_CORE_LOCKS") from error
        self._held: set[int] = set()
        self._line = asyncio.Lock()
        self._returned = asyncio.Event()

    def __len__(self) -> int:
        return len(self._locks)

    @contextlib.asynccontextmanager
    async def lease(self, count: int) -> AsyncIterator[list[int]]:
        if count > len(self):
            raise HostError(f"a job needs {count} cores, and this worker has {len(self)}")
        cores: list[int] = []
        try:
            async with self._line:
                await self._gather(cores, count)
            yield cores
        finally:
            for core in cores:
                self._give_back(core)

    @contextlib.contextmanager
    def borrow(self) -> Iterator[int | None]:
        """An idle core, if there is one that nobody waits for. Give it back as soon as the pool `is_wanted`."""
        core = None if self.is_wanted() else self._take()
        try:
            yield core
        finally:
            if core is not None:
                self._give_back(core)

    def is_wanted(self) -> bool:
        if self._line.locked() or not try_lock(self._turnstile):
            return True
        fcntl.flock(self._turnstile, fcntl.LOCK_UN)
        return False

    async def _gather(self, cores: list[int], count: int) -> None:
        patient_until = time.monotonic() + _TURNSTILE_PATIENCE_S
        while not try_lock(self._turnstile):
            # Its holder takes a free core within moments, unless it is frozen or is saving up for several.
            if count == 1 and time.monotonic() > patient_until:
                patient_until += _TURNSTILE_PATIENCE_S
                if (core := self._take()) is not None:
                    cores.append(core)
                    return
            await self._pause()
        try:
            while len(cores) < count:
                if (core := self._take()) is not None:
                    cores.append(core)
                else:
                    await self._pause()
        finally:
            fcntl.flock(self._turnstile, fcntl.LOCK_UN)

    def _take(self) -> int | None:
        for core, lock in self._locks.items():
            if core not in self._held and try_lock(lock):
                self._held.add(core)
                return core
        return None

    def _give_back(self, core: int) -> None:
        fcntl.flock(self._locks[core], fcntl.LOCK_UN)
        self._held.remove(core)
        self._returned.set()

    async def _pause(self) -> None:
        self._returned.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_POLL_S):
                await self._returned.wait()


@contextlib.contextmanager
def pinned(cores: Iterable[int]) -> Iterator[None]:
    """Processes that this thread starts meanwhile are held to these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def open_lock(path: Path) -> int:
    with contextlib.suppress(FileExistsError):
        path.parent.mkdir(parents=True)
        path.parent.chmod(0o1777)
    # Read-only and without O_CREAT where it exists, so that another user's file serves too.
    try:
        lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    os.fchmod(lock, 0o644)
    return lock


def try_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
