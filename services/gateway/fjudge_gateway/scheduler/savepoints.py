"""Stops a report or an evaluation that always raises from failing every cycle of the scheduler."""

import time
from collections.abc import Awaitable, Callable, Sequence

import asyncpg

from fjudge.logs import describe, log
from fjudge_gateway.db import database
from fjudge_gateway.db.database import Connection

# These errors are not the fault of the items that were being handled.
TRANSIENT_ERRORS = (*database.UNAVAILABLE, asyncpg.TransactionRollbackError)
_ENABLED_FOR_S = 60


class Savepoints:
    """Handles batches in savepoints. They cost time, so they are enabled only for a while after a failure."""

    def __init__(self) -> None:
        self._enabled_until = 0.0

    @property
    def enabled(self) -> bool:
        return time.monotonic() < self._enabled_until

    def enable(self) -> None:
        self._enabled_until = time.monotonic() + _ENABLED_FOR_S

    async def handle[Item](
        self, db: Connection, items: Sequence[Item], handler: Callable[[Sequence[Item]], Awaitable[object]]
    ) -> list[tuple[Item, str]]:
        """Call `handler` with the items, if there are any. Return those that could not be handled, with the causes.

        If it raises while savepoints are enabled, its work is rolled back, and each half of the items is tried alone.
        """
        if not items:
            return []
        if not self.enabled:
            await handler(items)
            return []
        try:
            async with database.savepoint(db):
                await handler(items)
            return []
        except TRANSIENT_ERRORS:
            raise
        except Exception as error:
            self.enable()
            if len(items) == 1:
                log.exception("rolled back a failing step of the scheduler's cycle")
                return [(items[0], describe(error)[:2000].replace("\0", ""))]
        middle = len(items) // 2
        return await self.handle(db, items[:middle], handler) + await self.handle(db, items[middle:], handler)
