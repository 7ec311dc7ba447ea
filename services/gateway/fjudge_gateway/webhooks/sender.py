"""Delivers webhooks, at least once, signed as the Standard Webhooks specification says."""

import asyncio
import collections
import contextlib
import datetime
import ssl
import tempfile
from collections.abc import AsyncIterator
from typing import IO

import aiohttp
import asyncpg
from msgspec import Struct

from fjudge import api
from fjudge.logs import describe, log
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import database, fetch
from fjudge_gateway.db.changes import Changes
from fjudge_gateway.db.database import Pool
from fjudge_gateway.settings import GatewaySettings
from fjudge_gateway.streaming import lazy
from fjudge_gateway.streaming.uploads import CHUNK_BYTES
from fjudge_gateway.submissions.reading import Submissions
from fjudge_gateway.webhooks import signing
from fjudge_gateway.webhooks.registry import Webhooks

MAX_TRIES = 16  # with the retry delay doubling from 2 s, about 18 hours
_TIMEOUT_S = 10
_MAX_CONCURRENT = 8  # for each webhook, so that a slow destination holds up only its own
_MIN_POLL_INTERVAL_S = 0.05
_MAX_POLL_INTERVAL_S = 2  # a retry becomes due without any notification

# Claiming postpones a delivery for longer than a try can take. If this gateway dies, the delivery becomes due again.
# $1 and $2 list webhooks and how many deliveries this gateway has in flight to each.
_CLAIM = f"""
    WITH due AS (
        SELECT d.webhook, d.submission FROM webhooks w,
        LATERAL (SELECT webhook, submission FROM deliveries WHERE webhook = w.id AND due_at <= now() ORDER BY due_at
                 LIMIT {_MAX_CONCURRENT} - coalesce(($2::integer[])[array_position($1::text[], w.id)], 0)
                 FOR UPDATE SKIP LOCKED) d
    )
    UPDATE deliveries d SET tries = tries + 1, due_at = now() + interval '{3 * _TIMEOUT_S} s'
    FROM due JOIN webhooks w ON w.id = due.webhook JOIN tokens t ON t.id = w.owner
    WHERE d.webhook = due.webhook AND d.submission = due.submission
    RETURNING d.webhook, d.submission, d.message, d.tries, w.url, w.secret, w.owner, t.role,
              t.revoked_at IS NULL AND coalesce(t.expires_at > now(), true) AS owner_is_valid"""
# Retrying a submission deletes its deliveries. When it ends again, it gets new ones with new message ids.
_IS_THIS_DELIVERY = "webhook = $1 AND submission = $2 AND message = $3"


class _Delivery(Struct, frozen=True):
    webhook: str
    submission: str
    message: str  # the id that the receiver sees
    tries: int
    url: str
    secret: str
    owner: str
    role: api.Role  # the owner's
    owner_is_valid: bool  # false once the owner's token is revoked or has expired

    @property
    def key(self) -> tuple[str, str, str]:
        """The arguments of `_IS_THIS_DELIVERY`."""
        return self.webhook, self.submission, self.message


