"""Puts jobs back in their lanes: those that were given back, and those whose leases have expired."""

from msgspec import Struct

from fjudge.logs import log
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.scheduler import jobs, results, workers
from fjudge_gateway.scheduler.dispatch import LEASES_IN_BROKER
from fjudge_gateway.scheduler.jobs import MAX_LOSSES, SIBLINGS

# Moves the lanes of the requeued jobs (`taken`) to the front of the round robin, behind those that were moved there
# earlier. Their turns are negative until they are served.
_RESTORE_TURNS = f"""UPDATE lanes SET last_turn = nextval('turns') - {2**62}
                     WHERE (queue, lane) IN (SELECT queue, lane FROM taken) AND last_turn >= 0"""
# $1 is the length of a lease, and $2 is any extra time to allow.
_IS_EXPIRED = """
    state IN ('sent', 'running') AND lease_until < now() - make_interval(secs => $2)
    AND (state = 'sent' OR unlisted
         OR worker NOT IN (SELECT id FROM workers WHERE seen_at > now() - make_interval(secs => $1::float8 + $2)))"""
# Whether `extend_queued` or `expire` may have work to do, given the same $1 and $2.
ANY_LEASE_ENDING = f"""EXISTS (SELECT FROM jobs WHERE state IN ('sent', 'running') AND (
    state = 'sent' AND lease_until < now() + make_interval(secs => $1::float8 / 2) OR {_IS_EXPIRED}))"""
# A sent job is taken to be in the broker's queue while no worker has room for it and no later job has overtaken it.
_EXTEND_QUEUED = f"""
    WITH queued AS MATERIALIZED (
        SELECT queue, array_agg(id) AS ids FROM jobs
        WHERE state = 'sent' AND lease_until < now() + make_interval(secs => $1::float8 / 2)
          AND sent_at > now() - make_interval(secs => $1 * {LEASES_IN_BROKER})
        GROUP BY queue
    ), busy AS MATERIALIZED (
        SELECT ids, (SELECT max(sent_at) FROM jobs WHERE queue = j.queue AND state = 'running') AS last_started_sent_at
        FROM queued j WHERE NOT {workers.IDLE_FOR_JOB}
    )
    UPDATE jobs SET lease_until = now() + make_interval(secs => $1) WHERE id = ANY(ARRAY(
        SELECT id FROM busy, LATERAL (
            SELECT id FROM jobs WHERE id = ANY(ids) AND (state = 'sent') IS TRUE
              AND (last_started_sent_at > sent_at + make_interval(secs => $1 / 4)) IS NOT TRUE
            FOR NO KEY UPDATE SKIP LOCKED) j))"""


class _ExpiredJob(Struct, frozen=True):
    id: str
    losses: int
    worker: str | None  # None if it never started
    submission: str | None


async def requeue(db: Connection, job_id: str, attempt: int, delay_s: float = 0) -> None:
    """Requeue a job that could not be published, or that a worker gave back. This costs the job no try.

    Without a delay, the job's lane gets its turn back. A delay lets other jobs go first. It also applies to the
    evaluation's other waiting jobs in that queue, which would be given back for the same reason.
    """
    await db.execute(
        f"""WITH taken AS (
                UPDATE jobs SET state = 'waiting', not_before = now() + make_interval(secs => $3)
                WHERE id = $1 AND attempt = $2 AND (state IN ('sent', 'running')) IS TRUE
                RETURNING queue, lane, not_before
            ), paused AS (
                UPDATE jobs SET not_before = greatest(jobs.not_before, taken.not_before) FROM taken
                WHERE $3 > 0 AND id = ANY({SIBLINGS}) AND id <> $1
                  AND (state = 'waiting' AND jobs.queue = taken.queue) IS TRUE
            ) {_RESTORE_TURNS} AND $3 = 0""",
        job_id,
        attempt,
        delay_s,
    )
    await jobs.announce_progress(db, [job_id])


async def extend_queued(pool: Pool, lease_s: float) -> None:
    """Renew the leases of the sent jobs that only wait for a free slot."""
    await pool.execute(_EXTEND_QUEUED, lease_s)


async def any_expired(pool: Pool, lease_s: float, extra_s: float) -> bool:
    return await fetch.any_row(pool, f"SELECT FROM jobs WHERE {_IS_EXPIRED} LIMIT 1", lease_s, extra_s)


async def expire(db: Connection, lease_s: float, extra_s: float) -> None:
    """Requeue the jobs whose leases expired more than `extra_s` ago. This costs a job a try only if it had started."""
    rows = await fetch.rows(
        db,
        _ExpiredJob,
        f"""WITH taken AS (
                UPDATE jobs j SET
                    state = 'waiting', losses = losses + (state = 'running')::integer,
                    ignored = CASE WHEN state = 'sent' AND {workers.IDLE_FOR_JOB} THEN ignored + 1 ELSE 0 END,
                    cause = CASE state WHEN 'running' THEN 'lost its worker, ' || worker ELSE cause END
                WHERE {_IS_EXPIRED} RETURNING id, losses, worker, submission, queue, lane
            ), first_again AS ({_RESTORE_TURNS})
            SELECT id, losses, worker, submission FROM taken""",
        lease_s,
        extra_s,
    )
    await jobs.announce_progress(db, [row.id for row in rows])
    for row in rows:
        if not row.worker:
            continue
        log.warning("lease expired", submission=row.submission, job=row.id, worker=row.worker)
        if row.losses >= MAX_LOSSES:
            await results.give_up(
                db, row.id, f"a job's worker was lost {MAX_LOSSES} times", f"the last worker was {row.worker}"
            )
