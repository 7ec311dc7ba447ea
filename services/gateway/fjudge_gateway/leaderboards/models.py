"""The leaderboard of models, its heat map and its comparisons. `fjudge.reports` computes them from the attempts."""

import asyncio
import tempfile
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from fjudge import api
from fjudge.api.basics import doc
from fjudge.kinds.registry import KINDS
from fjudge.reports import by_problem
from fjudge.reports.checks import FindingsByVersion
from fjudge.reports.gpus import UnknownGpu
from fjudge.reports.scope import ALL, Census, Options, Scope
from fjudge_gateway.db import compose, fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.leaderboards import attempts
from fjudge_gateway.leaderboards.bundles import Bundle, Spool, VersionRow
from fjudge_gateway.leaderboards.filters import (
    AllProblems,
    Gpu,
    Merge,
    check_row_count,
    findings_of,
    merged_owners,
    refusing,
)
from fjudge_gateway.refusal import Invalid

if TYPE_CHECKING:
    from fjudge.reports.leaderboard import Ranking

_SPOOL_BYTES = 1 << 20  # more attempts than fit in this wait in a temporary file

_Figure = Annotated[api.Figure, doc("The field of a row to show for each problem.")]


class BoardQuery(attempts.AttemptFilter, frozen=True):
    convention: Annotated[
        api.Convention,
        doc("`by_model` counts a missing attempt or problem as 0. `avg_scores` leaves it out, and averages variants."),
    ] = "by_model"
    merge: Merge = ""
    isolation: Annotated[
        api.Isolation, doc("`in_process` ranks only the research attempts that ran in their evaluator's process.")
    ] = "isolated"
    gpu: Gpu = ""
    k: Annotated[
        int, Meta(ge=1, le=api.MAX_K), doc("The number of attempts in `avg_at_k`, `score_at_k` and `pass_at_k`.")
    ] = 5
    kind: Annotated[
        api.Label | None,
        doc(f"The kind of problem to rank ({', '.join(KINDS)}), or `all`. By default, the one with most attempts."),
    ] = None
    play: Annotated[
        Literal[api.Play, "all"] | None,
        doc("The way of playing to rank, or `all`. By default, the one with most attempts."),
    ] = None
    all_problems: AllProblems = False


class HeatMapQuery(BoardQuery, frozen=True):
    figure: _Figure = "score_at_1"


class ComparisonQuery(BoardQuery, frozen=True, kw_only=True):
    first: Annotated[api.Label, doc("A row's `id`, or its model if no other row has the same.")]
    second: Annotated[api.Label, doc("The row to compare it with, named in the same way.")]
    figure: _Figure = "score_at_1"


async def by_model(pool: Pool, query: BoardQuery) -> api.Leaderboard:
    return (await _rank(pool, query)).board


async def heat_map(pool: Pool, query: HeatMapQuery) -> api.HeatMap:
    ranking = await _rank(pool, query)
    with refusing(by_problem.TooManyCells, None):
        return await asyncio.to_thread(by_problem.heat_map, ranking, query.figure)


async def comparison(pool: Pool, query: ComparisonQuery) -> api.Comparison:
    ranking = await _rank(pool, query)
    with refusing(by_problem.UnknownRow, "first"):
        first = by_problem.find_row(ranking.board.items, query.first)
    with refusing(by_problem.UnknownRow, "second"):
        second = by_problem.find_row(ranking.board.items, query.second)
    if first.id == second.id:
        raise Invalid("name two different rows", field="second")
    return await asyncio.to_thread(by_problem.compare, ranking, first, second, query.figure)


async def _rank(pool: Pool, query: BoardQuery) -> "Ranking":
    if query.kind not in (None, ALL, *KINDS):
        raise Invalid(f"expected one of {', '.join([*KINDS, ALL])}", field="kind")
    merged = await merged_owners(pool, query.merge)
    chosen = ("convention", "k", "kind", "play", "isolation", "gpu", "all_problems")
    options = Options(merged=merged, **{name: getattr(query, name) for name in chosen})
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as file:
        spool = Spool(file)
        selected = compose.to_sql(attempts.select_bundles(query, merged))
        await fetch.scan(pool, Bundle, *selected, batch_size=4, consume=spool.add)
        versions = await attempts.versions(pool, spool.version_ids)
        findings = await findings_of(pool, [(each.problem, each.version) for each in versions])
        with refusing(UnknownGpu, "gpu"):
            return await asyncio.to_thread(_compute, spool, versions, options, findings)


def _compute(spool: Spool, versions: list[VersionRow], options: Options, findings: FindingsByVersion) -> "Ranking":
    # These import NumPy, which is slow to load and which most gateways never need.
    from fjudge.reports.leaderboard import Ranking
    from fjudge.reports.tally import Tally

    census = Census(options)
    census.add(spool.groups(versions, options.merged))
    return Ranking(Tally(spool.groups(versions, options.merged), Scope(census, findings), on_row=check_row_count))
