"""The leaderboard of models. This module selects the attempts, and `fjudge.reports` computes the figures."""

import asyncio
import operator
import struct
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import all_, case, column, func, literal, select, text

from fjudge import api
from fjudge.kinds.registry import KINDS
from fjudge.records import Verdict
from fjudge.reports import leaderboard
from fjudge.reports.attempts import Attempt
from fjudge.reports.gpus import GpuUse
from fjudge_gateway.db import compose, fetch, tables
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.paging import AnySelect
from fjudge_gateway.leaderboards.filters import Gpu, Names, check_row_count, choose_gpu, merged_owners
from fjudge_gateway.problems.catalog import is_under
from fjudge_gateway.submissions.queries import groups_of_batch

# The branches of a SQL CASE, for the kinds that count only one suite.
_RANKED_SUITES = " ".join(
    f"WHEN starts_with(problem, '{kind.name}/') THEN suite = '{kind.ranked_suite}'"
    for kind in KINDS.values()
    if kind.ranked_suite
)
_KINDS_THAT_PASS_OR_FAIL = " OR ".join(
    f"starts_with(problem, '{kind.name}/')" for kind in KINDS.values() if kind.has_pass_or_fail
)
# The columns from `gpu` onwards, for an attempt that has no submission. `_CANCELLED` leaves out `cancelled_by`.
_GAVE_UP = f"NULL, NULL, 'done', '{Verdict.NO_OUTPUT}', 0, 0, NULL, false, NULL"
_FAILED = "NULL, NULL, 'error', NULL, NULL, NULL, NULL, false, NULL"
_CANCELLED = "NULL, NULL, 'cancelled', NULL, NULL, NULL, NULL, false"
# An episode or a run is one attempt, dated from its start. It counts even if it submitted nothing, so that giving up
# cannot raise a mean score. In order, the parts select: submissions; episodes that gave up, were closed by an operator,
# or failed; and runs that had no final version, or were cancelled.
_ATTEMPTS = f"""
    SELECT coalesce(g.created_at, s.created_at) AS created_at, s.number, model, harness, problem, version_id,
           coalesce(g.owner, s.owner) AS owner_id, group_id, gpu, attempt, state, verdict, score, score_unbounded,
           CASE WHEN {_KINDS_THAT_PASS_OR_FAIL} THEN (outcome ->> 'passed')::boolean END AS passed,
           problem_fault, cancelled_by
    FROM submissions s JOIN evaluations e ON e.submission = s.id AND official LEFT JOIN groups g ON g.id = group_id
    WHERE model IS NOT NULL AND CASE {_RANKED_SUITES} ELSE true END
      AND (g.kind IS DISTINCT FROM 'run' OR s.id = (SELECT result FROM runs WHERE id = g.id))
  UNION ALL
    SELECT created_at, 0, model, harness, problem, version_id, owner, id, {_GAVE_UP}
    FROM episodes WHERE model IS NOT NULL AND state = 'closed' AND opened AND NOT closed_by_operator
  UNION ALL
    SELECT created_at, 0, model, harness, problem, version_id, owner, id, {_CANCELLED}, 'operator'
    FROM episodes WHERE model IS NOT NULL AND state = 'closed' AND closed_by_operator
  UNION ALL
    SELECT created_at, 0, model, harness, problem, version_id, owner, id, {_FAILED}
    FROM episodes WHERE model IS NOT NULL AND state = 'error' AND submission IS NULL
  UNION ALL
    SELECT r.created_at, 0, model, harness, problem, version_id, owner, id, {_GAVE_UP}
    FROM runs r JOIN groups USING (id) WHERE ending <> 'cancelled' AND result IS NULL
  UNION ALL
    SELECT r.created_at, 0, model, harness, problem, version_id, owner, id, {_CANCELLED}, cancelled_by
    FROM runs r JOIN groups USING (id) WHERE ending = 'cancelled'"""
_ATTEMPT_COLUMNS = """
    created_at number model harness problem version_id owner_id group_id gpu attempt state verdict score
    score_unbounded passed problem_fault cancelled_by"""
_attempts = text(_ATTEMPTS).columns(*map(column, _ATTEMPT_COLUMNS.split())).subquery("a")
# A row for each attempt would cost several times what the figures do. So attempts that are alike share a row, and the
# fields in which they differ are packed into its bytes: when it was made, the submission's number, the attempt's number
# or -1, and the two scores.
_PACK = """string_agg(timestamptz_send(created_at) || int8send(number) || int4send(coalesce(attempt, -1))
                      || float8send(coalesce(score, 0)) || float8send(coalesce(score_unbounded, 0)), '')"""
_PACKED = struct.Struct(">qqidd")
_FIRST_AND_LAST_GPU = """
    SELECT DISTINCT name FROM unnest((SELECT ARRAY[min(gpu), max(gpu)] FROM evaluations)) name WHERE name IS NOT NULL"""


class _AttemptGroup(Attempt, frozen=True, kw_only=True, gc=False):
    """Attempts that differ only in their times, numbers and scores."""

    packed: bytes


class _GpuGroup(Attempt, frozen=True, kw_only=True, gc=False):
    """One owner's attempts with one model and harness, at one problem, on one GPU."""

    gpu: str
    attempts: int


