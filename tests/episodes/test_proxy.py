"""A workspace's proxy, with no jail. Every name that it can look up leads to this test's own servers on loopback."""

import asyncio
import contextlib
import html
import http.server
import os
import select
import socket
import ssl
import tracemalloc
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import httpx
import pytest
import trustme
import uvloop

from fjudge.errors import HostError
from fjudge.programs import runtime
from fjudge.sandbox import firewall
from fjudge.worker.settings import ExecutorSettings
from fjudge_workspace.network import throttle
from fjudge_workspace.network.access import Networks
from fjudge_workspace.network.allowlist import Origin, Refusal
from fjudge_workspace.network.proxy import MAX_CONNECTIONS
from tests.support.loopback import LoopbackServer
from tests.support.sites import ANSWERS, AUTHORIZATION, LARGE_BYTES, PASSWORD, Sites

NAMES = ("listed.test", "answers.test", "index.test", "a.wild.test", "proxy.test")
SCHEMES = ("http", "https")


class Rig:
    """The sites, over HTTP and over HTTPS, and a proxy that allows `listed.test` and the index at `index.test`."""

    def __init__(self, sites, monkeypatch, scratch):
        self.sites = sites
        self._monkeypatch = monkeypatch
        self._scratch = scratch

    def authority(self, host, scheme="https"):
        return f"{host}:{self.sites[scheme].server_port}"

    def url(self, host, path="/file", scheme="https"):
        return f"{scheme}://{self.authority(host, scheme)}{path}"

    def networks(self, servers=(), **variables):
        defaults = {
            "PIP_INDEX_URL": self.url(f"me:{quote(PASSWORD)}@index.test", "/team/simple"),
            "FJUDGE_NETWORK_ALLOW": " ".join(self.authority("listed.test", scheme) for scheme in SCHEMES),
        }
        for name, value in (defaults | variables).items():
            self._monkeypatch.setenv(name, value)
        return Networks.create(ExecutorSettings.read(), servers)

    @contextlib.asynccontextmanager
    async def proxy(self, kind="allowlist", **settings):
        """Serve the proxy, and yield a client that uses it."""
        networks = self.networks(**settings)
        self.access = await networks.access(kind, self._scratch)
        self.tls = ssl.create_default_context(cadata=networks.authority.certificate)
        self.tls.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
        listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.address = listener.getsockname()
        async with (
            self.access.proxy.serving([listener]),
            httpx.AsyncClient(proxy="http://{}:{}".format(*self.address), verify=self.tls, timeout=60) as client,
        ):
            yield client

    def connect(self, tunnel=None, server_name=None):
        connection = socket.create_connection(self.address, 60)
        if not tunnel:
            return connection
        connection.sendall(f"CONNECT {tunnel} HTTP/1.1\r\nHost: {tunnel}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        self.tls.check_hostname = False
        return self.tls.wrap_socket(connection, server_hostname=server_name)

    async def send(self, head, body="", **tunnel):
        """Send a request as it is written, and return the whole response."""

        def exchange():
            with self.connect(**tunnel) as connection, connection.makefile("rb") as response:
                connection.sendall(f"{head}\nConnection: close\n\n{body}".replace("\n", "\r\n").encode())
                return response.read().decode()

        return await asyncio.to_thread(exchange)

    @property
    def seen(self):
        return [request for sites in self.sites.values() for request in sites.seen]


@pytest.fixture
def rig(tmp_path, monkeypatch):
    runtime.prefix(runtime.VERSIONS[0])  # install it while names can still be looked up
    look_up = socket.getaddrinfo

    def only_test_names(host, *arguments, **options):
        if not host.endswith(".test") and host not in ("127.0.0.1", "localhost"):
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        return look_up("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_test_names)
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "FJUDGE_NETWORK_")) or name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)
    monkeypatch.setattr("fjudge.worker.index_settings._pip_config_files", list)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with Sites(tmp_path) as plain, Sites(tmp_path, authority=authority, names=NAMES) as secure:
        secure.publish("index.test", "team/simple/page", "a page")
        yield Rig({"http": plain, "https": secure}, monkeypatch, tmp_path)


