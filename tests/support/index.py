"""A Python package index on loopback, which serves wheels that the tests publish."""

import contextlib
import functools
import http.server
import threading
import uuid
import zipfile

from tests.support.loopback import LoopbackServer


class Index(LoopbackServer):
    def __init__(self, folder, tls=None):
        super().__init__(functools.partial(_Handler, directory=folder))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder = folder
        self.url = f"http{'s' if tls else ''}://localhost:{self.server_port}"
        self.requests = []
        self.stalls = {}  # maps a path to the event that its requests wait for
        self.stalled = False

    @contextlib.contextmanager
    def stalling(self, name):
        """Hold all requests for a package until the block ends. `stalled` becomes true when one arrives."""
        release = threading.Event()
        self.stalled = False
        self.stalls[f"/{name}/"] = release
        try:
            yield
        finally:
            release.set()

    def publish(self, code="", *, name=None, version="1.0", requires=(), script=False):
        """Publish a package with one module. Return its name, which is random unless `name` is given.

        With `script`, the package has a console script of that name, which calls the module's `main`.
        """
        name = name or f"p{uuid.uuid4().hex[:12]}"
        (self.folder / name).mkdir(exist_ok=True)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
        dist_info = f"{name}-{version}.dist-info"
        files = {
            f"{name}.py": f"VERSION = {version!r}\n{code}",
            f"{dist_info}/METADATA": metadata,
            f"{dist_info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        if script:
            files[f"{dist_info}/entry_points.txt"] = f"[console_scripts]\n{name} = {name}:main\n"
        record = f"{dist_info}/RECORD"
        files[record] = "".join(f"{path},,\n" for path in [*files, record])
        with zipfile.ZipFile(self.folder / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
        return name


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        release = self.server.stalls.get(self.path)
        if release:
            self.server.stalled = True
            release.wait()
        with contextlib.suppress(ConnectionError):
            super().do_GET()

    def log_message(self, *_):
        self.server.requests.append(self.path)
