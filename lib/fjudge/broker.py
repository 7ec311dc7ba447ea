"""RabbitMQ: the names of our exchanges and queues, and a connection that keeps itself up.

    gateway -> JOBS -> a queue for each sort of worker -> worker -> REPORTS -> RESULTS -> gateway
    gateway -> CONTROL -> a private queue for each worker
    gateway -> WORKSPACES -> one workspace worker's private queue -> worker -> ANSWERS -> ANSWERED -> gateway

The broker is never the record. Whatever it loses is sent again when its lease lapses.
"""

import asyncio
import contextlib
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import cast

import aio_pika
import aiormq
import msgspec
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage, AbstractQueue
from aio_pika.exceptions import CONNECTION_EXCEPTIONS

from fjudge.errors import HostError, TransientError
from fjudge.jobs import Queue
from fjudge.logs import describe, log

JOBS, REPORTS, CONTROL = "fjudge.jobs", "fjudge.reports", "fjudge.control"
WORKSPACES, ANSWERS = "fjudge.workspaces", "fjudge.answers"
RESULTS, ANSWERED = "fjudge.results", "fjudge.answered"
_PATIENCE_S = 15
_RECONNECT_S = 0.5
_CHECK_EVERY_S = 0.5


def job_queue(queue: str) -> str:
    return f"{JOBS}.{queue}"


def control_queue(queue: str, worker: str) -> str:
    return f"{CONTROL}.{queue}.{worker}"


async def declare(channel: AbstractChannel, further: Iterable[str] = ()) -> None:
    """Only gateways have the right to do this. `further` queues are those that workers have asked for."""
    jobs = await channel.declare_exchange(JOBS, "direct", durable=True)
    reports = await channel.declare_exchange(REPORTS, "fanout", durable=True)
    await channel.declare_exchange(CONTROL, "fanout", durable=True)
    await channel.declare_exchange(WORKSPACES, "direct", durable=True)
    for name, exchange, key in [
        (ANSWERED, await channel.declare_exchange(ANSWERS, "fanout", durable=True), ""),
        (RESULTS, reports, ""),
        *((job_queue(queue), jobs, queue) for queue in {*Queue, *further}),
    ]:
        declared = await channel.declare_queue(name, durable=True)  # of the virtual host's default type
        await declared.bind(exchange, str(key))


class Link:
    """Runs `session` on a fresh channel, again and again, for as long as `run` is awaited."""

    def __init__(self, url: str, name: str, session: Callable[[AbstractChannel], Awaitable[None]]) -> None:
        if not url.startswith(("amqp://", "amqps://")):
            raise HostError("FJUDGE_BROKER_URL must look like amqp[s]://USER:PASSWORD@HOST:PORT/VHOST")
        self._url = url
        self._name = name
        self._session = session
        self._channel: AbstractChannel | None = None

    @property
    def is_up(self) -> bool:
        return self._channel is not None

    async def run(self) -> None:
        last_cause = None
        while True:
            started = asyncio.get_running_loop().time()
            # In a task of its own, because the library cancels whatever waits on a connection that it loses.
            attempt = asyncio.create_task(self._connect_and_serve())
            try:
                await asyncio.wait([attempt])
            finally:
                attempt.cancel()
                await asyncio.wait([attempt])
            cause = describe(attempt.exception() or EOFError()) if not attempt.cancelled() else "the connection closed"
            if cause != last_cause or asyncio.get_running_loop().time() - started > _PATIENCE_S:
                log.warning("broker link is down", cause=cause)
            last_cause = cause
            await asyncio.sleep(_RECONNECT_S)

    async def publish(self, exchange: str, key: str, record: object, *, expires_s: float | None = None) -> None:
        """Returns once the broker has confirmed the message. Raises TransientError if it may not have it."""
        channel = self._channel
        if channel is None:
            raise TransientError("the broker link is down")
        # What expires is sent again anyway, and need not outlive the broker.
        mode = aio_pika.DeliveryMode.NOT_PERSISTENT if expires_s else aio_pika.DeliveryMode.PERSISTENT
        message = aio_pika.Message(msgspec.json.encode(record), delivery_mode=mode, expiration=expires_s)
        try:
            target = await channel.get_exchange(exchange, ensure=False)
            await target.publish(message, str(key), mandatory=exchange != CONTROL, timeout=_PATIENCE_S)
        except (*CONNECTION_EXCEPTIONS, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise TransientError(f"the broker did not take a message: {describe(error)}") from error

    async def _connect_and_serve(self) -> None:
        secure = self._url.startswith("amqps://")
        connection = await aio_pika.connect(
            self._url,
            timeout=_PATIENCE_S,
            ssl_context=ssl.create_default_context(cafile=os.environ.get("FJUDGE_CA_FILE")) if secure else None,
            client_properties={"connection_name": self._name},
        )
        try:
            self._channel = channel = await connection.channel(on_return_raises=True)
            async with asyncio.TaskGroup() as group:
                group.create_task(_until_closed(channel))
                await self._session(channel)
        finally:
            self._channel = None
            with contextlib.suppress(*CONNECTION_EXCEPTIONS, TimeoutError):
                await asyncio.wait_for(connection.close(), 2)


class Inbox:
    """The messages of one subscriber's queues."""

    def __init__(self) -> None:
        self._messages: asyncio.Queue[AbstractIncomingMessage] = asyncio.Queue()
        self._queues: dict[str, AbstractQueue] = {}  # by consumer tag

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, *queues: AbstractQueue) -> AsyncIterator["Inbox"]:
        """Not closed after an error: that ends the channel, which gives its messages back."""
        inbox = cls()
        for queue in queues:
            inbox._queues[await queue.consume(inbox._messages.put)] = queue
        yield inbox
        await inbox.close()

    @property
    def is_open(self) -> bool:
        return bool(self._queues)

    async def next(self) -> AbstractIncomingMessage | None:
        """None after a short silence, so that the caller can look around."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CHECK_EVERY_S):
                return await self._messages.get()
        for tag, queue in self._queues.items():
            if tag not in cast(aiormq.Channel, await queue.channel.get_underlay_channel()).consumers:
                raise TransientError(f"the broker ended our subscription to {queue.name}")
        return None

    async def close(self) -> None:
        if self._queues:
            for tag, queue in self._queues.items():
                await queue.cancel(tag)
            self._queues = {}
            await asyncio.sleep(0)  # for a delivery that crossed the cancellation
            while not self._messages.empty():
                await self._messages.get_nowait().nack(requeue=True)


def decode[T](message: AbstractIncomingMessage, decoder: msgspec.json.Decoder[T]) -> T | None:
    try:
        return decoder.decode(message.body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        log.error("dropped a message that makes no sense", cause=describe(error))
        return None


async def _until_closed(channel: AbstractChannel) -> None:
    while not channel.is_closed:
        await asyncio.sleep(_CHECK_EVERY_S)
    raise TransientError("the broker closed the channel")
