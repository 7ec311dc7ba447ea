"""The scheduler's periodic duties: expiring leases, and deleting idle lanes and stale workers.

Each is first looked for without a lock, so that gateways with nothing to do never hold each other up.
"""

import time
from collections.abc import Callable

from msgspec import Struct

from fjudge_gateway.db import database, fetch
from fjudge_gateway.db.database import Pool, new_id
from fjudge_gateway.scheduler import dispatch, requeueing, workers
from fjudge_gateway.scheduler.inbox import ReportInbox

_INTERVAL_S = 1.0
# A gateway that is frozen or behind may hold heartbeats, so meanwhile leases last this many times as long.
_LEASES_WHILE_ONE_LAGS = 8
_STALE = "now() - interval '1 hour'"
# Records that the gateway $3 is $4 seconds behind the reports. Counts the others that are less than half of the lease
# $1 behind. $2 is the extra time that leases are allowed, which is none here because it is not known yet.
_CHECK_IN = f"""
    WITH checked_in AS (
        INSERT INTO gateways (id, caught_up_at) VALUES ($3, now() - make_interval(secs => $4))
        ON CONFLICT (id) DO UPDATE SET caught_up_at = excluded.caught_up_at
    )
    SELECT (SELECT count(*) FROM gateways
            WHERE id <> $3 AND caught_up_at > now() - make_interval(secs => $1::float8 / 2)) AS other_gateways,
           {requeueing.ANY_LEASE_ENDING} AS has_ending_leases,
           ARRAY({workers.SERVED_QUEUES}) AS served_queues,
           {dispatch.ANY_IDLE_LANE} OR EXISTS (SELECT FROM workers WHERE seen_at < {_STALE})
               OR EXISTS (SELECT FROM gateways WHERE caught_up_at < {_STALE}) AS has_rows_to_delete"""


class _Overview(Struct, frozen=True):
    other_gateways: int  # that keep up with their reports
    has_ending_leases: bool
    served_queues: set[str]
    has_rows_to_delete: bool


class Upkeep:
    def __init__(
        self,
        pool: Pool,
        inbox: ReportInbox,
        lease_s: float,
        has_been_listening: Callable[[], bool],
        on_served_queues_changed: Callable[[], None],
    ) -> None:
        self._pool = pool
        self._inbox = inbox
        self._lease_s = lease_s
        self._has_been_listening = has_been_listening
        self._on_served_queues_changed = on_served_queues_changed
        self.extra_s = 0.0  # how much longer than a lease a worker may be silent, for now
        self._gateway_id = new_id("gateway")
        self._served_queues: set[str] = set()
        self._done_at = 0.0

    async def do_if_due(self) -> None:
        if time.monotonic() - self._done_at < _INTERVAL_S:
            return
        self._done_at = time.monotonic()
        lag_s = min(self._inbox.lag_s, self._lease_s)
        overview = await fetch.row(self._pool, _Overview, _CHECK_IN, self._lease_s, 0, self._gateway_id, lag_s)
        if overview.served_queues != self._served_queues:
            self._served_queues = overview.served_queues
            self._on_served_queues_changed()
        another_lags = 1 + overview.other_gateways < self._inbox.gateways
        self.extra_s = (_LEASES_WHILE_ONE_LAGS - 1) * self._lease_s if another_lags else 0
        if overview.has_ending_leases:
            await self._expire_leases()
        if overview.has_rows_to_delete:
            async with database.scheduling(self._pool, durable=False) as db:
                await dispatch.close_idle_lanes(db)
                await db.execute(
                    f"DELETE FROM workers WHERE seen_at < {_STALE}; DELETE FROM gateways WHERE caught_up_at < {_STALE}"
                )

    async def _expire_leases(self) -> None:
        await requeueing.extend_queued(self._pool, self._lease_s)
        if self._has_been_listening() and await requeueing.any_expired(self._pool, self._lease_s, self.extra_s):
            async with database.scheduling(self._pool, durable=False) as db:
                if self._has_been_listening():  # still, after waiting for the lock
                    await requeueing.expire(db, self._lease_s, self.extra_s)