@pytest.mark.parametrize("scheme", SCHEMES)
async def test_only_the_listed_name_of_an_address_is_served(rig, scheme):
    async with httpx.AsyncClient() as direct:
        assert (await direct.get(rig.url("127.0.0.1", scheme="http"), headers={"Host": "answers.test"})).text == ANSWERS
    rig.sites["http"].seen.clear()
    async with rig.proxy() as client:
        assert (await client.get(rig.url("listed.test", scheme=scheme))).text == "a listed file"
        for host in ("answers.test", "127.0.0.1", "localhost", "x.listed.test", "xlisted.test", "listed.test.x.test"):
            refused = await client.get(rig.url(host, scheme=scheme))
            assert refused.status_code == 403
            for text in (refused.text, refused.reason_phrase):
                assert rig.authority(host, scheme) in text and rig.authority("listed.test") in text
                assert rig.url("index.test", "") in text and "hunter" not in text
        assert (await client.head(rig.url("answers.test", scheme=scheme))).status_code == 403
        assert (await client.post(rig.url("answers.test", scheme=scheme), content=bytes(1 << 20))).status_code == 403
    assert [request.headers["host"] for request in rig.seen] == [rig.authority("listed.test", scheme)]


async def test_listed_name_is_refused_on_another_port(rig):
    async with rig.proxy(FJUDGE_NETWORK_ALLOW=rig.authority("listed.test")) as client:
        assert (await client.get(rig.url("listed.test", scheme="http"))).status_code == 403
    assert rig.seen == []


async def test_every_name_in_a_request_must_be_the_allowed_one(rig):
    listed, answers = rig.authority("listed.test"), rig.authority("answers.test")
    plain = rig.authority("listed.test", "http")
    async with rig.proxy():
        for status, head, tunnel in [
            (403, f"GET /file HTTP/1.1\nHost: {answers}", listed),
            (403, f"GET /file HTTP/1.1\nHost: {listed}", answers),
            (403, f"GET https://{answers}/file HTTP/1.1\nHost: {listed}", listed),
            (403, f"GET http://{plain}/file HTTP/1.1\nHost: answers.test", None),
            (400, f"GET /file HTTP/1.1\nHost: {listed}\nHost: {answers}", listed),
            (400, f"GET /file HTTP/1.1\nHost: {listed}@{answers}", listed),
            (400, f"GET @{answers}/file HTTP/1.1\nHost: {listed}", listed),
            (400, f"GET http://{plain}@answers.test/file HTTP/1.0", None),
            (400, f"GET http://answers.test\\@{plain}/file HTTP/1.0", None),
            (400, f"GET ftp://{plain}/file HTTP/1.1\nHost: {plain}", None),
            (400, f"CONNECT {listed}@{answers} HTTP/1.0", None),
            (400, f"CONNECT {answers} HTTP/1.1\nHost: {listed}", listed),
            (400, "CONNECT listed.test:99999 HTTP/1.0", None),
            (400, "GET /file HTTP/1.0", None),
            (400, "SSH-2.0-OpenSSH", None),
        ]:
            assert (await rig.send(head, tunnel=tunnel)).startswith(f"HTTP/1.1 {status} "), head
        assert rig.seen == []
        spelled = rig.authority("LISTED.Test.")
        head = f"GET /file HTTP/1.1\nHost: {spelled}\nX-Forwarded-Host: answers.test\nForwarded: host=answers.test"
        assert (await rig.send(head, tunnel=spelled, server_name="answers.test")).endswith("a listed file")
    assert ([request.headers for request in rig.seen], rig.sites["https"].server_names) == (
        [{"host": listed}],
        ["listed.test"],
    )


async def test_redirect_is_left_to_the_client_and_checked_again(rig):
    async with rig.proxy() as client:
        for url in (rig.url("listed.test", "/redirect"), rig.url("index.test", "/team/simple/redirect")):
            response = await client.get(url, params={"to": rig.url("answers.test")}, follow_redirects=True)
            assert [each.status_code for each in (*response.history, response)] == [302, 403]
        followed = await client.get(url, params={"to": rig.url("listed.test")}, follow_redirects=True)
    assert followed.text == "a listed file" and "authorization" not in rig.seen[-1].headers


