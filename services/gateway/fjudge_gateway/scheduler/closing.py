"""Ends evaluations, with an outcome or by cancelling them, and deletes their jobs."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace
from prometheus_client import Counter

from fjudge import api
from fjudge.logs import log
from fjudge.records import Outcome
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import CHANGES, MAKE_DURABLE, Connection, to_json
from fjudge_gateway.scheduler import jobs

_ENDED = Counter("fjudge_evaluations", "Evaluations that this gateway has ended", ["state"])

# Stores the outcomes and the cases of the evaluations $1, queues their webhook deliveries, and pins the finished jobs
# marked `pinned`. Deletes their steps and their own jobs. Returns those jobs if workers may hold them, and the shared
# jobs that have not finished. The commit is made durable, because a result that anyone has seen must never be undone.
_CLOSE = f"""
    WITH closed AS (
        UPDATE evaluations e SET finished_at = now(), timeline = {jobs.TIMELINE},
            (state, verdict, score, score_unbounded, outcome, provenance, problem_fault, started_at) = (
                SELECT ($2::text[])[i], ($3::text[])[i], ($4::float8[])[i], ($5::float8[])[i], ($6::text[])[i]::json,
                       ($7::text[])[i]::json, ($8::boolean[])[i],
                       coalesce(started_at, CASE WHEN $2[i] = 'done' THEN now() END)
                FROM array_position($1::bigint[], id) i)
        WHERE id = ANY($1) RETURNING submission, official, pg_notify('{CHANGES}', submission), {MAKE_DURABLE}
    ), kept AS (
        INSERT INTO cases (evaluation, position, result) SELECT evaluation, position, result::json
        FROM unnest($9::bigint[], $10::integer[], $11::text[]) c (evaluation, position, result)
    ), announced AS (
        INSERT INTO deliveries (webhook, submission) SELECT w.id, submission FROM closed,
        LATERAL (SELECT id FROM webhooks WHERE owner = (SELECT owner FROM submissions WHERE id = submission)
                 FOR KEY SHARE) w
        WHERE official AND EXISTS (SELECT FROM webhooks) ON CONFLICT DO NOTHING
    ), unlinked AS (
        DELETE FROM steps WHERE evaluation = ANY($1) RETURNING evaluation, job, name, pinned
    ), pins AS (
        SELECT DISTINCT ON (1, 2) (SELECT version_id FROM evaluations WHERE id = evaluation) AS version_id, name, job
        FROM unlinked WHERE pinned AND (SELECT state FROM jobs WHERE id = job) = 'done'
    ), pinned AS (
        INSERT INTO preparations (version_id, name, job) SELECT version_id, name, job FROM pins p
        WHERE job IS DISTINCT FROM (SELECT job FROM preparations WHERE version_id = p.version_id AND name = p.name)
        ON CONFLICT (version_id, name) DO UPDATE SET job = excluded.job
    ), deleted AS (
        DELETE FROM jobs WHERE id = ANY(ARRAY(SELECT job FROM unlinked)) AND (shared_key IS NULL) IS TRUE
        RETURNING id, state
    )
    SELECT id, false AS is_shared FROM deleted WHERE state IN ('sent', 'running')
    UNION ALL
    SELECT id, true FROM jobs
    WHERE id = ANY(ARRAY(SELECT job FROM unlinked)) AND (shared_key IS NOT NULL AND state <> 'done') IS TRUE"""
_DELETE_UNNEEDED = """
    WITH deleted AS (
        DELETE FROM jobs WHERE id = ANY($1) AND state <> 'done'
            AND NOT EXISTS (SELECT FROM steps WHERE job = id OFFSET 0)
            AND NOT EXISTS (SELECT FROM preparations WHERE job = id OFFSET 0)
            AND NOT EXISTS (SELECT FROM check_steps WHERE job = id OFFSET 0)
        RETURNING id, state
    )
    SELECT id FROM deleted WHERE state IN ('sent', 'running')"""


class OpenEvaluation(Struct, frozen=True):
    id: int
    submission: str


class Ending(Struct, frozen=True):
    evaluation: OpenEvaluation
    state: api.State
    outcome: Outcome
    provenance: Sequence[str] = ()  # of each finished job, as JSON


class _UnfinishedJob(Struct, frozen=True):
    id: str
    is_shared: bool


async def cancel(db: Connection, submission_ids: Sequence[str], by: api.Role) -> list[str]:
    """Cancel the submissions' open evaluations. Return the ids of the jobs that workers should drop."""
    still_open = "SELECT id, submission FROM evaluations WHERE submission = ANY($1) AND (finished_at IS NULL) IS TRUE"
    return await cancel_each(db, await fetch.rows(db, OpenEvaluation, still_open, submission_ids), by)


async def cancel_each(db: Connection, evaluations: Sequence[OpenEvaluation], by: api.Role) -> list[str]:
    """Cancel the evaluations. Return the ids of the jobs that workers should drop."""
    ids = [evaluation.id for evaluation in evaluations]
    await db.execute("UPDATE evaluations SET cancelled_by = $2 WHERE id = ANY($1)", ids, by)
    return await close(db, [Ending(each, "cancelled", Outcome(message="cancelled")) for each in evaluations])


async def close(db: Connection, endings: Sequence[Ending]) -> list[str]:
    """Store the outcomes, and delete the jobs that nothing else needs. Return the ids of those to drop on workers.

    A shared transaction will do, if it has locked the evaluations.
    """
    if not endings:
        return []
    cases = [
        (ending.evaluation.id, position, to_json(case))
        for ending in endings
        for position, case in enumerate(ending.outcome.cases, 1)
    ]
    arguments = (*fetch.columns([_row(ending) for ending in endings], 8), *fetch.columns(cases, 3))
    unfinished = await fetch.rows(db, _UnfinishedJob, _CLOSE, *arguments)
    dropped = [job.id for job in unfinished if not job.is_shared]
    if shared := [job.id for job in unfinished if job.is_shared]:
        await jobs.lock(db, shared)
        dropped += await fetch.values(db, str, _DELETE_UNNEEDED, shared)
    for ending in endings:
        _log(ending)
    return dropped


def _row(ending: Ending) -> tuple[object, ...]:
    outcome = ending.outcome
    return (
        ending.evaluation.id,
        ending.state,
        outcome.verdict and str(outcome.verdict),
        outcome.score,
        outcome.score_unbounded,
        to_json(replace(outcome, cases=())),
        f"[{','.join(sorted(set(ending.provenance)))}]",
        outcome.problem_fault,
    )


def _log(ending: Ending) -> None:
    outcome = ending.outcome
    _ENDED.labels(ending.state).inc()
    log_at_level = log.warning if ending.state == "error" or outcome.problem_fault else log.info
    log_at_level(
        "submission ended",
        submission=ending.evaluation.submission,
        state=ending.state,
        verdict=outcome.verdict,
        score=outcome.score,
        problem_fault=outcome.problem_fault,
    )
