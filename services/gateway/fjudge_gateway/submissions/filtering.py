"""Finds a page of the submissions that pass a listing's filters, without reading the whole history.

There are two ways to find them. Walking back through an index that is in the listing's order is fast if matches are
common in it. Reading all that one filter's index holds is fast if that is little. A cached plan cannot know which is
so, and `page` therefore tries both with a growing budget of rows. It costs about as much as the cheaper of the two.

A filter's text is first turned into the exact values that it stands for, since only those are indexed.
"""

import functools
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import text

from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import compose, fetch, paging
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.paging import RowPage
from fjudge_gateway.scheduler import jobs
from fjudge_gateway.submissions import filter_values
from fjudge_gateway.submissions.queries import SubmissionQuery

_FIRST_BUDGET = 2000
_BUDGET_GROWTH = 4
_COLUMNS = "id, number, owner, problem, model, group_id"
# This limits nothing. It keeps the planner from merging a subquery with its parent, and makes it prefer a plan that
# yields its first rows early to one that sorts them all.
_FENCE = "LIMIT (SELECT CAST(NULL AS bigint))"
# Every filter, as a test of the submission `s`. No index can serve it in this form; a `_Source` picks the index.
_PASSES = f"""
    (s.owner = ANY(:owners) OR :owners IS NULL) AND (s.problem = ANY(:problems) OR :problems IS NULL)
    AND (s.model = ANY(:models) OR :models IS NULL) AND (s.group_id = :group OR :group IS NULL)
    AND (starts_with(s.id, :id_start) OR starts_with(s.group_id, :group_start) OR :id_start IS NULL)
    AND (CAST(:batches AS text[]) IS NULL
         OR (SELECT kind = 'batch' AND name = ANY(:batches) FROM groups WHERE id = s.group_id))
    AND (SELECT (state = :state OR :state IS NULL) AND (verdict = :verdict OR :verdict IS NULL)
                AND (problem_fault = :problem_fault OR :problem_fault IS NULL)
                AND (CAST(:queue AS text) IS NULL OR finished_at IS NULL AND EXISTS (
                        SELECT FROM {jobs.STEPS_WITH_JOBS}
                        WHERE evaluation = e.id AND j.queue = :queue AND j.state IN ('waiting', 'sent') OFFSET 0))
         FROM evaluations e WHERE submission = s.id AND official)"""


class ListedRow(Struct, frozen=True):
    id: str
    number: int


class _Count(Struct, frozen=True):
    rows: int
    last: int | None  # the lowest submission number among them, if the source is in order


@dataclass(frozen=True)
class _Source:
    """The submissions that one index yields. They include all that pass the filter which the source is for."""

    count: compose.Template  # a `_Count` of its first `budget` rows
    page: compose.Template  # its newest rows that pass every filter, with numbers from `last` to just below `before`
    sorts: bool = False  # `page` reads all of that range, however few rows it returns


def _page_of(submissions: str, order: str = "number DESC") -> compose.Template:
    page = f"SELECT id, number FROM ({submissions} {_FENCE}) s WHERE {_PASSES} ORDER BY {order} LIMIT :limit"
    return compose.Template(text(page))


def _source(counted: str, submissions: str, order: str = "number DESC") -> _Source:
    count = f"SELECT count(*) AS rows, min(number) AS last FROM ({counted} LIMIT :budget) counted"
    return _Source(compose.Template(text(count)), _page_of(submissions, order))


def _in_order(condition: str, order: str, lower_bound: str) -> _Source:
    return _source(
        f"SELECT number FROM submissions WHERE {condition} ORDER BY {order}",
        f"SELECT {_COLUMNS} FROM submissions WHERE {condition} AND {lower_bound} ORDER BY {order}",
        order,
    )


def _by_column(column: str, parameter: str) -> _Source:
    """Return the source for an index on (`column`, number). With `=`, the planner could use the primary key instead."""
    return _in_order(
        f"({column}, number) < (:{parameter}, :before) AND {column} >= :{parameter}",
        f"{column} DESC, number DESC",
        f"({column}, number) >= (:{parameter}, :last)",
    )


