"""Sends the requests of `AsyncClient`, over a bounded number of connections."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx

from fjudge.client.endpoint import Endpoint
from fjudge.client.transport import Content, as_async

_CANCEL_AGAIN_S = 0.02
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
        self._discarding: set[asyncio.Task[None]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_closed = False

    @contextlib.asynccontextmanager
    async def send(self, method: str, path: str, content: Content, **options: Any) -> AsyncIterator[httpx.Response]:
        self._check_loop()
        # httpx owns a new socket only once its TLS handshake is over. Until then, closing it is up to us.
        new_sockets: list[Any] = []

        async def on_progress(event: str, details: dict[str, Any]) -> None:
            if event.endswith(".connect_tcp.complete"):
                new_sockets.append(details["return_value"])
            elif event.endswith(".send_request_headers.started"):
                self._check_open()

        async with self._turns:
            self._check_open()
            body = as_async(content()) if callable(content) else content
            options |= {"content": body, "extensions": {"trace": on_progress}}
            http = self._take_connection()
            # The request is sent by a task of its own. anyio, which httpx connects with, can swallow a cancellation
            # that arrives just as a connection is made, and the caller's must not be lost.
            sending = asyncio.create_task(_send(http, method, path, options))
            try:
                await asyncio.wait([sending])
                response = sending.result()
                yield response
                await response.aclose()
            except BaseException:
                # This is a task too, so that it finishes even if the caller is cancelled again.
                discarding = asyncio.create_task(self._discard(http, sending, new_sockets))
                self._discarding.add(discarding)
                discarding.add_done_callback(self._discarding.discard)
                await asyncio.wait([discarding])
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
        if self._discarding:
            await asyncio.wait(self._discarding)

    async def _discard(
        self, http: httpx.AsyncClient, sending: asyncio.Task[httpx.Response], sockets: list[Any]
    ) -> None:
        """Stop a request, however far it has come, and close its connection."""
        while sending.cancel():
            await asyncio.wait([sending], timeout=_CANCEL_AGAIN_S)
        if not sending.cancelled() and not sending.exception():
            await sending.result().aclose()
        await http.aclose()
        self._open.discard(http)
        for socket in sockets:
            await socket.aclose()

    def _take_connection(self) -> httpx.AsyncClient:
        if self._idle:
            return self._idle.pop()
        http = httpx.AsyncClient(**self._endpoint.http_options)
        self._open.add(http)
        return http

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("this AsyncClient has been closed")

    def _check_loop(self) -> None:
        loop = asyncio.get_running_loop()
        self._loop = self._loop or loop
        if loop is not self._loop:
            raise RuntimeError(
                "this AsyncClient belongs to another event loop, the one in which it was first used. "
                "Create a client in each loop, such as inside each asyncio.run(), or use the blocking Client"
            )


async def _send(http: httpx.AsyncClient, method: str, path: str, options: dict[str, Any]) -> httpx.Response:
    return await http.send(http.build_request(method, path, **options), stream=True)
