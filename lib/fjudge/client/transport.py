"""The interface between the calls and the network. It is all that differs between `Client` and `AsyncClient`."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Protocol

import httpx

# A request's body. A function gives a long one in parts, and is called again for each retry.
Content = bytes | Callable[[], Iterator[bytes]] | None


class Transport(Protocol):
    def send(
        self, method: str, path: str, content: Content, **options: Any
    ) -> AbstractAsyncContextManager[httpx.Response]:
        """Send one request, and give the response, whose body is still to be read. `options` go to httpx."""

    async def read(self, response: httpx.Response) -> None:
        """Read the whole body into `response.content`."""

    def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        """Yield the body as it arrives."""

    async def sleep(self, seconds: float) -> None:
        """Do nothing for a while."""

    def reserve_wait(self) -> AbstractContextManager[bool]:
        """Reserve a connection for a request that the judge will hold open. Give False if none can be spared."""

    async def pause(self, max_s: float) -> None:
        """Sleep before asking the judge again, after `reserve_wait` has given False."""

    async def close(self) -> None:
        """Close every connection."""


async def as_async(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk
