"""The judge's use of RabbitMQ: the names of its exchanges and queues, and a connection that reconnects by itself.

    gateway -> JOBS -> a queue for each sort of worker -> worker -> REPORTS -> RESULTS -> gateway
    gateway -> CONTROL -> a private queue for each worker
    gateway -> WORKSPACES -> one workspace worker's private queue -> worker -> ANSWERS -> ANSWERED -> gateway

The database, not the broker, holds the state. If the broker loses a job, the job is sent again when its lease expires.
"""

import asyncio
import contextlib
import math
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import cast

import aio_pika
import aiormq
import msgspec
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractIncomingMessage, AbstractQueue
from aio_pika.exceptions import CONNECTION_EXCEPTIONS, ChannelNotFoundEntity
from aiormq.abc import DeliveredMessage

from fjudge.errors import HostError, TransientError
from fjudge.jobs import Queue
from fjudge.logs import describe, log

# Exchanges.
JOBS = "fjudge.jobs"
REPORTS = "fjudge.reports"
CONTROL = "fjudge.control"
WORKSPACES = "fjudge.workspaces"
ANSWERS = "fjudge.answers"
# The queues that gateways consume.
RESULTS = "fjudge.results"
ANSWERED = "fjudge.answered"

_EXCHANGE_TYPES = {JOBS: "direct", WORKSPACES: "direct", REPORTS: "fanout", ANSWERS: "fanout", CONTROL: "fanout"}
_TIMEOUT_S = 15
_CLOSE_TIMEOUT_S = 2
_RECONNECT_DELAY_S = 0.5
_RENEW_EVERY_S = 5
_BIND_EVERY_S = 30
_PROBE_EVERY_S = 1
_PROBE_TIMEOUT_S = 3


class NotConfirmed(TransientError):
    """The broker did not confirm a message in time. It may have received it all the same."""


def job_queue(queue: str) -> str:
    """Return the broker's name for a queue of jobs, such as `judge`."""
    return f"{JOBS}.{queue}"


def control_queue(queue: str, worker: str) -> str:
    """Return the name of the private queue of a worker that serves `queue`."""
    return f"{CONTROL}.{queue}.{worker}"


