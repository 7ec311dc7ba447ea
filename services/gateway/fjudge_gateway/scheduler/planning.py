"""Plans evaluations in batches: asks each problem's kind what comes next, and stores the new jobs or the outcome.

A shared transaction will do, if it has locked the evaluations.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from fjudge.kinds.base import Plan, SubmittedSolution
from fjudge.kinds.registry import kind_of
from fjudge.logs import describe, log
from fjudge.records import NO_SOLUTION, Blob, Manifest, Outcome, Verdict
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import PROGRESS, Connection
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.scheduler import closing, due, jobs, leases
from fjudge_gateway.scheduler.closing import Ending
from fjudge_gateway.scheduler.due import DueEvaluation
from fjudge_gateway.scheduler.jobs import NewJob, StoredJob

# A batch ends early, and the rest become due again, once it has read or made this much JSON or has taken this long.
_MAX_BATCH_BYTES = 4 << 20
_MAX_BATCH_S = 0.5
_YIELD_EVERY_S = 0.005
_FILES_DECODER = msgspec.json.Decoder(dict[str, Blob])
_PLANNING_FAILED = "the judge could not work out the result"
_NOT_GENERATED = Outcome(verdict=Verdict.NOT_GENERATED, score=0.0, score_unbounded=0.0, message="there is no solution")

# The steps of the evaluations $1. Results are left out from the first evaluation at which they grow too large.
_STEPS = f"""
    SELECT evaluation, name, state, provenance, fits, CASE WHEN fits THEN result END AS result
    FROM (SELECT evaluation, name, state, result, provenance,
                 place = 1 OR coalesce(sum(pg_column_size(result)) OVER (ORDER BY place), 0) <= {_MAX_BATCH_BYTES}
                     AS fits
          FROM unnest($1::bigint[]) WITH ORDINALITY e (id, place),
          LATERAL (SELECT evaluation, name, state, result, provenance FROM {jobs.STEPS_WITH_JOBS}
                   WHERE evaluation = e.id OFFSET 0) step) sized"""
_ADD_STEPS = f"""
    WITH added AS (
        INSERT INTO steps (evaluation, name, job, pinned)
        SELECT unnest($1::bigint[]), unnest($2::text[]), unnest($3::text[]), unnest($4::boolean[])
    )
    SELECT count(pg_notify('{PROGRESS}', submission)) FROM unnest($5::text[]) submission"""


class _Step(jobs.NamedJob, frozen=True):
    evaluation: int
    provenance: str | None
    fits: bool = True


class Planned(Struct, frozen=True):
    dropped_jobs: list[str]  # the ids of the jobs that workers should drop
    has_more: bool  # whether any of the evaluations is due again


@dataclass
class _Draft:
    """An evaluation while it is being planned."""

    evaluation: DueEvaluation
    steps: list[_Step] = field(default_factory=list)
    reused: dict[str, tuple[NewJob, str]] = field(default_factory=dict)  # new steps whose jobs are done, with their ids
    wanted: dict[str, NewJob] = field(default_factory=dict)  # the other new steps
    outcome: Outcome | None = None

    def plan(self, problem: Manifest) -> None:
        answer = _plan_or_outcome(self.evaluation, problem, self.steps)
        self.outcome = answer if isinstance(answer, Outcome) else None
        if isinstance(answer, Outcome):
            return
        evaluation = self.evaluation
        known_names = {step.name for step in self.steps} | self.wanted.keys()
        for name in answer:
            if name not in known_names:
                self.wanted[name] = NewJob.of(answer[name], evaluation.owner, evaluation.id, evaluation.submission)

    def reuse(self, shared: Mapping[str | None, StoredJob]) -> bool:
        """Take the results of the wanted jobs that are done already. Return whether there are any."""
        done = {name: job for name, new in self.wanted.items() if (job := shared.get(new.shared_key)) and job.is_done}
        for name, job in done.items():
            self.reused[name] = self.wanted.pop(name), job.id
            self.steps.append(_Step(name, job.state, job.result, self.evaluation.id, job.provenance))
        return bool(done)

    @property
    def new_bytes(self) -> int:
        return sum(len(job.work) for job in self.wanted.values())


async def plan(db: Connection, versions: VersionCache, evaluations: Sequence[DueEvaluation]) -> Planned:
    """Add the jobs that each evaluation needs next, or close it if its outcome is known."""
    drafts = {evaluation.id: _Draft(evaluation) for evaluation in evaluations}
    for step in await fetch.rows(db, _Step, _STEPS, list(drafts)):
        drafts[step.evaluation].steps.append(step)
    readable = [draft for draft in drafts.values() if all(step.fits for step in draft.steps)]

    # A shared job may be done already, and then its evaluation can be planned again at once.
    shared: dict[str | None, StoredJob] = {}
    planned = to_plan = await _plan_some(db, versions, readable)
    due_again = drafts.keys() - {draft.evaluation.id for draft in planned}
    while to_plan:
        wanted_keys = {job.shared_key for draft in to_plan for job in draft.wanted.values()}
        shared |= await jobs.find_shared(db, [key for key in wanted_keys if key and key not in shared])
        unblocked = [draft for draft in to_plan if draft.reuse(shared)]
        to_plan = await _plan_some(db, versions, unblocked)
        due_again.update(draft.evaluation.id for draft in unblocked[len(to_plan) :])

    due_again |= await _store_steps(db, planned, shared)
    await due.add(db, list(due_again))
    endings = [_ending(draft, draft.outcome) for draft in planned if draft.outcome]
    return Planned(await closing.close(db, endings), bool(due_again))


async def give_up(db: Connection, evaluation: DueEvaluation, cause: str) -> list[str]:
    """End an evaluation that cannot be planned. Return the ids of the jobs that workers should drop."""
    return await closing.close(db, [_ending(_Draft(evaluation), Outcome(message=_PLANNING_FAILED, detail=cause))])


async def _plan_some(db: Connection, versions: VersionCache, drafts: list[_Draft]) -> list[_Draft]:
    """Plan the drafts in order until the batch is full. Return those that were planned."""
    started = yielded = time.monotonic()
    new_bytes = 0
    for count, draft in enumerate(drafts, 1):
        draft.plan(await versions.manifest(db, draft.evaluation.version_id))
        new_bytes += draft.new_bytes
        now = time.monotonic()
        if new_bytes > _MAX_BATCH_BYTES or now - started > _MAX_BATCH_S:
            return drafts[:count]
        if now - yielded > _YIELD_EVERY_S:
            await asyncio.sleep(0)
            yielded = time.monotonic()
    return drafts


def _plan_or_outcome(evaluation: DueEvaluation, problem: Manifest, steps: Sequence[_Step]) -> Plan | Outcome:
    if failure := jobs.failure_among(steps):
        return failure
    try:
        files = _FILES_DECODER.decode(evaluation.files or "null")
        if NO_SOLUTION in files:
            return _NOT_GENERATED
        submitted = SubmittedSolution(evaluation.suite, files, evaluation.train_s)
        return kind_of(problem.id).step(problem, submitted, jobs.results_of(steps))
    except Exception as error:  # one evaluation that cannot be planned must not hold up the rest
        log.exception("planning failed", submission=evaluation.submission)
        return Outcome(message=_PLANNING_FAILED, detail=describe(error))


async def _store_steps(db: Connection, drafts: Sequence[_Draft], shared: Mapping[str | None, StoredJob]) -> set[int]:
    """Add the drafts' new jobs and steps. Return the evaluations with a shared job that has ended meanwhile."""
    open_drafts = [draft for draft in drafts if not draft.outcome]
    wanted = [(draft.evaluation.id, name, job) for draft in open_drafts for name, job in draft.wanted.items()]
    added = list(zip(wanted, await jobs.add(db, [job for _, _, job in wanted], shared), strict=True))
    rows = [(evaluation_id, name, stored.id, job.pinned) for (evaluation_id, name, job), stored in added]
    rows += [(d.evaluation.id, name, job_id, job.pinned) for d in drafts for name, (job, job_id) in d.reused.items()]
    if rows or open_drafts:
        await db.execute(_ADD_STEPS, *fetch.columns(rows, 4), [draft.evaluation.submission for draft in open_drafts])
    await leases.mark_running(db, {step[0] for step, stored in added if stored.state == "running"})
    return {evaluation_id for (evaluation_id, _, _), stored in added if stored.is_done}


def _ending(draft: _Draft, outcome: Outcome) -> Ending:
    return Ending(
        evaluation=closing.OpenEvaluation(draft.evaluation.id, draft.evaluation.submission),
        state="error" if outcome.score is None else "done",
        outcome=outcome,
        provenance=[step.provenance for step in draft.steps if step.state == "done" and step.provenance],
    )
