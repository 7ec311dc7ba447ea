"""The queries of rejudges, and the rows that they return.

A rejudge adds an unofficial evaluation, `new`, for each official one, `old`, that its filter matches.
"""

import datetime
from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy import column, false, func, insert, literal, select, text, true

from fjudge import api
from fjudge.records import Verdict
from fjudge_gateway.db import compose, fetch, paging, tables
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.db.paging import PageQuery, RowPage
from fjudge_gateway.problems.catalog import is_under
from fjudge_gateway.scheduler import due

_RESULT_DIFFERS = """
    (new.state, new.verdict, new.score, new.score_unbounded, new.outcome ->> 'passed') IS DISTINCT FROM
    (old.state, old.verdict, old.score, old.score_unbounded, old.outcome ->> 'passed')"""
_COUNTS = f"""
    SELECT count(*) AS submissions, count(*) FILTER (WHERE new.finished_at IS NULL) AS judging,
           count(*) FILTER (WHERE new.state = 'done' AND {_RESULT_DIFFERS}) AS changed,
           count(*) FILTER (WHERE new.state IN ('error', 'cancelled')) AS unscored
    FROM evaluations new JOIN evaluations old ON old.id = new.replaces WHERE new.rejudge = rejudges.id"""
_SELECT_JUDGEMENTS = """
    SELECT e.id, version AS problem_version, state, verdict, score, score_unbounded, official, rejudge, finished_at
    FROM evaluations e JOIN problem_versions v ON v.id = version_id"""
_JUDGEMENTS_BY_ID = f"{_SELECT_JUDGEMENTS} WHERE e.id = ANY($1)"
_JUDGEMENTS_OF_SUBMISSION = f"{_SELECT_JUDGEMENTS} WHERE submission = $1 ORDER BY e.id"

_new = tables.evaluations.alias("new")
_old = tables.evaluations.alias("old")
_submissions = tables.submissions.alias("s")
_counts = text(_COUNTS).columns(*map(column, ("submissions", "judging", "changed", "unscored"))).lateral("counts")
_REJUDGES = select(*tables.rejudges.c, *_counts.c).join_from(tables.rejudges, _counts, true())


class RejudgeRow(Struct, frozen=True):
    """A rejudge, with the counts of its evaluations."""

    id: str
    number: int
    filter: str  # an api.NewRejudge as JSON
    ending: Literal["applied", "discarded"] | None
    created_at: datetime.datetime
    closed_at: datetime.datetime | None
    submissions: int
    judging: int
    changed: int
    unscored: int

    def view(self) -> api.Rejudge:
        open_state: Literal["judging", "ready"] = "judging" if self.judging else "ready"
        return api.Rejudge(
            id=self.id,
            filter=msgspec.json.decode(self.filter, type=api.NewRejudge),
            state=self.ending or open_state,
            submissions=self.submissions,
            judging=self.judging,
            changed=self.changed,
            unscored=self.unscored,
            created_at=self.created_at,
            closed_at=self.closed_at,
        )


class ChangeRow(Struct, frozen=True):
    """A submission whose new evaluation differs from its old one."""

    id: int  # of the new evaluation
    replaces: int  # the id of the old one
    submission: str
    problem: str
    model: str | None


class _JudgementRow(Struct, frozen=True):
    id: int
    problem_version: str
    state: api.State
    verdict: str | None
    score: float | None
    score_unbounded: float | None
    official: bool
    rejudge: str | None
    finished_at: datetime.datetime | None

    def view(self) -> api.Judgement:
        return api.Judgement(
            problem_version=self.problem_version,
            state=self.state,
            verdict=self.verdict,
            score=self.score,
            score_unbounded=self.score_unbounded,
            official=self.official,
            rejudge=self.rejudge,
            finished_at=self.finished_at,
        )


async def add_evaluations(db: Connection, rejudge_id: str, request: api.NewRejudge, operator_id: str) -> bool:
    """Add an evaluation for each submission that the request matches. Return whether there were any.

    The operator owns the evaluations, so their jobs wait in the operator's lane and take no agent's turn.
    """
    problems = tables.problems
    versions = tables.problem_versions
    values = {
        "submission": _submissions.c.id,
        "owner": literal(operator_id),
        "version_id": problems.c.version_id,
        "suite": _old.c.suite,
        "official": false(),
        "rejudge": literal(rejudge_id),
        "replaces": _old.c.id,
    }
    matching = (
        select(*values.values())
        .join_from(_submissions, _old, (_old.c.submission == _submissions.c.id) & _old.c.official)
        .join(problems, problems.c.id == _submissions.c.problem)
        .join(versions, versions.c.id == _old.c.version_id)
        .where(
            compose.raw("old.state IN ('done', 'error')"),
            _submissions.c.files.is_not(None),
            compose.raw("NOT EXISTS (SELECT FROM runs WHERE id = s.group_id AND ended_at IS NULL)"),
        )
        .order_by(_submissions.c.number)
    )
    if request.problem:
        matching = matching.where(is_under(_submissions.c.problem, request.problem))
    if request.version:
        matching = matching.where(func.starts_with(versions.c.version, request.version))
    if request.verdict:
        has_verdict = func.coalesce(_old.c.verdict, _old.c.state) == request.verdict
        if request.verdict == Verdict.CHECKER_FAILED:  # include results where the checker failed on only some cases
            has_verdict |= compose.raw("old.problem_fault AND old.state = 'done'")
        matching = matching.where(has_verdict)
    await db.execute(*compose.to_sql(insert(tables.evaluations).from_select(list(values), matching)))
    await db.execute(due.insert_from("evaluations WHERE rejudge = $1"), rejudge_id)
    return await fetch.any_row(db, "SELECT FROM evaluations WHERE rejudge = $1 LIMIT 1", rejudge_id)


async def by_id(db: Connection | Pool, rejudge_id: str) -> RejudgeRow | None:
    return await fetch.optional_row(
        db, RejudgeRow, *compose.to_sql(_REJUDGES.where(tables.rejudges.c.id == rejudge_id))
    )


async def page(pool: Pool, query: PageQuery) -> RowPage[RejudgeRow]:
    return await paging.newest_first(pool, RejudgeRow, _REJUDGES, tables.rejudges.c.number, query)


async def page_of_changes(pool: Pool, rejudge_id: str, query: PageQuery) -> RowPage[ChangeRow]:
    """Fetch a page of the new evaluations that have ended, with or without a score, and differ from the old ones."""
    statement = (
        select(*compose.columns(ChangeRow, _new, problem=_submissions.c.problem, model=_submissions.c.model))
        .join_from(_new, _old, _old.c.id == _new.c.replaces)
        .join(_submissions, _submissions.c.id == _new.c.submission)
        .where(_new.c.rejudge == rejudge_id, compose.raw(f"new.state IN ('done', 'error') AND {_RESULT_DIFFERS}"))
    )
    return await paging.oldest_first(pool, ChangeRow, statement, _new.c.id, query)


async def judgements_by_id(pool: Pool, evaluation_ids: list[int]) -> dict[int, api.Judgement]:
    return {row.id: row.view() for row in await fetch.rows(pool, _JudgementRow, _JUDGEMENTS_BY_ID, evaluation_ids)}


async def judgements_of(pool: Pool, submission_id: str) -> list[api.Judgement]:
    """Return all of a submission's evaluations, oldest first."""
    return [row.view() for row in await fetch.rows(pool, _JudgementRow, _JUDGEMENTS_OF_SUBMISSION, submission_id)]
