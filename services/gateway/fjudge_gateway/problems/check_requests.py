"""Starts and ends the checks of problem versions. `checker.py` does the work in between.

A function here that takes a connection needs it to be in an exclusive `database.scheduling` transaction.
"""

from collections.abc import Sequence

from msgspec import Struct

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
_IS_SUPERSEDED = "NOT EXISTS (SELECT FROM problems WHERE id = v.problem AND version_id = v.id)"
# The results on the version `v`. A run or an episode is an attempt even if it submitted nothing.
_RESULTS = """(
    SELECT e.official, e.finished_at FROM submissions s JOIN evaluations e ON e.submission = s.id
    WHERE s.problem = v.problem AND e.version_id = v.id
    UNION ALL SELECT true, ended_at FROM runs WHERE version_id = v.id
    UNION ALL SELECT true, ended_at FROM episodes WHERE version_id = v.id) results"""
_SUPERSEDED_WITH_RESULTS = f"""
    SELECT v.id FROM problem_versions v WHERE {_IS_SUPERSEDED} AND EXISTS (SELECT FROM {_RESULTS} WHERE official)"""
# Results on a superseded version need its findings too, so its check goes on for as long as they keep its files.
_UNNEEDED = f"""
    SELECT c.version_id, EXISTS (SELECT FROM {_RESULTS}) AS has_results
    FROM problem_checks c JOIN problem_versions v ON v.id = c.version_id
    WHERE c.state <> 'checked' AND {_IS_SUPERSEDED}
      AND NOT EXISTS (SELECT FROM {_RESULTS} WHERE (finished_at < now() - make_interval(secs => $1)) IS NOT TRUE)"""


class _UnneededCheck(Struct, frozen=True):
    version_id: int
    has_results: bool


async def superseded_with_results(pool: Pool, problem_id: str) -> list[int]:
    return await fetch.values(pool, int, f"{_SUPERSEDED_WITH_RESULTS} AND v.problem = $1", problem_id)


async def add(db: Connection, version_id: int) -> None:
    """Have a version checked, unless it has been already."""
    await db.execute("INSERT INTO problem_checks (version_id) VALUES ($1) ON CONFLICT DO NOTHING", version_id)


async def note_replacement(db: Connection, problem_id: str, current_id: int) -> None:
    """Update a problem's checks for a change of its current version.

    The current version has its files, even if its check was once given up. A blocked check of another version is
    looked at again, since what that version lacks can no longer be attached to it.
    """
    await db.execute(
        "DELETE FROM problem_checks WHERE version_id = $1 AND state = 'checked' AND findings IS NULL", current_id
    )
    await db.execute(
        """UPDATE problem_checks SET blocked_at = NULL, revision = revision + 1
           WHERE state <> 'checked' AND version_id IN (SELECT id FROM problem_versions WHERE problem = $1)""",
        problem_id,
    )


async def restart(db: Connection, version_ids: Sequence[int]) -> None:
    """Start again the checks that these versions have."""
    await db.execute(_DELETE_STEPS, version_ids)
    await db.execute(f"UPDATE problem_checks SET {_FROM_THE_START} WHERE version_id = ANY($1)", version_ids)


async def request(db: Connection, version_id: int) -> None:
    """Have a version checked for an operator. A check that is under way keeps its results, and stops waiting."""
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


async def give_up(db: Connection, version_ids: Sequence[int]) -> None:
    """End unfinished checks. The findings of an earlier check stay; a version with none counts as uncheckable."""
    await db.execute(_DELETE_STEPS, version_ids)
    await db.execute(
        """UPDATE problem_checks SET state = 'checked', requested = false, cause = '', revision = revision + 1
           WHERE version_id = ANY($1)""",
        version_ids,
    )


async def apply_setting(pool: Pool, *, automatic: bool) -> None:
    """Add the missing checks of the versions that are current or have results.

    If checks are not automatic, drop those that nobody asked for instead.
    """
    if automatic:
        never_checked = "NOT EXISTS (SELECT FROM problem_checks WHERE version_id = v.id)"
        superseded = await fetch.values(pool, int, f"{_SUPERSEDED_WITH_RESULTS} AND {never_checked}")
        async with database.scheduling(pool) as db:
            await db.execute(
                """INSERT INTO problem_checks (version_id)
                   SELECT version_id FROM problems UNION SELECT unnest($1::bigint[]) ON CONFLICT DO NOTHING""",
                superseded,
            )
    else:
        async with database.scheduling(pool) as db:
            unasked = "SELECT version_id FROM problem_checks WHERE state <> 'checked' AND NOT requested"
            await _drop(db, await fetch.values(db, int, unasked))


async def drop_superseded(pool: Pool, retention_s: float | None) -> None:
    """End the unfinished checks of superseded versions that have no results within the retention period."""
    if unneeded := await fetch.rows(pool, _UnneededCheck, _UNNEEDED, retention_s):
        async with database.scheduling(pool) as db:
            current = set(await fetch.values(db, int, "SELECT version_id FROM problems"))
            still_superseded = [check for check in unneeded if check.version_id not in current]
            await give_up(db, [check.version_id for check in still_superseded if check.has_results])
            await _drop(db, [check.version_id for check in still_superseded if not check.has_results])


async def _drop(db: Connection, version_ids: Sequence[int]) -> None:
    """Forget unfinished checks. The findings of an earlier check of the same version stay."""
    await give_up(db, version_ids)
    await db.execute("DELETE FROM problem_checks WHERE version_id = ANY($1) AND findings IS NULL", version_ids)
