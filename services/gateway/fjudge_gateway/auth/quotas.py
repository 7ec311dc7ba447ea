"""Enforces a token's limits on submitting. The counts are in the token's row, so they hold across gateways."""

import datetime

from msgspec import Struct

from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.refusal import OverQuota

_IN_FLIGHT_RETRY_S = 2  # a guess: it is not known when the next submission will end
# An open episode or run counts as one in flight. While it is being judged, its evaluation is counted in its place.
_USAGE = """
    SELECT per_minute, in_flight, per_day, at,
           greatest(0, minute_used - coalesce(per_minute, 1e9) * extract(epoch FROM at - used_at) / 60) AS minute_used,
           CASE WHEN used_at >= date_trunc('day', at, 'UTC') THEN day_used ELSE 0 END AS day_used,
           extract(epoch FROM date_trunc('day', at, 'UTC') + interval '24 hours' - at) AS day_left_s,
           CASE WHEN in_flight IS NOT NULL
                THEN (SELECT count(*) FROM evaluations WHERE owner = $1 AND official AND finished_at IS NULL)
                   + (SELECT count(*) FROM episodes ep
                      WHERE ended_at IS NULL AND (owner = $1 AND state <> 'judging' AND NOT EXISTS (
                          SELECT FROM evaluations
                          WHERE submission = ep.evaluating AND official AND finished_at IS NULL OFFSET 0)) IS TRUE)
                   + (SELECT count(*) FROM runs r
                      WHERE ended_at IS NULL AND (SELECT owner FROM groups WHERE id = r.id) = $1 AND NOT EXISTS (
                          SELECT FROM submissions s JOIN evaluations e ON e.submission = s.id
                          WHERE s.group_id = r.id AND official AND finished_at IS NULL))
           ELSE 0 END AS open
    FROM tokens, clock_timestamp() AS at WHERE id = $1"""


class Usage(Struct, frozen=True):
    """A token's limits, and how much of them it had used at the moment `at`. A limit of None is no limit."""

    per_minute: int | None
    in_flight: int | None
    per_day: int | None
    at: datetime.datetime
    minute_used: float
    day_used: int
    day_left_s: float
    open: int  # counted only if there is an `in_flight` limit


async def check(db: Connection | Pool, caller: Caller, count: int) -> Usage:
    """Return the caller's usage. Refuse if `count` more submissions would exceed a limit."""
    usage = await fetch.row(db, Usage, _USAGE, caller.payer or caller.id)
    if usage.per_day and usage.day_used + count > usage.per_day:
        raise _over_quota(count, usage.per_day, "a day", usage.day_left_s)
    if usage.per_minute and usage.minute_used + count > usage.per_minute:
        excess = usage.minute_used + count - usage.per_minute
        raise _over_quota(count, usage.per_minute, "a minute", min(60, excess * 60 / usage.per_minute))
    if usage.in_flight and usage.open + count > usage.in_flight:
        raise _over_quota(count, usage.in_flight, "in flight", _IN_FLIGHT_RETRY_S)
    return usage


async def spend(db: Connection, caller: Caller, count: int, *, evaluations: int = 0) -> None:
    """Check and count `count` more submissions. Call this in the transaction that adds them.

    An episode's `evaluations` are counted too. They are judged later and one at a time, so they must fit only the day's
    limit, and may overdraw the minute's.

    The lock on the token's row serializes its requests.
    """
    await db.execute("SELECT FROM tokens WHERE id = $1 FOR NO KEY UPDATE", caller.payer or caller.id)
    usage = await check(db, caller, count)
    count += evaluations
    if usage.per_day and usage.day_used + count > usage.per_day:
        detail = f"this token may have {usage.per_day} submissions a day, and the episode takes {count}"
        field = "evaluations" if count > usage.per_day else None  # it can never fit
        raise OverQuota(detail, retry_after_s=usage.day_left_s, field=field)
    await db.execute(
        "UPDATE tokens SET minute_used = $2, day_used = $3, used_at = $4 WHERE id = $1",
        caller.payer or caller.id,
        usage.minute_used + count,
        usage.day_used + count,
        usage.at,
    )


def _over_quota(count: int, limit: int, span: str, retry_after_s: float) -> OverQuota:
    detail = f"this token may have {limit} submissions {span}"
    if count > limit:  # clients do not retry a refusal that names a field
        detail += f"; a batch of {count} can never fit, so split it"
        return OverQuota(detail, retry_after_s=retry_after_s, field="submissions")
    return OverQuota(detail, retry_after_s=retry_after_s)
