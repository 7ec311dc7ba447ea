"""Stores the ORS sessions that have chosen a task by its index, but have not yet said in which environment.

Such a session has no episode, and so costs no quota. Its row is deleted when its episode starts.
"""

from msgspec import Struct

from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.idempotency import Key
from fjudge_gateway.refusal import OverQuota

MAX_SESSIONS = 10_000  # for each token
_EXPIRY = "now() - interval '1 day'"
_INSERT = f"""
    INSERT INTO deferred_sessions (owner, session_hash, split, index)
    SELECT $1, $2, $3, $4 WHERE (SELECT count(*) FROM deferred_sessions WHERE owner = $1) < {MAX_SESSIONS}
    ON CONFLICT DO NOTHING"""


class Position(Struct, frozen=True):
    """A task's place in an environment."""

    split: str
    index: int


async def add(pool: Pool, session: Key, position: Position) -> Position:
    """Store a session's position, unless it has one. Return the one that it then has."""
    await pool.execute(f"DELETE FROM deferred_sessions WHERE owner = $1 AND created_at < {_EXPIRY}", session.scope)
    await pool.execute(_INSERT, session.scope, session.hashed, position.split, position.index)
    if stored := await get(pool, session):
        return stored
    raise OverQuota(f"a token may have {MAX_SESSIONS} sessions that it has created but not used", retry_after_s=10)


async def get(pool: Pool, session: Key) -> Position | None:
    select = "SELECT split, index FROM deferred_sessions WHERE owner = $1 AND session_hash = $2"
    return await fetch.optional_row(pool, Position, select, session.scope, session.hashed)


async def remove(pool: Pool, session: Key) -> None:
    delete = "DELETE FROM deferred_sessions WHERE owner = $1 AND session_hash = $2"
    await pool.execute(delete, session.scope, session.hashed)