class BoardQuery(Struct, frozen=True, forbid_unknown_fields=True):
    problem: api.Label | None = None
    batch: api.Label | None = None
    owner: api.Label | None = None
    convention: api.Convention = "by_model"
    merge: Names = ""
    isolation: api.Isolation = "isolated"
    gpu: Gpu = ""


async def by_model(pool: Pool, query: BoardQuery) -> api.Leaderboard:
    """Compute the leaderboard of models over the attempts that match the query."""
    merged = await merged_owners(pool, query.merge)
    gpus = choose_gpu(await _gpu_use(pool, query, merged), query.gpu)
    tally = leaderboard.Tally(query.convention, merged, query.isolation, gpus)
    pending: list[_AttemptGroup] = []  # of one player and one problem id
    pending_variant = None

    def add_pending() -> None:
        tally.add(_unpack(pending))
        pending.clear()

    def add_groups(groups: list[_AttemptGroup]) -> None:
        nonlocal pending_variant
        for group in groups:
            if (variant := tally.variant_of(group)) != pending_variant:
                add_pending()
                pending_variant = variant
            pending.append(group)
        check_row_count(tally.players)

    selected = compose.to_sql(_select_groups(query, merged))
    await fetch.scan(pool, _AttemptGroup, *selected, batch_size=250, consume=add_groups)
    await asyncio.to_thread(add_pending)
    check_row_count(tally.players)
    return await asyncio.to_thread(tally.board, rated=tally.players <= leaderboard.MAX_RATED_ROWS)


async def _gpu_use(pool: Pool, query: BoardQuery, merged: set[str]) -> GpuUse:
    """Count the attempts on each GPU, unless the judge has used at most one, so that there is nothing to choose."""
    use = GpuUse()
    names = await fetch.values(pool, str, _FIRST_AND_LAST_GPU)
    if len(names) < 2 and not query.gpu:
        use.results.update(names)
        return use

    def add_groups(groups: list[_GpuGroup]) -> None:
        for group in groups:
            use.add(leaderboard.player_of(group, merged), group.problem, group.gpu, group.attempts)

    attempt = _attempts.c
    versions = tables.problem_versions
    shared = attempt["model", "harness", "owner_id", "problem", "gpu"]
    statement = (
        select(*shared, compose.raw("''").label("problem_version"), func.count().label("attempts"))
        .join_from(_attempts, versions, versions.c.id == attempt.version_id)
        .where(attempt.gpu.is_not(None), versions.c.in_process == literal(query.isolation == "in_process"))
        .group_by(*shared)
    )
    await fetch.scan(pool, _GpuGroup, *compose.to_sql(_filtered(statement, query)), batch_size=1000, consume=add_groups)
    return use


def _select_groups(query: BoardQuery, merged: set[str]) -> AnySelect:
    """Select the `_AttemptGroup`s that pass the query's filters, in the order in which a `Tally` needs them."""
    versions = tables.problem_versions
    tokens = tables.tokens
    groups = _group_attempts(query).subquery("alike")
    group = groups.c
    return (
        select(
            *group["model", "harness", "owner_id", "state", "verdict", "passed", "problem_fault"],
            *group["cancelled_by", "gpu", "packed"],
            versions.c.problem,
            versions.c.version.label("problem_version"),
            tokens.c.name.label("owner"),
            case((versions.c.in_process, "in_process")).label("isolation"),
        )
        .join_from(groups, versions, versions.c.id == group.version_id)
        .join(tokens, tokens.c.id == group.owner_id)
        .order_by(
            group.model.collate("C"),
            func.coalesce(group.harness, "").collate("C"),
            case((group.owner_id != all_(literal(list(merged))), group.owner_id)),  # null for merged owners
            func.replace(versions.c.problem, "/", " ").collate("C"),  # so that a task's variants are adjacent
        )
    )


def _group_attempts(query: BoardQuery) -> AnySelect:
    attempt = _attempts.c
    shared = [
        *attempt["model", "harness", "version_id", "owner_id", "state", "passed", "problem_fault"],
        *attempt["cancelled_by", "gpu"],
        # No other verdict changes a figure.
        compose.raw(f"CASE WHEN verdict = '{Verdict.NOT_GENERATED}' THEN verdict END").label("verdict"),
    ]
    return _filtered(select(*shared, compose.raw(_PACK).label("packed")).group_by(*shared), query)


def _filtered(statement: AnySelect, query: BoardQuery) -> AnySelect:
    """Restrict a selection of attempts to those that pass the query's filters."""
    attempt = _attempts.c
    if query.problem:
        statement = statement.where(is_under(attempt.problem, query.problem))
    if query.owner:
        statement = statement.where(attempt.owner_id == query.owner)
    if query.batch:
        # IS TRUE makes PostgreSQL use a hash lookup. Planned as a join, this could scan all attempts for each group.
        statement = statement.where(attempt.group_id.in_(groups_of_batch(query.batch)).is_(True))
    return statement


def _unpack(groups: Sequence[_AttemptGroup]) -> list[Attempt]:
    """Return the attempts of some groups, in the order of submission."""
    unpacked = [(fields, group) for group in groups for fields in _PACKED.iter_unpack(group.packed)]
    unpacked.sort(key=operator.itemgetter(0))
    return [
        replace(
            group,
            attempt=None if number < 0 else number,
            score=score if group.state == "done" else None,
            score_unbounded=score_unbounded,
        )
        for (_, _, number, score, score_unbounded), group in unpacked
    ]
