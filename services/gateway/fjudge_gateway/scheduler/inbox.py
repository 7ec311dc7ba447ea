"""Receives workers' reports from the broker, and knows how far behind them this gateway is.

A worker's silence means nothing while its heartbeats may be waiting unread. So the inbox keeps asking the broker how
many reports it holds. The answer travels behind the reports that it has delivered, so an answer of none shows that
every report from before the question has reached a gateway.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable

import msgspec
from aio_pika.abc import AbstractChannel
from aio_pika.exceptions import CONNECTION_EXCEPTIONS
from msgspec import Struct

from fjudge import broker
from fjudge.jobs import describe_required_gpu
from fjudge.logs import log
from fjudge.messages import Heartbeat, Report, Started
from fjudge_gateway.settings import GatewaySettings

_REPORT_DECODER = msgspec.json.Decoder[Report](Report)
_PREFETCH = 500
_MAX_BATCH_BYTES = 4 << 20


class Batch(Struct, frozen=True):
    """The oldest reports in the inbox."""

    reports: list[Report]
    complete_until: float | None  # no report from before this time is left behind them; None if some are


class ReportInbox:
    """Holds reports until they have been recorded. It calls `on_news` when a cycle should start."""

    def __init__(self, settings: GatewaySettings, on_news: Callable[[], None]) -> None:
        self.link = broker.Link(settings.broker_url, settings.ca_file, "gateway", self._consume)
        self.is_subscribed = False
        self.gateways = 0  # how many are subscribed to reports, including any that are frozen
        self._lease_s = settings.lease_s
        self._on_news = on_news
        self._received: list[tuple[broker.Delivery, Report]] = []
        self._gpu_queues: set[str] = set()
        self._received_until = 0.0
        self._recorded_until = 0.0
        self._listening_since = time.monotonic()
        self._queue_is_empty = True

    @property
    def lag_s(self) -> float:
        """The age of the oldest report that may still be unrecorded."""
        return time.monotonic() - self._recorded_until

    @property
    def has_been_listening(self) -> bool:
        """Whether this gateway has kept up with reports for a whole lease period."""
        return self.lag_s < self._lease_s / 2 and time.monotonic() - self._listening_since > self._lease_s

    @property
    def is_overloaded(self) -> bool:
        """Whether reports have been piling up in the broker for a while."""
        return not self._queue_is_empty and self.lag_s > self._lease_s / 4

    @property
    def is_filling_up(self) -> bool:
        return len(self._received) > _PREFETCH // 2

    def restart_listening(self) -> None:
        """Start the lease period again, because workers' heartbeats may have been lost or held up."""
        self._listening_since = time.monotonic()

    def next_batch(self) -> Batch:
        size = 0
        for count, (message, _) in enumerate(self._received):
            if size > _MAX_BATCH_BYTES:
                return Batch([report for _, report in self._received[:count]], None)
            size += len(message.body)
        return Batch([report for _, report in self._received], self._received_until)

    async def acknowledge(self, batch: Batch) -> None:
        """Remove a batch that has been recorded."""
        if batch.complete_until is None:
            self._on_news()
        else:
            if self.lag_s > self._lease_s / 2:
                self.restart_listening()
            self._recorded_until = batch.complete_until
        if batch.reports:
            last_message, _ = self._received[len(batch.reports) - 1]
            del self._received[: len(batch.reports)]
            with contextlib.suppress(*CONNECTION_EXCEPTIONS):  # the reports are then redelivered, which is harmless
                await last_message.ack(multiple=True)

    async def _consume(self, channel: AbstractChannel) -> None:
        """Receive reports for as long as the broker's channel is open."""
        await self.link.declare()
        await channel.set_qos(prefetch_count=_PREFETCH)
        declared_at = asked_at = time.monotonic()
        ask_every_s = min(2, self._lease_s / 10)
        declared_gpu_queues: set[str] = set()
        async with broker.Inbox.open(await channel.get_queue(broker.RESULTS, ensure=False)) as inbox:
            log.info("broker link is up")
            self.is_subscribed = True
            self.restart_listening()
            try:
                while True:
                    if len(self._received) >= _PREFETCH:
                        # The database is behind. Reading may renew the subscription, and prefetch as many again.
                        await asyncio.sleep(0.01)
                    elif message := await inbox.receive(asked_at + ask_every_s - time.monotonic()):
                        await self._receive([message, *inbox.arrived()])
                    if time.monotonic() - asked_at >= ask_every_s:
                        asked_at = time.monotonic()
                        await self._ask_for_backlog(channel, inbox)
                    # Declare the queues now and then, in case one was deleted, and at once if there is a new one.
                    if time.monotonic() - declared_at > self._lease_s / 2 or self._gpu_queues != declared_gpu_queues:
                        declared_gpu_queues = set(self._gpu_queues)
                        await self.link.declare(declared_gpu_queues)
                        declared_at = time.monotonic()
            finally:
                self.is_subscribed = False

    async def _ask_for_backlog(self, channel: AbstractChannel, inbox: broker.Inbox) -> None:
        asked_at = time.monotonic()
        undelivered, gateways = await broker.count_messages_and_consumers(channel, broker.RESULTS)
        if gateways < self.gateways:  # the reports that it held are only now being delivered again
            self.restart_listening()
        self.gateways = gateways
        await self._receive(inbox.arrived())
        self._queue_is_empty = not undelivered
        if self._queue_is_empty:
            self._received_until = asked_at

    async def _receive(self, messages: list[broker.Delivery]) -> None:
        for message in messages:
            report = broker.decode(message, _REPORT_DECODER)
            if not report:
                await message.ack()
                continue
            self._received.append((message, report))
            if isinstance(report, Heartbeat):
                self._gpu_queues.update(queue for queue in report.other_queues if describe_required_gpu(queue))
            # Heartbeats and starts can wait for the next cycle, unless the inbox is filling up.
            if not isinstance(report, Heartbeat | Started) or self.is_filling_up:
                self._on_news()
