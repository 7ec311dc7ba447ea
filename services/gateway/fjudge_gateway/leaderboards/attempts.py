"""Selects the attempts for a leaderboard of models."""

from collections.abc import Collection
from typing import Annotated

from msgspec import Struct
from sqlalchemy import all_, case, column, func, literal, select, text

from fjudge import api
from fjudge.api.basics import doc
from fjudge.kinds.registry import KINDS
from fjudge.records import Verdict
from fjudge_gateway.db import compose, fetch, tables
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.paging import AnySelect
from fjudge_gateway.leaderboards.bundles import VersionRow
from fjudge_gateway.leaderboards.filters import Owner
from fjudge_gateway.problems.catalog import is_under
from fjudge_gateway.submissions.of_episodes import BEST_FIRST, INTERRUPTED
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
_UNFINISHED = "NULL, NULL, 'running', NULL, NULL, NULL, NULL, false, NULL"
_CANCELLED = "NULL, NULL, 'cancelled', NULL, NULL, NULL, NULL, false"
# An attempt's terms are its `api.Play` and, for an episode, its network, its number of evaluations and whether it
# lacked a GPU, as in `episode open 0 false`. An episode that was scored on unlike GPUs then has a line for each score's
# GPU. They share a column, because grouping attempts by each further column is costly.
_EPISODE_TERMS = """CASE WHEN ep.evaluations > 0 THEN 'episode_with_evaluations ' ELSE 'episode ' END
                    || ep.network || ' ' || ep.evaluations || ' ' || ep.lacks_gpu"""
_PLAY = "split_part(terms, ' ', 1)"
_NETWORK = "nullif(split_part(terms, ' ', 2), '')"
_EVALUATIONS = "coalesce(nullif(split_part(terms, ' ', 3), '')::integer, 0)"
_LACKS_GPU = "starts_with(split_part(terms, ' ', 4), 'true')"
_GPUS = "(string_to_array(terms, chr(10)))[2:]"
# The columns before `gpu`, for an episode `ep` that no submission stands for.
_UNSCORED_EPISODE = f"created_at, 0, model, harness, problem, version_id, owner, id, {_EPISODE_TERMS}"
# The submissions of the episodes with evaluations that have ended, each with its `place` in its episode. The last two
# keys of the partition let a board's filters apply before the sort.
_PLACED = f"""
    SELECT ep.created_at, s.number, ep.model, ep.harness, ep.problem, e.version_id, ep.owner, ep.id,
           {_EPISODE_TERMS} AS terms, e.gpu, verdict, score, score_unbounded,
           CASE WHEN score IS NOT NULL OR s.id = ep.submission THEN e.state ELSE 'error' END AS state,
           CASE WHEN s.id = ep.submission THEN cancelled_by END AS cancelled_by,
           bool_or(problem_fault OR {INTERRUPTED}) OVER own AS problem_fault, row_number() OVER own AS place,
           array_agg(e.gpu) FILTER (WHERE score IS NOT NULL) OVER own AS gpu_by_place,
           array_agg(e.gpu) FILTER (WHERE score IS NOT NULL AND e.gpu IS NOT NULL) OVER own AS gpus,
           max(score) FILTER (WHERE e.gpu IS NULL) OVER own AS score_off_gpu,
           max(score_unbounded) FILTER (WHERE e.gpu IS NULL) OVER own AS unbounded_off_gpu
    FROM episodes ep JOIN submissions s ON s.group_id = ep.id
    JOIN evaluations e ON e.submission_number = s.number AND official
    WHERE ep.model IS NOT NULL AND evaluations > 0 AND ep.state IN ('done', 'error')
    WINDOW own AS (PARTITION BY ep.number, ep.problem, ep.owner ORDER BY {BEST_FIRST}
                   ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"""
