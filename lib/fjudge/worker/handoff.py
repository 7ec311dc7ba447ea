"""Passes small files between the workers on one host, through a folder, to save the reader a download.

This is only a shortcut: each file is in the store too. The folder is not trusted, so a reader verifies what it reads.
"""

import collections
import contextlib
import io
import os
from pathlib import Path

from fjudge.records import Blob

_MAX_OFFERS = 128  # of each worker


class Handoff:
    """One worker's access to the folder, in which each file is named after its digest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offers: collections.deque[str] = collections.deque()
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            self._offers += os.listdir(folder)  # so that what an earlier worker left is removed in its turn

    def offer(self, blob: Blob, path: Path) -> None:
        """Move a file into the folder if possible, and remove the oldest offers."""
        with contextlib.suppress(OSError):
            os.replace(path, f"{self._folder}/{blob.digest}")
            self._offers.append(blob.digest)
        while len(self._offers) > _MAX_OFFERS:
            with contextlib.suppress(OSError):
                os.unlink(f"{self._folder}/{self._offers.popleft()}")

    def read(self, blob: Blob) -> bytes | None:
        """Return a file's content if it is there and matches its digest. It stays, for other jobs and attempts."""
        try:
            with io.FileIO(f"{self._folder}/{blob.digest}", opener=_open_without_waiting) as file:
                content = file.read(blob.size) or b""
        except OSError:
            return None
        return content if Blob.of_bytes(blob.bucket, content) == blob else None


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
