"""Takes jobs' messages from their queues, but only while a worker has room, so that others can take the rest."""

import collections
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from aio_pika.abc import AbstractChannel

from fjudge import broker

_CHECK_ROOM_EVERY_S = 1


@dataclass(frozen=True, kw_only=True)
class JobTaker:
    has_room: Callable[[], bool]
    wait_for_room: Callable[[], Awaitable[object]]
    take: Callable[[broker.Delivery], Awaitable[None]]  # the message is acknowledged when this returns
    on_subscribed: Callable[[], Awaitable[None]]  # awaited once for each channel, when jobs can first arrive

    async def run(self, channel: AbstractChannel, queue_names: Sequence[str]) -> None:
        """Take jobs for as long as the channel lasts. It must prefetch one message for each subscription."""
        queues = collections.deque(
            [await channel.get_queue(broker.job_queue(name), ensure=False) for name in queue_names]
        )
        await self.wait_for_room()
        async with broker.Inbox.open(*queues) as inbox:
            await self.on_subscribed()
            await self._take_until_full(inbox)
        while True:
            await self.wait_for_room()
            queues.rotate(-1)  # the first queue delivers first, so they take turns
            # Under a backlog a job is waiting, and asking for it costs less than subscribing and unsubscribing.
            if message := await broker.get(queues[0]):
                await self._handle(message, None)
            else:
                async with broker.Inbox.open(*queues) as inbox:
                    await self._take_until_full(inbox)

    async def _take_until_full(self, inbox: broker.Inbox) -> None:
        while inbox.is_open and self.has_room():
            if message := await inbox.receive(_CHECK_ROOM_EVERY_S):
                await self._handle(message, inbox)

    async def _handle(self, message: broker.Delivery, inbox: broker.Inbox | None) -> None:
        is_taken = self.has_room()
        if is_taken:
            await self.take(message)
        if inbox and not self.has_room():
            await inbox.close()  # before the acknowledgement, which would make the broker deliver the next message
        await (message.ack() if is_taken else message.give_back())
