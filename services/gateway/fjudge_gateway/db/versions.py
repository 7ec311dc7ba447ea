"""Reads problem versions from the database, and caches them. A version never changes, so no entry goes stale."""

import asyncio
import collections

import msgspec
from msgspec import Struct

from fjudge.records import Blob, Manifest
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection, Pool

_MAX_CACHED_BYTES = 12 << 20  # of manifests as JSON; decoded, they take about twice that
_MIN_CACHED_VERSIONS = 4  # whatever their size, or two large ones in use would be read again for every result
_MAX_INLINE_BYTES = 256 << 10  # such a manifest is decoded in about a millisecond, so it needs no thread
_SELECT = "SELECT convert_to(manifest::text, 'UTF8') AS manifest, version FROM problem_versions WHERE id = $1"
_BLOB_DECODER = msgspec.json.Decoder(Blob)
_OBJECT_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])


class _VersionRow(Struct, frozen=True):
    manifest: bytes
    version: str


class ProblemVersion(Struct, frozen=True):
    manifest: Manifest
    digest: str
    json_bytes: int  # the size of the stored manifest


class VersionCache:
    """Keeps the problem versions that were used most recently."""

    def __init__(self) -> None:
        self._versions: collections.OrderedDict[int, ProblemVersion] = collections.OrderedDict()
        self._cached_bytes = 0
        self._decoding = asyncio.Lock()

    async def get(self, db: Connection | Pool, version_id: int) -> ProblemVersion:
        if version_id not in self._versions:
            row = await fetch.row(db, _VersionRow, _SELECT, version_id)
            async with self._decoding:
                if version_id not in self._versions:  # another request may have read it meanwhile
                    manifest = await _decode(row.manifest)
                    self._add(version_id, ProblemVersion(manifest, row.version, len(row.manifest)))
        self._versions.move_to_end(version_id)
        return self._versions[version_id]

    async def manifest(self, db: Connection | Pool, version_id: int) -> Manifest:
        return (await self.get(db, version_id)).manifest

    def _add(self, version_id: int, version: ProblemVersion) -> None:
        self._cached_bytes += version.json_bytes
        while len(self._versions) >= _MIN_CACHED_VERSIONS and self._cached_bytes > _MAX_CACHED_BYTES:
            _, evicted = self._versions.popitem(last=False)
            self._cached_bytes -= evicted.json_bytes
        self._versions[version_id] = version


async def _decode(stored: bytes) -> Manifest:
    if len(stored) <= _MAX_INLINE_BYTES:
        return msgspec.json.decode(stored, type=Manifest)
    return await asyncio.to_thread(_decode_in_parts, stored)


def _decode_in_parts(stored: bytes) -> Manifest:
    """Decode a manifest one file at a time. A single call for 50,000 files would hold up every other request."""
    fields = _OBJECT_DECODER.decode(stored)
    without_files = msgspec.json.decode(msgspec.json.encode({**fields, "files": {}}), type=Manifest)
    files = {name: _BLOB_DECODER.decode(file) for name, file in _OBJECT_DECODER.decode(fields["files"]).items()}
    return msgspec.structs.replace(without_files, files=files)
