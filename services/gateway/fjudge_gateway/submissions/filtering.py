"""Finds a page of the submissions that pass a listing's filters, without reading the whole history.

There are two ways to find them. Walking back through an index that is in the listing's order is fast if matches are
common in it. Reading all that one filter's index holds is fast if that is little. A cached plan cannot know which is
so, and `page` therefore tries both with a growing budget of rows. It costs about as much as the cheaper of the two.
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
from fjudge_gateway.submissions.queries import SubmissionQuery

_FIRST_BUDGET = 2000
_BUDGET_GROWTH = 4
_COLUMNS = "id, number, owner, problem, model, group_id"
# This limits nothing. It keeps the planner from merging a subquery with its parent, and makes it prefer a plan that
# yields its first rows early to one that sorts them all.
_FENCE = "LIMIT (SELECT CAST(NULL AS bigint))"
# Every filter, as a test of the submission `s`. No index can serve it in this form; a `_Source` picks the index.
_PASSES = """
    (s.owner = :owner OR :owner IS NULL) AND (s.problem = :problem OR :problem IS NULL)
    AND (s.model = :model OR :model IS NULL) AND (s.group_id = :group OR :group IS NULL)
    AND (CAST(:batch AS text) IS NULL OR (SELECT kind = 'batch' AND name = :batch FROM groups WHERE id = s.group_id))
    AND (SELECT (state = :state OR :state IS NULL) AND (verdict = :verdict OR :verdict IS NULL)
                AND (problem_fault = :problem_fault OR :problem_fault IS NULL)
         FROM evaluations WHERE submission = s.id AND official)"""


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


def _source(counted: str, submissions: str, order: str = "number DESC") -> _Source:
    count = f"SELECT count(*) AS rows, min(number) AS last FROM ({counted} LIMIT :budget) counted"
    page = f"SELECT id, number FROM ({submissions} {_FENCE}) s WHERE {_PASSES} ORDER BY {order} LIMIT :limit"
    return _Source(compose.Template(text(count)), compose.Template(text(page)))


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
_BY_COLUMN = {
    parameter: _by_column(column, parameter)
    for parameter, column in {"group": "group_id", "problem": "problem", "model": "model", "owner": "owner"}.items()
}
_BATCH_GROUPS = "SELECT id AS batch_group FROM groups WHERE kind = 'batch' AND name = :batch"
_BY_BATCH = _unordered(
    f"({_BATCH_GROUPS}) found, LATERAL (SELECT FROM submissions WHERE group_id = batch_group {_FENCE}) s",
    _BATCH_GROUPS,
    "group_id = batch_group",
)
_BY_VERDICT = _by_result("official AND verdict = :verdict")
_SCORED = _by_result("(official AND score IS NOT NULL) IS TRUE")
_UNSCORED = "finished_at IS NOT NULL AND score IS NULL"


async def page(pool: Pool, caller: Caller, query: SubmissionQuery) -> RowPage[ListedRow]:
    """Fetch a page of the submissions that the caller may see and that pass the query's filters."""
    values = asdict(query) | {
        "owner": None if caller.operator else caller.id,
        "before": paging.number_cursor(query, paging.MAX_BIGINT),
    }
    in_order = [source for parameter, source in _BY_COLUMN.items() if values[parameter] is not None]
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

    if len(sources) == 1:
        await read(sources[0], 0)
    budget = _FIRST_BUDGET
    while len(sources) > 1 and len(rows) <= query.limit:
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
    return [*map(_by_evaluation, conditions), *([] if query.batch is None else [_BY_BATCH])]
