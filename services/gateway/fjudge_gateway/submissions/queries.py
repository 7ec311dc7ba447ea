"""The queries that read submissions with their official evaluations, and the rows that they return."""

import datetime
import functools
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Struct
from sqlalchemy import any_, bindparam, select

from fjudge import api
from fjudge.api.basics import doc
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import compose, fetch, tables
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.paging import AnySelect, PageQuery
from fjudge_gateway.scheduler import jobs, workers

_submissions = tables.submissions.alias("s")
_evaluations = tables.evaluations.alias("e")
_WITH_OFFICIAL_EVALUATION = _submissions.join(
    _evaluations, (_evaluations.c.submission == _submissions.c.id) & _evaluations.c.official
)
# Within these limits, an evaluation's cases are read in the same query as its submission.
_MAX_INLINE_CASES = 1000
_MAX_INLINE_BYTES = 512 << 10
_INLINE_CASES = f"""
    CASE WHEN (SELECT count(*) <= {_MAX_INLINE_CASES}
                      AND coalesce(sum(octet_length(result::text)), 0) <= {_MAX_INLINE_BYTES}
               FROM (SELECT result FROM cases WHERE evaluation = e.id LIMIT {_MAX_INLINE_CASES + 1}) first)
    THEN (SELECT coalesce(json_agg(result ORDER BY position), '[]') FROM cases WHERE evaluation = e.id) END"""
_EPISODE_TOOL = "SELECT CASE submission WHEN s.id THEN 'submit' ELSE 'evaluate' END FROM episodes WHERE id = s.group_id"
_WAITING_JOB = f"""
    SELECT json_build_object(
        'queue', j.queue, 'state', j.state,
        'is_served', EXISTS (SELECT FROM workers w WHERE j.queue = ANY{workers.QUEUES} AND {workers.TAKES_JOBS}))
    FROM {jobs.STEPS_WITH_JOBS}
    WHERE e.finished_at IS NULL AND steps.evaluation = e.id
      AND (j.state IN ('waiting', 'sent') OR (j.state = 'running' AND j.waits_for_cores))
    ORDER BY j.state <> 'running' LIMIT 1"""


class SubmissionQuery(PageQuery, frozen=True, kw_only=True):
    problem: Annotated[api.Label | None, doc("Only submissions to the problem with this id.")] = None
    state: Annotated[api.State | None, doc("Only submissions in this state.")] = None
    group: Annotated[api.Label | None, doc("Only those of the batch, entry, run or episode with this id.")] = None
    cases: Annotated[bool, doc("Whether to include each submission's cases.")] = False
    batch: Annotated[api.Label | None, doc("Only those of the batches with this name.")] = None
    model: Annotated[api.Label | None, doc("Only those that name this model.")] = None
    verdict: Annotated[api.Label | None, doc("Only those with this verdict. For operators.")] = None
    problem_fault: Annotated[bool | None, doc("Only those on which the problem failed, or did not. For operators.")] = (
        None
    )
    id: Annotated[api.Label | None, doc("Only those whose id, or whose group's id, starts with this.")] = None
    token: Annotated[api.Label | None, doc("Only those of the tokens with this name or id. For operators.")] = None
    queue: Annotated[api.Label | None, doc("Only those with a job that waits in this queue. For operators.")] = None
    match: Annotated[
        Literal["exact", "closest"],
        doc(
            "With `closest`, a `problem`, `model`, `token` or `batch` that equals no value stands for those that equal "
            "it ignoring case, or else for those that contain it. For operators."
        ),
    ] = "exact"


class WaitingJob(Struct, frozen=True):
    """A job that an open evaluation waits for. If it is running, it waits for cores."""

    queue: str
    state: jobs.State
    is_served: bool  # whether any worker serves its queue


class ProgressRow(Struct, frozen=True):
    id: str
    ended: bool


class SubmissionRow(Struct, frozen=True):
    id: str
    number: int
    owner: str
    owner_name: str
    group_id: str | None
    episode_tool: Literal["submit", "evaluate"] | None
    network_access: api.NetworkAccess | None
    model: str | None
    harness: str | None
    attempt: int | None
    digest: str | None
    created_at: datetime.datetime
    # The remaining fields come from its official evaluation.
    evaluation_id: int
    version_id: int
    suite: str
    state: api.State
    cancelled_by: api.Role | None
    started_at: datetime.datetime | None
    finished_at: datetime.datetime | None
    outcome: str | None  # an Outcome as JSON, without its cases
    provenance: str | None  # a JSON list of Provenance
    cases: str | None  # a JSON list of CaseResult; None if they are too many or too large to read at once
    waiting_job: str | None  # a WaitingJob as JSON


def groups_of_batch(name: str) -> AnySelect:
    """Select the ids of the groups that were submitted under a batch's name."""
    groups = tables.groups
    return select(groups.c.id).where(groups.c.kind == compose.raw("'batch'"), groups.c.name == name)


async def by_ids(pool: Pool, caller: Caller, ids: Sequence[str], *, with_cases: bool) -> list[SubmissionRow]:
    """Fetch submissions by id, in no particular order. Leave out any that the caller may not see."""
    template = _select_by("ids", operator=caller.operator, with_cases=with_cases)
    return await fetch.rows(pool, SubmissionRow, *template.bind(ids=ids, owner=caller.id))


async def by_number(pool: Pool, caller: Caller, number: int) -> SubmissionRow | None:
    template = _select_by("number", operator=caller.operator, with_cases=True)
    return await fetch.optional_row(pool, SubmissionRow, *template.bind(number=number, owner=caller.id))


async def progress(pool: Pool, caller: Caller, ids: Sequence[str]) -> list[ProgressRow]:
    """Fetch whether each submission has ended, for those that the caller may see."""
    return await fetch.rows(
        pool,
        ProgressRow,
        """SELECT s.id, e.finished_at IS NOT NULL AS ended
           FROM submissions s JOIN evaluations e ON e.submission = s.id AND e.official
           WHERE s.id = ANY($1) AND (s.owner = $2 OR $3)""",
        *(ids, caller.id, caller.operator),
    )


@functools.cache
def _select_by(key: Literal["ids", "number"], *, operator: bool, with_cases: bool) -> compose.Template:
    columns = compose.columns(
        SubmissionRow,
        _submissions,
        owner_name=compose.raw("SELECT name FROM tokens WHERE id = s.owner"),
        episode_tool=compose.raw(_EPISODE_TOOL),
        network_access=compose.raw("SELECT network FROM episodes WHERE id = s.group_id"),
        evaluation_id=_evaluations.c.id,
        version_id=_evaluations.c.version_id,
        suite=_evaluations.c.suite,
        state=_evaluations.c.state,
        cancelled_by=_evaluations.c.cancelled_by,
        started_at=_evaluations.c.started_at,
        finished_at=_evaluations.c.finished_at,
        outcome=_evaluations.c.outcome,
        provenance=_evaluations.c.provenance,
        cases=compose.raw(_INLINE_CASES if with_cases else "'[]'"),
        waiting_job=compose.raw(_WAITING_JOB),
    )
    statement = select(*columns).select_from(_WITH_OFFICIAL_EVALUATION)
    if key == "ids":
        statement = statement.where(_submissions.c.id == any_(bindparam("ids")))
    else:
        statement = statement.where(_submissions.c.number == bindparam("number"))
    if not operator:
        # IS TRUE keeps the planner off the owner's index. A plan that was made while the table was small would
        # otherwise go through every submission of the owner.
        statement = statement.where((_submissions.c.owner == bindparam("owner")).is_(True))
    return compose.Template(statement)
