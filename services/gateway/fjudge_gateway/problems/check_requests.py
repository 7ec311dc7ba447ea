"""Starts and ends the checks of problem versions. `checker.py` does the work in between.

A function here that takes a connection needs it to be in an exclusive `database.scheduling` transaction.
"""

from collections.abc import Sequence

from fjudge import api
from fjudge_gateway.db import database, fetch
from fjudge_gateway.db.database import Connection, Pool

_FROM_THE_START = """
    state = 'waiting', revision = problem_checks.revision + 1, cause = '', blocked_at = NULL, failures = 0,
    not_before = NULL"""
# A shared job may serve others too. Garbage collection deletes it once it does not.
_DELETE_STEPS = """
    WITH unlinked AS (DELETE FROM check_steps WHERE version_id = ANY($1) RETURNING job)
    DELETE FROM jobs WHERE id = ANY(ARRAY(SELECT job FROM unlinked)) AND (shared_key IS NULL) IS TRUE"""
# Results on a superseded version need its findings too, so its check goes on for as long as they keep its files.
_UNNEEDED = """
    SELECT c.version_id FROM problem_checks c JOIN problem_versions v ON v.id = c.version_id
    WHERE c.state <> 'checked' AND NOT EXISTS (SELECT FROM problems WHERE id = v.problem AND version_id = v.id)
      AND NOT EXISTS (SELECT FROM submissions s JOIN evaluations e ON e.submission = s.id
                      WHERE s.problem = v.problem AND e.version_id = v.id
                        AND (e.finished_at < now() - make_interval(secs => $1)) IS NOT TRUE)"""


async def add(db: Connection, version_id: int) -> None:
    """Have a version checked, unless it has been already."""
    await db.execute("INSERT INTO problem_checks (version_id) VALUES ($1) ON CONFLICT DO NOTHING", version_id)


async def restart(db: Connection, version_id: int) -> None:
    """If a version has a check, start it again."""
    await db.execute(_DELETE_STEPS, [version_id])
    await db.execute(f"UPDATE problem_checks SET {_FROM_THE_START} WHERE version_id = $1", version_id)


async def request(pool: Pool, version_id: int) -> None:
    """Have a version checked for an operator. A check that is under way keeps its results, and stops waiting."""
    async with database.scheduling(pool) as db:
        await db.execute(
            f"""INSERT INTO problem_checks (version_id, requested) VALUES ($1, true)
                ON CONFLICT (version_id) DO UPDATE SET requested = true, {_FROM_THE_START}""",
            version_id,
        )


async def finish(db: Connection, version_id: int, findings: Sequence[api.Finding]) -> None:
    await db.execute(_DELETE_STEPS, [version_id])
    await db.execute(
        "UPDATE problem_checks SET state = 'checked', findings = $2, requested = false WHERE version_id = $1",
        version_id,
        database.to_json(findings),
    )


async def apply_setting(pool: Pool, *, automatic: bool) -> None:
    """Add the checks that current versions lack or, if checks are not automatic, drop those that nobody asked for."""
    async with database.scheduling(pool) as db:
        if automatic:
            await db.execute(
                "INSERT INTO problem_checks (version_id) SELECT version_id FROM problems ON CONFLICT DO NOTHING"
            )
        else:
            unasked = "SELECT version_id FROM problem_checks WHERE state <> 'checked' AND NOT requested"
            await _drop(db, await fetch.values(db, int, unasked))


async def drop_superseded(pool: Pool, retention_s: float | None) -> None:
    """Drop the unfinished checks of superseded versions that have no results within the retention period."""
    if version_ids := await fetch.values(pool, int, _UNNEEDED, retention_s):
        async with database.scheduling(pool) as db:
            still_superseded = "SELECT unnest($1::bigint[]) EXCEPT SELECT version_id FROM problems"
            await _drop(db, await fetch.values(db, int, still_superseded, version_ids))


async def _drop(db: Connection, version_ids: Sequence[int]) -> None:
    """Give up unfinished checks. The findings of an earlier check of the same version stay."""
    await db.execute(_DELETE_STEPS, version_ids)
    await db.execute("DELETE FROM problem_checks WHERE version_id = ANY($1) AND findings IS NULL", version_ids)
    await db.execute(
        """UPDATE problem_checks SET state = 'checked', requested = false, cause = '', revision = revision + 1
           WHERE version_id = ANY($1)""",
        version_ids,
    )
