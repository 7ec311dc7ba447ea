"""Passes small files between the workers on one host through a folder, instead of through the store.

A file that is offered here is nowhere else. If a job cannot read it, the gateway has it made again, and stored.
The folder is not trusted, so a reader verifies what it reads.
"""

import collections
import contextlib
import functools
import hashlib
import io
import math
import os
import time
from pathlib import Path
from typing import NamedTuple

from fjudge.errors import TransientError
from fjudge.records import Offer

_MAX_FILE_BYTES = 512 * 1024
_KEEP_S = 20 * 60  # by default, gateways reuse a solution's build for up to 15 minutes
_MAX_REMOVED_AT_ONCE = 4  # so that the first job after a quiet spell does not wait for thousands to go
_DISTRUST_S = 60  # how long a worker that has missed an offer asks for the store to be used


class MissingOffer(TransientError):
    """An offered file is not in this worker's folder, or is damaged."""

    def __init__(self, offer: Offer) -> None:
        super().__init__(f"{offer} is not on this worker's host")
        self.offer = offer


class _Kept(NamedTuple):
    offered_at: float  # Unix time
    name: str
    size: int


class Handoff:
    """One worker's access to the folder. No offer is removed early to make room: a full folder takes no more."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._missed_at = -math.inf
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
        self._kept = collections.deque(self._listing())  # so that what an earlier worker left is removed in its turn
        self._total_bytes = sum(kept.size for kept in self._kept)

    def identity(self) -> str | None:
        """Return a name that is the same for all workers that share the folder, or None if this one cannot use it.

        It is not read from the folder, because hosts that start from one disk image would all have the same.
        """
        if time.monotonic() - self._missed_at < _DISTRUST_S or not os.access(self._folder, os.R_OK | os.W_OK | os.X_OK):
            return None
        try:
            status = os.stat(self._folder)
            return f"{_boot_id()}-{status.st_dev}-{status.st_ino}"
        except OSError:
            return None

    def offer(self, path: Path) -> Offer | None:
        """Move a file into the folder, and return its name there. Return None and leave it if it cannot be kept."""
        self._remove_expired()
        size = path.stat().st_size
        if size > _MAX_FILE_BYTES or self._total_bytes + size > self._limit_bytes:
            return None
        offer = _name_of(path.read_bytes())
        try:
            os.replace(path, f"{self._folder}/{offer}")
        except OSError:
            return None
        self._kept.append(_Kept(time.time(), offer, size))
        self._total_bytes += size
        return offer

    def read(self, offer: Offer) -> bytes:
        """Return an offered file's content, or raise MissingOffer. The file stays, for other jobs and attempts."""
        with (
            contextlib.suppress(OSError),
            io.FileIO(f"{self._folder}/{offer}", opener=_open_without_waiting) as file,
        ):
            content = file.read(min(os.fstat(file.fileno()).st_size, _MAX_FILE_BYTES)) or b""
            if _name_of(content) == offer:
                return content
        self._missed_at = time.monotonic()
        raise MissingOffer(offer)

    def clear(self) -> None:
        """Remove every worker's offers, to free the disk."""
        for kept in self._listing():
            with contextlib.suppress(OSError):
                os.unlink(f"{self._folder}/{kept.name}")
        self._kept.clear()
        self._total_bytes = 0

    def _listing(self) -> list[_Kept]:
        """Return the files in the folder, oldest first."""
        found = []
        with contextlib.suppress(OSError):
            for name in os.listdir(self._folder):
                with contextlib.suppress(OSError):
                    status = os.lstat(f"{self._folder}/{name}")
                    found.append(_Kept(status.st_mtime, name, status.st_size))
        return sorted(found)

    def _remove_expired(self) -> None:
        cutoff = time.time() - _KEEP_S
        for _ in range(_MAX_REMOVED_AT_ONCE):
            if not self._kept or self._kept[0].offered_at > cutoff:
                return
            oldest = self._kept.popleft()
            self._total_bytes -= oldest.size
            path = f"{self._folder}/{oldest.name}"
            with contextlib.suppress(OSError):
                if os.lstat(path).st_mtime <= cutoff:  # otherwise an equal file has been offered since
                    os.unlink(path)


def _name_of(content: bytes) -> Offer:
    return f"offer-{hashlib.sha256(content).hexdigest()}"


@functools.cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