async def test_listed_host_gets_bodies_with_one_framing(rig):
    async def chunks():
        yield b"two "
        yield b"chunks"

    listed = rig.authority("listed.test")
    async with rig.proxy() as client:
        assert (await client.post(rig.url("listed.test"), content=b"x" * 300_000)).content == b"x" * 300_000
        assert (await client.post(rig.url("listed.test"), content=chunks())).text == "two chunks"
        assert len(rig.sites["https"].server_names) == 1  # the connection was used again
        head = f"POST / HTTP/1.1\nHost: {listed}\nContent-Length: 1\nTransfer-Encoding: chunked\nExpect: 100-continue"
        assert (await rig.send(head, "2\nhi\n0\n\n", tunnel=listed)).endswith("hi")
    assert rig.seen[-1].headers == {"host": listed, "transfer-encoding": "chunked"}


async def test_index_is_read_with_credentials_that_the_jail_never_gets(rig):
    async with rig.proxy() as client:
        assert rig.access.contents.variables["PIP_INDEX_URL"] == rig.url("index.test", "/team/simple")
        assert "hunter" not in str(rig.access.contents)
        page = rig.url("index.test", "/team/simple/page")
        response = await client.request("GET", page, headers={"X-HTTP-Method-Override": "PUT"}, content=b"upload")
        assert (response.text, rig.seen[0].body) == ("a page", b"")
        assert "x-http-method-override" not in rig.seen[0].headers
        assert (await client.head(page)).headers["content-length"] == "6"
        for method in ("POST", "PUT", "DELETE", "TRACE"):
            assert "only GET and HEAD" in (await client.request(method, page)).text
        assert (await client.get(page.replace("https:", "http:"))).status_code == 403
        assert len(rig.seen) == 2
        error = await client.get(rig.url("index.test", "/team/simple/error"))
        assert error.status_code == 500 and AUTHORIZATION not in error.text
        moved = await client.get(
            rig.url("index.test", "/team/simple/redirect"), params={"to": "https://me:pw@index.test/"}
        )
        assert (moved.headers["location"], moved.headers.get("set-cookie")) == ("https://index.test/", None)


async def test_credentials_go_only_to_an_index_s_pages_and_to_the_files_that_they_link_to(rig):
    wheel, source, listed = "/files/My_Pkg-1%2Bcpu-py3-none-any.whl", "/f/my-pkg-2.0.tar.gz?a=1&b=2", "/w/b-1.zip"
    links = f"<a href='../../..{wheel}#sha256=0'></a> <a href=\"{html.escape(rig.url('index.test', source))}\"></a>"
    rig.sites["https"].publish("index.test", "team/simple/my-pkg/index.html", links)
    rig.sites["https"].publish("index.test", "w/links.html", '<a href="b-1.zip"></a>')
    with_them = ["/team/simple/my-pkg/", wheel, f"{wheel}.metadata", source, "/w/links.html", listed]
    without = ["/api/key", "/team/simples", "/team/tests.tar.gz", "/w/c-1.zip", "/team/simple/public/a/"]
    without += ["/private/my-pkg-2.0.tar.gz?a=1&b=2", "/f/my-pkg-2.0.tar.gz?path=private", f"/api/key?{wheel}"]
    without += [f"/team/simple/{parent}/{parent}/api/key" for parent in ("..", "%2e%2e", "%252e%252e", "..;")]
    settings = {
        "PIP_EXTRA_INDEX_URL": rig.url("index.test", "/team/simple/public"),
        "PIP_FIND_LINKS": rig.url(f"me:{quote(PASSWORD)}@index.test", "/w/links.html"),
    }
    host = rig.authority("index.test")
    async with rig.proxy(**settings):
        for target in with_them + without:
            await rig.send(f"GET {target} HTTP/1.1\nHost: {host}", tunnel=host)
            assert (rig.seen[-1].path, "authorization" in rig.seen[-1].headers) == (target, target in with_them)


