"""Adds jobs, and defines their states. `dispatch`, `leases` and `results` move a job between these states:

waiting -> sent -> running -> done
   ^________|________|-----> failed   (after too many tries, or at once if the problem is at fault)

A shared transaction will do for this module.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fjudge.jobs import JobSpec
from fjudge.records import Outcome, digest_of
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import PROGRESS, Connection, Pool, new_id, to_json
from fjudge_gateway.scheduler import workers

# Each token's jobs wait in a lane of its own, named by its id. There are two other lanes:
BACKGROUND = ""  # for jobs that no submission waits for yet
SHARED = "*"  # for jobs that several tokens wait for, which must not queue behind one token's backlog
# The jobs of problem checks come last in the background lane. Their rank marks them, so that an index can count them.
FIRST_CHECK_RANK = 1 << 62
IS_FOR_CHECK = f"(lane = '{BACKGROUND}' AND rank >= {FIRST_CHECK_RANK})"

# Each step with its job `j`.
STEPS_WITH_JOBS = """steps, LATERAL (
    SELECT queue, state, failures, losses, worker, cause, waits_for_cores, result, provenance,
           created_at, not_before, sent_at, ended_at
    FROM jobs WHERE id = steps.job OFFSET 0) j"""

# The jobs of the evaluation `e`, as a JSON list of `api.Step`.
TIMELINE = f"""(SELECT json_agg(step ORDER BY created_at, name) FROM (
                   SELECT name, queue, state, failures + losses + (state <> 'failed')::integer AS tries, worker, cause,
                          created_at, not_before, sent_at, ended_at
                   FROM {STEPS_WITH_JOBS} WHERE evaluation = e.id) step)"""

# An array of the jobs that share an evaluation with the job $1.
SIBLINGS = "ARRAY(SELECT job FROM steps WHERE evaluation = ANY(ARRAY(SELECT evaluation FROM steps WHERE job = $1)))"

MAX_FAILURES = 6  # with retry delays of 1, 4, 16, 64 and 256 s
MAX_LOSSES = 5  # how many times a job's worker may be lost while running it
_STALLED_AFTER_LEASES = 3  # how many leases in a row must expire before the job starts, while a worker is idle

_ADD = f"""
    WITH added AS (
        INSERT INTO jobs AS j (id, shared_key, queue, lane, rank, submission, work)
        SELECT id, shared_key, queue, lane, rank, submission, work::json
        FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::text[], $7::text[])
             AS new (id, shared_key, queue, lane, rank, submission, work)
        ON CONFLICT (shared_key) DO UPDATE SET
            lane = CASE WHEN j.lane = '{BACKGROUND}' THEN excluded.lane
                        WHEN excluded.lane IN (j.lane, '{BACKGROUND}') THEN j.lane ELSE '{SHARED}' END,
            rank = CASE WHEN j.lane = '{BACKGROUND}' THEN excluded.rank ELSE j.rank END,
            submission = coalesce(j.submission, excluded.submission),
            state = CASE j.state WHEN 'failed' THEN 'waiting' ELSE j.state END,
            failures = CASE j.state WHEN 'failed' THEN 0 ELSE j.failures END,
            losses = CASE j.state WHEN 'failed' THEN 0 ELSE j.losses END
        RETURNING id, shared_key, queue, lane, state
    ), opened AS (
        INSERT INTO lanes (queue, lane)
        SELECT queue, lane FROM (SELECT DISTINCT queue, lane FROM added WHERE state <> 'done') used
        WHERE NOT EXISTS (SELECT FROM lanes WHERE queue = used.queue AND lane = used.lane OFFSET 0)
        ORDER BY queue, lane ON CONFLICT DO NOTHING
    )
    SELECT id, shared_key, state FROM added"""

type State = Literal["waiting", "sent", "running", "done", "failed"]


class NewJob(Struct, frozen=True):
    """A job that is wanted. If an equal shared job exists, that one is used instead, and keeps its own id."""

    id: str
    shared_key: str | None
    queue: str
    lane: str
    rank: int  # its place in its lane
    submission: str | None
    work: str  # its JobSpec as JSON
    pinned: bool

    @classmethod
    def of(cls, spec: JobSpec, lane: str, rank: int, submission: str | None) -> "NewJob":
        shared_key = digest_of(spec) if spec.shared else None
        return cls(new_id("job"), shared_key, str(spec.queue), lane, rank, submission, to_json(spec), spec.pinned)


class StoredJob(Struct, frozen=True):
    id: str
    shared_key: str | None
    state: State
    result: str | None = None  # only `find_shared` reads this and `provenance`
    provenance: str | None = None

    @property
    def is_done(self) -> bool:
        return self.state == "done"


class LockedJob(Struct, frozen=True):
    id: str
    state: State
    attempt: int


class NamedJob(Struct, frozen=True):
    """A job under the name that a plan gave it."""

    name: str
    state: State
    result: str | None  # JSON: its handler's result if it is done, or an Outcome if it has failed


async def find_shared(db: Connection, keys: Sequence[str]) -> dict[str | None, StoredJob]:
    """Return the shared jobs that have these keys, by key."""
    select = "SELECT id, shared_key, state, result, provenance FROM jobs WHERE shared_key = ANY($1)"
    return {job.shared_key: job for job in await fetch.rows(db, StoredJob, select, keys)} if keys else {}


async def add(db: Connection, wanted: Sequence[NewJob], known: Mapping[str | None, StoredJob]) -> list[StoredJob]:
    """Add jobs, and return them in the same order.

    If an equal shared job exists, reuse it instead: lock it, raise its priority, and retry it if it had failed.
    `known` has those that `find_shared` found, so that they can be locked in order.
    """
    if not wanted:
        return []
    distinct: dict[str, NewJob] = {}
    for job in wanted:
        first = distinct.setdefault(job.shared_key or job.id, job)
        if first.lane != job.lane:
            distinct[job.shared_key or job.id] = replace(first, lane=SHARED)
    keys = sorted(distinct, key=lambda key: (0, known[key].id) if key in known else (1, key))
    in_order = [distinct[key] for key in keys]
    rows = [(job.id, job.shared_key, job.queue, job.lane, job.rank, job.submission, job.work) for job in in_order]
    stored = {job.shared_key or job.id: job for job in await fetch.rows(db, StoredJob, _ADD, *fetch.columns(rows, 7))}
    return [stored[job.shared_key or job.id] for job in wanted]


async def add_pinned(db: Connection, plan: Mapping[str, JobSpec], version_id: int, *, lane: str, rank: int) -> None:
    """Add shared jobs, and keep them, with their results, for as long as a problem version is current."""
    added = await add(db, [NewJob.of(spec, lane, rank, None) for spec in plan.values()], {})
    await db.execute(
        """INSERT INTO preparations (version_id, name, job) SELECT $1, unnest($2::text[]), unnest($3::text[])
           ON CONFLICT (version_id, name) DO UPDATE SET job = excluded.job""",
        version_id,
        list(plan),
        [job.id for job in added],
    )


async def lock(db: Connection, job_ids: Collection[str]) -> dict[str, LockedJob]:
    """Lock jobs in the order of their ids. Return those that exist, by id."""
    select = "SELECT id, state, attempt FROM jobs WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE"
    return {job.id: job for job in await fetch.rows(db, LockedJob, select, list(job_ids))} if job_ids else {}


async def announce_progress(db: Connection, job_ids: Sequence[str]) -> None:
    """Tell the readers of these jobs' submissions that what they wait for has changed."""
    if job_ids:
        await db.execute(
            f"""SELECT count(pg_notify('{PROGRESS}', (SELECT submission FROM evaluations WHERE id = evaluation)))
                FROM steps WHERE job = ANY($1)""",
            job_ids,
        )


async def stalled_queues(pool: Pool) -> list[str]:
    """Return the queues in which leases keep expiring before their jobs start, although a worker is idle."""
    return await fetch.values(
        pool,
        str,
        f"""SELECT DISTINCT queue FROM jobs j
            WHERE ignored >= {_STALLED_AFTER_LEASES} AND state IN ('waiting', 'sent') AND {workers.IDLE_FOR_JOB}""",
    )


def results_of(named_jobs: Iterable[NamedJob]) -> dict[str, bytes]:
    """Return the results of the jobs that are done, by name."""
    return {job.name: job.result.encode() for job in named_jobs if job.state == "done" and job.result}


def failure_among(named_jobs: Iterable[NamedJob]) -> Outcome | None:
    """Return the outcome of the first job that has failed, or None if none has."""
    for job in named_jobs:
        if job.state == "failed" and job.result:
            return msgspec.json.decode(job.result, type=Outcome)
    return None
