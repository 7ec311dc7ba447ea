"""Runs again the builds that found a problem broken, since the cause may have been the host or a package index."""

from collections.abc import Sequence

from fjudge.kinds.registry import kind_of
from fjudge.records import Manifest, Outcome
from fjudge_gateway.db import database, fetch
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.problems import check_requests
from fjudge_gateway.scheduler import jobs

_DONE_PREPARATIONS = """
    SELECT j.id, name, state, result FROM problem_versions v
    JOIN preparations ON version_id = v.id JOIN jobs j ON j.id = job
    WHERE problem = $1 AND version = $2 AND state = 'done'"""
_TO_BE_REDONE = database.to_json(Outcome(message="a build failed; the next submission starts it afresh"))
# Adding such a job again retries it in its lane, which must not be the background if a submission waits for it.
_FAIL_JOBS = f"""
    UPDATE jobs SET state = 'failed', result = $2,
                    lane = CASE WHEN EXISTS (SELECT FROM steps WHERE job = id) THEN '{jobs.SHARED}' ELSE lane END
    WHERE id = ANY($1) AND state = 'done'"""
_USERS = """
    SELECT version_id FROM preparations WHERE job = ANY($1)
    UNION SELECT version_id FROM check_steps WHERE job = ANY($1)"""


class Build(jobs.NamedJob, frozen=True):
    id: str


async def done_preparations(pool: Pool, problem_id: str, version: str) -> list[Build]:
    return await fetch.rows(pool, Build, _DONE_PREPARATIONS, problem_id, version)


def faulty(problem: Manifest, builds: Sequence[Build]) -> list[Build]:
    """Return the builds that found a problem broken. The others keep their results."""
    return [build for build in builds if kind_of(problem.id).fault(problem, jobs.results_of([build]))]


async def discard(db: Connection, builds: Sequence[Build]) -> None:
    """Discard builds' results, so that adding them runs them again. Restart the check of each version that uses one.

    `db` must be in an exclusive `database.scheduling` transaction.
    """
    if job_ids := [build.id for build in builds]:
        await db.execute(_FAIL_JOBS, job_ids, _TO_BE_REDONE)
        await check_requests.restart(db, await fetch.values(db, int, _USERS, job_ids))