async def test_workspace_that_is_ahead_of_its_share_of_the_worker_waits(monkeypatch):
    waits = []

    async def note(seconds):
        waits.append(seconds)

    cpu_s = iter([0, 0.01, 0.01, 100.01, 0, 0])
    monkeypatch.setattr(throttle, "time", SimpleNamespace(monotonic=lambda: 1000, thread_time=lambda: next(cpu_s)))
    monkeypatch.setattr(throttle, "asyncio", SimpleNamespace(Lock=asyncio.Lock, sleep=note))
    limiter = throttle.Throttle()
    for _ in range(3):
        async with limiter.step():
            pass
    assert waits == [0, 0, pytest.approx(499.55)]


@pytest.mark.parametrize("password", ["hunter@2", "hunter%2F2"])
def test_no_spelling_of_a_password_reaches_the_jail(rig, password):
    url = f"http://me:{password}@index.test/simple"
    networks = rig.networks(UV_INDEX=f"name={url}", UV_FIND_LINKS=f"{url},{url}")
    assert networks.sources.variables["UV_INDEX"] == "http://index.test/simple"
    assert "hunter" not in str(networks.sources) and "@" not in str(networks.sources)
    assert "index.test" in networks.sources.variables["PIP_TRUSTED_HOST"].split()


@pytest.mark.parametrize("password", ["me:hunter/2", "me:/hunter2", "me:1#hunter2", "hunter/2", "me:p@ss/hunter"])
def test_password_that_breaks_its_url_is_refused_and_not_quoted(rig, password):
    with pytest.raises(HostError, match="Percent-encode") as raised:
        rig.networks(PIP_INDEX_URL=f"https://{password}@index.test/simple")
    assert "hunter" not in str(raised.value)


def test_pip_s_default_index_is_allowed_only_if_pip_will_use_it(rig):
    def origins(**variables):
        return [index.origin for index in rig.networks(**variables).allowlist.indexes]

    assert [origin.host for origin in origins()] == ["index.test"]
    pages, files = origins(PIP_INDEX_URL="")
    assert (pages.scheme, files.scheme, pages != files) == ("https", "https", True)
    assert files in origins(PIP_INDEX_URL=f"{pages}/simple")
    assert origins(PIP_INDEX_URL="", FJUDGE_NETWORK_REFUSE=files.host) == [pages]


async def test_wildcard_covers_only_public_hosts_below_its_domain(rig, monkeypatch):
    rig.sites["https"].publish("a.wild.test", "file", "wild")
    wildcard = {"FJUDGE_NETWORK_ALLOW": rig.authority("*.wild.test")}
    async with rig.proxy(**wildcard) as client:
        assert "private or blocked address" in (await client.get(rig.url("a.wild.test"))).text
        monkeypatch.setattr(firewall, "is_public", lambda _: True)
        assert (await client.get(rig.url("a.wild.test"))).text == "wild"
        for url in (rig.url("wild.test"), rig.url("awild.test"), rig.url("a.wild.test", scheme="http")):
            assert "not on this workspace's allowlist" in (await client.get(url)).text
    for refused in ("A.wild.test", "same-address.test"):
        async with rig.proxy(FJUDGE_NETWORK_REFUSE=refused, **wildcard) as client:
            assert "blocked" in (await client.get(rig.url("a.wild.test"))).text
    assert len(rig.seen) == 1


@pytest.mark.parametrize("name", ["listed.test", "same-address.test"])
async def test_no_entry_allows_the_judge_s_own_servers(rig, name):
    async with rig.proxy(servers=[(name, rig.sites["https"].server_port)]) as client:
        assert "the judge's own servers" in (await client.get(rig.url("listed.test"))).text
        assert (await client.get(rig.url("listed.test", scheme="http"))).status_code == 200


