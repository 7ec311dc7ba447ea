"""The aiohttp application: authorises each request, decodes its input, calls its handler and reports errors."""

import contextlib
import functools
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Counter

from fjudge.logs import log
from fjudge_gateway.auth import episode_tokens, tokens
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import database
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.idempotency import Key
from fjudge_gateway.gateway import Gateway
from fjudge_gateway.http import bodies, console, decoding, parameters, responses, statuses
from fjudge_gateway.http.adapters import frontiercs, frontiercs2, frontieror, harbor, ors
from fjudge_gateway.http.adapters.mcp import routes as mcp
from fjudge_gateway.http.openapi import document, viewer
from fjudge_gateway.http.routes import (
    challenge,
    episodes,
    leaderboards,
    operating,
    problems,
    reports,
    runs,
    submissions,
)
from fjudge_gateway.http.routing import Access, Call, Route
from fjudge_gateway.http.site import serving as site
from fjudge_gateway.http.site import visitors
from fjudge_gateway.operating import actions
from fjudge_gateway.refusal import Forbidden
from fjudge_gateway.streaming.scratch import Scratch

API = [
    *submissions.routes,
    *problems.routes,
    *challenge.routes,
    *runs.routes,
    *episodes.routes,
    *leaderboards.routes,
    *reports.routes,
    *operating.routes,
]
ADAPTERS = [*frontiercs.routes, *harbor.routes, *frontieror.routes, *frontiercs2.routes, *ors.routes, *mcp.routes]
_REQUESTS = Counter("fjudge_http_requests", "Requests that this gateway has answered", ["method", "route", "status"])


def make_app(gateway: Gateway) -> web.Application:
    """Return the application that serves the API, its OpenAPI document, the adapters, the console and the site."""
    app = web.Application(middlewares=[_finish_response])
    site.set_up(app)
    for route in (*API, document.route_for(API), *viewer.routes, *ADAPTERS, *console.routes, *site.ROUTES):
        app.router.add_route(route.method, route.path, functools.partial(_serve, gateway, route))
    return app


async def _serve(gateway: Gateway, route: Route, request: web.Request) -> web.StreamResponse:
    """Authorise a request, decode its parameters and body, call the route's handler, and send what it returns."""
    secret = parameters.token_secret(request)
    caller = await _authorise(gateway, route, request, secret)
    for name, value in request.match_info.items():
        decoding.decode_label(value, name)  # refuses an invalid path parameter
    arguments: dict[str, object] = {}
    if route.query_type:
        arguments["query"] = parameters.read_query(request, route.query_type)
    key_text = parameters.idempotency_key(request) if route.idempotent else None
    key = Key(caller.id, key_text, secret or "")
    if route.body_type:
        limit_values = route.access != Access.OPERATOR
        arguments["body"] = await bodies.read_json(
            request, route.max_body_bytes, route.body_type, limit_values=limit_values
        )

    call = Call(gateway, request, caller, key, Scratch())
    try:
        if caller.operator and route.is_logged:
            async with _logged_as_action(gateway.pool, caller, route, request, arguments.get("body")):
                result = await route.handler(call=call, **arguments)
        else:
            result = await route.handler(call=call, **arguments)
    finally:
        await call.scratch.aclose()
    if isinstance(result, web.StreamResponse):
        return result
    return await responses.send_json(request, result, route.status)


async def _authorise(gateway: Gateway, route: Route, request: web.Request, secret: str | None) -> Caller:
    """Return the caller whose token has this secret. Refuse the request unless the route admits that caller."""
    access = route.access
    if access in (Access.VISITOR, Access.SIGNED_IN):
        return await visitors.identify(gateway.pool, request, must_sign_in=access == Access.SIGNED_IN)
    if access == Access.ANYONE or (access == Access.TOKEN_IF_ANY and not secret):
        return tokens.ANONYMOUS
    if route.long_poll:
        caller = await gateway.known_callers.authenticate(secret)
    elif access == Access.TOKEN_OR_EPISODE:
        episode_id = decoding.decode_label(request.match_info["id"], "id")
        caller = await episode_tokens.authenticate(gateway.pool, secret, episode_id)
    else:
        caller = await tokens.authenticate(gateway.pool, secret)
    if access == Access.OPERATOR and not caller.operator:
        raise Forbidden("this needs an operator's token")
    if caller.run and access not in (Access.RUN, Access.TOKEN_OR_RUN):
        raise Forbidden("a run's token gives access only to its own run and task")
    if access == Access.RUN and not caller.run:
        raise Forbidden("this needs a run's token; get one with `fjudge runs start`")
    return caller


@contextlib.asynccontextmanager
async def _logged_as_action(
    pool: Pool, caller: Caller, route: Route, request: web.Request, body: object
) -> AsyncIterator[None]:
    """Add an operator's request to the log of actions before it is carried out, and add its status afterwards."""
    path = request.path
    action_number = await actions.add(pool, caller, route.method, path, [*request.match_info.values()], body)
    status = route.status
    try:
        yield
    except Exception as error:
        status = statuses.status_of(error)
        raise
    finally:
        log.info("operator acted", token=caller.id, method=route.method, path=path, status=status)
        with contextlib.suppress(*database.UNAVAILABLE):
            await actions.set_status(pool, action_number, status)


@web.middleware
async def _finish_response(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn an exception into an error document or a page, count the request, and add a header that all need."""
    try:
        response = await handler(request)
    except Exception as error:
        failure = statuses.explain(request, error)
        if site.answers_with_a_page(request):
            response = site.error_page(request, failure)
        elif mcp.serves(request):
            response = mcp.failure_response(failure)
        else:
            response = failure.response(with_error_field=request.path.startswith(frontieror.PREFIX))
    _count_request(request, response.status)
    if not response.prepared:
        response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def _count_request(request: web.Request, status: int) -> None:
    """Count a request in the metrics. Unrouted requests share empty labels, so that clients cannot add label values."""
    resource = request.match_info.route.resource
    if resource:
        _counter(request.method, resource.canonical, status).inc()
    else:
        _counter("", "", status).inc()


@functools.cache
def _counter(method: str, route: str, status: int) -> Counter:
    return _REQUESTS.labels(method, route, status)
