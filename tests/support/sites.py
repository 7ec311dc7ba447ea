"""A web server with several sites on one address, as a CDN has. It chooses a site by the Host header alone."""

import base64
import contextlib
import functools
import http.server
import ssl
import threading
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

ANSWERS = "the hidden answers"
PASSWORD = "hunter@2"
AUTHORIZATION = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
LARGE_BYTES = 256 << 20
_CHUNK = bytes(1 << 20)


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Sites(http.server.ThreadingHTTPServer):
    """Serves each site from the folder of its name. `index.test` needs the password, and `answers.test` has ANSWERS."""

    request_queue_size = 128

    def __init__(self, folder, address=("127.0.0.1", 0), authority=None, names=()):
        super().__init__(address, _Handler)
        self.folder = folder
        self.seen = []
        self.server_names = []  # those that TLS clients gave
        self.large_bytes_sent = 0
        self.tls = authority and ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        if authority:
            authority.issue_cert(*names).configure_cert(self.tls)
            self.tls.sni_callback = lambda _, name, __: self.server_names.append(name)
        self.publish("answers.test", "file", ANSWERS)
        self.publish("listed.test", "file", "a listed file")

    def publish(self, site, name, text):
        (self.folder / site / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / site / name).write_text(text)

    def finish_request(self, request, client_address):
        with (
            contextlib.suppress(OSError),
            self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection,
        ):
            super().finish_request(connection, client_address)

    def __enter__(self):
        threading.Thread(target=functools.partial(self.serve_forever, 0.01), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.headers["Host"].partition(":")[0]
        self.directory = str(self.server.folder / site)
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(Seen(self.command, self.path, headers, body := self._read_body()))
        url = urlsplit(self.path)
        if site == "index.test" and self.headers["Authorization"] != AUTHORIZATION:
            self._answer(401, b"who are you?")
        elif url.path.endswith("/redirect"):
            self._answer(302, b"", Location=parse_qs(url.query)["to"][0], **{"Set-Cookie": "session=1"})
        elif url.path.endswith("/error"):
            self._answer(500, str(self.headers).encode())
        elif url.path == "/cut":
            self.close_connection = True
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
        elif url.path == "/large":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % LARGE_BYTES)
            for _ in range(LARGE_BYTES // len(_CHUNK)):
                self.server.large_bytes_sent += self.wfile.write(_CHUNK)
        elif self.command == "POST":
            self._answer(200, body)
        elif self.command == "HEAD":
            super().do_HEAD()
        else:
            super().do_GET()

    do_HEAD = do_POST = do_GET

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def _answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
