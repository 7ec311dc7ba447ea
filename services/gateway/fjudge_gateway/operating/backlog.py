"""Reports what is waiting in each queue, and the timeline of a submission's jobs."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fjudge import api
from fjudge.jobs import Queue
from fjudge.workspaces import messages
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.refusal import NotFound
from fjudge_gateway.scheduler import jobs, workers

# An episode counts as a job of the workspace queue. Waiting jobs can be many, so they are counted from an index alone.
# The jobs of problem checks are left out, because they use only idle workers and must not cause more to be started.
_OPEN_JOBS = f"""
    SELECT queue, sum(waiting)::bigint AS waiting, sum(sent)::bigint AS sent, sum(running)::bigint AS running,
           extract(epoch FROM now() - min(oldest))::float8 AS age_s
    FROM (SELECT queue, count(*), 0, 0, min(created_at) FILTER (WHERE lane <> '{jobs.BACKGROUND}')
          FROM jobs WHERE state = 'waiting' AND NOT {jobs.IS_FOR_CHECK} GROUP BY queue
        UNION ALL
          SELECT queue, 0, (state = 'sent')::int, (state = 'running')::int,
                 CASE WHEN state = 'sent' AND lane <> '{jobs.BACKGROUND}' THEN created_at END
          FROM jobs WHERE state IN ('sent', 'running') AND NOT {jobs.IS_FOR_CHECK}
        UNION ALL
          SELECT '{messages.QUEUE}', (state <> 'open')::int, 0, (state = 'open')::int,
                 CASE WHEN state <> 'open' THEN created_at END
          FROM episodes WHERE ended_at IS NULL AND state <> 'judging') open (queue, waiting, sent, running, oldest)
    GROUP BY queue"""
_WAITING_STEPS = """
    SELECT name, (SELECT count(*) FROM jobs
                  WHERE state = 'waiting' AND queue = j.queue AND lane = j.lane AND rank < j.rank) AS ahead
    FROM steps JOIN jobs j ON id = job WHERE evaluation = $1 AND state = 'waiting'"""
_TIMELINE = f"""
    SELECT id AS evaluation_id, coalesce(timeline, {jobs.TIMELINE}, '[]') AS steps
    FROM evaluations e WHERE submission = $1 AND official"""


class _OpenJobs(Struct, frozen=True):
    """The counts of one queue's jobs that have not ended."""

    queue: str
    waiting: int = 0
    sent: int = 0
    running: int = 0
    age_s: float | None = None  # the age of the oldest job that has not started, ignoring background jobs


class _Timeline(Struct, frozen=True):
    evaluation_id: int
    steps: str  # a JSON list of api.Step


class _WaitingStep(Struct, frozen=True):
    name: str
    ahead: int  # the number of jobs before it in its lane


async def queues(pool: Pool) -> list[api.Backlog]:
    """Return the backlog of each standard queue, then of each other queue that has jobs or workers."""
    open_jobs = {row.queue: row for row in await fetch.rows(pool, _OpenJobs, _OPEN_JOBS)}
    alive = await workers.alive(pool)
    stalled = await jobs.stalled_queues(pool)
    standard = [*map(str, Queue), messages.QUEUE]
    in_use = {*open_jobs, *(queue for worker in alive for queue in worker.other_queues)}
    backlogs = []
    for queue in standard + sorted(in_use.difference(standard)):
        counts = open_jobs.get(queue, _OpenJobs(queue))
        serving = [worker for worker in alive if queue in (worker.queue, *worker.other_queues)]
        backlogs.append(
            api.Backlog(
                queue=queue,
                waiting=counts.waiting,
                sent=counts.sent,
                running=counts.running,
                oldest_waiting_s=max(0, counts.age_s or 0),
                workers=len(serving),
                slots=sum(worker.slots for worker in serving),
                stalled=queue in stalled,
            )
        )
    return backlogs


async def timeline(pool: Pool, submission_id: str) -> list[api.Step]:
    """Return the jobs of a submission's official evaluation, and for each waiting job, its place in its lane."""
    row = await fetch.optional_row(pool, _Timeline, _TIMELINE, submission_id)
    if row is None:
        raise NotFound(f"there is no submission {submission_id!r}")
    ahead = {step.name: step.ahead for step in await fetch.rows(pool, _WaitingStep, _WAITING_STEPS, row.evaluation_id)}
    return [replace(step, ahead=ahead.get(step.name)) for step in msgspec.json.decode(row.steps, type=list[api.Step])]
