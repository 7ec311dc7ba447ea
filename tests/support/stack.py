"""Runs `fjudge up` for tests, and extra services beside it, with the commands that a user would type."""

import asyncio
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import aio_pika
import asyncpg
import httpx
import msgspec

from fjudge import api
from fjudge.client import Client
from fjudge.kinds.registry import find_problems
from fjudge.programs import conda
from fjudge_cli.importing import import_all
from fjudge_cli.stack.data_folder import read_settings
from fjudge_cli.stack.network import listen_error
from fjudge_gateway.db.database import SCHEDULE_LOCK

FJUDGE = (sys.executable, "-m", "fjudge_cli")
_PORTS = iter(random.sample(range(10_000, 20_000, 4), 2500))
QUICK_LEASES = {"FJUDGE_LEASE_S": "4", "FJUDGE_HEARTBEAT_S": "0.5"}


def clean_env(**extra):
    """Return this process's environment without the FJUDGE_ settings that would affect a test, and with `extra`."""
    kept = ("FJUDGE_CACHE", "FJUDGE_CONDA_CHANNEL", "FJUDGE_CORE_LOCKS")
    return {name: value for name, value in os.environ.items() if not name.startswith("FJUDGE_") or name in kept} | extra


def free_port():
    """Return the first of four free ports in a row, outside those of outgoing connections and stacks' servers."""
    return next(port for port in _PORTS if not any(listen_error("127.0.0.1", port + n) for n in range(4)))


def eventually(condition, timeout_s=90, what=None):
    """Poll `condition` until it returns a true value, and return that. The timeout only stops a test from hanging."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what or condition}"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return False
    return state != "Z"  # a zombie has exited


def stop_process(process, stop_signal=signal.SIGTERM):
    """Signal a process, wait for it, and return its exit status. Kill it if it does not exit in time."""
    process.send_signal(stop_signal)
    try:
        return process.wait(90)
    finally:
        process.kill()


def log_events(log):
    """Parse the JSON lines of a service's log, leaving out a last line that is still being written."""
    return [json.loads(line) for line in log.splitlines(keepends=True) if line.startswith("{") and line.endswith("\n")]


def has_logged(log, event, submission):
    return any((line["event"], line.get("submission")) == (event, submission) for line in log_events(log))


class ExtraService:
    """A service process that runs beside a stack, outside its supervisor. Use it as a context manager."""

    def __init__(self, command, env, log):
        self._command = command
        self._env = env
        self._log = log
        self.url = f"http://127.0.0.1:{env.get('FJUDGE_PORT')}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._command, env=self._env, stdout=log, stderr=log)

    def log(self):
        return self._log.read_text()


