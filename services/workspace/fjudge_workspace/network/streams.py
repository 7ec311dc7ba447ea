"""Byte streams over a socket and over TLS, for both sides of the proxy.

They read only when asked, and a write returns only once the kernel has the bytes. So a stalled connection holds a few
chunks of memory. The event loop's own transports read ahead, by up to 8 MB for each connection.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable

CHUNK_BYTES = 64 << 10


class SocketStream:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection

    async def read(self, max_bytes: int = CHUNK_BYTES) -> bytes:
        """Return some bytes, or none once the peer has closed the connection."""
        await asyncio.sleep(0)  # a peer that always has more to send must not keep the event loop from other work
        return await asyncio.get_running_loop().sock_recv(self._socket, max_bytes)

    async def write(self, data: bytes) -> None:
        if data:
            await asyncio.get_running_loop().sock_sendall(self._socket, data)


class TlsStream:
    """TLS over another stream. It is the client of `server_name`, or a server if that is None."""

    def __init__(
        self, inner: "Stream", context: ssl.SSLContext, server_name: str | None, received: bytes = b""
    ) -> None:
        self._inner = inner
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._incoming.write(received)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)

    async def handshake(self) -> None:
        await self._complete(self._tls.do_handshake)

    async def read(self, max_bytes: int = CHUNK_BYTES) -> bytes:
        try:
            return await self._complete(lambda: self._tls.read(max_bytes))
        except ssl.SSLEOFError:  # many peers close with no notice. HTTP's framing shows if a message was cut off
            return b""

    async def write(self, data: bytes) -> None:
        if data:
            await self._complete(lambda: self._tls.write(data))

    async def finish(self) -> None:
        """Tell the peer that nothing was cut off."""
        with contextlib.suppress(ssl.SSLWantReadError):  # its reply is not needed
            self._tls.unwrap()
        await self._inner.write(self._outgoing.read())

    async def _complete[Result](self, operation: Callable[[], Result]) -> Result:
        """Carry bytes between OpenSSL and the inner stream until the operation succeeds."""
        while True:
            try:
                result = operation()
            except ssl.SSLWantReadError:
                await self._inner.write(self._outgoing.read())
                if data := await self._inner.read():
                    self._incoming.write(data)
                else:
                    self._incoming.write_eof()
            else:
                await self._inner.write(self._outgoing.read())
                return result


type Stream = SocketStream | TlsStream
