"""The proxy's end of one connection from a jail: HTTP/1.1 messages, in plain text or over TLS.

It reads only when it is asked for an event, and `send` returns only once the kernel has the bytes. So a connection
holds a few chunks of memory at most. Nothing here has a timeout, because a jail's processes may be frozen for hours.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable

import h11

_CHUNK_BYTES = 64 << 10
_MAX_HEAD_BYTES = 64 << 10  # of a request's line and headers
_TLS_HANDSHAKE = b"\x16"  # the first byte that a TLS client sends


class Client:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._tls: ssl.SSLObject | None = None
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self.http = h11.Connection(h11.SERVER)

    @property
    def scheme(self) -> str:
        return "https" if self._tls else "http"

    async def begin(self, tls_context: Callable[[], ssl.SSLContext]) -> None:
        """Start a conversation, on a new connection or after a CONNECT. Its first byte shows whether it uses TLS."""
        data = self.http.trailing_data[0] or await self._receive()
        self.http = h11.Connection(h11.SERVER, _MAX_HEAD_BYTES)
        if data.startswith(_TLS_HANDSHAKE):
            self._tls = tls_context().wrap_bio(self._incoming, self._outgoing, server_side=True)
            self._incoming.write(data)
        else:
            self.http.receive_data(data)

    async def next_event(self) -> object:
        """Return h11's next event. Raise h11.RemoteProtocolError if the client sends something malformed."""
        await asyncio.sleep(0)  # a client that always has more to send must not keep the event loop from other work
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self._read())
        return event

    async def body(self) -> AsyncIterator[bytes]:
        """Yield what is left of the request's body."""
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        while self.http.their_state is h11.SEND_BODY:
            if isinstance(event := await self.next_event(), h11.Data):
                yield bytes(event.data)

    async def discard_body(self) -> None:
        async for _ in self.body():
            pass

    async def send(self, event: h11.Event) -> None:
        data = self.http.send(event) or b""
        if self._tls and data:
            self._tls.write(data)
            data = self._outgoing.read()
        await self._transmit(data)

    async def finish(self) -> None:
        """Tell a TLS client that nothing was cut off."""
        if self._tls:
            with contextlib.suppress(ssl.SSLWantReadError):  # the client's reply is not needed
                self._tls.unwrap()
            await self._transmit(self._outgoing.read())

    async def _read(self) -> bytes:
        """Return some plain text, or nothing once the client has closed the connection."""
        if not self._tls:
            return await self._receive()
        while True:
            try:
                return self._tls.read(_CHUNK_BYTES)  # this also carries out the handshake
            except ssl.SSLWantReadError:
                await self._transmit(self._outgoing.read())
            if not (data := await self._receive()):
                return b""
            self._incoming.write(data)

    async def _receive(self) -> bytes:
        await asyncio.sleep(0)  # as in `next_event`
        return await asyncio.get_running_loop().sock_recv(self._socket, _CHUNK_BYTES)

    async def _transmit(self, data: bytes) -> None:
        if data:
            await asyncio.get_running_loop().sock_sendall(self._socket, data)
