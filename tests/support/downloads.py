"""Servers from which `problems fetch` downloads in tests: a site with files, and an image registry."""

import base64
import gzip
import hashlib
import http.server
import io
import json
import tarfile

from tests.support.loopback import LoopbackServer

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"


def tar_of(files):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def tar_gz_of(files):
    return gzip.compress(tar_of(files), mtime=0)


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Site(LoopbackServer):
    """Serves `files` by path. It sends only half of those in `cut`, and lists the paths that it is asked for."""

    def __init__(self):
        super().__init__(_Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.files = {}
        self.cut = set()
        self.requests = []

    def answer(self, path, headers):
        """Return a request's status, headers and body."""
        if path in self.files:
            return 200, {}, self.files[path]
        return 404, {}, b"There is no such file.\nTry another.\n"


class Registry(Site):
    """Gives out tokens as Docker Hub and GHCR do: to anyone or, if `login` is set, only for that `USER:PASSWORD`."""

    def __init__(self, login=None):
        super().__init__()
        self.login = login

    def publish(self, repository, tag, variants, layer_type=LAYER):
        """Add an image, given its layers for each architecture. Several architectures get an index."""
        manifests = []
        for architecture, layers in variants.items():
            platform = {"os": "linux", "architecture": architecture}
            config = json.dumps(platform | {"config": {"Env": ["PATH=/usr/bin"]}}).encode()
            manifest = {
                "schemaVersion": 2,
                "mediaType": MANIFEST,
                "config": self._add(repository, "blobs", "application/vnd.oci.image.config.v1+json", config),
                "layers": [self._add(repository, "blobs", layer_type, layer) for layer in layers],
            }
            document = json.dumps(manifest).encode()
            manifests.append(self._add(repository, "manifests", MANIFEST, document) | {"platform": platform})
        if len(manifests) > 1:
            document = json.dumps({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}).encode()
        self.files[f"/v2/{repository}/manifests/{tag}"] = document

    def count_pulls(self, blob):
        return sum(path.endswith(digest_of(blob)) for path in self.requests)

    def answer(self, path, headers):
        authorization = headers.get("Authorization")
        challenge = {"WWW-Authenticate": f'Bearer realm="{self.url}/token",service="test"'}
        refusal = 401, challenge, b'{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}'
        if path.startswith("/token"):
            is_allowed = not self.login or authorization == f"Basic {base64.b64encode(self.login.encode()).decode()}"
            return (200, {}, b'{"token": "granted"}') if is_allowed else refusal
        if authorization != "Bearer granted":
            return refusal
        if path not in self.files:
            return 404, {}, b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
        body = self.files[path]
        return 200, {"Content-Type": json.loads(body)["mediaType"]} if "/manifests/" in path else {}, body

    def _add(self, repository, folder, media_type, content):
        self.files[f"/v2/{repository}/{folder}/{digest_of(content)}"] = content
        return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}


class _Handler(http.server.BaseHTTPRequestHandler):
    def handle(self):
        is_tls = self.rfile.peek(1).startswith(b"\x16")  # a registry's client tries that first
        if not is_tls:
            super().handle()

    def do_GET(self):
        self.server.requests.append(self.path)
        status, headers, body = self.server.answer(self.path, self.headers)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.path in self.server.cut else body)

    def log_message(self, *_):
        pass
