"""Authenticates the clients that wait for submissions, without a query for each repeat of their requests."""

import asyncio
import time

from fjudge_gateway.auth import tokens
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db.changes import Changes
from fjudge_gateway.db.database import Pool

_MAX_CALLERS = 30_000


class KnownCallers:
    """Remembers valid tokens until they expire, or until any token changes.

    It hears of a revocation only after a notification's delay, so requests that change anything do not use it.
    """

    def __init__(self, pool: Pool, changes: Changes) -> None:
        self._pool = pool
        self._changes = changes
        self._known: dict[bytes, tuple[Caller, float]] = {}  # with the time at which each expires, by its secret's hash
        self._looking_up = asyncio.Semaphore(2)  # so that a token's many clients share the result of a few queries
        changes.subscribe(self._forget)

    async def authenticate(self, secret: str | None) -> Caller:
        secret_hash = tokens.hash_of(secret or "")
        if caller := self._get(secret_hash):
            return caller
        async with self._looking_up:
            if caller := self._get(secret_hash):
                return caller
            known, asked_at = self._known, time.monotonic()  # a change meanwhile replaces `self._known`
            caller, valid_s = await tokens.look_up(self._pool, secret)
        if self._changes.is_listening and not caller.run and len(known) < _MAX_CALLERS:
            known[secret_hash] = caller, asked_at + valid_s
        return caller

    def _get(self, secret_hash: bytes) -> Caller | None:
        caller, expires_at = self._known.get(secret_hash, (None, 0.0))
        return caller if time.monotonic() < expires_at else None

    def _forget(self, changed_id: str | None) -> None:
        if changed_id is None or changed_id.startswith("tok_"):
            self._known = {}
