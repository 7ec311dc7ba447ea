"""Lists and retries dead letters, and counts the faults of problems.

A dead letter is a submission that got no score because the judge failed, rather than because its problem is broken.
"""

import functools

from msgspec import Struct
from sqlalchemy import func, select

from fjudge import api
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import compose, database, fetch, paging
from fjudge_gateway.db.database import CHANGES, Pool
from fjudge_gateway.db.idempotency import Claim, Key, once
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.db.tables import evaluations
from fjudge_gateway.refusal import Conflict
from fjudge_gateway.scheduler import due
from fjudge_gateway.submissions.reading import Submissions

_IS_DEAD_LETTER = compose.raw("official AND state = 'error' AND NOT problem_fault")  # as in the index `dead_letters`
_FAULTS_BY_PROBLEM = """
    SELECT p.id AS problem,
           count(*) FILTER (WHERE state = 'error') AS errors, count(*) FILTER (WHERE state = 'done') AS scored
    FROM problems p JOIN evaluations USING (version_id) WHERE official AND problem_fault GROUP BY p.id ORDER BY p.id"""


class _DeadLetter(Struct, frozen=True):
    id: int  # of its evaluation
    submission: str


async def dead_letters(submissions: Submissions, caller: Caller, query: PageQuery) -> api.Page[api.Submission]:
    statement = select(*compose.columns(_DeadLetter, evaluations)).where(_IS_DEAD_LETTER)
    page = await paging.newest_first(submissions.pool, _DeadLetter, statement, evaluations.c.id, query)
    return page.of_large_items_in_bulk(lambda rows: submissions.iterate(caller, [row.submission for row in rows]))


async def count_dead_letters(pool: Pool) -> int:
    statement = select(func.count()).select_from(evaluations).where(_IS_DEAD_LETTER)
    return await fetch.value(pool, int, *compose.to_sql(statement))


async def count_by_problem(pool: Pool) -> list[api.ProblemFaults]:
    """Count the submissions that were affected by a fault in each problem's current version."""
    return await fetch.rows(pool, api.ProblemFaults, _FAULTS_BY_PROBLEM)


async def retry(pool: Pool, submission: api.Submission, key: Key) -> None:
    """Judge a submission again after it has ended in `error`. The error stays in its history.

    Webhook deliveries of the error that are still pending are dropped, so those webhooks get only the new result.
    """
    await once(pool, key, "retry", submission.id, functools.partial(_retry, pool, submission))


async def _retry(pool: Pool, submission: api.Submission, claim: Claim) -> None:
    async with database.scheduling(pool) as db:
        failed_evaluation_id = await fetch.optional_value(
            db,
            int,
            """UPDATE evaluations SET official = false WHERE submission = $1 AND official AND state = 'error'
               AND (SELECT files IS NOT NULL FROM submissions WHERE id = $1) RETURNING id""",
            submission.id,
        )
        if failed_evaluation_id is None:
            raise Conflict("only a submission that ended in `error`, and still has its files, can be tried again")
        await db.execute(
            f"""WITH added AS (
                    INSERT INTO evaluations (submission, owner, version_id, suite, official, replaces)
                    SELECT submission, owner, version_id, suite, true, id
                    FROM evaluations WHERE id = $1 RETURNING id, owner, pg_notify('{CHANGES}', submission)
                ) {due.insert_from("added")}""",
            failed_evaluation_id,
        )
        await db.execute(
            """DELETE FROM deliveries d USING webhooks w JOIN submissions s USING (owner)
               WHERE s.id = $1 AND d.webhook = w.id AND d.submission = s.id""",
            submission.id,
        )
        await claim.take(db, submission.id)
