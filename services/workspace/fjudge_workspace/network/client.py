"""The proxy's end of one connection from a jail: HTTP/1.1 messages, in plain text or over TLS.

Nothing here has a timeout, because a jail's processes may be frozen for hours.
"""

import socket
import ssl
from collections.abc import AsyncIterator, Callable

import h11

from fjudge_workspace.network.streams import SocketStream, Stream, TlsStream
from fjudge_workspace.network.throttle import Throttle

_MAX_HEAD_BYTES = 16 << 10  # of a request's line and headers
_TLS_HANDSHAKE = b"\x16"  # the first byte that a TLS client sends


class Client:
    def __init__(self, connection: socket.socket, throttle: Throttle) -> None:
        self._throttle = throttle
        self._stream: Stream = SocketStream(connection)
        self.http = h11.Connection(h11.SERVER)

    @property
    def scheme(self) -> str:
        return "https" if isinstance(self._stream, TlsStream) else "http"

    async def begin(self, tls_context: Callable[[], ssl.SSLContext]) -> None:
        """Start a conversation, on a new connection or after a CONNECT. Its first byte shows whether it uses TLS."""
        data = self.http.trailing_data[0] or await self._stream.read()
        self.http = h11.Connection(h11.SERVER, _MAX_HEAD_BYTES)
        if data.startswith(_TLS_HANDSHAKE):
            async with self._throttle.step():
                self._stream = TlsStream(self._stream, tls_context(), server_name=None, received=data)
            await self._stream.handshake()
        else:
            self.http.receive_data(data)

    async def next_event(self) -> object:
        """Return h11's next event. Raise h11.RemoteProtocolError if the client sends something malformed."""
        while True:
            async with self._throttle.step():
                event = self.http.next_event()
            if event is not h11.NEED_DATA:
                return event
            self.http.receive_data(await self._stream.read())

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
        await self._stream.write(self.http.send(event) or b"")

    async def finish(self) -> None:
        """End the conversation in good order."""
        if isinstance(self._stream, TlsStream):
            await self._stream.finish()
