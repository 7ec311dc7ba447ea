"""Tells a repeated tool call from a new one, for MCP, whose calls have no idempotency key.

An agent that has lost a connection, or whose client has given up waiting, simply makes its call again. So a call joins
an equal one, instead of running, in two cases:

- That one's result was dropped, and no other call that could change the workspace has followed it.
- That one submitted the episode's solution. A client may have dropped its result unread, and that holds the reward.

Each call's result is owed to one request, its waiter. Only the waiter's gateway knows whether it is still connected,
and that gateway may have died. So an equal call first asks, and takes silence to mean that the waiter has gone. A wrong
guess then joins a call, which the agent is told, and never runs one twice. A delivery's states are:

awaited <-> asked
   |__________|----> sent ----> dropped (if the client's cancellation crossed the result)
   |__________|----> dropped -> awaited (by the request that joins it, or by a resumed stream)
"""

import asyncio
import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from fjudge.workspaces.tools import CHANGE_THE_WORKSPACE
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import CHANGES, Connection, Pool, new_id, to_json
from fjudge_gateway.episodes.calls import CallStatus, IncomingCall

_ANSWER_S = 5  # how long a waiter has to answer
_ASK_EVERY_S = 0.1
# The calls that a call with the digest $2 could repeat. $3 names the tools that change the workspace.
_REPEATABLE = """
    episode = $1 AND digest = $2 AND number > coalesce((
        SELECT number FROM episode_calls c LEFT JOIN mcp_deliveries d USING (episode, number)
        WHERE episode = $1 AND tool = ANY($3) AND digest IS DISTINCT FROM $2 ORDER BY number DESC LIMIT 1), 0)"""
_ASK = f"""
    UPDATE mcp_deliveries SET state = 'asked' WHERE episode = $1 AND number = ANY(ARRAY(
        SELECT number FROM mcp_deliveries WHERE {_REPEATABLE} AND state IN ('awaited', 'asked')
        ORDER BY number FOR UPDATE))
    RETURNING waiter"""
_UNANSWERED = "episode = $1 AND waiter = ANY($2) AND state = 'asked'"
_DROPPED = f"SELECT number FROM mcp_deliveries WHERE {_REPEATABLE} AND state = 'dropped' ORDER BY number LIMIT 1"
_EQUAL_SUBMITS = """
    SELECT number, result, created_at, finished_at FROM mcp_deliveries JOIN episode_calls USING (episode, number)
    WHERE episode = $1 AND digest = $2 AND (SELECT submission IS NOT NULL FROM episodes WHERE id = $1)
    ORDER BY number"""
_AWAIT = """
    INSERT INTO mcp_deliveries (episode, number, digest, waiter, request_id) VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (episode, number) DO UPDATE SET waiter = $4, request_id = $5, state = DEFAULT, requested_at = DEFAULT"""
# A client that connects again uses the same ids again, so only the latest request is meant.
_CANCEL = """
    UPDATE mcp_deliveries SET state = 'dropped', waiter = NULL WHERE episode = $1 AND request_id = $2 AND number = (
        SELECT number FROM mcp_deliveries WHERE episode = $1 AND request_id = $2 ORDER BY requested_at DESC LIMIT 1)"""


class Waiter(Struct, frozen=True, array_like=True):
    """A request for a call's result."""

    request_id: str | int  # the client's name for it
    id: Annotated[str, Meta(pattern=r"^waiter_[0-9a-f]{24}$")] = msgspec.field(default_factory=lambda: new_id("waiter"))


class Accepted(Struct, frozen=True):
    """The stored call that answers a request."""

    number: int
    is_joined: bool  # whether an earlier request made it


async def drop_abandoned(pool: Pool, episode_id: str, call: IncomingCall) -> None:
    """Ask the waiters of the calls that this one could repeat whether they are there, and drop those that are not."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + _ANSWER_S
    asked = await fetch.values(pool, str, _ASK, episode_id, _digest(call), CHANGE_THE_WORKSPACE)
    while asked and clock() < deadline:
        # The question is repeated, because a new waiter may not be listening yet.
        await pool.execute(f"SELECT pg_notify('{CHANGES}', waiter) FROM unnest($1::text[]) waiter", asked)
        await asyncio.sleep(_ASK_EVERY_S)
        unanswered = f"SELECT waiter FROM mcp_deliveries WHERE {_UNANSWERED}"
        asked = await fetch.values(pool, str, unanswered, episode_id, asked)
    for waiter_id in asked:
        await pool.execute(f"UPDATE mcp_deliveries SET state = 'dropped' WHERE {_UNANSWERED}", episode_id, [waiter_id])


async def answer(pool: Pool, episode_id: str, waiter: Waiter, *, is_connected: bool) -> None:
    """Say whether a waiter is still there, if it has been asked. It learns of that as a change to its id."""
    update = f"UPDATE mcp_deliveries SET state = $3 WHERE {_UNANSWERED}"
    await pool.execute(update, episode_id, [waiter.id], "awaited" if is_connected else "dropped")


async def call_to_join(db: Connection, episode_id: str, call: IncomingCall) -> int | None:
    """Return the number of the call that this one repeats, if any. `db` must have locked the episode."""
    digest = _digest(call)
    if call.tool == "submit":
        # The first ones may have named a file that was missing.
        for earlier in await fetch.rows(db, CallStatus, _EQUAL_SUBMITS, episode_id, digest):
            if (result := earlier.decoded_result()) is None or result.finished:
                return earlier.number
    return await fetch.optional_value(db, int, _DROPPED, episode_id, digest, CHANGE_THE_WORKSPACE)


async def set_waiter(db: Connection, episode_id: str, number: int, call: IncomingCall, waiter: Waiter) -> None:
    """Owe a call's result to this request, and no longer to any earlier one."""
    await db.execute(_AWAIT, episode_id, number, _digest(call), waiter.id, to_json(waiter.request_id))


async def note(pool: Pool, episode_id: str, waiter: Waiter, state: Literal["awaited", "sent", "dropped"]) -> None:
    """Set a delivery's state, unless this request has been cancelled or replaced."""
    update = "UPDATE mcp_deliveries SET state = $3 WHERE episode = $1 AND waiter = $2"
    await pool.execute(update, episode_id, waiter.id, state)


async def cancel(pool: Pool, episode_id: str, request_id: str | int) -> None:
    """Note that a client will ignore a request's result, even if that has been sent."""
    await pool.execute(_CANCEL, episode_id, to_json(request_id))


def _digest(call: IncomingCall) -> bytes:
    digest = hashlib.sha256(msgspec.json.encode(call.tool))
    digest.update(call.sorted_input)
    return digest.digest()