def _by_any_of(column: str, parameter: str) -> _Source:
    """Like `_by_column`, for a list of values, which share the budget.

    Its rows are known to be complete as far back as the newest point at which a value's share ran out.
    """
    values = f"unnest(CAST(:{parameter} AS text[])) wanted"
    share = f"(CAST(:budget AS bigint) - 1) / cardinality(CAST(:{parameter} AS text[])) + 1"
    of_value = f"submissions WHERE ({column}, number) < (wanted, :before) AND {column} >= wanted"
    order = f"ORDER BY {column} DESC, number DESC"
    count = f"""
        SELECT CASE WHEN bool_or(ran_out) THEN :budget ELSE CAST(sum(rows) AS bigint) END AS rows,
               max(last) FILTER (WHERE ran_out) AS last
        FROM {values}, LATERAL (SELECT count(*) AS rows, min(number) AS last, count(*) = {share} AS ran_out
                                FROM (SELECT number FROM {of_value} {order} LIMIT {share}) counted) shares"""
    in_range = f"SELECT {_COLUMNS} FROM {of_value} AND ({column}, number) >= (wanted, :last) {order} {_FENCE}"
    merged = f"SELECT {_COLUMNS} FROM {values}, LATERAL ({in_range}) s ORDER BY number DESC"
    return _Source(compose.Template(text(count)), _page_of(merged), sorts=True)


def _by_result(condition: str) -> _Source:
    """Return the source for an index of `evaluations` that ends in `submission_number`, and that `condition` picks."""
    found = f"SELECT submission_number AS number FROM evaluations WHERE {condition} AND submission_number < :before"
    return _source(
        f"{found} ORDER BY number DESC",
        f"""SELECT id, found.number, owner, problem, model, group_id
            FROM ({found} AND submission_number >= :last ORDER BY number DESC {_FENCE}) found,
            LATERAL (SELECT {_COLUMNS} FROM submissions WHERE number = found.number {_FENCE}) s
            ORDER BY found.number DESC""",
    )


def _unordered(counted: str, outer: str, link: str) -> _Source:
    """Return the source that looks up the submissions of each row of `outer`, by the condition `link`."""
    return _source(
        f"SELECT CAST(NULL AS bigint) AS number FROM {counted}",
        f"""SELECT {_COLUMNS} FROM ({outer}) found, LATERAL (SELECT {_COLUMNS} FROM submissions WHERE {link} {_FENCE}) s
            WHERE number < :before ORDER BY number DESC""",
    )


@functools.cache
def _by_evaluation(condition: str) -> _Source:
    """Return the source for a partial index of `evaluations`, whose predicate `condition` must imply."""
    found = f"evaluations WHERE official AND {condition}"
    return _unordered(found, f"SELECT submission FROM {found}", "id = found.submission")


_ALL = _in_order("number < :before", "number DESC", "number >= :last")
_BY_GROUP = _by_column("group_id", "group")
# For each column, the source for one value, and that for several.
_BY_COLUMN = {name: (_by_column(name, name), _by_any_of(name, f"{name}s")) for name in ("problem", "model", "owner")}
_BATCH_GROUPS = "SELECT id AS batch_group FROM groups WHERE kind = 'batch' AND name = ANY(:batches)"
_BY_BATCH = _unordered(
    f"({_BATCH_GROUPS}) found, LATERAL (SELECT FROM submissions WHERE group_id = batch_group {_FENCE}) s",
    _BATCH_GROUPS,
    "group_id = batch_group",
)
# After its prefix, an id is hexadecimal. Without ORDER BY, a bitmap scan would read the whole range before any row.
_WITH_ID = f"""
    (SELECT id AS submission FROM submissions WHERE id >= :id_start AND id < :id_start || 'z' ORDER BY id {_FENCE})
    UNION ALL
    (SELECT id FROM submissions WHERE group_id >= :group_start AND group_id < :group_start || 'z'
     AND NOT starts_with(id, :id_start) ORDER BY group_id {_FENCE})"""
_BY_ID = _unordered(f"({_WITH_ID}) found", _WITH_ID, "id = found.submission")
# Waiting and sent jobs have separate indexes.
_STEPS_IN_QUEUE = f"""
    (SELECT id FROM jobs WHERE state = 'waiting' AND queue = :queue
     UNION ALL SELECT id FROM jobs WHERE state = 'sent' AND queue = :queue) j,
    LATERAL (SELECT evaluation FROM steps WHERE job = j.id {_FENCE}) steps"""
