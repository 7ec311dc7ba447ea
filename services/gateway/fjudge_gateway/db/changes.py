"""Tells waiting requests, and caches, when any gateway changes a submission, an episode or a token.

One connection receives PostgreSQL's notifications for them all, so nothing is read again until it has changed.
Notifications are lost while that connection is down. Meanwhile readers poll, and caches keep nothing.
"""

import asyncio
import collections
import contextlib
from collections.abc import Callable, Collection
from typing import Self

import asyncpg

from fjudge.logs import describe, log
from fjudge_gateway.db import database, sessions

_POLL_INTERVAL_S = 2.0
_PING_INTERVAL_S = 5  # also how long a ping may take

type OnChange = Callable[[str | None], None]  # takes the id of what has changed, or None if anything may have


class Watch:
    """A subscription to changes, on which one reader waits. It lasts for a `with` block."""

    __slots__ = ("_changes", "_new_ids", "_waiter", "changed_ids", "ids", "with_progress")

    def __init__(self, changes: "Changes", ids: Collection[str], *, with_progress: bool) -> None:
        self.ids = tuple(set(ids))
        self.with_progress = with_progress
        self.changed_ids: Collection[str] = ()  # those that may have changed before the last wait ended
        self._changes = changes
        self._new_ids: set[str] | None = None
        self._waiter: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        for watched_id in self.ids:
            self._changes._watches[watched_id].add(self)
        return self

    def __exit__(self, *_: object) -> None:
        watches = self._changes._watches
        for watched_id in self.ids:
            watches[watched_id].remove(self)
            if not watches[watched_id]:
                del watches[watched_id]

    async def next(self, deadline: float) -> bool:
        """Wait for a change or for the deadline, and return True so that the caller reads again.

        Return False if the deadline had already passed, or the gateway is stopping.
        """
        loop = asyncio.get_running_loop()
        now = loop.time()
        if now >= deadline or self._changes.is_closing:
            return False
        if not self._new_ids:
            waiter = self._waiter = loop.create_future()
            wake_at = deadline if self._changes.is_listening else min(deadline, now + _POLL_INTERVAL_S)
            self._changes._timers.add(wake_at, waiter)
            try:
                await waiter
            finally:
                self._changes._timers.discard(wake_at, waiter)
        self.changed_ids = (self._new_ids or ()) if self._changes.is_listening else self.ids
        self._new_ids = None
        return True

    def wake(self, changed_id: str) -> None:
        self._new_ids = self._new_ids or set()
        self._new_ids.add(changed_id)
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class _SharedTimers:
    """Completes futures at given times, with one timer for all that have the same time."""

    def __init__(self) -> None:
        self._by_time: dict[float, tuple[asyncio.TimerHandle, set[asyncio.Future[None]]]] = {}

    def add(self, when: float, waiter: asyncio.Future[None]) -> None:
        if when not in self._by_time:
            self._by_time[when] = waiter.get_loop().call_at(when, self._fire, when), set()
        self._by_time[when][1].add(waiter)

    def discard(self, when: float, waiter: asyncio.Future[None]) -> None:
        if when in self._by_time:
            timer, waiters = self._by_time[when]
            waiters.discard(waiter)
            if not waiters:
                timer.cancel()
                del self._by_time[when]

    def _fire(self, when: float) -> None:
        _, waiters = self._by_time.pop(when)
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


class Changes:
    """Listens for PostgreSQL's notifications, and passes them on."""

    def __init__(self, url: str) -> None:
        self.is_listening = False
        self.is_closing = False
        self._url = url
        self._watches: dict[str, set[Watch]] = collections.defaultdict(set)
        self._timers = _SharedTimers()
        self._on_change: list[OnChange] = []
        self._on_progress: list[OnChange] = []

    def subscribe(self, callback: OnChange, *, with_progress: bool = False) -> None:
        """Have a function called for every change, before any watch wakes."""
        self._on_change.append(callback)
        if with_progress:
            self._on_progress.append(callback)

    def watch(self, ids: Collection[str], *, with_progress: bool = False) -> Watch:
        """Watch submissions, episodes or tokens, by id, for the duration of a `with` block.

        Without `with_progress`, a submission counts as changed only when it ends or is reopened.
        """
        return Watch(self, ids, with_progress=with_progress)

    def announce_progress_of_all(self) -> None:
        """Tell this gateway's readers that what any submission waits for may have changed."""
        self._announce(None, is_progress=True)

    def close(self) -> None:
        """Release every waiting reader, because the gateway is stopping."""
        self.is_closing = True
        self._announce(None)

    async def listen(self) -> None:
        """Receive notifications until cancelled, reconnecting after an outage."""
        while True:
            try:
                await self._listen_until_disconnected()
            except (*database.UNAVAILABLE, asyncpg.PostgresError) as error:
                log.debug("cannot listen for changes", cause=describe(error))
            await asyncio.sleep(1)

    async def _listen_until_disconnected(self) -> None:
        connection = await sessions.connect(self._url)
        closed = asyncio.Event()
        try:
            connection.add_termination_listener(lambda _: closed.set())
            async with asyncio.timeout(sessions.CONNECT_TIMEOUT_S):
                for channel in (database.CHANGES, database.PROGRESS):
                    await connection.add_listener(channel, self._on_notification)
            self._set_listening(True)
            while not closed.is_set():
                await connection.execute("SELECT", timeout=_PING_INTERVAL_S)  # a broken network closes nothing
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(closed.wait(), _PING_INTERVAL_S)
        finally:
            self._set_listening(False)
            connection.terminate()

    def _set_listening(self, is_listening: bool) -> None:
        self.is_listening = is_listening
        self._announce(None)

    def _on_notification(self, _connection: object, _pid: int, channel: str, payload: object, /) -> None:
        self._announce(str(payload), is_progress=channel == database.PROGRESS)

    def _announce(self, changed_id: str | None, *, is_progress: bool = False) -> None:
        for callback in self._on_progress if is_progress else self._on_change:
            callback(changed_id)
        for watched_id in self._watches if changed_id is None else (changed_id,):
            for watch in self._watches.get(watched_id, ()):
                if watch.with_progress or not is_progress:
                    watch.wake(watched_id)
