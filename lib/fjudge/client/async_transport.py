"""Sends the requests of `AsyncClient`, over a bounded number of connections."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx

from fjudge.client.endpoint import Endpoint
from fjudge.client.transport import Content, as_async

_MIN_PAUSE_S = 0.25
_POLLS_PER_S = 100  # about how often the calls that have no connection to wait on ask the judge, all together


class AsyncTransport:
    """A `Transport` for one asyncio event loop.

    Each connection has an httpx client of its own. httpx's pool compares every request with every connection whenever
    one of them changes, which is too slow for thousands, and a cancellation can leave one of its connections in use.
    """

    def __init__(self, endpoint: Endpoint, max_connections: int) -> None:
        if max_connections < 1:
            raise ValueError(f"max_connections must be at least 1, not {max_connections}")
        self._endpoint = endpoint
        self._turns = asyncio.Semaphore(max_connections)
        self._spare_waits = max_connections * 3 // 4  # the rest are kept free, so that waiting never delays a submit
        self._pausing = 0
        self._open: set[httpx.AsyncClient] = set()
        self._idle: list[httpx.AsyncClient] = []
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_closed = False

    @contextlib.asynccontextmanager
    async def send(self, method: str, path: str, content: Content, **options: Any) -> AsyncIterator[httpx.Response]:
        self._check_loop()
        async with self._turns:
            http = self._take_connection()
            try:
                body = as_async(content()) if callable(content) else content
                async with http.stream(method, path, content=body, **options) as response:
                    yield response
            except BaseException:
                await http.aclose()
                self._open.discard(http)
                raise
            self._idle.append(http)

    async def read(self, response: httpx.Response) -> None:
        await response.aread()

    def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    @contextlib.contextmanager
    def reserve_wait(self) -> Iterator[bool]:
        if not self._spare_waits:
            yield False
            return
        self._spare_waits -= 1
        try:
            yield True
        finally:
            self._spare_waits += 1

    async def pause(self, max_s: float) -> None:
        self._pausing += 1
        try:
            await asyncio.sleep(min(max_s, max(_MIN_PAUSE_S, self._pausing / _POLLS_PER_S)))
        finally:
            self._pausing -= 1

    async def close(self) -> None:
        if self._open:
            self._check_loop()
        self._is_closed = True
        for http in list(self._open):
            await http.aclose()
            self._open.discard(http)

    def _take_connection(self) -> httpx.AsyncClient:
        if self._is_closed:
            raise RuntimeError("this AsyncClient has been closed")
        if self._idle:
            return self._idle.pop()
        http = httpx.AsyncClient(**self._endpoint.http_options)
        self._open.add(http)
        return http

    def _check_loop(self) -> None:
        loop = asyncio.get_running_loop()
        self._loop = self._loop or loop
        if loop is not self._loop:
            raise RuntimeError(
                "this AsyncClient belongs to another event loop, the one in which it was first used. "
                "Create a client in each loop, such as inside each asyncio.run(), or use the blocking Client"
            )
