"""A worker's bounded copy of stored files. A file in use is never evicted, and a damaged one is fetched again."""

import asyncio
import collections
import contextlib
import os
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path

from fjudge.records import Blob, Bucket
from fjudge.store import Store

type _Stamp = tuple[int, int, int]  # inode, size and change time: any write alters them


class Cache:
    """The folder must be this process's alone."""

    def __init__(self, store: Store, folder: Path, limit_bytes: int) -> None:
        folder.mkdir(exist_ok=True)
        for unfinished in folder.glob("*.part"):
            unfinished.unlink()
        self._store = store
        self._folder = folder
        self._limit_bytes = limit_bytes
        present = sorted(((path.stat(), path.name) for path in folder.iterdir()), key=lambda pair: pair[0].st_atime)
        self._sizes = collections.OrderedDict((name, about.st_size) for about, name in present)  # oldest first
        self._total_bytes = sum(self._sizes.values())
        self._verified: dict[str, _Stamp] = {}
        self._users: collections.Counter[str] = collections.Counter()
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    @contextlib.contextmanager
    def loan(self) -> Iterator["Loan"]:
        loan = Loan(self)
        try:
            yield loan
        finally:
            self._users -= loan.held
            self.shrink(self._limit_bytes)

    def shrink(self, limit_bytes: int) -> None:
        if self._total_bytes <= limit_bytes:
            return
        for digest in [digest for digest in self._sizes if digest not in self._users]:
            (self._folder / digest).unlink(missing_ok=True)
            self._total_bytes -= self._sizes.pop(digest)
            self._verified.pop(digest, None)
            if self._total_bytes <= limit_bytes:
                return

    async def _fetch(self, blob: Blob) -> Path:
        path = self._folder / blob.digest
        self._users[blob.digest] += 1
        async with self._locks.setdefault(blob.digest, asyncio.Lock()):
            if not await self._is_sound(blob, path):
                part = self._folder / f"{uuid.uuid4().hex}.part"
                try:
                    await self._store.download(blob, part)
                    self._adopt(part, path)
                finally:
                    part.unlink(missing_ok=True)
            self._total_bytes += blob.size - self._sizes.pop(blob.digest, 0)
            self._sizes[blob.digest] = blob.size
        return path

    async def _keep(self, bucket: Bucket, path: Path) -> Blob:
        blob = await asyncio.to_thread(Blob.of_file, bucket, path)
        await self._store.put(blob, path)
        return blob

    def _adopt(self, file: Path, path: Path) -> None:
        file.chmod(0o555)
        file.replace(path)
        self._verified[path.name] = _stamp(path)

    async def _is_sound(self, blob: Blob, path: Path) -> bool:
        try:
            stamp = _stamp(path)
            if self._verified.get(blob.digest) == stamp:
                return True
            if await asyncio.to_thread(Blob.of_file, blob.bucket, path) != blob:
                return False
            self._adopt(path, path)
        except OSError:
            return False
        return True


class Loan:
    """The files of one job."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.held: collections.Counter[str] = collections.Counter()

    async def fetch(self, blob: Blob) -> Path:
        self.held[blob.digest] += 1
        return await self._cache._fetch(blob)

    async def keep(self, bucket: Bucket, path: Path) -> Blob:
        return await self._cache._keep(bucket, path)


def _stamp(path: Path) -> _Stamp:
    about = os.stat(path)
    return about.st_ino, about.st_size, about.st_ctime_ns