class Link:
    """A connection to the broker that reconnects after any failure, for as long as `run` is awaited.

    Each time it connects, it calls `session` with a new channel.
    """

    def __init__(
        self, url: str, ca_file: str | None, name: str, session: Callable[[AbstractChannel], Awaitable[None]]
    ) -> None:
        if not url.startswith(("amqp://", "amqps://")):
            raise HostError("FJUDGE_BROKER_URL must look like amqp[s]://USER:PASSWORD@HOST:PORT/VHOST")
        self._url = url
        self._ca_file = ca_file
        self._name = name
        self._session = session
        self._connection: AbstractConnection | None = None
        self._channel: AbstractChannel | None = None
        self.is_blocked = False  # the last message was not confirmed in time, as happens in a memory or disk alarm
        self._confirmed_at = -math.inf

    @property
    def is_up(self) -> bool:
        """Whether there is a connection, and the broker is accepting messages on it."""
        return self._channel is not None and not self.is_blocked

    async def declare(self, extra_queues: Iterable[str] = ()) -> None:
        """Create the exchanges, queues and bindings that are missing. Only gateways have the right to do this.

        `extra_queues` are the job queues that workers have asked for, besides those in `Queue`. A new queue gets the
        virtual host's default queue type, and an existing one keeps its type.
        """
        assert self._connection
        bindings = [(ANSWERED, ANSWERS, ""), (RESULTS, REPORTS, "")]
        bindings += [(job_queue(queue), JOBS, str(queue)) for queue in {*Queue, *extra_queues}]
        async with asyncio.timeout(_TIMEOUT_S):
            channel = await self._connection.channel(publisher_confirms=False)
            for exchange, exchange_type in _EXCHANGE_TYPES.items():
                await channel.declare_exchange(exchange, exchange_type, durable=True)
            for queue_name, exchange, routing_key in bindings:
                try:
                    queue = await channel.get_queue(queue_name, ensure=False)
                    await queue.bind(exchange, routing_key)
                except ChannelNotFoundEntity:  # this error closes the channel
                    channel = await self._connection.channel(publisher_confirms=False)
                    queue = await channel.declare_queue(queue_name, durable=True)
                    await queue.bind(exchange, routing_key)
            await channel.close()

    async def run(self) -> None:
        """Connect and run the session, and do so again whenever it ends. Never return."""
        loop = asyncio.get_running_loop()
        last_cause = None
        while True:
            started = loop.time()
            cause = await self._serve_until_disconnected()
            is_repeat = cause == last_cause and loop.time() - started <= _TIMEOUT_S
            if not is_repeat:
                log.warning("broker link is down", cause=cause)
            last_cause = cause
            await asyncio.sleep(_RECONNECT_DELAY_S)

    async def publish(
        self, exchange: str, key: str, record: object, *, expires_s: float | None = None, on_disk: bool = True
    ) -> None:
        """Publish a record as JSON, and wait for the broker to confirm it.

        Only a message that is `on_disk` survives a restart of the broker, and it costs the broker three times as much.
        Raise TransientError if the broker may not have received it.
        """
        on_disk = on_disk and not expires_s  # a message that expires is sent again anyway
        properties = aiormq.spec.Basic.Properties(
            delivery_mode=aio_pika.DeliveryMode.PERSISTENT if on_disk else aio_pika.DeliveryMode.NOT_PERSISTENT,
            expiration=str(round(expires_s * 1000)) if expires_s else None,
        )
        body = msgspec.json.encode(record)
        await self._send(body, properties, exchange, str(key), mandatory=exchange != CONTROL, timeout_s=_TIMEOUT_S)

    async def probe(self, beside: "Link") -> None:
        """Keep `is_blocked` up to date by publishing empty messages that no queue receives. Never return.

        A broker in a memory or disk alarm blocks only the connections that publish, so an idle one would not notice.
        No probe is needed while the broker confirms the messages of the link `beside` this one.
        """
        while True:
            if self.is_blocked or time.monotonic() - beside._confirmed_at > _PROBE_EVERY_S:
                with contextlib.suppress(TransientError):
                    await self._send(b"", None, JOBS, "", mandatory=False, timeout_s=_PROBE_TIMEOUT_S)
            await asyncio.sleep(_PROBE_EVERY_S)

    async def _send(
        self,
        body: bytes,
        properties: aiormq.spec.Basic.Properties | None,
        exchange: str,
        key: str,
        *,
        mandatory: bool,
        timeout_s: float,
    ) -> None:
        channel = self._channel
        if channel is None:
            raise TransientError("the broker link is down")
        try:
            async with asyncio.timeout(timeout_s):
                # aio-pika's own `publish` holds a lock until its message is written, so a batch would go one by one.
                underlay = await _underlay(channel)
                await underlay.basic_publish(
                    body, exchange=exchange, routing_key=key, properties=properties, mandatory=mandatory, wait=False
                )
        except TimeoutError:
            self.is_blocked = True
            cause = f"the broker did not confirm a message in {timeout_s:g} s; does it have a memory or disk alarm?"
            raise NotConfirmed(cause) from None
        except (*CONNECTION_EXCEPTIONS, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if task and task.cancelling():  # a real cancellation, not aio-pika's way of reporting a lost connection
                raise
            raise TransientError(f"the broker did not accept a message: {describe(error)}") from error
        self.is_blocked = False
        self._confirmed_at = time.monotonic()

    async def _serve_until_disconnected(self) -> str:
        """Run one connection to its end, and return why it ended."""
        # This needs a separate task, because aio-pika cancels whatever is waiting on a connection that it loses.
        task = asyncio.create_task(self._connect_and_serve())
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            await asyncio.wait([task])
        if task.cancelled():
            return "the connection closed"
        return describe(task.exception() or EOFError())

    async def _connect_and_serve(self) -> None:
        secure = self._url.startswith("amqps://")
        connection = await aio_pika.connect(
            self._url,
            timeout=_TIMEOUT_S,
            ssl_context=ssl.create_default_context(cafile=self._ca_file) if secure else None,
            client_properties={"connection_name": self._name},
        )
        self._connection = connection
        try:
            channel = await connection.channel(on_return_raises=True)
            self._channel = channel
            async with asyncio.TaskGroup() as group:
                group.create_task(_raise_when_closed(channel))
                await self._session(channel)
        finally:
            self._channel = None
            with contextlib.suppress(*CONNECTION_EXCEPTIONS, TimeoutError):
                await asyncio.wait_for(connection.close(), _CLOSE_TIMEOUT_S)


class Delivery:
    """A message that has been received. aio-pika's own form of one takes longer to build than to handle."""

    def __init__(self, raw: DeliveredMessage) -> None:
        assert raw.delivery_tag is not None
        self.raw = raw
        self.body = raw.body
        self._tag = raw.delivery_tag

    async def ack(self, *, multiple: bool = False) -> None:
        """Acknowledge this message and, with `multiple`, all earlier ones on its channel."""
        await self.raw.channel.basic_ack(self._tag, multiple=multiple)

    async def give_back(self) -> None:
        await self.raw.channel.basic_nack(self._tag, requeue=True)


class Inbox:
    """Receives the messages of one or more queues.

    The broker can drop a subscription without telling the subscriber, as when a queue is deleted while it is down. So
    the subscriptions are renewed every few seconds. If a queue is gone, renewing fails and the connection starts again.
    """

    def __init__(self, queues: Sequence[AbstractQueue], restore: Callable[[], Awaitable[bool]] | None) -> None:
        self._messages: asyncio.Queue[Delivery] = asyncio.Queue()
        self._queues = queues
        self._restore = restore
        self._subscriptions: dict[str, AbstractQueue] = {}  # by consumer tag
        self._renew_at = 0.0

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls, *queues: AbstractQueue, restore: Callable[[], Awaitable[bool]] | None = None
    ) -> AsyncIterator["Inbox"]:
        """Subscribe to the queues until the block ends.

        `restore` is awaited before each subscription and renewal. It returns False if there is nothing to renew.
        After an error the inbox is not closed. The error ends the channel, which returns the messages to their queues.
        """
        inbox = cls(queues, restore)
        await inbox._subscribe()
        yield inbox
        await inbox.close()

    @classmethod
    @contextlib.asynccontextmanager
    async def private(cls, channel: AbstractChannel, name: str, bindings: Mapping[str, str]) -> AsyncIterator["Inbox"]:
        """Subscribe to a new queue that lasts as long as the connection. `bindings` maps exchanges to routing keys."""
        bind_at = 0.0

        async def declare() -> bool:
            nonlocal bind_at
            queue = await channel.declare_queue(name, exclusive=True)
            # The queue's only consumer is us. If it has that, only the deletion of an exchange can have unbound it.
            if queue.declaration_result.consumer_count and time.monotonic() < bind_at:
                return False
            for exchange, key in bindings.items():
                await queue.bind(exchange, key)
            bind_at = time.monotonic() + _BIND_EVERY_S
            return True

        async with cls.open(await channel.get_queue(name, ensure=False), restore=declare) as inbox:
            yield inbox

    @property
    def is_open(self) -> bool:
        return bool(self._subscriptions)

    async def receive(self, timeout_s: float = _RENEW_EVERY_S) -> Delivery | None:
        """Return the next message, or None if none comes in time, or before the subscriptions must be renewed."""
        if self._messages.empty():
            if time.monotonic() >= self._renew_at:
                await self._subscribe()
            try:
                async with asyncio.timeout(min(timeout_s, self._renew_at - time.monotonic())):
                    return await self._messages.get()
            except TimeoutError:
                for tag, queue in self._subscriptions.items():
                    if tag not in (await _underlay(queue.channel)).consumers:
                        raise TransientError(f"the broker ended our subscription to {queue.name}") from None
                return None
        return self._messages.get_nowait()

    async def next(self) -> AbstractIncomingMessage | None:
        """Like `receive`, but return aio-pika's fuller form of the message."""
        delivery = await self.receive()
        return aio_pika.IncomingMessage(delivery.raw) if delivery else None

    def arrived(self) -> list[Delivery]:
        """Return the messages that have arrived and have not been read, without waiting for more."""
        return [self._messages.get_nowait() for _ in range(self._messages.qsize())]

    async def close(self) -> None:
        """Unsubscribe, and return the messages that have not been read to their queues."""
        if self._subscriptions:
            await self._unsubscribe()
            await asyncio.sleep(0)  # lets in a message that was already on its way
            while not self._messages.empty():
                await self._messages.get_nowait().give_back()

    async def _on_message(self, message: DeliveredMessage) -> None:
        self._messages.put_nowait(Delivery(message))
        if len(self._queues) == 1 and not self._restore:  # the message shows that there is nothing to renew
            self._renew_at = time.monotonic() + _RENEW_EVERY_S

    async def _subscribe(self) -> None:
        """Subscribe to the queues, in place of any earlier subscriptions."""
        async with asyncio.timeout(_TIMEOUT_S):
            if not self._restore or await self._restore():
                await self._unsubscribe()
                for queue in self._queues:
                    answer = await (await _underlay(queue.channel)).basic_consume(queue.name, self._on_message)
                    assert answer.consumer_tag
                    self._subscriptions[answer.consumer_tag] = queue
        self._renew_at = time.monotonic() + _RENEW_EVERY_S

    async def _unsubscribe(self) -> None:
        async with asyncio.timeout(_TIMEOUT_S):
            for tag, queue in self._subscriptions.items():
                await queue.cancel(tag)
        self._subscriptions = {}


