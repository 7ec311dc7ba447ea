"""Fills a control plane's database directly, and observes the statements and the locks that its gateways use."""

import asyncio
import collections
import contextlib
import re
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import asyncpg

from benchmarks.scale.control_plane import PROBLEM, ControlPlane
from fjudge_gateway.db.database import SCHEDULE_LOCK
from tests.support.copies import OWN_SOURCE, QUEUED, with_copies

if TYPE_CHECKING:
    type Database = asyncpg.Connection[asyncpg.Record]

_ADD_BACKLOG = f"{with_copies(OWN_SOURCE, QUEUED)} SELECT id, submission FROM copies"  # stand-ins fetch no source
_MARK_DUE = "INSERT INTO due_evaluations (evaluation, owner) SELECT unnest($1::bigint[]), 'tok_admin'"
_LOCKS = f"""
    SELECT count(*) FILTER (WHERE objid = {SCHEDULE_LOCK} AND mode = 'ExclusiveLock' AND granted) AS exclusive,
           count(*) FILTER (WHERE NOT granted) AS waiting
    FROM pg_locks"""
_STATEMENT = re.compile(rb"LOG: +(?:execute|statement:)")
_SAMPLE_EVERY_S = 0.005


async def add_backlog(plane: ControlPlane, db: "Database", count: int) -> list[str]:
    """Add queued submissions, and return their ids. The scheduler sees them only once the tables are analysed."""
    await db.execute(f"SELECT pg_advisory_lock({SCHEDULE_LOCK})")
    original = await db.fetchval("SELECT id FROM submissions WHERE problem = $1 ORDER BY number LIMIT 1", PROBLEM)
    rows = await db.fetch(_ADD_BACKLOG, original, count)
    if plane.has_due_table:
        await db.execute(_MARK_DUE, [row["id"] for row in rows])
    await db.execute("VACUUM ANALYZE")  # now, so that autovacuum does not do it during a measurement
    await db.execute(f"SELECT pg_advisory_unlock({SCHEDULE_LOCK})")
    return [row["submission"] for row in rows]


async def remove_backlog(db: "Database") -> None:
    """Delete the submissions that have not ended, with their jobs."""
    await db.execute(
        f"""SELECT pg_advisory_xact_lock({SCHEDULE_LOCK});
            DELETE FROM submissions WHERE id IN (SELECT submission FROM evaluations WHERE finished_at IS NULL);
            DELETE FROM jobs WHERE state <> 'done'"""
    )


@contextlib.asynccontextmanager
async def counting_statements(plane: ControlPlane) -> AsyncIterator[collections.Counter[str]]:
    """Yield a counter whose "statements" is set, when the block ends, to the number that PostgreSQL has logged."""
    log = plane.stack.data / "logs/postgres.log"
    counts = collections.Counter[str]()
    async with plane.connect() as db:
        await _set_log_statement(db, "all")
        start = log.stat().st_size
        yield counts
        with log.open("rb") as file:
            file.seek(start)
            counts["statements"] = sum(bool(_STATEMENT.search(line)) for line in file)
        await _set_log_statement(db, "none")


@contextlib.asynccontextmanager
async def sampling_locks(plane: ControlPlane) -> AsyncIterator[dict[str, float]]:
    """Yield estimates, from samples, of two times in seconds.

    "exclusive" is how long a gateway has held the scheduling lock alone. "waiting" is how long any session has waited
    for any lock.
    """
    seconds = {"exclusive": 0.0, "waiting": 0.0}
    clock = asyncio.get_running_loop().time

    async def sample(db: "Database") -> None:
        last = clock()
        while True:
            await asyncio.sleep(_SAMPLE_EVERY_S)
            (row,) = await db.fetch(_LOCKS)
            elapsed_s, last = clock() - last, clock()
            for name in seconds:
                seconds[name] += elapsed_s * bool(row[name])

    async with plane.connect() as db, asyncio.TaskGroup() as group:
        sampling = group.create_task(sample(db))
        yield seconds
        sampling.cancel()


async def _set_log_statement(db: "Database", value: str) -> None:
    await db.execute(f"ALTER SYSTEM SET log_statement = '{value}'")
    await db.execute("SELECT pg_reload_conf()")
    await asyncio.sleep(0.5)