# Each such episode's best submission or, if it was scored on GPUs, its best on each. A score that took no GPU competes
# on all of them. `Scope` lets only one of an episode's rows count.
_BEST_ON_EACH_GPU = f"""
    SELECT created_at, number, model, harness, problem, version_id, owner, id,
           CASE WHEN gpu <> ANY(gpus) THEN terms || chr(10) || array_to_string(gpus, chr(10)) ELSE terms END,
           gpu, NULL, state, verdict,
           CASE place WHEN 1 THEN score ELSE greatest(score, score_off_gpu) END,
           CASE place WHEN 1 THEN score_unbounded ELSE greatest(score_unbounded, unbounded_off_gpu) END,
           NULL, problem_fault, cancelled_by
    FROM ({_PLACED}) placed
    WHERE place = CASE WHEN gpus IS NULL THEN 1 WHEN gpu IS NOT NULL THEN array_position(gpu_by_place, gpu) END"""
# An episode or a run is one attempt, dated from its start. It counts even if it submitted nothing, so that giving up
# cannot raise a mean score. In order, the parts select: submissions, apart from those of episodes with evaluations;
# such episodes that have ended, and that have evaluated something but not ended; episodes that gave up, were closed by
# an operator, or failed; and runs that had no final version, or were cancelled.
_ATTEMPTS = f"""
    SELECT coalesce(g.created_at, s.created_at) AS created_at, s.number, s.model, s.harness, s.problem, e.version_id,
           coalesce(g.owner, s.owner) AS owner_id, group_id, coalesce(g.terms, 'single') AS terms,
           gpu, attempt, state, verdict, score, score_unbounded,
           CASE WHEN {_KINDS_THAT_PASS_OR_FAIL} THEN (outcome ->> 'passed')::boolean END AS passed,
           problem_fault, cancelled_by
    FROM submissions s JOIN evaluations e ON e.submission_number = s.number AND official
    LEFT JOIN (SELECT id, kind, g.owner, g.created_at, evaluations,
                      CASE kind WHEN 'episode' THEN {_EPISODE_TERMS} WHEN 'run' THEN 'run' END AS terms
               FROM groups g LEFT JOIN episodes ep USING (id)) g ON g.id = group_id
    WHERE model IS NOT NULL AND CASE {_RANKED_SUITES} ELSE true END AND (g.evaluations > 0) IS NOT TRUE
      AND (g.kind IS DISTINCT FROM 'run' OR e.submission = (SELECT result FROM runs WHERE id = g.id))
  UNION ALL
    {_BEST_ON_EACH_GPU}
  UNION ALL
    SELECT {_UNSCORED_EPISODE}, {_UNFINISHED} FROM episodes ep
    WHERE model IS NOT NULL AND evaluations > 0 AND ended_at IS NULL AND (evaluated > 0 OR submission IS NOT NULL)
  UNION ALL
    SELECT {_UNSCORED_EPISODE}, {_GAVE_UP} FROM episodes ep
    WHERE model IS NOT NULL AND state = 'closed' AND opened AND NOT closed_by_operator
  UNION ALL
    SELECT {_UNSCORED_EPISODE}, {_CANCELLED}, 'operator' FROM episodes ep
    WHERE model IS NOT NULL AND state = 'closed' AND closed_by_operator
  UNION ALL
    SELECT {_UNSCORED_EPISODE}, {_FAILED} FROM episodes ep
    WHERE model IS NOT NULL AND state = 'error' AND submission IS NULL AND evaluated = 0
  UNION ALL
    SELECT r.created_at, 0, model, harness, problem, version_id, owner, id, 'run', {_GAVE_UP}
    FROM runs r JOIN groups USING (id) WHERE ending <> 'cancelled' AND result IS NULL
  UNION ALL
    SELECT r.created_at, 0, model, harness, problem, version_id, owner, id, 'run', {_CANCELLED}, cancelled_by
    FROM runs r JOIN groups USING (id) WHERE ending = 'cancelled'"""
