"""Finds the stored files that the database refers to. Garbage collection keeps these, and a backup copies them."""

import asyncio
from collections.abc import AsyncIterator, Collection

import msgspec

from fjudge.records import Blob, Bucket, blobs_in
from fjudge_gateway.db import fetch, small_sources
from fjudge_gateway.db.database import Connection

_OF_JOBS = "SELECT work FROM jobs UNION ALL SELECT result FROM jobs WHERE result IS NOT NULL"
_OF_SUBMISSIONS = """
    SELECT files FROM submissions s WHERE files IS NOT NULL AND NOT {is_in_database} UNION ALL
    SELECT files FROM run_versions UNION ALL
    SELECT solution FROM clocks JOIN entries ON id = entry WHERE closed_at IS NULL AND solution IS NOT NULL"""
# A version's files are kept while it is current or in use. They are also kept while the version, or an evaluation of
# it, is younger than the retention period $1.
_OF_PROBLEMS = """
    SELECT manifest FROM problem_versions
    WHERE $1::float8 IS NULL OR created_at > now() - make_interval(secs => $1)
       OR id IN (SELECT version_id FROM problems UNION SELECT version_id FROM runs WHERE ended_at IS NULL)
       OR id IN (SELECT version_id FROM episodes WHERE ended_at IS NULL)
       OR id IN (SELECT value::bigint FROM entries, json_each_text(versions) WHERE closed_at IS NULL)
       OR id IN (SELECT version_id FROM evaluations
                 WHERE finished_at IS NULL OR finished_at > now() - make_interval(secs => $1))"""


async def referenced(db: Connection, buckets: Collection[Bucket], keep_s: float | None) -> set[Blob]:
    return {blob async for blob in iter_referenced(db, buckets, keep_s)}


async def iter_referenced(db: Connection, buckets: Collection[Bucket], keep_s: float | None) -> AsyncIterator[Blob]:
    """Yield the referenced files in `buckets`, possibly more than once. `keep_s` is the retention period, if any.

    `db` must be in a repeatable-read transaction, or a reference that moves between tables could be missed.
    """
    # A job needs a submitted file only while an open submission refers to it too, and that one knows where it is kept.
    sources = [(fetch.stream_values(db, str, _OF_JOBS, batch_size=10), set(buckets) - {Bucket.SUBMISSIONS})]
    if set(buckets) != {Bucket.ARTIFACTS}:  # only jobs refer to artifacts
        # A backup may be made of a database that no gateway has migrated yet.
        has_table = await fetch.value(db, bool, "SELECT to_regclass('small_sources') IS NOT NULL")
        of_submissions = _OF_SUBMISSIONS.format(is_in_database=small_sources.HAS_SOURCE if has_table else "false")
        sources.append((fetch.stream_values(db, str, of_submissions, batch_size=500), set(buckets)))
        sources.append((fetch.stream_values(db, str, _OF_PROBLEMS, keep_s, batch_size=1), set(buckets)))
    for documents, wanted_buckets in sources:
        async for document in documents:
            for count, blob in enumerate(blobs_in(msgspec.json.decode(document)), 1):
                if blob.bucket in wanted_buckets:
                    yield blob
                if count % 1000 == 0:
                    await asyncio.sleep(0)
