"""A worker's cache of stored files and unpacked archives, with a limit on its size.

The least recently used entries are evicted first. An entry in use is never evicted, and a damaged one is fetched again.
"""

import asyncio
import collections
import contextlib
import io
import math
import time
import uuid
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from fjudge import trees
from fjudge.records import Blob, Bucket, Offer
from fjudge.store import DamagedFile, MissingFile, Store
from fjudge.worker import sealed_trees
from fjudge.worker.handoff import Handoff, MissingOffer
from fjudge.worker.sealed_trees import Unpack

type _Stamp = tuple[int, int, int]  # a file's inode, size and change time. Any write changes the stamp

_TREE_SUFFIX = ".tree"
_SMALL_FILE_BYTES = 512 * 1024  # a file up to this size may be held in memory, and hashed on the event loop
# For `keep_stored`. Garbage collection can remove a file between two jobs that refer to it, but it then stays readable
# in the trash for much longer than the first interval. The second repairs a damaged copy before retries run out.
_CHECK_STORED_EVERY_S = 5
_STORE_AGAIN_EVERY_S = 60


class Cache:
    """A folder with an entry named DIGEST for each file and DIGEST.tree for each unpacked archive.

    No other process may use the folder.
    """

    def __init__(self, store: Store, folder: Path, limit_bytes: int, handoff: Handoff | None = None) -> None:
        folder.mkdir(exist_ok=True)
        for unfinished in folder.glob("*.part"):
            trees.remove(unfinished)
        self._store = store
        self._handoff = handoff
        self._folder = folder
        self._limit_bytes = limit_bytes
        entries = sorted(folder.iterdir(), key=lambda path: path.stat().st_atime)
        # All of these are keyed by the entry's name. `_sizes` has the least recently used entry first.
        self._sizes = collections.OrderedDict((path.name, _size_of(path)) for path in entries)
        self._verified: dict[str, _Stamp] = {}
        self._use_counts: collections.Counter[str] = collections.Counter()
        self._download_locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._unpacking: dict[str, asyncio.Task[Path]] = {}
        self._total_bytes = sum(self._sizes.values())
        self._stored_at: dict[Blob, float] = {}
        self._seen_stored_at: dict[Blob, float] = {}
        self._keep_stored_lock = asyncio.Lock()

    @contextlib.contextmanager
    def for_job(self, sources: Iterable[bytes] = (), handoff: str | None = None) -> Iterator["CachedFiles"]:
        """Give one job access to files. Whatever it fetches stays in the cache until the block ends.

        `sources` are the submitted files that came with the job, which the store does not have. `handoff`
        identifies the folder that all of the workers that may need the job's product can read, if there is one.
        """
        files = CachedFiles(self, {Blob.of_bytes(Bucket.SUBMISSIONS, content): content for content in sources}, handoff)
        try:
            yield files
        finally:
            self._use_counts -= files.use_counts
            self.shrink(self._limit_bytes)

    def free_disk(self) -> None:
        """Remove all that can be fetched or made again, except the entries that are in use."""
        self.shrink(0)
        if self._handoff:
            self._handoff.clear()

    def shrink(self, limit_bytes: int) -> None:
        """Evict entries that are not in use until the cache fits in `limit_bytes`, or none is left to evict."""
        if self._total_bytes <= limit_bytes:
            return
        unused = [name for name in self._sizes if name not in self._use_counts]
        for name in unused:
            trees.remove(self._folder / name)
            self._total_bytes -= self._sizes.pop(name)
            self._verified.pop(name, None)
            if self._total_bytes <= limit_bytes:
                return

    async def _fetch(self, blob: Blob, content: bytes | None) -> Path:
        path = self._folder / blob.digest
        self._use_counts[blob.digest] += 1
        async with self._download_locks.setdefault(blob.digest, asyncio.Lock()):
            if not await self._is_intact(blob, path):
                download = self._temporary_path()
                try:
                    if content is None:
                        await self._store.download(blob, download)
                    else:
                        download.write_bytes(content)
                    self._install_verified(download, path)
                finally:
                    download.unlink(missing_ok=True)
            self._record_use(path.name, blob.size)
        return path

    async def _fetch_unpacked(self, blob: Blob, unpack: Unpack) -> Path:
        name = blob.digest + _TREE_SUFFIX
        self._use_counts[name] += 1
        # The task is shielded and survives a cancelled job, because the thread that unpacks cannot be stopped.
        if name not in self._unpacking:
            self._unpacking[name] = asyncio.create_task(self._ensure_tree(blob, self._folder / name, unpack))
            self._unpacking[name].add_done_callback(lambda _: self._unpacking.pop(name))
        return await asyncio.shield(self._unpacking[name])

    async def _ensure_tree(self, blob: Blob, tree: Path, unpack: Unpack) -> Path:
        if not await asyncio.to_thread(sealed_trees.is_intact, tree):
            draft = self._temporary_path()
            draft.mkdir()
            try:
                await self._store.download(blob, draft / "archive")
                await asyncio.to_thread(sealed_trees.build, draft / "archive", tree, unpack)
            finally:
                await asyncio.to_thread(trees.remove, draft)
        self._record_use(tree.name, sealed_trees.size_of(tree))
        return tree / sealed_trees.CONTENT

    async def _upload(self, bucket: Bucket, path: Path) -> Blob:
        if path.stat().st_size > _SMALL_FILE_BYTES:
            blob = await asyncio.to_thread(Blob.of_file, bucket, path)
            await self._store.put(blob, path)
            return blob
        content = path.read_bytes()
        blob = Blob.of_bytes(bucket, content)
        await self._store.put(blob, content)
        return blob

    async def _keep_stored(self, blob: Blob, content: bytes) -> None:
        async with self._keep_stored_lock:
            now = time.monotonic()
            if now - self._seen_stored_at.get(blob, -math.inf) < _CHECK_STORED_EVERY_S:
                return
            if now - self._stored_at.get(blob, -math.inf) > _STORE_AGAIN_EVERY_S or not await self._store.has(blob):
                await self._store.put(blob, content)
                self._stored_at[blob] = now
            self._seen_stored_at[blob] = time.monotonic()

    def _temporary_path(self) -> Path:
        return self._folder / f"{uuid.uuid4().hex}.part"

    def _record_use(self, name: str, size: int) -> None:
        """Record an entry's size, and make it the most recently used."""
        self._total_bytes += size - self._sizes.pop(name, 0)
        self._sizes[name] = size

    def _install_verified(self, file: Path, path: Path) -> None:
        """Make a file that matches its digest read-only, move it to `path`, and record its stamp."""
        file.chmod(0o555)
        file.replace(path)
        self._verified[path.name] = _stamp(path)

    async def _is_intact(self, blob: Blob, path: Path) -> bool:
        """Return whether the cached file matches its digest. It is hashed only if its stamp is new."""
        try:
            stamp = _stamp(path)
            if self._verified.get(blob.digest) == stamp:
                return True
            if await asyncio.to_thread(Blob.of_file, blob.bucket, path) != blob:
                return False
            self._install_verified(path, path)
        except OSError:
            return False
        return True


