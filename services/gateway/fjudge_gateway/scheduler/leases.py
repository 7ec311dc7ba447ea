"""Records which worker holds which job. A shared transaction will do, if it has locked the jobs.

A running job is covered by its worker's lease, so a heartbeat changes no job's row. Some heartbeats list the worker's
jobs. Those lists are compared with the database, to make up for any message that was lost.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from fjudge.messages import Heartbeat, Started
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import PROGRESS, Connection
from fjudge_gateway.scheduler import jobs

_HELD = """
    SELECT w.id AS worker, listed, waiting_for_cores FROM unnest($1::text[]) w (id),
    LATERAL (SELECT coalesce(string_agg(id, ' ') FILTER (WHERE NOT unlisted), '') AS listed,
                    coalesce(array_agg(id) FILTER (WHERE waits_for_cores), '{}') AS waiting_for_cores
             FROM jobs WHERE worker = w.id AND state = 'running') j"""
# Returns the evaluations of all of the jobs $1, also those that have ended already.
_START = """
    WITH started AS (
        UPDATE jobs SET state = 'running', worker = ($3::text[])[array_position($1::text[], id)], unlisted = false,
                        lease_until = now() + make_interval(secs => $4), ignored = 0
        WHERE id = ANY($1) AND (state IN ('sent', 'running')) IS TRUE
          AND attempt = ($2::integer[])[array_position($1, id)]
    )
    SELECT evaluation FROM steps WHERE job = ANY($1)"""
_MARK_RUNNING = f"""
    WITH named AS (
        SELECT id, state, pg_notify('{PROGRESS}', submission) FROM evaluations WHERE id = ANY($1)
    ), marked AS (
        UPDATE evaluations SET state = 'running', started_at = now() WHERE id = ANY(ARRAY(
            SELECT id FROM evaluations WHERE id = ANY($1) AND (state = 'queued') IS TRUE FOR NO KEY UPDATE SKIP LOCKED))
        RETURNING id
    )
    SELECT id FROM named WHERE state = 'queued' EXCEPT SELECT id FROM marked"""


class _HeldInDatabase(Struct, frozen=True):
    worker: str
    listed: str  # ids, separated by spaces
    waiting_for_cores: set[str]


@dataclass
class Differences:
    """How workers' lists of their jobs differ from the database."""

    unrecorded: list[Started] = field(default_factory=list)  # held, but not known to run on that worker
    unlisted: set[str] = field(default_factory=set)  # thought to run on a worker that does not hold them
    waits_for_cores: dict[str, bool] = field(default_factory=dict)  # the new values, by job id

    @property
    def job_ids(self) -> set[str]:
        return {report.job for report in self.unrecorded} | self.unlisted | self.waits_for_cores.keys()


async def compare(db: Connection, heartbeats: Sequence[Heartbeat], ignored_ids: Collection[str]) -> Differences:
    """Compare each worker's latest list of jobs with the database. This needs no locks."""
    differences = Differences()
    latest = {heartbeat.worker: heartbeat for heartbeat in heartbeats if heartbeat.held is not None}
    for row in await fetch.rows(db, _HeldInDatabase, _HELD, list(latest)) if latest else ():
        held = latest[row.worker].held or {}
        waiting = set(latest[row.worker].waiting_for_cores)
        for job_id in (held.keys() ^ row.listed.split()).difference(ignored_ids):
            if job_id in held:
                differences.unrecorded.append(Started(job=job_id, attempt=held[job_id], worker=row.worker))
            else:
                differences.unlisted.add(job_id)
        differences.waits_for_cores |= {job_id: job_id in waiting for job_id in waiting ^ row.waiting_for_cores}
    return differences


async def apply(db: Connection, differences: Differences, lease_s: float) -> None:
    """Record the differences, apart from the jobs' starts.

    An unlisted job is given one more lease, because the list may be older than its start, or its result may be on its
    way to another gateway.
    """
    if differences.unlisted:
        await db.execute(
            """UPDATE jobs SET unlisted = true, lease_until = now() + make_interval(secs => $2)
               WHERE id = ANY($1) AND (state = 'running' AND NOT unlisted) IS TRUE""",
            list(differences.unlisted),
            lease_s,
        )
    if changed := list(differences.waits_for_cores):
        waiting = [job_id for job_id in changed if differences.waits_for_cores[job_id]]
        await db.execute("UPDATE jobs SET waits_for_cores = id = ANY($2) WHERE id = ANY($1)", changed, waiting)
        await jobs.announce_progress(db, changed)


async def start(db: Connection, reports: Sequence[Started], lease_s: float) -> list[int]:
    """Mark jobs as running, unless they have been sent again since. Return the ids of their evaluations."""
    if not reports:
        return []
    latest_first = sorted(reports, key=lambda report: -report.attempt)  # the statement uses each job's first report
    rows = [(report.job, report.attempt, report.worker) for report in latest_first]
    return await fetch.values(db, int, _START, *fetch.columns(rows, 3), lease_s)


async def mark_running(db: Connection, evaluation_ids: Collection[int]) -> set[int]:
    """Mark queued evaluations as running. Return the ids of those that another gateway has locked, to try again."""
    return set(await fetch.values(db, int, _MARK_RUNNING, list(evaluation_ids))) if evaluation_ids else set()


async def promoted(db: Connection, heartbeats: Sequence[Heartbeat]) -> list[str]:
    """Return the ids of jobs that workers hold as background jobs, although a submission waits for them."""
    held = [job_id for heartbeat in heartbeats for job_id in heartbeat.background]
    select = "SELECT id FROM jobs WHERE id = ANY($1) AND lane <> $2"
    return await fetch.values(db, str, select, held, jobs.BACKGROUND) if held else []
