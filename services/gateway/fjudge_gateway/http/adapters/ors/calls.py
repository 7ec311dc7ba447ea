"""The route that calls a tool, and streams its result."""

import contextlib
import re
from typing import Any

from aiohttp import web
from msgspec import Struct

from fjudge import api
from fjudge.errors import TransientError
from fjudge_gateway.auth import tokens
from fjudge_gateway.db import database
from fjudge_gateway.episodes.calls import IncomingCall
from fjudge_gateway.http import bodies, decoding, parameters, responses
from fjudge_gateway.http.adapters.ors import environments, events, sessions
from fjudge_gateway.http.routing import Call, Routes
from fjudge_gateway.refusal import NotFound, Refusal, TooLarge

routes = Routes()

_KEEP_ALIVE_S = 10
_CALL_ID = re.compile(r"call_[0-9a-f]{24}")


class _CallRequest(Struct):
    name: str
    input: Any = None
    task_id: str | None = None


@environments.route(routes, "POST", "/call")
async def call_tool(call: Call) -> web.StreamResponse:
    """Call a tool in the session's episode, and send the result as server-sent events."""
    episode_id = await sessions.episode_to_play(call)
    try:
        tool_request, call_id = await _read_call(call)
    except Refusal as refusal:
        if not isinstance(refusal, TooLarge) and refusal.field not in ("tool", "input"):
            raise
        # The model wrote the invalid part, so tell the model. An HTTP error would make the client abandon the rollout.
        result = api.ToolResult(text=refusal.detail, refusal="input_validation")
        return web.Response(body=events.of_result(result), content_type=responses.EVENT_STREAM)
    stream = responses.new_event_stream()
    # After the stream has started, an outage can only end it. The client then reconnects.
    with contextlib.suppress(*database.UNAVAILABLE, TransientError):
        await stream.prepare(call.request)
        try:
            await _stream_tool_call(call, stream, episode_id, tool_request, call_id)
        except Refusal as refusal:
            await stream.write(events.event("error", refusal.detail))
    return stream


async def _stream_tool_call(
    call: Call, stream: web.StreamResponse, episode_id: str, tool_request: IncomingCall, call_id: str
) -> None:
    """Start or resume a tool call. Write its id, keep-alive comments while it runs, and then its result."""
    if not _CALL_ID.fullmatch(call_id):
        raise NotFound("this judge did not issue that task_id")
    # Send the id before the tool runs. A client that reconnects without it would run the tool a second time.
    await stream.write(events.event("task_id", call_id))
    while True:
        tool_call = await call.gateway.episodes.call(call.caller, episode_id, tool_request, call_id, _KEEP_ALIVE_S)
        result = tool_call.result
        del tool_call  # it holds the input, which can be large
        if result:
            break
        # This ends the stream if the token has been revoked.
        await tokens.authenticate(call.gateway.pool, parameters.token_secret(call.request))
        await stream.write(b": ping\n\n")
    await stream.write(events.of_result(result))


async def _read_call(call: Call) -> tuple[IncomingCall, str]:
    """Read a tool call from the body. Return it with its id, which is new unless the client is resuming a call."""
    body = await bodies.read_tool_call(call.request, call.gateway.settings, _CallRequest)
    tool_request = await IncomingCall.from_request(
        decoding.convert({"tool": body.name, "input": body.input or {}}, api.NewCall)
    )
    return tool_request, body.task_id or database.new_id("call")
