"""Runs `fjudge up`, and further services beside it, as a user would."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

from fjudge import api
from fjudge.client import Client
from fjudge_cli.stack.data_folder import read_settings

FJUDGE = (sys.executable, "-m", "fjudge_cli")
QUICK_LEASES = {"FJUDGE_LEASE_S": "4", "FJUDGE_HEARTBEAT_S": "0.5"}


def clean_env(**extra):
    kept = ("FJUDGE_CACHE", "FJUDGE_CONDA_CHANNEL", "FJUDGE_CORE_LOCKS")
    return {k: v for k, v in os.environ.items() if not k.startswith("FJUDGE_") or k in kept} | extra


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, timeout_s=90, what=None):
    """The first true value of `condition`. The deadline is only there to end a test that would hang."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what or condition}"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def end(process, number=signal.SIGTERM):
    process.send_signal(number)
    try:
        return process.wait(90)
    finally:
        process.kill()


class Stack:
    def __init__(self, data, *, env=None, command=FJUDGE, **popen_options):
        self.data = Path(data)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.output = self.data.with_name(f"{self.data.name}.out")
        self._env = clean_env(**env or {})
        self._command = command
        self._popen_options = popen_options

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self.output.open("w") as output:
            arguments = [*self._command, "up", "--data", self.data, "--port", str(self.port)]
            self.process = subprocess.Popen(
                arguments, env=self._env, stdout=output, stderr=output, **self._popen_options
            )
        try:
            eventually(lambda: "Try this" in self.output.read_text() or self.process.poll() is not None, 280)
            assert f"ready {self.url}\n" in self.output.read_text(), self.output.read_text()
        except BaseException:
            end(self.process)
            raise
        self.token = (self.data / "admin.token").read_text().strip()
        self.admin = Client(self.url, self.token, retry_s=90)

    def stop(self, number=signal.SIGTERM):
        self.admin.close()
        return end(self.process, number)

    def new_token(self, name="agent", **options):
        return self.admin.create_token(api.NewToken(name, **options)).token

    def agent(self, name="agent", **options):
        return Client(self.url, self.new_token(name, **options), retry_s=90)

    def http(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False)

    def cli(self, *arguments, token=None):
        env = self._env | {"FJUDGE_URL": self.url, "FJUDGE_TOKEN": token or self.token}
        command = [*self._command, *map(str, arguments)]
        return subprocess.run(command, env=env, capture_output=True, text=True, **self._popen_options)

    def import_problems(self, path):
        done = self.cli("problems", "import", path)
        assert done.returncode == 0, done.stderr

    def pid(self, child):
        return int(eventually((self.data / "pids" / child).read_text))

    def log(self, child):
        return (self.data / "logs" / f"{child}.log").read_text()

    def settings(self, service):
        """The variables that `up` gave a service, with its credentials."""
        return read_settings(self.data, service)

    @contextlib.contextmanager
    def frozen(self, child):
        pid = self.pid(child)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)
