"""Tells a repeated tool call from a new one, for MCP, whose calls have no idempotency key.

An agent that has lost a connection, or whose client has given up waiting, simply makes its call again. So a call joins
an equal one, instead of running, in two cases:

- That one is the episode's last, and its result has not been sent to any client.
- That one submitted the episode's solution. A client may have dropped its result unread, and that holds the reward.
"""

import hashlib

from msgspec import Struct

from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.episodes.calls import CallStatus, IncomingCall

_EQUAL_CALLS = """
    SELECT number, result, created_at, finished_at FROM episode_calls
    WHERE episode = $1 AND number >= $2 AND tool = $3 AND sha256(convert_to(input::text, 'UTF8')) = $4
    ORDER BY number"""


class _Episode(Struct, frozen=True):
    calls: int
    undelivered_call: int | None
    submission: str | None


async def call_to_join(db: Connection, episode_id: str, call: IncomingCall) -> int | None:
    """Return the number of the call that this one repeats, if any. `db` must have locked the episode."""

    async def equal_calls(first_number: int) -> list[CallStatus]:
        digest = hashlib.sha256(call.input).digest()
        return await fetch.rows(db, CallStatus, _EQUAL_CALLS, episode_id, first_number, call.tool, digest)

    select = "SELECT calls, undelivered_call, submission FROM episodes WHERE id = $1"
    episode = await fetch.row(db, _Episode, select, episode_id)
    if episode.submission and call.tool == "submit":
        for earlier in await equal_calls(1):  # the first ones may have named a file that was missing
            if (result := earlier.decoded_result()) is None or result.finished:
                return earlier.number
    if episode.undelivered_call == episode.calls and await equal_calls(episode.calls):
        return episode.calls
    return None


async def note_undelivered(db: Connection, episode_id: str, number: int) -> None:
    await db.execute("UPDATE episodes SET undelivered_call = $2 WHERE id = $1", episode_id, number)


async def note_delivered(pool: Pool, episode_id: str, number: int) -> None:
    """Note that a call's result is about to be sent. This comes first, as the client may then repeat the call."""
    update = "UPDATE episodes SET undelivered_call = NULL WHERE id = $1 AND undelivered_call = $2"
    await pool.execute(update, episode_id, number)
