"""Moves a file through the store as its differences from a similar file, the base.

A static binary is nearly all library code. Compressed with another binary as zstd's dictionary, it shrinks to about a
fifteenth. The store verifies the digests of both the changes and the base, and zstd verifies a checksum of the result.
"""

import asyncio
import functools
import os
import shutil
import sys
from pathlib import Path
from typing import IO

from fjudge.errors import TransientError
from fjudge.records import Blob, Bucket, Delta, Offer
from fjudge.worker.context import Files

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CHUNK_BYTES = 128 * 1024
# zstd indexes only the last 8 << hash_log bytes of a dictionary, so level 1's own sizes would leave out most of a base.
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.window_log: 22,
    zstd.CompressionParameter.hash_log: 18,
    zstd.CompressionParameter.min_match: 6,
    zstd.CompressionParameter.checksum_flag: 1,
}


class Base:
    """A file of up to 2 MiB, against which similar files are stored."""

    def __init__(self, bucket: Bucket, content: bytes) -> None:
        self._blob = Blob.of_bytes(bucket, content)
        self._content = content
        self._dictionary = zstd.ZstdDict(content, is_raw=True)
        self._idle_compressors: list[zstd.ZstdCompressor] = []  # each indexes the base once, so they are reused

    async def store_delta(self, path: Path, files: Files) -> Delta:
        """Store a file that a job made. The pinned zstd gives equal files equal deltas, so a lost one can be remade."""
        changes = path.with_suffix(".delta")
        with path.open("rb") as source, changes.open("wb") as target:
            await asyncio.to_thread(self._compress, source, target)
        await files.keep_stored(self._blob, self._content)
        return Delta(await files.store(self._blob.bucket, changes), self._blob)

    def _compress(self, source: IO[bytes], target: IO[bytes]) -> None:
        try:
            compressor = self._idle_compressors.pop()
        except IndexError:
            compressor = zstd.ZstdCompressor(options=_OPTIONS, zstd_dict=self._dictionary)
        compressor.set_pledged_input_size(os.fstat(source.fileno()).st_size)  # zstd then picks a faster method
        while chunk := source.read(_CHUNK_BYTES):
            target.write(compressor.compress(chunk))
        target.write(compressor.flush())
        self._idle_compressors.append(compressor)


async def fetch(stored: Blob | Delta | Offer, files: Files, path: Path) -> Path:
    """Return a local, executable copy of a stored or offered file. Unless it is a Blob, it is put at `path`."""
    if isinstance(stored, Blob):
        return await files.fetch(stored)
    if isinstance(stored, str):
        files.take_offer(stored, path)
        return path
    base = await files.fetch(stored.base)
    with await files.open_once(stored.changes) as source, path.open("wb") as target:
        await asyncio.to_thread(_decompress, source, base, target)
    path.chmod(0o555)
    return path


def _decompress(source: IO[bytes], base: Path, target: IO[bytes]) -> None:
    try:
        with zstd.ZstdFile(source, zstd_dict=_dictionary(base)) as content:
            shutil.copyfileobj(content, target, _CHUNK_BYTES)
    except (zstd.ZstdError, EOFError) as error:
        _dictionary.cache_clear()  # the base may have been damaged as it was read
        raise TransientError(f"a stored delta does not fit its base: {error}") from error


@functools.lru_cache(maxsize=2)
def _dictionary(base: Path) -> zstd.ZstdDict:
    """Load a fetched base. Its path names its digest, so a path always stands for the same content."""
    return zstd.ZstdDict(base.read_bytes(), is_raw=True)
