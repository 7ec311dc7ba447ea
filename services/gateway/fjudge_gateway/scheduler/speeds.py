"""Keeps an evaluation's timed jobs on workers of similar speed. A worker of another speed gives such a job back."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from fjudge.messages import Job
from fjudge.records import SIMILAR_SPEED
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection
from fjudge_gateway.scheduler import workers
from fjudge_gateway.scheduler.jobs import SIBLINGS

_LOCK_EVALUATIONS = """
    SELECT FROM evaluations WHERE id = ANY(ARRAY(SELECT evaluation FROM steps WHERE job = ANY($1)))
    ORDER BY id FOR NO KEY UPDATE"""
_OF_QUEUE = f"FROM workers w WHERE $2 = ANY{workers.QUEUES} AND w.speed IS NOT NULL"
# A worker that is backing off after a failure, or whose heartbeats we could not receive, may soon be back. It is worth
# waiting for if jobs have already run at its speed.
_MAY_RETURN = "j.state IN ('running', 'done') AND (w.offered_at > now() - interval '1 minute' OR NOT $3)"
# Choose the speed of the evaluation's earlier jobs, if a worker still has it. Otherwise draw a worker at random,
# weighted by its slots and preferring those with a free slot, and choose its speed. The evaluation's jobs that had
# another speed are run again, so that no result mixes two speeds. That includes this job, if an earlier attempt's
# result has come since it was claimed.
_ASSIGN = f"""
    WITH chosen AS MATERIALIZED (SELECT coalesce(
        (SELECT j.speed FROM jobs j WHERE id = ANY({SIBLINGS})
         AND EXISTS (SELECT {_OF_QUEUE} AND w.speed BETWEEN j.speed / {SIMILAR_SPEED} AND j.speed * {SIMILAR_SPEED}
                     AND ({workers.TAKES_JOBS} OR {_MAY_RETURN}) OFFSET 0) LIMIT 1),
        (SELECT w.speed {_OF_QUEUE} AND {workers.TAKES_JOBS}
         ORDER BY w.jobs >= w.slots, -ln(1 - random()) / w.slots LIMIT 1)) AS speed)
    UPDATE jobs j SET speed = chosen.speed, state = CASE
        WHEN id = $1 AND (state IN ('sent', 'failed') OR j.speed = chosen.speed) THEN state ELSE 'waiting' END
    FROM chosen
    WHERE id = ANY({SIBLINGS}) AND chosen.speed IS NOT NULL
      AND (id = $1 OR (j.speed <> chosen.speed AND state <> 'failed')) IS TRUE"""


class _Assigned(Struct, frozen=True):
    id: str
    speed: float | None


async def assign(db: Connection, timed: Sequence[Job], has_been_listening: bool) -> list[Job]:
    """Choose and record the speeds of timed jobs that have been claimed. Return those that are still to be sent.

    A shared transaction will do. It must hold no locks yet, because this waits for those of the jobs' evaluations.
    """
    ids = [job.id for job in timed]
    await db.execute(_LOCK_EVALUATIONS, ids)
    await db.executemany(_ASSIGN, [(job.id, job.spec.queue, has_been_listening) for job in timed])
    still_sent = "SELECT id, speed FROM jobs WHERE id = ANY($1) AND (state = 'sent') IS TRUE"
    speeds = {row.id: row.speed for row in await fetch.rows(db, _Assigned, still_sent, ids)}
    return [replace(job, speed=speeds[job.id]) for job in timed if job.id in speeds]
