"""Routes for leaderboards and rejudging."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Iterable

from aiohttp import web

from fjudge import api
from fjudge.reports import exports
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.http import responses
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.leaderboards import models
from fjudge_gateway.refusal import Conflict, Invalid, NotFound

routes = Routes()

_operator_route = functools.partial(routes.add, access=Access.OPERATOR)
_REJUDGE = "/api/v1/rejudges/{id}"


@_operator_route("GET", "/api/v1/leaderboards/models")
async def get_leaderboard(call: Call, query: models.BoardQuery) -> api.Leaderboard:
    """Get the scores, pass rates and Elo rating of each combination of model, harness and owner."""
    return await models.by_model(call.gateway.pool, query)


@_operator_route("GET", "/api/v1/leaderboards/models/{format}", raw_response="*/*")
async def export_leaderboard(call: Call, query: models.BoardQuery) -> web.StreamResponse:
    """Download the models' leaderboard as a table (`csv` or `md`) or as a chart (`svg`)."""
    if call.path("format") not in exports.FORMATS:
        raise NotFound(f"expected one of {', '.join(exports.FORMATS)}", field="format")
    render, media_type = exports.FORMATS[call.path("format")]
    board = await models.by_model(call.gateway.pool, query)

    async def pieces() -> AsyncGenerator[bytes]:
        if render is exports.as_csv:
            texts: Iterable[str] = exports.csv_lines(board)
        else:
            texts = [await asyncio.to_thread(render, board)]
        for text in texts:
            yield text.encode()
            await asyncio.sleep(0)  # let other requests run

    return await responses.send_stream(call.request, pieces(), {"Content-Type": f"{media_type}; charset=utf-8"})


@_operator_route(
    "POST",
    "/api/v1/rejudges",
    status=202,
    idempotent=True,
    refuses={
        "No submission matches that has ended and still has its files.": NotFound(
            "no submission matches; only those that have ended and still have their files can be rejudged"
        ),
        "The request gives no field.": Invalid("give a problem, a version or a verdict"),
    },
)
async def start_rejudge(call: Call, body: api.NewRejudge) -> api.Rejudge:
    """Judge submissions again on their problems' current versions. No official result changes yet."""
    return await call.gateway.rejudges.start(call.caller, body, call.key)


@_operator_route("GET", "/api/v1/rejudges")
async def list_rejudges(call: Call, query: PageQuery) -> api.Page[api.Rejudge]:
    """List the rejudges, newest first."""
    return await call.gateway.rejudges.listing(query)


@_operator_route("GET", _REJUDGE)
async def get_rejudge(call: Call) -> api.Rejudge:
    """Get a rejudge's progress."""
    return await call.gateway.rejudges.get(call.path("id"))


@_operator_route("GET", f"{_REJUDGE}/changes")
async def list_changes(call: Call, query: PageQuery) -> api.Page[api.Change]:
    """List the results that came out differently in a rejudge."""
    return await call.gateway.rejudges.changes(call.path("id"), query)


@_operator_route(
    "POST",
    f"{_REJUDGE}/apply",
    refuses={
        "The rejudge is still judging, or was discarded.": Conflict("the rejudge cannot be applied: it is judging"),
        "A result has been replaced since the rejudge started.": Conflict(
            "3 of its submissions have had another result since; discard it"
        ),
    },
)
async def apply_rejudge(call: Call) -> api.Rejudge:
    """Make a rejudge's scores official. The old results stay in each submission's history."""
    return await call.gateway.rejudges.apply(call.path("id"))


@_operator_route(
    "POST",
    f"{_REJUDGE}/discard",
    refuses={"The rejudge has been applied.": Conflict("the rejudge cannot be discarded: it is applied")},
)
async def discard_rejudge(call: Call) -> api.Rejudge:
    """Stop a rejudge, and leave every official result unchanged."""
    return await call.gateway.rejudges.discard(call.path("id"))


@_operator_route("GET", "/api/v1/submissions/{id}/history")
async def get_history(call: Call) -> api.Page[api.Judgement]:
    """List all of a submission's results, oldest first."""
    return api.Page(await call.gateway.rejudges.history(call.path("id")))