class CachedFiles:
    """One job's access to the cache and the store. It implements `fjudge.worker.context.Files`."""

    def __init__(self, cache: Cache, sources: dict[Blob, bytes], handoff: str | None) -> None:
        self._cache = cache
        self._sources = sources
        self._readers_handoff = handoff
        self.use_counts: collections.Counter[str] = collections.Counter()

    async def fetch(self, blob: Blob) -> Path:
        self.use_counts[blob.digest] += 1
        with _damaged_artifact_as_missing(blob):
            return await self._cache._fetch(blob, self._sources.get(blob))

    async def open_once(self, blob: Blob) -> IO[bytes]:
        if blob.size <= _SMALL_FILE_BYTES:
            with _damaged_artifact_as_missing(blob):
                return io.BytesIO(self._sources.get(blob) or await self._cache._store.read(blob))
        return (await self.fetch(blob)).open("rb")

    async def fetch_unpacked(self, blob: Blob, unpack: Unpack) -> Path:
        self.use_counts[blob.digest + _TREE_SUFFIX] += 1
        return await self._cache._fetch_unpacked(blob, unpack)

    async def store(self, bucket: Bucket, path: Path) -> Blob:
        return await self._cache._upload(bucket, path)

    def offer(self, path: Path) -> Offer | None:
        own = self._cache._handoff
        return own.offer(path) if own and self._readers_handoff and own.identity() == self._readers_handoff else None

    def take_offer(self, offer: Offer, path: Path) -> None:
        if not self._cache._handoff:
            raise MissingOffer(offer)
        self._cache._handoff.take(offer, path)

    async def keep_stored(self, blob: Blob, content: bytes) -> None:
        await self._cache._keep_stored(blob, content)


@contextlib.contextmanager
def _damaged_artifact_as_missing(blob: Blob) -> Iterator[None]:
    """Report a damaged artifact as missing, because then the gateway has the job that made it done again."""
    try:
        yield
    except DamagedFile as error:
        if blob.bucket == Bucket.ARTIFACTS:
            raise MissingFile(blob.bucket, blob.digest) from error
        raise


def _size_of(entry: Path) -> int:
    if entry.suffix == _TREE_SUFFIX:
        return sealed_trees.size_of(entry)
    try:
        return entry.stat().st_size
    except OSError:
        return 0


def _stamp(path: Path) -> _Stamp:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns
