"""Makes the proxy's own requests, over verified TLS, and through the operator's proxy if there is one."""

import contextlib
import ipaddress
import ssl
import urllib.request
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

import httpcore

from fjudge.logs import describe
from fjudge.worker.index_settings import IndexSettings
from fjudge_workspace.network.allowlist import Allowlist, Origin, Permit, Refusal, loopback_address
from fjudge_workspace.network.connector import Connector
from fjudge_workspace.network.headers import Headers

_TIMEOUTS_S = {"connect": 20, "read": 300, "write": 300}  # they count only the time spent waiting for the server
_KEEP_ALIVE_S = 4  # many servers close an idle connection after 5 s
_FAILURES = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError)


@dataclass(frozen=True)
class Routes:
    """How this host reaches other servers."""

    settings: IndexSettings
    tls: ssl.SSLContext  # has the certificates that the operator trusts

    def proxy_for(self, origin: Origin) -> httpcore.Proxy | None:
        """Return the operator's proxy for this origin, unless there is none or NO_PROXY exempts the origin."""
        address = self._variable(f"{origin.scheme}_proxy") or self._variable("all_proxy")
        if not address or loopback_address(origin.host) or self._is_exempt(origin):
            return None
        url = urlsplit(address if "://" in address else f"http://{address}")
        if url.scheme not in ("http", "https"):
            raise Refusal(502, "the operator's proxy is not an HTTP proxy, so a workspace cannot use it")
        credentials = (unquote(url.username).encode(), unquote(url.password or "").encode()) if url.username else None
        return httpcore.Proxy(str(Origin.of(url)), credentials, ssl_context=self.tls if url.scheme == "https" else None)

    def _is_exempt(self, origin: Origin) -> bool:
        for entry in self._variable("no_proxy").replace(",", " ").split():
            with contextlib.suppress(ValueError):  # the host is a name, or the entry is not a range of addresses
                if ipaddress.ip_address(origin.host) in ipaddress.ip_network(entry, strict=False):
                    return True
            if urllib.request.proxy_bypass_environment(f"{origin.host}:{origin.port}", {"no": entry}):  # type: ignore[attr-defined]
                return True
        return False

    def _variable(self, name: str) -> str:
        variables = {**self.settings.variables, **self.settings.proxies}
        return variables.get(name) or variables.get(name.upper(), "")


class Upstream:
    """Makes the requests of one client's connection, one at a time. It reuses its own connection when it can."""

    def __init__(self, routes: Routes, allowlist: Allowlist, lookups: Executor) -> None:
        self._routes = routes
        self._allowlist = allowlist
        self._lookups = lookups
        self._permit: Permit | None = None
        self._pool: httpcore.AsyncConnectionPool | None = None
        self._cleanup = contextlib.AsyncExitStack()

    @contextlib.asynccontextmanager
    async def request(
        self, permit: Permit, method: bytes, target: bytes, headers: Headers, body: AsyncIterator[bytes] | None
    ) -> AsyncIterator[httpcore.Response]:
        """Send a request, and yield the response with its body unread. Raise Refusal if the server fails."""
        origin = permit.origin
        url = httpcore.URL(scheme=origin.scheme, host=origin.host, port=origin.port, target=target)
        headers = [(b"host", origin.authority.encode()), *headers]
        if permit.authorization:
            headers.append((b"authorization", permit.authorization))
        pool = await self._pool_for(permit)
        try:
            async with pool.stream(
                method, url, headers=headers, content=body, extensions={"timeout": _TIMEOUTS_S}
            ) as response:
                yield response
        except httpcore.TimeoutException:
            raise Refusal(504, f"{origin} did not answer in time") from None
        except _FAILURES as error:
            raise Refusal(502, f"the request to {origin} failed: {describe(error)}") from None

    async def aclose(self) -> None:
        await self._cleanup.aclose()

    async def _pool_for(self, permit: Permit) -> httpcore.AsyncConnectionPool:
        """Return a pool of one connection, whose address was checked under this permit."""
        if self._pool is None or permit != self._permit:
            await self.aclose()
            proxy = None if permit.direct else self._routes.proxy_for(permit.origin)
            connector = Connector(self._allowlist, None if proxy else permit, self._lookups)
            self._pool = httpcore.AsyncConnectionPool(
                self._routes.tls, proxy, max_connections=1, keepalive_expiry=_KEEP_ALIVE_S, network_backend=connector
            )
            self._permit = permit
            self._cleanup.callback(connector.close)
            self._cleanup.push_async_callback(self._pool.aclose)
        return self._pool
