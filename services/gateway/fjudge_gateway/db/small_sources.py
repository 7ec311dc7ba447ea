"""Keeps small sources in the database, because a call to the store costs far more than their bytes do.

They are addressed by digest like any other file, but are not in the store. A job's message carries those that the job
needs. Each submission has its own row, which a trigger deletes when the retention period clears the submission's files.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping

from fjudge.records import Blob, Bucket
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.streaming.uploads import Upload, chunks_of

MAX_BYTES = 16 << 10  # 99% of FrontierCS's C++ solutions fit
_ROWS_PER_STATEMENT = 128

# Whether the source of the submission `s` is kept here.
HAS_SOURCE = "EXISTS (SELECT FROM small_sources WHERE digest = s.digest AND submission = s.id)"
_ADD = """INSERT INTO small_sources (digest, submission, content)
          SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::bytea[])"""
_READ = """SELECT content FROM unnest($1::text[]) wanted (digest),
           LATERAL (SELECT content FROM small_sources WHERE digest = wanted.digest LIMIT 1) first"""


def fits(blob: Blob) -> bool:
    return blob.bucket == Bucket.SUBMISSIONS and blob.size <= MAX_BYTES


async def add(db: Connection, sources: Iterable[tuple[str, Upload]]) -> None:
    """Keep those of the sources that fit, each given with its submission's id."""
    small = ((submission_id, source) for submission_id, source in sources if fits(source.blob))
    for batch in itertools.batched(small, _ROWS_PER_STATEMENT):
        rows = [(source.blob.digest, key, b"".join(chunks_of(source.content))) for key, source in batch]
        await db.execute(_ADD, *fetch.columns(rows, 3))


async def add_own(db: Connection, sources: Mapping[Blob, bytes]) -> None:
    """Keep sources that the judge itself submits, to check problems. They are few, so they are never deleted."""
    if rows := [(blob.digest, "", content) for blob, content in sources.items()]:
        await db.execute(f"{_ADD} ON CONFLICT DO NOTHING", *fetch.columns(rows, 3))


async def read(db: Connection | Pool, blobs: Collection[Blob]) -> dict[Blob, bytes]:
    """Return those of the files that are kept here. A damaged one has another digest, so it counts as missing."""
    digests = [blob.digest for blob in blobs if fits(blob)]
    contents = await fetch.values(db, bytes, _READ, digests) if digests else []
    return {Blob.of_bytes(Bucket.SUBMISSIONS, content): content for content in contents}
