"""The connection pool for PostgreSQL, which holds all of the judge's state, and the scheduler's transaction."""

import contextlib
import secrets
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import asyncpg
import msgspec

from fjudge_gateway.db import sessions

if TYPE_CHECKING:
    type Pool = asyncpg.Pool[asyncpg.Record]
    type Connection = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Pool, Connection = asyncpg.Pool, asyncpg.Connection

# The keys of advisory locks.
MIGRATION_LOCK = 0x666A01
SCHEDULE_LOCK = 0x666A02
COLLECTION_LOCK = 0x666A03
ENTRY_LOCK = 0x666A04

# Notification channels. The payload is an id.
CHANGES = "submission_changed"  # a submission has ended or been reopened, or an episode or a token has changed
PROGRESS = "submission_progressed"  # an open submission's state, or what it waits for, may have changed
CHECKS_ID = "problem_checks"  # stands for an id on PROGRESS, if a problem's check may be able to move on

MAKE_DURABLE = "set_config('synchronous_commit', NULL, true)"  # restores the server's setting for this transaction

# The errors that mean that the database is down, starting or out of resources.
UNAVAILABLE = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.IdleInTransactionSessionTimeoutError,
)
_SETTINGS = {
    "idle_in_transaction_session_timeout": "30s",  # so that a frozen gateway cannot hold SCHEDULE_LOCK
    # Planning our queries takes longer than running them, so plans are cached. A cached plan must stay fast when an
    # empty table grows by thousands of rows, so it must use indexes.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "jit": "off",
}


async def connect(url: str) -> Pool:
    """Return the pool for requests and background duties."""
    return await _create_pool(url, _SETTINGS, min_size=2, max_size=12)


async def connect_scheduler(url: str) -> Pool:
    """Return a pool of one connection, for the scheduler's cycles."""
    # A bitmap scan would lock rows in no fixed order, and would visit a queue's deleted rows again and again.
    return await _create_pool(url, _SETTINGS | {"enable_bitmapscan": "off"}, min_size=1, max_size=1)


async def _create_pool(url: str, settings: dict[str, str], *, min_size: int, max_size: int) -> Pool:
    async def set_up(session: sessions.Session) -> None:
        """Apply the settings with SET, because a pooler rejects them as startup parameters."""
        await session.execute("; ".join(f"SET {name} = '{value}'" for name, value in settings.items()))

    async def skip_reset(_: object) -> None:
        """Skip asyncpg's reset. It would undo the settings, and we leave no other state on a session."""

    return await asyncpg.create_pool(
        sessions.for_asyncpg(url),
        min_size=min_size,
        max_size=max_size,
        timeout=sessions.CONNECT_TIMEOUT_S,
        command_timeout=120,
        init=set_up,
        reset=skip_reset,
    )


@contextlib.asynccontextmanager
async def scheduling(pool: Pool, *, shared: bool = False, durable: bool = True) -> AsyncIterator[Connection]:
    """Open a transaction that may change jobs and open evaluations. Submitting and reading do not need one.

    By default it is exclusive: no other runs beside it, on any gateway, so it cannot race with anything. Shared ones
    run side by side. They do the work that every job needs, by the rules in `fjudge_gateway.scheduler`.

    If `durable` is false, the commit does not wait for the disk, unless a statement evaluates MAKE_DURABLE. A database
    crash may then undo the transaction, and its jobs are run again.
    """
    lock = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    skip_flush = "" if durable else "; SET LOCAL synchronous_commit = off"
    begin = f"BEGIN; SELECT {lock}({SCHEDULE_LOCK}){skip_flush}"
    async with pool.acquire() as db, _between(db, begin, "COMMIT", "ROLLBACK"):
        yield db


def savepoint(db: Connection) -> contextlib.AbstractAsyncContextManager[None]:
    """Undo the block's part of a `scheduling` transaction if the block raises."""
    return _between(db, "SAVEPOINT block", "RELEASE block", "ROLLBACK TO block; RELEASE block")


@contextlib.asynccontextmanager
async def _between(db: Connection, begin: str, commit: str, rollback: str) -> AsyncIterator[None]:
    """Like `db.transaction`, but with our own statements, so that beginning and locking take one round trip."""
    try:
        await db.execute(begin)
        yield
    except BaseException:
        await db.execute(rollback)
        raise
    await db.execute(commit)


def to_json(record: object) -> str:
    return msgspec.json.encode(record).decode(errors="replace")


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"
