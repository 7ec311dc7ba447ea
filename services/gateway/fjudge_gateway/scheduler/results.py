"""Records how jobs end: stores their results, retries their failures, and gives up after too many tries."""

from collections.abc import Sequence

from msgspec import Struct

from fjudge.logs import log
from fjudge.messages import Failed, Finished
from fjudge.records import SIMILAR_SPEED, Digest, Offer, Outcome
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import CHECKS_ID, PROGRESS, Connection, to_json
from fjudge_gateway.scheduler import due, jobs
from fjudge_gateway.scheduler.jobs import MAX_FAILURES, SHARED, SIBLINGS

_WAKE_CHECKS = f"""
    CASE WHEN lane = '{jobs.BACKGROUND}' OR shared_key IS NOT NULL
         THEN (SELECT pg_notify('{PROGRESS}', '{CHECKS_ID}') FROM check_steps WHERE job = jobs.id LIMIT 1) END"""
# Gives the jobs $1 the state $2 and their results, and makes their evaluations due. A job stays as it is if it has
# already ended, or if its worker's speed is too far from the speed assigned to it.
_END = f"""
    WITH ended AS (
        UPDATE jobs SET state = $2, ended_at = now(), (result, provenance, worker) = (
            SELECT ($3::text[])[i]::json, ($4::text[])[i]::json, coalesce(($5::text[])[i], worker)
            FROM array_position($1::text[], id) i)
        WHERE id = ANY($1) AND state NOT IN ('done', 'failed') AND (speed IS NULL OR (
            ($6::float8[])[array_position($1, id)] BETWEEN speed / {SIMILAR_SPEED} AND speed * {SIMILAR_SPEED}
        ) IS NOT FALSE)
        RETURNING id, {_WAKE_CHECKS}
    )
    {due.insert_from("evaluations")}
    WHERE id = ANY(ARRAY(SELECT evaluation FROM steps WHERE job = ANY(ARRAY(SELECT id FROM ended))))"""


class _FailedJob(Struct, frozen=True):
    failures: int
    submission: str | None


async def finish(db: Connection, reports: Sequence[Finished]) -> None:
    """Store jobs' results. A job's first result counts, whichever attempt it came from, and later ones are ignored.

    A result from a worker of the wrong speed is ignored too. It comes from an attempt that began before the job was
    moved to faster or slower workers. A shared transaction will do, if it has locked the jobs.
    """
    while reports:
        first_of_job = {report.job: report for report in reversed(reports)}
        rows = [
            (to_json(r.result), to_json(r.provenance), r.provenance.worker, r.provenance.cpu and r.provenance.cpu.speed)
            for r in first_of_job.values()
        ]
        await db.execute(_END, list(first_of_job), "done", *fetch.columns(rows, 4))
        reports = [report for report in reports if report is not first_of_job[report.job]]


async def fail_unrecorded(db: Connection, causes: Sequence[tuple[str, str]]) -> None:
    """Count a failed try for each job whose report could not be recorded, given its id and the cause."""
    for job_id, cause in causes:
        attempt = await fetch.optional_value(db, int, "SELECT attempt FROM jobs WHERE id = $1", job_id)
        if attempt is not None:
            summary = f"the job's report could not be recorded: {cause}"
            await fail(db, Failed(job=job_id, attempt=attempt, cause=summary))


async def fail(db: Connection, report: Failed) -> None:
    """Count a failed try, and retry the job after a delay.

    Fail the job for good if it has no tries left, or if it needs a missing file that no earlier job can make again.
    """
    if report.missing_offer and await _replace(db, report, report.missing_offer):
        return
    row = await fetch.optional_row(
        db,
        _FailedJob,
        """UPDATE jobs SET state = 'waiting', failures = failures + 1, cause = $3,
                           not_before = now() + make_interval(secs => 4 ^ failures)
           WHERE id = $1 AND attempt = $2 AND (state IN ('sent', 'running')) IS TRUE
           RETURNING failures, submission""",
        report.job,
        report.attempt,
        report.cause[:2000].replace("\0", ""),
    )
    if row is None:
        return
    await jobs.announce_progress(db, [report.job])
    log.warning("job failed", submission=row.submission, job=report.job, cause=report.cause, tries=row.failures)
    if report.missing and not await _requeue_producers(db, report.job, report.missing):
        outcome = Outcome(message="a file that the problem needs is missing", detail=report.cause, problem_fault=True)
        await _fail_for_good(db, report.job, outcome)
    elif row.failures >= MAX_FAILURES:
        await give_up(db, report.job, f"the judge failed {MAX_FAILURES} times", report.cause)


async def give_up(db: Connection, job_id: str, summary: str, detail: str) -> None:
    """Fail a job for good, through the judge's own fault. A shared transaction will do, if it has locked the job."""
    outcome = Outcome(message=f"{summary}; this says nothing about the submission", detail=detail)
    await _fail_for_good(db, job_id, outcome)


async def _replace(db: Connection, report: Failed, offer: Offer) -> bool:
    """Have an offered file made again, and delete the job that lacked it. Return False if it is no such job.

    Its evaluation plans a new job once the file is there, since the new file may differ. This costs no try. It cannot
    repeat itself either, because the new file is stored.
    """
    evaluation_ids = await fetch.values(
        db,
        int,
        """SELECT evaluation FROM steps WHERE job = $1 AND EXISTS (
               SELECT FROM jobs WHERE id = $1 AND attempt = $2 AND strpos(work::text, $3) > 0
                  AND (state IN ('sent', 'running') AND shared_key IS NULL) IS TRUE)""",
        report.job,
        report.attempt,
        offer,
    )
    if not evaluation_ids:
        return False
    await _requeue_producers(db, report.job, offer)
    await db.execute("DELETE FROM jobs WHERE id = $1", report.job)
    await due.add(db, evaluation_ids)
    return True


async def _requeue_producers(db: Connection, job_id: str, name: Digest | Offer) -> bool:
    """Requeue the earlier jobs of the same evaluation that made a missing file. Return whether there are any."""
    producers = f"SELECT id FROM jobs WHERE id = ANY({SIBLINGS}) AND strpos(result::text, $2) > 0"
    ids = await fetch.values(db, str, producers, job_id, name)
    # A shared job may have been done in the background, or for another token. Any token may be waiting for it now.
    await db.execute(
        f"""WITH again AS (
                UPDATE jobs SET state = 'waiting', lane = CASE WHEN shared_key IS NULL THEN lane ELSE '{SHARED}' END
                WHERE id = ANY($1) AND state = 'done' RETURNING queue, lane
            ) INSERT INTO lanes (queue, lane) SELECT queue, lane FROM again ON CONFLICT DO NOTHING""",
        ids,
    )
    await jobs.announce_progress(db, ids)
    return bool(ids)


async def _fail_for_good(db: Connection, job_id: str, outcome: Outcome) -> None:
    await db.execute(_END, [job_id], "failed", [to_json(outcome)], [None], [None], [None])