_BY_QUEUE = _unordered(
    _STEPS_IN_QUEUE,
    f"SELECT DISTINCT (SELECT submission FROM evaluations WHERE id = evaluation) AS submission FROM {_STEPS_IN_QUEUE}",
    "id = found.submission",
)
_BY_VERDICT = _by_result("official AND verdict = :verdict")
_SCORED = _by_result("(official AND score IS NOT NULL) IS TRUE")
_UNSCORED = "finished_at IS NOT NULL AND score IS NULL"


async def page(pool: Pool, caller: Caller, query: SubmissionQuery) -> RowPage[ListedRow]:
    """Fetch a page of the submissions that the caller may see and that pass the query's filters."""
    exact = await _exact_values(pool, caller, query)
    if [] in exact.values():
        return RowPage([], [])
    values = asdict(query) | exact | _id_starts(query.id) | {"before": paging.number_cursor(query, paging.MAX_BIGINT)}
    in_order = [] if query.group is None else [_BY_GROUP]
    for column, (by_one, by_several) in _BY_COLUMN.items():
        if wanted := exact[f"{column}s"]:
            values[column] = wanted[0]
            in_order.append(by_one if len(wanted) == 1 else by_several)
    if query.verdict is not None:
        in_order.append(_BY_VERDICT)
    if query.state == "done":
        in_order.append(_SCORED)
    in_order = in_order or [_ALL]
    sources = in_order + _unordered_sources(caller, query)
    rows: list[ListedRow] = []

    async def read(source: _Source, last: int) -> None:
        bound = source.page.bind(**values | {"last": last, "limit": query.limit + 1 - len(rows)})
        rows.extend(await fetch.rows(pool, ListedRow, *bound))

    needs_budget = len(sources) > 1 or sources[0].sorts
    if not needs_budget:
        await read(sources[0], 0)
    budget = _FIRST_BUDGET
    while needs_budget and len(rows) <= query.limit:
        counts = {s: await fetch.row(pool, _Count, *s.count.bind(**values, budget=budget)) for s in sources}
        smallest = min(counts, key=lambda source: counts[source].rows)
        if counts[smallest].rows < budget:
            await read(smallest, 0)
            break
        walked = min(in_order, key=lambda source: counts[source].last or 0)  # the one that gets the furthest back
        last = counts[walked].last
        assert last
        await read(walked, last)
        values["before"] = last
        budget *= _BUDGET_GROWTH
    return RowPage(rows[: query.limit], [str(row.number) for row in rows])


async def _exact_values(pool: Pool, caller: Caller, query: SubmissionQuery) -> dict[str, list[str] | None]:
    """Return the values that each filter's text stands for, or None for a filter that is not set."""

    async def resolve(name: str, typed: str | None) -> list[str] | None:
        if typed is None:
            return None
        if query.match == "exact" and name != "token":
            return [typed]
        closest = await filter_values.matching(pool, name, typed, closest=True)
        return [each.value for each in closest if query.match == "closest" or typed in (each.value, each.label)]

    return {
        "owners": await resolve("token", query.token) if caller.operator else [caller.id],
        "problems": await resolve("problem", query.problem),
        "models": await resolve("model", query.model),
        "batches": await resolve("batch", query.batch),
    }


def _id_starts(typed: str | None) -> dict[str, str | None]:
    """Return how a submission's id, or else its group's, must start. The typed text may leave out the prefix."""
    start = typed and typed.lower()
    if start is None or "_" in start:
        return {"id_start": start, "group_start": start}
    return {"id_start": f"sub_{start}", "group_start": f"grp_{start}"}


def _unordered_sources(caller: Caller, query: SubmissionQuery) -> list[_Source]:
    """Return the sources for the other filters on groups and evaluations. `problem_fault=false` gets none."""
    conditions = []
    if query.state in ("queued", "running"):
        # An open official evaluation has its submission's owner, except in a run, whose token cannot list submissions.
        conditions.append("finished_at IS NULL AND state = :state" + ("" if caller.operator else " AND owner = :owner"))
    if query.state == "error":
        conditions.append(f"{_UNSCORED} AND cancelled_by IS NULL")
    if query.state == "cancelled":
        conditions.append(f"{_UNSCORED} AND cancelled_by IS NOT NULL")
    if query.problem_fault:
        conditions.append("problem_fault")
    others = {_BY_BATCH: query.batch, _BY_ID: query.id, _BY_QUEUE: query.queue}
    return [*map(_by_evaluation, conditions), *(source for source, value in others.items() if value is not None)]
