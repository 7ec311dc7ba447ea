"""Waits for a tool call's result, and sends it.

The call is stored before the wait begins, and runs to its end whatever becomes of the connection. Each event's id holds
all that is needed to go on waiting, so a client can resume a broken stream at any gateway.
"""

import asyncio
import base64
import contextlib
import math
import time
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from fjudge import api
from fjudge.errors import TransientError
from fjudge.workspaces import mcp_tools
from fjudge_gateway.auth import episode_tokens
from fjudge_gateway.db import database
from fjudge_gateway.episodes import deliveries
from fjudge_gateway.http import parameters, responses
from fjudge_gateway.http.adapters.mcp import protocol
from fjudge_gateway.http.adapters.mcp.protocol import Id
from fjudge_gateway.http.routing import Call
from fjudge_gateway.refusal import Malformed, Refusal, Unavailable

_KEEP_ALIVE_S = 10
_OUTAGES = (*database.UNAVAILABLE, TransientError)
_FIRST_VERSION_WITH_EMPTY_EVENTS = "2025-11-25"  # older clients report an event with no data as an error


class Ticket(Struct, frozen=True, array_like=True):
    """A request that waits for a stored call."""

    number: Annotated[int, Meta(ge=1, lt=1 << 31)]  # the call's
    is_joined: bool  # whether an earlier request made the call
    waiter: deliveries.Waiter
    version: str
    progress_token: Id | None
    started_at: float = msgspec.field(default_factory=time.time)

    def event(self, data: bytes) -> bytes:
        event_id = base64.urlsafe_b64encode(msgspec.json.encode(self))
        return b"event: message\nid: %s.%d\ndata: %s\n\n" % (event_id, time.time_ns(), data)


async def respond(call: Call, ticket: Ticket) -> web.StreamResponse:
    """Send a call's result as an event stream, or as plain JSON to a client that does not ask for a stream."""
    if responses.EVENT_STREAM in call.request.headers.get("Accept", ""):
        return await _stream(call, ticket)
    async with _attending(call, ticket):
        while not (answer := await _wait(call, ticket)):
            if not _can_wait(call):
                await _note_dropped(call, ticket)
                raise Unavailable("the gateway is stopping; repeat the call to go on waiting for it", retry_after_s=1)
    return protocol.json_response(answer)


async def resume(call: Call, event_id: str) -> web.StreamResponse:
    """Go on with the stream that had an event with this id."""
    try:
        ticket = msgspec.json.decode(base64.urlsafe_b64decode(event_id.partition(".")[0]), type=Ticket)
    except (ValueError, msgspec.DecodeError):
        raise Malformed("this judge sent no event with that id", field="Last-Event-ID") from None
    await deliveries.note(call.gateway.pool, call.path("id"), ticket.waiter, "awaited")
    return await _stream(call, ticket)


async def _stream(call: Call, ticket: Ticket) -> web.StreamResponse:
    stream = responses.new_event_stream()
    with contextlib.suppress(ConnectionError):
        await stream.prepare(call.request)
        is_resumable = ticket.version >= _FIRST_VERSION_WITH_EMPTY_EVENTS
        await stream.write(ticket.event(b"") if is_resumable else _sign_of_life(ticket))
        async with _attending(call, ticket):
            while _can_wait(call):
                if answer := await _wait(call, ticket):
                    await stream.write(ticket.event(answer))
                    return stream
                await stream.write(_sign_of_life(ticket))
    await _note_dropped(call, ticket)
    return stream


@contextlib.asynccontextmanager
async def _attending(call: Call, ticket: Ticket) -> AsyncIterator[None]:
    """During the block, tell any gateway that asks whether this request is still connected."""

    async def answer_questions() -> None:
        with call.gateway.changes.watch([ticket.waiter.id]) as watch:
            while await watch.next(math.inf):
                with contextlib.suppress(*_OUTAGES):
                    is_connected = _is_connected(call)
                    await deliveries.answer(
                        call.gateway.pool, call.path("id"), ticket.waiter, is_connected=is_connected
                    )

    answering = asyncio.create_task(answer_questions())
    try:
        yield
    finally:
        answering.cancel()


async def _note_dropped(call: Call, ticket: Ticket) -> None:
    with contextlib.suppress(*_OUTAGES):  # a repeat of the call then finds out by asking
        await deliveries.note(call.gateway.pool, call.path("id"), ticket.waiter, "dropped")


def _sign_of_life(ticket: Ticket) -> bytes:
    """Return a notification of progress, in seconds, if the client asked for those. Otherwise return a comment."""
    if ticket.progress_token is None:
        return b": ping\n\n"
    return ticket.event(protocol.encode_progress(ticket.progress_token, round(time.time() - ticket.started_at, 3)))


async def _wait(call: Call, ticket: Ticket) -> bytes | None:
    """Wait a while for the call's result, and return the message that answers the request, or None."""
    pool, episode_id = call.gateway.pool, call.path("id")
    result: api.ToolResult | None
    try:
        result = await call.gateway.episodes.result_of(call.caller, episode_id, ticket.number, _KEEP_ALIVE_S)
        if result is None:
            # This ends the wait if the token has been revoked.
            await episode_tokens.authenticate(pool, parameters.token_secret(call.request), episode_id)
            return None
        # This comes before the sending, since the client may then make the same call anew.
        await deliveries.note(pool, episode_id, ticket.waiter, "sent" if _is_connected(call) else "dropped")
    except _OUTAGES:  # clients soon give up on a broken stream, so keep this one alive
        await asyncio.sleep(1)
        return None
    except Refusal as refusal:
        error = protocol.ProtocolError(protocol.INVALID_REQUEST, refusal.detail)
        return protocol.encode_error(ticket.waiter.request_id, error)
    answer = mcp_tools.call_result(mcp_tools.of_earlier_call(result) if ticket.is_joined else result)
    return protocol.encode_result(ticket.waiter.request_id, ticket.version, answer)


def _can_wait(call: Call) -> bool:
    return _is_connected(call) and not call.gateway.changes.is_closing


def _is_connected(call: Call) -> bool:
    transport = call.request.transport
    return transport is not None and not transport.is_closing()
