"""The HTTP proxy of one workspace. It runs in the worker's event loop, and no failure of a connection leaves it."""

import asyncio
import contextlib
import functools
import re
import socket
from collections.abc import AsyncIterator, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor

import h11

from fjudge.logs import describe, log
from fjudge_workspace.network import headers, linked_files
from fjudge_workspace.network.allowlist import READ_METHODS, Allowlist, Origin, Refusal
from fjudge_workspace.network.authority import Authority
from fjudge_workspace.network.client import Client
from fjudge_workspace.network.throttle import Throttle
from fjudge_workspace.network.upstream import Routes, Upstream

MAX_CONNECTIONS = 32  # further ones wait in the kernel's queue
_SEND_BUFFER_BYTES = 256 << 10  # otherwise the kernel would hold megabytes for each frozen reader
_ACCEPT_RETRY_S = 1
_MAX_LOGGED_REFUSALS = 20
_ABSOLUTE_URL = re.compile(r"(?P<scheme>https?)://(?P<authority>[^/?#]*)(?P<target>.*)", re.IGNORECASE)


class Proxy:
    def __init__(self, allowlist: Allowlist, routes: Routes, authority: Authority) -> None:
        self._allowlist = allowlist
        self._routes = routes
        self._authority = authority
        self._throttle = Throttle()
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self._connections: set[socket.socket] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._lookups = ThreadPoolExecutor(2)  # its own, so that slow names hold up no other episode
        self._logged_refusals: set[str] = set()

    @contextlib.asynccontextmanager
    async def serving(self, listeners: Sequence[socket.socket]) -> AsyncIterator[None]:
        """Serve on the listening sockets until the block ends, and then close them and all connections."""
        try:
            for listener in listeners:
                listener.setblocking(False)
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._start(self._accept(listener))
            yield
        finally:
            for task in self._tasks:
                task.cancel()
            try:
                await asyncio.gather(*self._tasks, return_exceptions=True)
            finally:
                self._lookups.shutdown(wait=False, cancel_futures=True)
                for each in (*listeners, *self._connections):
                    each.close()

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:  # as when the worker has no descriptor left
                log.warning("a workspace's proxy cannot accept a connection", cause=describe(error))
                await asyncio.sleep(_ACCEPT_RETRY_S)
                continue
            self._connections.add(connection)
            await self._slots.acquire()
            self._start(self._serve(connection))

    async def _serve(self, connection: socket.socket) -> None:
        client = Client(connection, self._throttle)
        try:
            async with contextlib.aclosing(Upstream(self._routes, self._allowlist, self._lookups)) as upstream:
                try:
                    await self._converse(client, upstream, own_address=connection.getsockname()[0])
                except h11.RemoteProtocolError as error:
                    await self._refuse(client, Refusal(error.error_status_hint, f"malformed request: {error}"))
                except Refusal as refusal:
                    await self._refuse(client, refusal)
        except (OSError, h11.ProtocolError):
            pass  # the client has gone, or has broken TLS or HTTP so that it cannot be answered
        except Exception as error:
            log.error("a workspace's proxy failed", cause=describe(error), exc_info=True)
        finally:
            self._connections.discard(connection)
            connection.close()
            self._slots.release()

    async def _converse(self, client: Client, upstream: Upstream, own_address: str) -> None:
        """Answer a connection's requests.

        Programs bypass a proxy for loopback addresses. So a client may also speak as if to the server itself.
        """
        await client.begin(functools.partial(self._authority.server_context, "localhost", own_address))
        tunnel = None
        while isinstance(request := await client.next_event(), h11.Request):
            try:
                if request.method == b"CONNECT" and not tunnel and client.scheme == "http":
                    tunnel = await self._open_tunnel(client, request)
                    continue
                await self._forward(client, upstream, request, tunnel)
            except Refusal as refusal:
                await self._refuse(client, refusal, with_body=request.method != b"HEAD")
                return
            if client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                break
            client.http.start_next_cycle()
        await client.finish()

    async def _open_tunnel(self, client: Client, request: h11.Request) -> Origin:
        """Agree to a CONNECT, and play the server's part.

        Even a host that is not allowed gets this far, since clients do not show why a CONNECT was refused.
        """
        origin = Origin.parse("https", request.target.decode("latin-1"))
        async with self._throttle.step():
            context = self._authority.server_context(origin.host)
        await client.discard_body()
        await client.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
        await client.begin(lambda: context)
        return origin

    async def _forward(self, client: Client, upstream: Upstream, request: h11.Request, tunnel: Origin | None) -> None:
        origin, target = _destination(request, client.scheme, tunnel)
        permit = self._allowlist.permit(request.method.decode(), origin, target)
        if not permit.authorization and request.method.decode() in READ_METHODS:
            permit = await linked_files.permit(self._allowlist.indexes, upstream, origin, target) or permit
        sent = headers.for_server(request.headers, permit)
        body = client.body() if headers.has_body(sent) else None
        if not body:
            await client.discard_body()
        async with upstream.request(permit, request.method, target.encode("latin-1"), sent, body) as response:
            if permit.authorization and response.status >= 400:  # an error page may quote the request's headers
                raise Refusal(response.status, f"the package index at {origin} answered with {response.status}")
            received = headers.for_client(response.headers, permit)
            if len(self._connections) > MAX_CONNECTIONS // 2:  # so idle connections can never take all the slots
                received.append((b"connection", b"close"))
            reason = response.extensions["reason_phrase"]
            await client.send(h11.Response(status_code=response.status, headers=received, reason=reason))
            async for chunk in response.aiter_stream():
                await client.send(h11.Data(chunk))
        await client.send(h11.EndOfMessage())

    async def _refuse(self, client: Client, refusal: Refusal, *, with_body: bool = True) -> None:
        """Send the refusal as the connection's last response. If a response has begun, leave that visibly cut off."""
        message = re.sub(r"[^ -~]", "?", str(refusal))
        if refusal.status != 404 and len(self._logged_refusals) < _MAX_LOGGED_REFUSALS:
            if message not in self._logged_refusals:
                log.info("a workspace's request was not served", status=refusal.status, cause=message)
            self._logged_refusals.add(message)
        if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        if not client.http.they_are_waiting_for_100_continue:
            await client.discard_body()  # closing a socket with unread data would discard the response
        text = f"fjudge: {message}\n".encode()
        fields = [("content-type", "text/plain"), ("content-length", str(len(text))), ("connection", "close")]
        # pip shows only the reason, and curl and git only the body.
        await client.send(h11.Response(status_code=refusal.status, headers=fields, reason=message))
        if with_body:
            await client.send(h11.Data(text))
        await client.send(h11.EndOfMessage())
        await client.finish()


def _destination(request: h11.Request, scheme: str, tunnel: Origin | None) -> tuple[Origin, str]:
    """Return a request's origin, and its path with any query. Raise Refusal unless all names that it gives agree."""
    target = request.target.decode("latin-1")
    origins = []
    if url := _ABSOLUTE_URL.fullmatch(target):
        scheme = url["scheme"].lower()
        origins.append(Origin.parse(scheme, url["authority"]))
        target = "/" + url["target"].removeprefix("/")
    if tunnel:
        origins.append(tunnel._replace(scheme=scheme))
    origins += [Origin.parse(scheme, value.decode("latin-1")) for name, value in request.headers if name == b"host"]
    if not origins or not target.startswith("/") or request.method.upper() == b"CONNECT":
        raise Refusal(400, "the request must name a host and a path, and cannot open a second tunnel")
    if other := next((origin for origin in origins if origin != origins[0]), None):
        raise Refusal(403, f"a request to {origins[0]} may not name another host, {other}")
    return origins[0], target
