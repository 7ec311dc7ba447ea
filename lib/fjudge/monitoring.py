"""A service's metrics, liveness and readiness, on a port of their own. It holds no secret, and asks for no token."""

import http.server
import socket
import threading
from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Counter, Gauge, generate_latest

from fjudge import settings
from fjudge.errors import HostError

_conditions: list[Callable[[], bool]] = []

JOBS = Counter("fjudge_worker_jobs", "Jobs and tool calls that this worker has ended", ["action", "outcome"])
HELD = Gauge("fjudge_worker_held", "Jobs or workspaces in hand")


def ready_when(condition: Callable[[], bool]) -> None:
    _conditions.append(condition)


def is_ready() -> bool:
    """A process with several workers is ready while any of them is."""
    return any(condition() for condition in _conditions)


Gauge("fjudge_ready", "Whether this service takes work").set_function(is_ready)


def is_wanted() -> bool:
    return bool(settings.text("METRICS_PORT", ""))


def start() -> None:
    """In a thread, so that it answers while the service installs its programs."""
    place = settings.text("METRICS_HOST", "127.0.0.1"), settings.number("METRICS_PORT", 1)

    class Server(http.server.ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in place[0] else socket.AF_INET

    try:
        server = Server(place, _Handler)
    except (OSError, OverflowError) as error:
        raise HostError(f"FJUDGE_METRICS_PORT: cannot listen on {place[0]}:{place[1]}: {error}") from error
    threading.Thread(target=server.serve_forever, daemon=True).start()


class _Handler(http.server.BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        statuses = {"/metrics": 200, "/healthz": 200, "/readyz": 200 if is_ready() else 503}
        status = statuses.get(path := self.path.partition("?")[0], 404)
        self.send_response(status)
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
        self.end_headers()
        self.wfile.write(generate_latest() if path == "/metrics" else f"{self.responses[status][0]}\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        """Probes would fill the log."""
