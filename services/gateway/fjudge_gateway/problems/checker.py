"""Runs the checks of problem versions through the workers, as background jobs that belong to no submission.

A check's whole state is in the database: its row, and the results of its steps' jobs. Any gateway may work out its next
step, and the first to store that step wins. Nothing is read until a notification says that a check may have moved.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from fjudge import api
from fjudge.errors import TransientError
from fjudge.kinds.base import Plan
from fjudge.kinds.registry import kind_of
from fjudge.logs import describe, log
from fjudge.problem_check import checking
from fjudge.problem_check.checking import Blocked, NextJobs
from fjudge.records import Blob, Manifest
from fjudge.store import Store, for_each
from fjudge_gateway.db import database, fetch, small_sources, sweeping
from fjudge_gateway.db.changes import Changes
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.problems import check_requests
from fjudge_gateway.scheduler import jobs
from fjudge_gateway.scheduler.jobs import NewJob

_PAUSE_S = 0.2  # between rounds, so that a burst of notifications causes one
_IDLE_S = 24 * 3600
_RETRY_ROUND_S = 5
_FIRST_RETRY_S = 600  # after a job has used up its own tries; each further wait is four times as long, up to a day
_MAX_CAUSE_LENGTH = 500

_DUE = """
    SELECT version_id, revision, requested, preparations,
           version_id NOT IN (SELECT version_id FROM problems) AS is_superseded
    FROM problem_checks c,
    LATERAL (SELECT count(*) AS preparations FROM preparations WHERE version_id = c.version_id) p
    WHERE state <> 'checked' AND blocked_at IS DISTINCT FROM preparations AND (not_before > now()) IS NOT TRUE
      AND NOT EXISTS (SELECT FROM check_steps s WHERE s.version_id = c.version_id
                      AND (SELECT state FROM jobs WHERE id = s.job) NOT IN ('done', 'failed') OFFSET 0)
    ORDER BY version_id"""
_NEXT_RETRY_S = """
    SELECT extract(epoch FROM min(not_before) - now())::float8 FROM problem_checks WHERE state <> 'checked'"""
_STEPS = """
    SELECT name, state, result FROM check_steps,
    LATERAL (SELECT state, result FROM jobs WHERE id = job OFFSET 0) j WHERE version_id = $1"""
_TAKE_STEP = """
    UPDATE problem_checks SET revision = revision + 1, state = 'waiting', cause = '', blocked_at = NULL,
                              not_before = NULL
    WHERE version_id = $1 AND revision = $2 RETURNING version_id"""
_ADD_STEPS = """
    INSERT INTO check_steps (version_id, name, job) SELECT $1, unnest($2::text[]), unnest($3::text[])
    ON CONFLICT (version_id, name) DO UPDATE SET job = excluded.job"""
_POSTPONE = f"""
    WITH unlinked AS (
        DELETE FROM check_steps WHERE version_id = $1 AND (SELECT state FROM jobs WHERE id = job) = 'failed'
        RETURNING job
    ), deleted AS (
        DELETE FROM jobs WHERE id = ANY(ARRAY(SELECT job FROM unlinked)) AND (shared_key IS NULL) IS TRUE
    )
    UPDATE problem_checks SET cause = $2, failures = failures + 1,
        not_before = now() + make_interval(secs => least({_FIRST_RETRY_S} * 4 ^ least(failures, 9), {_IDLE_S}))
    WHERE version_id = $1"""


class _DueCheck(Struct, frozen=True):
    version_id: int
    revision: int
    requested: bool
    preparations: int
    is_superseded: bool


@dataclass(frozen=True)
class _Failed:
    """The judge could not do a part of the check. That says nothing about the problem."""

    cause: str


class _Impossible:
    """The version lacks files and is superseded, so it will never get them."""


type _Step = NextJobs | Blocked | _Failed | _Impossible | list[api.Finding]


@dataclass(frozen=True)
class ProblemChecker:
    pool: Pool
    store: Store
    versions: VersionCache
    changes: Changes
    wake_scheduler: Callable[[], None]
    automatic: bool

    async def run(self) -> None:
        """Move checks on whenever they can move, until the gateway stops."""
        has_applied_setting = False
        with self.changes.watch([database.CHECKS_ID], with_progress=True) as watch:
            while not self.changes.is_closing:
                wait_s: float = _RETRY_ROUND_S
                with sweeping.log_failures("cannot check problems"):
                    if not has_applied_setting:
                        await check_requests.apply_setting(self.pool, automatic=self.automatic)
                        has_applied_setting = True
                    wait_s = await self._advance_all()
                await watch.next(asyncio.get_running_loop().time() + wait_s)
                await asyncio.sleep(_PAUSE_S)

    async def _advance_all(self) -> float:
        """Take the next step of each check that is due. Return the seconds until a failed one is to be retried."""
        for check in await fetch.rows(self.pool, _DueCheck, _DUE):
            await self._advance(check)
        retry_s = await fetch.optional_value(self.pool, float, _NEXT_RETRY_S)
        return _IDLE_S if retry_s is None else max(retry_s, _RETRY_ROUND_S)

    async def _advance(self, check: _DueCheck) -> None:
        try:
            steps = await fetch.rows(self.pool, jobs.NamedJob, _STEPS, check.version_id)
            problem = await self.versions.manifest(self.pool, check.version_id)
            if check.is_superseded and (not steps or jobs.failure_among(steps)) and await self._lacks_files(problem):
                await self._store(check, _Impossible())
            else:
                await self._store(check, await asyncio.to_thread(_next_step, check, problem, steps))
        except (*database.UNAVAILABLE, TransientError):
            raise
        except Exception as error:  # one check that cannot be planned must not hold up the rest
            log.exception("cannot check a problem", version_id=check.version_id)
            await self._store(check, _Failed(describe(error)))

    async def _lacks_files(self, problem: Manifest) -> bool:
        if kind_of(problem.id).needs(problem, {}).lacks:
            return True
        return not all(await for_each(self.store.has, list({*problem.files.values(), *problem.attached.values()})))

    async def _store(self, check: _DueCheck, step: _Step) -> None:
        version_id = check.version_id
        async with database.scheduling(self.pool, durable=isinstance(step, list)) as db:
            if not await fetch.any_row(db, _TAKE_STEP, version_id, check.revision):
                return
            if isinstance(step, NextJobs):
                await _add_jobs(db, version_id, step.plan, step.sources)
            elif isinstance(step, Blocked):
                update = "UPDATE problem_checks SET cause = $2, blocked_at = $3 WHERE version_id = $1"
                await db.execute(update, version_id, _as_column(step.cause), check.preparations)
            elif isinstance(step, _Failed):
                await db.execute(_POSTPONE, version_id, _as_column(f"it will be tried again, after: {step.cause}"))
            elif isinstance(step, _Impossible):
                await check_requests.give_up(db, [version_id])
            else:
                await check_requests.finish(db, version_id, step)
        if isinstance(step, NextJobs):
            self.wake_scheduler()
        elif isinstance(step, list):
            log.info("problem checked", version_id=version_id, findings=[finding.check for finding in step])


def _next_step(check: _DueCheck, problem: Manifest, steps: Sequence[jobs.NamedJob]) -> _Step:
    if failure := jobs.failure_among(steps):
        return _Failed(failure.detail or failure.message)
    # A further preparation is an environment that a submission has needed, so the check will cost no large download.
    may_build = check.requested or check.preparations > len(kind_of(problem.id).prepare(problem))
    return checking.step(problem, jobs.results_of(steps), may_build=may_build)


async def _add_jobs(db: Connection, version_id: int, plan: Plan, sources: Mapping[Blob, bytes]) -> None:
    """Add a check's next steps. It shares only its builds, so that checking again really runs everything else again."""
    wanted = {
        name: NewJob.of(
            replace(spec, shared=spec.pinned, timed=False), jobs.BACKGROUND, jobs.FIRST_CHECK_RANK + version_id, None
        )
        for name, spec in plan.items()
    }
    # A build that exists is not added again, which would move it behind all other background jobs.
    shared = await jobs.find_shared(db, [job.shared_key for job in wanted.values() if job.shared_key])
    stored = {
        name: job for name, new in wanted.items() if (job := shared.get(new.shared_key)) and job.state != "failed"
    }
    new_jobs = {name: job for name, job in wanted.items() if name not in stored}
    stored |= zip(new_jobs, await jobs.add(db, list(new_jobs.values()), shared), strict=True)
    await db.execute(_ADD_STEPS, version_id, list(stored), [job.id for job in stored.values()])
    await small_sources.add_own(db, sources)
    if not all(spec.pinned for spec in plan.values()):
        await db.execute("UPDATE problem_checks SET state = 'checking' WHERE version_id = $1", version_id)


def _as_column(cause: str) -> str:
    return cause[:_MAX_CAUSE_LENGTH].replace("\0", "")
