"""Passes files between the workers on one host through a folder, with no copying, instead of through the store.

A file that is offered here is nowhere else. If a job cannot have it, the gateway has it made again, and stored.

Only the workers' own user can enter the folder. An offer's name is random, and carries a stamp of the file, which any
write, replacement, change of mode or reboot changes. So damage is noticed without reading the file.
"""

import collections
import contextlib
import functools
import math
import os
import secrets
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from fjudge.errors import TransientError
from fjudge.records import Offer, digest_of

_MAX_FILE_BYTES = 16 << 20
_KEEP_S = 20 * 60  # by default, gateways reuse a solution's build for up to 15 minutes
_MAX_EXAMINED = 8  # for each new offer, so that the first job after a quiet spell does not wait for hundreds to go
# A miss costs a build, which is what fifty offers save. So a worker that has had one asks for the store for this long.
_DISTRUST_S = 10 * 60


class MissingOffer(TransientError):
    """An offered file is not in this worker's folder, or has changed."""

    def __init__(self, offer: Offer) -> None:
        super().__init__(f"{offer} is not on this worker's host")
        self.offer = offer


class _Kept(NamedTuple):
    changed_ns: int  # the file's change time when it was offered. Taking the file links it, which changes that
    name: str
    size: int


class Handoff:
    """One worker's access to the folder. It keeps the files that it offers within `limit_bytes`."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._missed_at = -math.inf
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
        self._kept = collections.deque(self._listing())  # so that what an earlier worker left is removed in its turn
        self._total_bytes = sum(kept.size for kept in self._kept)

    def identity(self) -> str | None:
        """Return a name that is the same for all workers that share the folder, or None if this one will not use it.

        It is not read from the folder, because hosts that start from one disk image would all have the same.
        """
        if time.monotonic() - self._missed_at < _DISTRUST_S:
            return None
        try:
            status = os.stat(self._folder)
            is_private = status.st_uid == os.geteuid() and status.st_mode & 0o777 == 0o700
            return f"{_boot_id()}-{status.st_dev}-{status.st_ino}" if is_private else None
        except OSError:
            return None

    def offer(self, path: Path) -> Offer | None:
        """Move a file into the folder, and return its name there. Return None and leave it if it cannot be kept."""
        status = path.stat()
        if status.st_size > _MAX_FILE_BYTES or not self._make_room(status.st_size):
            return None
        try:
            os.utime(path, (status.st_atime, status.st_mtime - 2))  # so that even an immediate write changes the stamp
            offer = f"offer-{secrets.token_hex(16)}-{_stamp(path.stat())}"
            offered = path.replace(self._folder / offer)
        except OSError:
            return None
        self._kept.append(_Kept(offered.stat().st_ctime_ns, offer, status.st_size))
        self._total_bytes += status.st_size
        return offer

    def take(self, offer: Offer, path: Path) -> None:
        """Make an offered file appear at `path`, or raise MissingOffer. It stays on offer, for other jobs."""
        offered = self._folder / offer
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if offer.endswith(_stamp(offered.lstat())):
                _link_or_copy(offered, path)
                return
        self._missed_at = time.monotonic()
        raise MissingOffer(offer)

    def remove_expired(self) -> None:
        self._make_room(0)

    def clear(self) -> None:
        """Remove every worker's offers, to free the disk."""
        for kept in self._listing():
            with contextlib.suppress(OSError):
                (self._folder / kept.name).unlink()
        self._kept.clear()
        self._total_bytes = 0

    def _listing(self) -> list[_Kept]:
        """Return the files in the folder, oldest first."""
        found = []
        with contextlib.suppress(OSError):
            for path in self._folder.iterdir():
                with contextlib.suppress(OSError):
                    status = path.lstat()
                    found.append(_Kept(status.st_ctime_ns, path.name, status.st_size))
        return sorted(found)

    def _make_room(self, size: int) -> bool:
        """Remove expired files, and the oldest that have been taken until `size` more fits. Return whether it does."""
        expired_before_ns = time.time_ns() - _KEEP_S * 10**9
        for _ in range(min(_MAX_EXAMINED, len(self._kept))):
            is_expired = self._kept[0].changed_ns < expired_before_ns
            if not is_expired and self._total_bytes + size <= self._limit_bytes:
                break
            oldest = self._kept.popleft()
            path = self._folder / oldest.name
            with contextlib.suppress(OSError):
                if not is_expired and path.lstat().st_ctime_ns == oldest.changed_ns:  # its job is still to come
                    self._kept.append(oldest)
                    continue
                path.unlink()
            self._total_bytes -= oldest.size
        return self._total_bytes + size <= self._limit_bytes


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # not every file system has links, and `target` may be on another
        shutil.copy(source, target)


def _stamp(status: os.stat_result) -> str:
    return digest_of([_boot_id(), status.st_ino, status.st_mode, status.st_uid, status.st_size, status.st_mtime_ns])[
        :32
    ]


@functools.cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
