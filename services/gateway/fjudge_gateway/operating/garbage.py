"""Applies the retention period, and removes the files that nothing refers to. Results are never removed.

A file is removed in two steps, a grace period apart. First it moves to the trash, where readers still find it, and then
it is deleted. It must be unreferenced at both steps, so a file that comes into use between them survives.
"""

import array
import asyncio
import datetime
import time
from collections.abc import AsyncIterator, Callable, Sequence

from fjudge import api
from fjudge.logs import describe, log
from fjudge.records import Blob, Bucket
from fjudge.store import Store, StoredFile
from fjudge_gateway.db import database, fetch, idempotency, references
from fjudge_gateway.db.database import COLLECTION_LOCK, Connection, Pool
from fjudge_gateway.problems import check_requests
from fjudge_gateway.settings import GatewaySettings

_DAY_S = 24 * 3600


class GarbageCollector:
    """Removes unreferenced files, and the rows of old shared jobs and idempotency keys."""

    def __init__(
        self, settings: GatewaySettings, pool: Pool, store: Store, broker_connected: Callable[[], bool]
    ) -> None:
        self._settings = settings
        self._pool = pool
        self._store = store
        self._broker_connected = broker_connected

    async def run(self) -> None:
        """Collect garbage periodically, for as long as the gateway runs.

        Built binaries pile up fast, so their bucket is collected every time. The others are large, and are done daily.
        """
        next_full_at = 0.0
        while True:
            await asyncio.sleep(self._settings.gc_every_s)
            if not self._broker_connected():  # results waiting in the broker may name files that look unreferenced
                continue
            is_full = time.monotonic() >= next_full_at
            try:
                collected = await self.collect(list(Bucket) if is_full else [Bucket.ARTIFACTS])
                if collected and is_full:
                    next_full_at = time.monotonic() + _DAY_S
            except Exception as error:
                log.warning("garbage collection failed", cause=describe(error))

    async def collect(self, buckets: Sequence[Bucket]) -> api.Collected | None:
        """Collect the garbage in `buckets`. Return the totals, or None if another collection or a backup is running.

        The retention period is applied only when there is more than one bucket, as in a full collection.
        """
        async with self._pool.acquire() as db:
            if not await fetch.value(db, bool, f"SELECT pg_try_advisory_lock({COLLECTION_LOCK})"):
                return None
            try:
                await self._delete_unused_jobs()
                await idempotency.delete_old_keys(db)
                if len(buckets) > 1:
                    await self._apply_retention(db)
                trashed = deleted = deleted_bytes = 0
                async for stored in self._find_garbage(db, buckets):
                    await self._store.discard(stored)
                    if stored.trashed:
                        deleted += 1
                        deleted_bytes += stored.blob.size
                    else:
                        trashed += 1
            finally:
                await db.execute(f"SELECT pg_advisory_unlock({COLLECTION_LOCK})")
        if trashed or deleted:
            log.info("garbage collected", trashed=trashed, deleted=deleted)
        return api.Collected(trashed_files=trashed, deleted_files=deleted, deleted_bytes=deleted_bytes)

    async def _delete_unused_jobs(self) -> None:
        """Delete the checks and preparations of superseded versions, then the old shared jobs that nothing uses."""
        await check_requests.drop_superseded(self._pool, self._settings.retention_s)
        async with database.scheduling(self._pool) as db:
            await db.execute(
                """DELETE FROM preparations WHERE version_id NOT IN (
                       SELECT version_id FROM problems
                       UNION SELECT version_id FROM problem_checks WHERE state <> 'checked')"""
            )
            await db.execute(
                """DELETE FROM jobs WHERE shared_key IS NOT NULL AND created_at < now() - make_interval(secs => $1)
                   AND NOT EXISTS (SELECT FROM steps WHERE job = id)
                   AND NOT EXISTS (SELECT FROM preparations WHERE job = id)
                   AND NOT EXISTS (SELECT FROM check_steps WHERE job = id)""",
                self._settings.gc_grace_s,
            )

    async def _apply_retention(self, db: Connection) -> None:
        """Drop the file references of submissions whose evaluations all ended before the retention period."""
        if self._settings.retention_s:
            await db.execute(
                """UPDATE submissions s SET files = NULL WHERE files IS NOT NULL AND NOT EXISTS (
                       SELECT FROM evaluations WHERE submission = s.id
                       AND (finished_at IS NULL OR finished_at > now() - make_interval(secs => $1)))""",
                self._settings.retention_s,
            )

    async def _find_garbage(self, db: Connection, buckets: Sequence[Bucket]) -> AsyncIterator[StoredFile]:
        """Yield the unreferenced files that are older than the grace period.

        Each bucket's trash comes first. A file may be both in the trash and out of it, and deleting the trashed copy
        after the other has moved there would undo that move.
        """
        cutoff = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=self._settings.gc_grace_s)
        in_use = _CompactBlobSet()
        async with db.transaction(isolation="repeatable_read", readonly=True):
            async for blob in references.iter_referenced(db, buckets, self._settings.retention_s):
                in_use.add(blob)
        for bucket in buckets:
            async for stored in self._store.walk(bucket):
                if stored.written_at < cutoff and stored.blob not in in_use:
                    yield stored


class _CompactBlobSet:
    """A set of blobs that stores only an 8-byte hash of each.

    A hash collision can make an unreferenced file look like a member. That is safe: the file is just kept.
    """

    def __init__(self) -> None:
        self._bins = [array.array("q") for _ in range(4096)]

    def add(self, blob: Blob) -> None:
        hashes, blob_hash = self._bin_and_hash(blob)
        if blob_hash not in hashes:
            hashes.append(blob_hash)

    def __contains__(self, blob: Blob) -> bool:
        hashes, blob_hash = self._bin_and_hash(blob)
        return blob_hash in hashes

    def _bin_and_hash(self, blob: Blob) -> tuple["array.array[int]", int]:
        blob_hash = hash((blob.bucket, blob.digest))
        return self._bins[blob_hash % len(self._bins)], blob_hash
