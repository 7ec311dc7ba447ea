"""Opens the proxy's connections to servers, for httpcore, and only to addresses that a permit covers."""

import asyncio
import contextlib
import select
import socket
import ssl
from collections.abc import AsyncIterator, Iterable, Sequence
from concurrent.futures import Executor

import httpcore

from fjudge.logs import describe
from fjudge.sandbox import firewall
from fjudge_workspace.network.allowlist import Allowlist, Permit, Refusal
from fjudge_workspace.network.streams import SocketStream, Stream, TlsStream


class Connector(httpcore.AsyncNetworkBackend):
    """Looks a host up once, and connects to the very address that it checked. It holds one connection at a time."""

    def __init__(self, allowlist: Allowlist, permit: Permit | None, lookups: Executor) -> None:
        self._allowlist = allowlist
        self._permit = permit  # None if it connects to the operator's proxy
        self._lookups = lookups
        self._socket: socket.socket | None = None

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        try:
            *others, last = await asyncio.get_running_loop().run_in_executor(self._lookups, self._addresses, host, port)
        except socket.gaierror as error:
            raise httpcore.ConnectError(f"a name cannot be looked up: {error.strerror}") from error
        for address in others:
            with contextlib.suppress(httpcore.ConnectError, httpcore.TimeoutException):
                return await self._connect(address, port, timeout)
        return await self._connect(last, port, timeout)

    def close(self) -> None:
        """Close the latest connection. httpcore does not, if its TLS handshake fails or is cancelled."""
        if self._socket:
            self._socket.close()

    async def _connect(self, address: str, port: int, timeout_s: float | None) -> httpcore.AsyncNetworkStream:
        self.close()
        async with _failing_with(httpcore.ConnectError, timeout_s):
            self._socket = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().sock_connect(self._socket, (address, port))
        return _ServerStream(self._socket, SocketStream(self._socket))

    def _addresses(self, host: str, port: int) -> list[str]:
        """Return the host's addresses. Raise Refusal if the permit does not cover all of them."""
        addresses = _look_up([host])
        if not addresses:
            raise httpcore.ConnectError("there is no IPv4 address to connect to")
        if not self._permit:
            return addresses
        if set(addresses) & set(_look_up([name for name, used in self._allowlist.servers if used == port])):
            raise Refusal(403, f"{self._permit.origin} is one of the judge's own servers")
        if self._permit.public_only:
            refused = _look_up(self._allowlist.hosts.refused)
            if any(address in refused or not firewall.is_public(address) for address in addresses):
                raise Refusal(403, f"{host} has a private or blocked address, and the operator has not listed it")
        return addresses


class _ServerStream(httpcore.AsyncNetworkStream):
    """Gives a stream the timeouts and the exceptions that httpcore expects."""

    def __init__(self, connection: socket.socket, stream: Stream) -> None:
        self._socket = connection
        self._stream = stream

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        async with _failing_with(httpcore.ReadError, timeout):
            return await self._stream.read(max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        async with _failing_with(httpcore.WriteError, timeout):
            await self._stream.write(buffer)

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.AsyncNetworkStream:
        assert server_hostname
        async with _failing_with(httpcore.ConnectError, timeout):
            stream = TlsStream(self._stream, ssl_context, server_hostname)
            await stream.handshake()
        return _ServerStream(self._socket, stream)

    async def aclose(self) -> None:
        self._socket.close()

    def get_extra_info(self, info: str) -> bool | None:
        if info != "is_readable":  # which, of an idle connection, means that the server has closed it
            return None
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))


@contextlib.asynccontextmanager
async def _failing_with(failure: type[Exception], timeout_s: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout_s):
            yield
    except TimeoutError:
        raise httpcore.TimeoutException from None
    except OSError as error:
        raise failure(describe(error)) from error


def _look_up(hosts: Sequence[str]) -> list[str]:
    records = (record for host in hosts for record in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    return [str(address) for family, *_, (address, *_) in records if family == socket.AF_INET]