async def test_failure_of_a_server_is_never_passed_off_as_a_whole_response(rig):
    hosts = ("listed.test", "not-in-the-certificate.test", "unknown.invalid")
    async with rig.proxy(FJUDGE_NETWORK_ALLOW=" ".join(map(rig.authority, hosts))) as client:
        for host, cause in zip(hosts[1:], ("certificate verify failed", "cannot be looked up"), strict=True):
            response = await client.get(rig.url(host))
            assert response.status_code == 502 and cause in response.text
        with pytest.raises(httpx.RemoteProtocolError):
            await client.get(rig.url("listed.test", "/cut"))
        assert (await client.get(rig.url("listed.test"))).status_code == 200


class _OperatorProxy(http.server.BaseHTTPRequestHandler):
    """Tunnels to a port on loopback, whatever the host."""

    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_response(200)
        self.end_headers()
        server = socket.create_connection(("127.0.0.1", urlsplit(f"//{self.path}").port))
        with server, contextlib.suppress(OSError):
            other = {server: self.connection, self.connection: server}
            while data := (source := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("scheme", SCHEMES)
async def test_operator_s_proxy_is_used_and_not_handed_over(rig, scheme):
    theirs = LoopbackServer(_OperatorProxy)
    theirs.seen = []
    if tls := rig.sites[scheme].tls:
        theirs.socket = tls.wrap_socket(theirs.socket, server_side=True)
    with theirs:
        url = f"{scheme}://me:{quote(PASSWORD)}@proxy.test:{theirs.server_port}"
        for kind in ("allowlist", "open"):
            async with rig.proxy(kind, HTTPS_PROXY=url, NO_PROXY="10.0.0.0/8, .index.test") as client:
                assert (await client.get(rig.url("listed.test"))).text == "a listed file"
                assert (await client.get(rig.url("index.test", "/team/simple/page"))).text == "a page"
                assert (await client.get(rig.url("answers.test"))).status_code == 403  # its address is private
            assert not any(text in str(rig.access.contents) for text in ("proxy.test", "hunter", "10.0.0.0"))
    assert theirs.seen == [(rig.authority("listed.test"), AUTHORIZATION)] * 2


async def test_connections_beyond_the_limit_wait_and_idle_ones_leave_room(rig):
    plain = rig.authority("listed.test", "http")
    request = f"HEAD /file HTTP/1.1\r\nHost: {plain}\r\n\r\n".encode()
    async with rig.proxy():
        with contextlib.ExitStack() as stack:
            connections = [stack.enter_context(rig.connect()) for _ in range(MAX_CONNECTIONS + 8)]
            connections[-1].sendall(request)
            await asyncio.sleep(0.1)
            assert rig.seen == []
            for connection in connections[:-1]:
                connection.sendall(request)
            for connection in connections:  # none is closed by its client
                assert (await asyncio.to_thread(connection.recv, 1000)).startswith(b"HTTP/1.1 200")


def test_stalled_reader_holds_back_its_server_and_ends_with_the_workspace(rig):
    uvloop.run(stall_a_reader(rig))  # the worker's event loop, whose transports read far ahead


async def stall_a_reader(rig):
    server = rig.sites["http"]
    async with rig.proxy() as client:
        assert (await client.get(rig.url("listed.test", scheme="http"))).status_code == 200
        tracemalloc.start()
        stalled = rig.connect()
        stalled.sendall(f"GET {rig.url('listed.test', '/large', 'http')} HTTP/1.0\r\n\r\n".encode())
        sent = None
        while not sent or sent != server.large_bytes_sent:
            sent = server.large_bytes_sent
            await asyncio.sleep(0.1)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert sent < LARGE_BYTES / 4 and peak_bytes < 2 << 20
        assert (await client.get(rig.url("listed.test"))).status_code == 200
    with stalled, stalled.makefile("rb") as rest:
        assert len(rest.read()) < LARGE_BYTES / 4
    async with asyncio.timeout(60):  # Python closes httpcore's abandoned generators in tasks of its own
        while asyncio.all_tasks() != {asyncio.current_task()}:
            await asyncio.sleep(0)


@pytest.mark.parametrize("authority", ["", "a..test", "[::1]", "a.test:", "a.test:80:80", "a test", "a" * 64])
def test_malformed_host_is_refused(authority):
    with pytest.raises(Refusal, match="not a host name"):
        Origin.parse("http", authority)
