"""The MCP URL of an episode: checks each message, and carries out its method."""

from typing import Any

import msgspec
from aiohttp import web

from fjudge import api
from fjudge.workspaces import mcp_tools
from fjudge_gateway.episodes import deliveries
from fjudge_gateway.episodes.calls import IncomingCall
from fjudge_gateway.http import bodies, decoding
from fjudge_gateway.http.adapters.mcp import protocol, waiting
from fjudge_gateway.http.adapters.mcp.protocol import MODERN_VERSION, Id, Message, Params, ProtocolError
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.http.statuses import Failure
from fjudge_gateway.refusal import Invalid, Malformed

routes = Routes()

PATH = "/api/v1/episodes/{id}/mcp"
_CAPABILITIES: dict[str, Any] = {"tools": {}}
_CACHING = {"cacheScope": "private", "ttlMs": 0}


@routes.add("POST", PATH, access=Access.TOKEN_OR_EPISODE)
async def post_message(call: Call) -> web.StreamResponse:
    """Answer a request, or accept a notification. Either resets the episode's idle timeout."""
    await _admit(call)
    request_id = None
    try:
        message = await _read_message(call)
        request_id = None if message.id is msgspec.UNSET else message.id
        version = protocol.version_of(call.request, message)
        if request_id is None:
            await _take_notification(call, message)
            return web.Response(status=202)
        if message.method != "tools/call":
            return _result_response(request_id, version, await _answer(call, version, message.method))
        tool_call = await _tool_call_in(call, message.params or Params())
    except ProtocolError as error:
        return protocol.json_response(protocol.encode_error(request_id, error), error.status)
    progress_token = _as_id((message.params or Params()).meta.get("progressToken"))
    waiter = deliveries.Waiter(request_id)
    del message  # it holds the call's input, which can be large
    if isinstance(tool_call, IncomingCall):
        outcome = await call.gateway.episodes.add_or_join(call.caller, call.path("id"), tool_call, waiter)
    else:
        outcome = tool_call
    del tool_call  # and so does this
    if isinstance(outcome, api.ToolResult):
        return _result_response(request_id, version, mcp_tools.call_result(outcome))
    return await waiting.respond(
        call, waiting.Ticket(outcome.number, outcome.is_joined, waiter, version, progress_token)
    )


@routes.add("GET", PATH, access=Access.TOKEN_OR_EPISODE)
async def resume_stream(call: Call) -> web.StreamResponse:
    """Go on waiting for a tool call whose event stream has broken. The server has no other stream to offer."""
    await _admit(call)
    if not (event_id := call.request.headers.get("Last-Event-ID")):
        cause = "send messages with POST; GET only resumes a call, by its Last-Event-ID"
        return failure_response(Failure(405, cause, headers={"Allow": "POST"}))
    return await waiting.resume(call, event_id)


def serves(request: web.Request) -> bool:
    resource = request.match_info.route.resource
    return resource is not None and resource.canonical == PATH


def failure_response(failure: Failure) -> web.Response:
    """Return a failure as a JSON-RPC error, because clients show the text of no other kind of body."""
    code = protocol.INTERNAL_ERROR if failure.status >= 500 else protocol.INVALID_REQUEST
    error = ProtocolError(code, failure.document().detail)
    response = protocol.json_response(protocol.encode_error(None, error), failure.status)
    response.headers.update(failure.headers or {})
    return response


async def _admit(call: Call) -> None:
    protocol.check_origin(call.request)
    await call.gateway.episodes.ping(call.caller, call.path("id"), over_mcp=True)


async def _read_message(call: Call) -> Message:
    try:
        return await bodies.read_tool_call(call.request, call.gateway.settings, Message)
    except Malformed as refusal:
        raise ProtocolError(protocol.PARSE_ERROR, refusal.detail) from None
    except Invalid as refusal:
        cause = f"the body must be one JSON-RPC request or notification: {refusal.detail}"
        raise ProtocolError(protocol.INVALID_REQUEST, cause) from None


async def _take_notification(call: Call, message: Message) -> None:
    """Note a cancellation, whose call runs on. The client leaves that call's stream open, but ignores its result."""
    request_id = _as_id((message.params or Params()).request_id)
    if message.method == "notifications/cancelled" and request_id is not None:
        await deliveries.cancel(call.gateway.pool, call.path("id"), request_id)


async def _answer(call: Call, version: str, method: str) -> dict[str, Any]:
    """Return the result of any method but `tools/call`."""
    episodes, episode_id = call.gateway.episodes, call.path("id")
    is_modern = version == MODERN_VERSION
    if method == "tools/list":
        episode = await episodes.get(call.caller, episode_id)
        return mcp_tools.list_result(episode.tools) | (_CACHING if is_modern else {})
    if method == "ping" and not is_modern:
        return {}
    if method != ("server/discover" if is_modern else "initialize"):
        # Before the modern version, 404 told a client that its session had ended.
        cause = f"there is no method {method[:200]!r} in version {version}"
        raise ProtocolError(protocol.METHOD_NOT_FOUND, cause, status=404 if is_modern else 200)
    instructions = mcp_tools.instructions(await episodes.problem_of(episode_id))
    about = {"capabilities": _CAPABILITIES, "instructions": instructions}
    if is_modern:
        return about | _CACHING | {"supportedVersions": [MODERN_VERSION, *protocol.HANDSHAKE_VERSIONS]}
    return about | {"protocolVersion": version, "serverInfo": protocol.SERVER_INFO}


async def _tool_call_in(call: Call, params: Params) -> IncomingCall | api.ToolResult:
    """Return the call that the parameters describe, or its result if it is not one for the episode to store."""
    if not isinstance(params.name, str):
        raise ProtocolError(protocol.INVALID_PARAMS, "`name` must be the name of a tool", status=200)
    if params.name == mcp_tools.READ_PROBLEM.name:
        return mcp_tools.read_problem(await call.gateway.episodes.get(call.caller, call.path("id")))
    try:
        request = decoding.convert({"tool": params.name, "input": params.arguments or {}}, api.NewCall)
    except Invalid as refusal:  # the model wrote the invalid part, so tell the model
        return api.ToolResult(text=refusal.detail, is_error=True)
    return await IncomingCall.from_request(request)


def _result_response(request_id: Id, version: str, result: dict[str, Any]) -> web.Response:
    return protocol.json_response(protocol.encode_result(request_id, version, result))


def _as_id(value: object) -> Id | None:
    try:
        valid: Id = msgspec.convert(value, Id)
    except msgspec.ValidationError:
        return None
    return valid