class WebhookSender:
    def __init__(
        self, settings: GatewaySettings, pool: Pool, webhooks: Webhooks, submissions: Submissions, changes: Changes
    ) -> None:
        self._settings = settings
        self._pool = pool
        self._webhooks = webhooks
        self._submissions = submissions
        self._may_be_due = asyncio.Event()
        changes.subscribe(self._on_change)
        self._in_flight: collections.Counter[str] = collections.Counter()

    async def run(self) -> None:
        tls = ssl.create_default_context(cafile=self._settings.ca_file)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0),
            timeout=aiohttp.ClientTimeout(total=_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        async with session, asyncio.TaskGroup() as group:
            while True:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._may_be_due.wait(), _MAX_POLL_INTERVAL_S)
                self._may_be_due.clear()
                try:
                    webhook_ids, counts = list(self._in_flight), list(self._in_flight.values())
                    due = await fetch.rows(self._pool, _Delivery, _CLAIM, webhook_ids, counts)
                except (*database.UNAVAILABLE, asyncpg.PostgresError) as error:
                    log.debug("cannot look for deliveries", cause=describe(error))
                    due = []
                for delivery in due:
                    self._in_flight[delivery.webhook] += 1
                    group.create_task(self._deliver(session, delivery))
                await asyncio.sleep(_MIN_POLL_INTERVAL_S)

    def _on_change(self, changed_id: str | None) -> None:
        if changed_id is None or changed_id.startswith("hook_"):  # a new delivery is announced by its webhook's id
            self._may_be_due.set()

    async def _deliver(self, session: aiohttp.ClientSession, delivery: _Delivery) -> None:
        try:
            failure = await self._post(session, delivery) if delivery.owner_is_valid else None
            await self._record(delivery, failure)
        except Exception as error:  # the delivery becomes due again when its claim expires
            log.warning("cannot deliver", submission=delivery.submission, cause=describe(error))
        finally:
            self._in_flight -= collections.Counter([delivery.webhook])
            self._may_be_due.set()

    async def _post(self, session: aiohttp.ClientSession, delivery: _Delivery) -> str | None:
        """Post a delivery. Return why that failed, or None. Only the response's status is read."""
        if not self._webhooks.allows(delivery.url):
            return "the operator no longer allows this origin"
        owner = Caller(delivery.owner, delivery.role == "operator")
        submission = await self._submissions.one(owner, delivery.submission)
        # Check after reading the submission: if the delivery still exists, what was read predates any retry.
        if not await fetch.any_row(self._pool, f"SELECT true FROM deliveries WHERE {_IS_THIS_DELIVERY}", *delivery.key):
            return None
        event = {"type": "submission.ended", "timestamp": submission.finished_at, "data": submission}
        # The body is spooled first, because its signature is sent ahead of it, in a header.
        with tempfile.SpooledTemporaryFile(CHUNK_BYTES) as body:
            async for piece in lazy.encode(event):
                body.write(piece)
            headers = {"Content-Type": "application/json", "Content-Length": str(body.tell())}
            now = datetime.datetime.now(datetime.UTC)
            headers |= await signing.signed_headers(delivery.secret, delivery.message, now, body)
            try:
                posting = session.post(delivery.url, data=_chunks(body), headers=headers, allow_redirects=False)
                async with posting as response:
                    return None if 200 <= response.status < 300 else f"the destination answered {response.status}"
            except (aiohttp.ClientError, OSError, ValueError) as error:
                return f"the destination did not answer ({type(error).__name__})"

    async def _record(self, delivery: _Delivery, failure: str | None) -> None:
        """Store a try's outcome.

        Delete the delivery if it succeeded or has no tries left, or else schedule a retry.
        """
        if failure:
            log.warning(
                "webhook failed",
                submission=delivery.submission,
                webhook=delivery.webhook,
                cause=failure,
                tries=delivery.tries,
            )
        set_last_error = "UPDATE webhooks SET last_error = $2 WHERE id = $1 AND last_error IS DISTINCT FROM $2"
        await self._pool.execute(set_last_error, delivery.webhook, failure)
        if failure is None or delivery.tries >= MAX_TRIES:
            await self._pool.execute(f"DELETE FROM deliveries WHERE {_IS_THIS_DELIVERY}", *delivery.key)
        else:
            await self._pool.execute(
                f"UPDATE deliveries SET due_at = now() + make_interval(secs => $4) WHERE {_IS_THIS_DELIVERY}",
                *delivery.key,
                self._settings.webhook_retry_s * 2 ** (delivery.tries - 1),
            )


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    file.seek(0)
    while chunk := file.read(CHUNK_BYTES):
        yield chunk
        await asyncio.sleep(0)