_ATTEMPT_COLUMNS = """
    created_at number model harness problem version_id owner_id group_id terms gpu attempt state verdict score
    score_unbounded passed problem_fault cancelled_by"""
_attempts = text(_ATTEMPTS).columns(*map(column, _ATTEMPT_COLUMNS.split())).subquery("a")
# A row for each attempt would cost several times what the figures do. So attempts that are alike share a row, and the
# fields in which they differ are packed into its bytes, as `PACKED`. Each call of a `send` function is costly, so the
# version's id and the attempt's number share one.
_PACK = """string_agg(timestamptz_send(created_at) || int8send(number)
                      || int8send((version_id << 32) + coalesce(attempt, 4294967295))
                      || float8send(coalesce(score, 0)) || float8send(coalesce(score_unbounded, 0)), '')"""
_VERSIONS_IN_A_BUNDLE = 50
_VERSIONS = """
    SELECT id, problem, version, CASE WHEN in_process THEN 'in_process' END AS isolation
    FROM problem_versions WHERE id = ANY($1)"""


class AttemptFilter(Struct, frozen=True, forbid_unknown_fields=True):
    problem: Annotated[
        api.Label | None, doc("Count only this problem, or those under a prefix such as `research/llm_sql`.")
    ] = None
    batch: Annotated[api.Label | None, doc("Count only the batch that has this name.")] = None
    owner: Owner = None
    network: Annotated[api.NetworkAccess | None, doc("Count only the episodes that had this network access.")] = None


async def versions(pool: Pool, ids: Collection[int]) -> list[VersionRow]:
    return await fetch.rows(pool, VersionRow, _VERSIONS, list(ids))


def select_bundles(query: AttemptFilter, merged: set[str]) -> AnySelect:
    """Select the `Bundle`s that pass the query's filters, one player after another."""
    tokens = tables.tokens
    groups = _group_attempts(query).subquery("alike")
    group = groups.c
    return (
        select(
            *group["model", "harness", "owner_id", "state", "verdict", "passed", "problem_fault"],
            *group["cancelled_by", "gpu", "packed"],
            compose.raw(_PLAY).label("play"),
            compose.raw(_NETWORK).label("network"),
            compose.raw(_EVALUATIONS).label("evaluations"),
            compose.raw(_LACKS_GPU).label("lacks_gpu"),
            compose.raw(_GPUS).label("gpus"),
            tokens.c.name.label("owner"),
        )
        .join_from(groups, tokens, tokens.c.id == group.owner_id)
        .order_by(
            group.model.collate("C"),
            func.coalesce(group.harness, "").collate("C"),
            case((group.owner_id != all_(literal(list(merged))), group.owner_id)),  # null for merged owners
            compose.raw(_NETWORK),
            compose.raw(_EVALUATIONS),
        )
    )


def _group_attempts(query: AttemptFilter) -> AnySelect:
    attempt = _attempts.c
    shared = [
        *attempt["model", "harness", "owner_id", "state", "passed", "problem_fault"],
        *attempt["cancelled_by", "gpu", "terms"],
        # No other verdict changes a figure.
        compose.raw(f"CASE WHEN verdict = '{Verdict.NOT_GENERATED}' THEN verdict END").label("verdict"),
    ]
    statement = select(*shared, compose.raw(_PACK).label("packed"))
    statement = statement.group_by(*shared, compose.raw(f"version_id / {_VERSIONS_IN_A_BUNDLE}"))
    if query.problem:
        statement = statement.where(is_under(attempt.problem, query.problem))
    if query.owner:
        statement = statement.where(attempt.owner_id == query.owner)
    if query.network:
        statement = statement.where(compose.raw(_NETWORK) == query.network)
    if query.batch:
        # IS TRUE makes PostgreSQL use a hash lookup. Planned as a join, this could scan all attempts for each group.
        statement = statement.where(attempt.group_id.in_(groups_of_batch(query.batch)).is_(True))
    return statement