class Stack:
    """A `fjudge up` process with its own data folder and port. `admin` is a client with the operator's token.

    A `child` is one of the processes that it supervises, such as "gateway", "judge" or "postgres". Problems are
    checked only on request, unless `env` says otherwise.
    """

    def __init__(self, data, *, env=None, command=FJUDGE, flags=(), **popen_options):
        self.data = Path(data)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.output = self.data.with_name(f"{self.data.name}.out")
        self._env = clean_env(**{"FJUDGE_CHECK_PROBLEMS": "off"} | (env or {}))
        self._command = command
        self._flags = flags
        self._popen_options = popen_options
        self._clients = contextlib.ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._clients.close()
        self.stop()

    def start(self):
        with self.output.open("w") as output:
            arguments = [*self._command, "up", "--data", self.data, "--port", str(self.port), *self._flags]
            self.process = subprocess.Popen(
                arguments, env=self._env, stdout=output, stderr=output, **self._popen_options
            )
        try:
            eventually(lambda: "Try this" in self.output.read_text() or self.process.poll() is not None, 280)
            assert f"ready {self.url}\n" in self.output.read_text(), self.output.read_text()
        except BaseException:
            stop_process(self.process)
            raise
        self.token = (self.data / "admin.token").read_text().strip()
        self.admin = Client(self.url, self.token, retry_s=90)

    def stop(self, stop_signal=signal.SIGTERM):
        """Stop the stack, and return its exit status."""
        self.admin.close()
        return stop_process(self.process, stop_signal)

    def new_token(self, name="agent", **options):
        return self.admin.create_token(api.NewToken(name, **options)).token

    def agent(self, name="agent", **options):
        """Return an API client with a new token."""
        return self.client(self.new_token(name, **options))

    def client(self, token):
        """Return an API client for a token. It is closed with the stack."""
        return self._clients.enter_context(contextlib.closing(Client(self.url, token, retry_s=90)))

    def http(self, token=None):
        """Return a plain HTTP client, with a token if one is given. It is closed with the stack."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False)
        return self._clients.enter_context(contextlib.closing(client))

    def cli(self, *arguments, token=None, env=None):
        """Run a `fjudge` command against this stack, by default as the operator. Return the completed process."""
        env = (env or self._env) | {"FJUDGE_URL": self.url, "FJUDGE_TOKEN": token or self.token}
        command = [*self._command, *map(str, arguments)]
        return subprocess.run(command, env=env, capture_output=True, text=True, **self._popen_options)

    def import_problems(self, path):
        process = self.cli("problems", "import", path)
        assert process.returncode == 0, process.stderr

    def load(self, folder):
        """Import one problem from this process, which is faster than `import_problems`. Return its id."""
        (imported,) = import_all(self.admin, find_problems(folder))
        assert not imported.error, imported.error
        return imported.id

    def pid(self, child):
        return int(eventually((self.data / "pids" / child).read_text))

    def log(self, child):
        return (self.data / "logs" / f"{child}.log").read_text()

    def settings(self, service):
        """Return the environment variables that `fjudge up` gave a service, including its credentials."""
        return read_settings(self.data, service)

    def sql(self, statement, *values):
        """Run a statement on the stack's database, and return its rows."""

        async def run():
            connection = await asyncpg.connect(self.settings("gateway")["FJUDGE_DATABASE_URL"])
            try:
                # Every writer must take this lock, or it may deadlock with the scheduler.
                if not statement.startswith("SELECT"):
                    await connection.execute(f"SELECT pg_advisory_lock({SCHEDULE_LOCK})")
                return await connection.fetch(statement, *values)
            finally:
                await connection.close()

        return asyncio.run(run())

    def delete_queue(self, name):
        async def run():
            async with await aio_pika.connect(self.settings("gateway")["FJUDGE_BROKER_URL"]) as connection:
                await (await connection.channel()).queue_delete(name)

        asyncio.run(run())

    def rabbitmqctl(self, *arguments):
        """Run rabbitmqctl against the stack's broker, and return its output."""
        environment = Path(f"/proc/{self.pid('rabbitmq')}/environ").read_text().rstrip("\0").split("\0")
        env = dict(entry.split("=", 1) for entry in environment)
        env = {name: env[name] for name in ("HOME", "PATH", "ERL_EPMD_ADDRESS", "ERL_EPMD_PORT", "RABBITMQ_NODENAME")}
        env["RABBITMQ_CTL_ERL_ARGS"] = "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none"
        command = [conda.prefix_of("servers") / "lib/rabbitmq/sbin/rabbitmqctl", *arguments]
        process = subprocess.run(command, env=env, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    def publish(self, exchange, *records):
        """Publish records to one of the broker's exchanges, as a worker would."""

        async def run():
            async with await aio_pika.connect(self.settings("gateway")["FJUDGE_BROKER_URL"]) as connection:
                target = await (await connection.channel()).get_exchange(exchange)
                await asyncio.gather(*(target.publish(aio_pika.Message(msgspec.json.encode(r)), "") for r in records))

        asyncio.run(run())

    def kill(self, child):
        """Kill a child with SIGKILL, and wait until the supervisor has started its replacement."""
        pid = self.pid(child)
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: self.pid(child) != pid, what=f"a new {child}")

    def is_ready(self):
        with self.http() as http, contextlib.suppress(httpx.TransportError):
            return http.get("/readyz").status_code == 200

    def extra(self, service, *, settings=None, prefix=(), **env):
        """Return one more process of a service, not yet started. By default it has the settings of the stack's own."""
        settings = settings or self.settings(service)
        if service == "gateway":
            settings |= {"FJUDGE_PORT": str(free_port())}
        log = self.data / "logs" / f"extra-{service}-{uuid.uuid4().hex[:6]}.log"
        return ExtraService([*prefix, *self._command, "serve", service], self._env | settings | env, log)

    @contextlib.contextmanager
    def without(self, child):
        """Keep a child out of service during the block.

        Killing it ends its broker subscriptions, and its replacement is frozen before it can subscribe.
        """
        self.kill(child)
        with self.frozen(child):
            yield

    @contextlib.contextmanager
    def frozen(self, child):
        """Suspend a child with SIGSTOP during the block."""
        pid = self.pid(child)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def record_gpu(self, submission_id, gpu):
        """Make a submission's stored result say that it was judged on this GPU."""
        self.sql(
            """UPDATE evaluations SET outcome = jsonb_set(outcome::jsonb, '{environment,gpu}', to_jsonb($2::text))::json
               WHERE submission = $1""",
            *(submission_id, gpu),
        )
