"""Counts the results in each of the last 60 minutes."""

import datetime

from msgspec import Struct

from fjudge import api
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool

_MINUTE = datetime.timedelta(minutes=1)
# A result is dated from the start of its transaction. So none can still appear before the oldest open transaction.
_CLOCK = """
    SELECT date_trunc('minute', now()) AS this_minute, least(now(), min(xact_start)) AS settled_until
    FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"""
_RESULTS_BY_MINUTE = """
    SELECT start, done, errors FROM unnest($1::timestamptz[]) start, LATERAL (
        SELECT count(*) FILTER (WHERE state = 'done') AS done, count(*) FILTER (WHERE state = 'error') AS errors
        FROM evaluations WHERE finished_at >= start AND finished_at < start + interval '1 minute') ended"""


class _Clock(Struct, frozen=True):
    this_minute: datetime.datetime
    settled_until: datetime.datetime


class Activity:
    """Remembers the counts of the minutes that can no longer change, so that it reads only the latest results."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._settled: dict[datetime.datetime, api.Minute] = {}

    async def last_hour(self) -> list[api.Minute]:
        clock = await fetch.row(self._pool, _Clock, _CLOCK)
        starts = [clock.this_minute - age * _MINUTE for age in reversed(range(60))]
        minutes = dict(self._settled)
        unknown = [start for start in starts if start not in minutes]
        minutes |= {row.start: row for row in await fetch.rows(self._pool, api.Minute, _RESULTS_BY_MINUTE, unknown)}
        self._settled = {start: minutes[start] for start in starts if start + _MINUTE <= clock.settled_until}
        return [minutes[start] for start in starts]
