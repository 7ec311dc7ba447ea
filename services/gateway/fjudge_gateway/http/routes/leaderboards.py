"""Routes for leaderboards, heat maps and comparisons, and for their exports."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable

from aiohttp import web

from fjudge import api
from fjudge.reports import exports
from fjudge_gateway.db.database import Pool
from fjudge_gateway.http import responses
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.leaderboards import models, runs
from fjudge_gateway.refusal import Invalid, NotFound

routes = Routes()

_REFUSES = {
    "`merge` names a token that does not exist.": NotFound("there is no token with the id 'tok_0'", field="merge"),
    "There are too many rows, or cells in a heat map.": Invalid(
        "a board has at most 2000 rows; narrow it with a filter, or merge owners"
    ),
}
_COMPARISON_REFUSES = {
    **_REFUSES,
    "`first` or `second` names no row or several, or both name the same.": Invalid(
        "name two different rows", field="second"
    ),
}
_RUNS_REFUSES = {
    **_REFUSES,
    "`tasks` names a task that does not exist.": NotFound("there is no paper task 'paper/x'", field="tasks"),
    "Both `problem` and `tasks` are given.": Invalid("give either problem or tasks", field="tasks"),
}
_route = functools.partial(routes.add, "GET", access=Access.OPERATOR, refuses=_REFUSES)
_export_route = functools.partial(_route, raw_response="*/*")


@_route("/api/v1/leaderboards/models")
async def get_leaderboard(call: Call, query: models.BoardQuery) -> api.Leaderboard:
    """Get the scores, pass rates and Elo rating of each combination of model, harness and owner."""
    return await models.by_model(call.gateway.pool, query)


@_export_route("/api/v1/leaderboards/models/{format}")
async def export_leaderboard(call: Call, query: models.BoardQuery) -> web.StreamResponse:
    """Download the models' leaderboard as a table (`csv`, `md` or `tex`) or as a chart (`svg`)."""
    return await _export(call, api.Leaderboard, models.by_model, query)


@_route("/api/v1/leaderboards/heat-map")
async def get_heat_map(call: Call, query: models.HeatMapQuery) -> api.HeatMap:
    """Get one figure for each row of the models' leaderboard, on each problem."""
    return await models.heat_map(call.gateway.pool, query)


@_export_route("/api/v1/leaderboards/heat-map/{format}")
async def export_heat_map(call: Call, query: models.HeatMapQuery) -> web.StreamResponse:
    """Download a heat map as a table (`csv`) or as a chart (`svg`)."""
    return await _export(call, api.HeatMap, models.heat_map, query)


@_route("/api/v1/leaderboards/comparison", refuses=_COMPARISON_REFUSES)
async def get_comparison(call: Call, query: models.ComparisonQuery) -> api.Comparison:
    """Compare two rows of the models' leaderboard, problem by problem."""
    return await models.comparison(call.gateway.pool, query)


@_export_route("/api/v1/leaderboards/comparison/{format}", refuses=_COMPARISON_REFUSES)
async def export_comparison(call: Call, query: models.ComparisonQuery) -> web.StreamResponse:
    """Download a comparison as a table (`csv`, `md` or `tex`)."""
    return await _export(call, api.Comparison, models.comparison, query)


@_route("/api/v1/leaderboards/runs", refuses=_RUNS_REFUSES)
async def get_board(call: Call, query: runs.BoardQuery) -> api.Board:
    """Get the pass rate of each combination of model, harness and owner, averaged over tasks."""
    return await runs.board(call.gateway.pool, query)


@_export_route("/api/v1/leaderboards/runs/{format}", refuses=_RUNS_REFUSES)
async def export_board(call: Call, query: runs.BoardQuery) -> web.StreamResponse:
    """Download the leaderboard of runs as a table (`csv`, `md` or `tex`) or as a chart (`svg`)."""
    return await _export(call, api.Board, runs.board, query)


async def _export[Report, Query](
    call: Call, report_type: type[Report], compute: Callable[[Pool, Query], Awaitable[Report]], query: Query
) -> web.StreamResponse:
    writers, extension = exports.WRITERS[report_type], call.path("format")
    if extension not in writers:
        raise NotFound(f"expected one of {', '.join(writers)}", field="format")
    texts = await asyncio.to_thread(writers[extension], await compute(call.gateway.pool, query))

    async def pieces() -> AsyncGenerator[bytes]:
        for text in texts:
            yield text.encode()
            await asyncio.sleep(0)  # let other requests run

    content_type = f"{exports.MEDIA_TYPES[extension]}; charset=utf-8"
    return await responses.send_stream(call.request, pieces(), {"Content-Type": content_type})