async def get(queue: AbstractQueue) -> Delivery | None:
    """Return a queue's next message without subscribing, or None if it has none."""
    async with asyncio.timeout(_TIMEOUT_S):
        message = await (await _underlay(queue.channel)).basic_get(queue.name)
    return None if message.delivery_tag is None else Delivery(message)


async def count_messages_and_consumers(channel: AbstractChannel, queue: str) -> tuple[int, int]:
    """Return how many messages a queue has not delivered yet, and how many subscribers it has."""
    async with asyncio.timeout(_TIMEOUT_S):
        counts = (await channel.get_queue(queue)).declaration_result
    return counts.message_count or 0, counts.consumer_count or 0


def decode[T](message: Delivery | AbstractIncomingMessage, decoder: msgspec.json.Decoder[T]) -> T | None:
    """Decode a message's body. If it is invalid, log that and return None."""
    try:
        return decoder.decode(message.body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        log.error("dropped a message that cannot be decoded", cause=describe(error))
        return None


async def _underlay(channel: AbstractChannel) -> aiormq.Channel:
    return cast(aiormq.Channel, await channel.get_underlay_channel())


async def _raise_when_closed(channel: AbstractChannel) -> None:
    closing = (await _underlay(channel)).closing
    await asyncio.wait([closing])
    error = None if closing.cancelled() else closing.exception()
    raise TransientError(f"the broker closed the channel: {describe(error or EOFError())}")
