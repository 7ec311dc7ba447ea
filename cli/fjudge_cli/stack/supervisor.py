"""Starts the servers and the services, loads the examples, and keeps everything running until told to stop."""

import asyncio
import os
import shlex
import signal
import sys
from pathlib import Path

from fjudge import api, settings
from fjudge.client import Client, JudgeError, default_stack
from fjudge.errors import HostError
from fjudge.jobs import Queue
from fjudge.kinds.optimization import example_round
from fjudge.kinds.registry import find_problems, kind_of
from fjudge.programs import conda
from fjudge.sandbox import Sandbox
from fjudge.workspaces import messages
from fjudge_cli import display
from fjudge_cli.importing import examples_folder, import_all
from fjudge_cli.stack.children import ChildGroup, Program
from fjudge_cli.stack.data_folder import DataFolder
from fjudge_cli.stack.minio_server import MinIO
from fjudge_cli.stack.network import format_address, listen_error
from fjudge_cli.stack.postgres import Postgres
from fjudge_cli.stack.rabbitmq import RabbitMQ
from fjudge_cli.stack.remote_access import RemoteAccess
from fjudge_cli.stack.server import SERVICES, WORKERS, Server

_SECRET_SUFFIXES = ("DATABASE_URL", "BROKER_URL", "STORE_URL", "TOKEN")
_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def run(path: Path, host: str, port: int, remote: RemoteAccess | None) -> None:
    """Run a stack in the data folder `path` until a signal stops it."""
    data = DataFolder(path)
    _require_free_port(host, port)
    if remote:
        for tls_port in remote.ports:
            _require_free_port(remote.host, tls_port)
    _bypass_proxy(host)
    _test_sandbox(data)
    stack = Stack(data, host, port, remote)
    if stack.managed_servers:
        conda.ensure("servers")
    asyncio.run(stack.run())


def _require_free_port(host: str, port: int) -> None:
    if error := listen_error(host, port):
        address = format_address(host, port)
        raise HostError(f"cannot listen on {address}: {error.strerror}; give another address or --port")


def _bypass_proxy(host: str) -> None:
    """Keep requests to `host` away from any HTTP proxy, because our calls to the gateway carry the operator's token."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = ",".join(hosts for hosts in (exempt, host) if hosts)


def _test_sandbox(data: DataFolder) -> None:
    display.note("testing the sandbox")
    sandbox = Sandbox(data.folder("work"))
    asyncio.run(sandbox.self_test())
    for limitation in sandbox.limitation_details:
        display.note(f"warning: {limitation.what}\n  remedy: {limitation.remedy}")


class Stack:
    """The servers and services of one data folder.

    A server whose URL is in the environment is external. The others are managed: the stack starts and stops them.
    """

    def __init__(self, data: DataFolder, host: str, port: int, remote: RemoteAccess | None) -> None:
        self._data = data
        self._host = host
        self._port = port
        self._remote = remote
        self._url = f"http://{format_address(_LOOPBACK_FOR_WILDCARD.get(host, host), port)}"
        self._servers: list[Server] = [Postgres(data), RabbitMQ(data), MinIO(data)]
        self.managed_servers = [server for server in self._servers if not os.environ.get(server.variable)]
        self._children = ChildGroup(data)

    async def run(self) -> None:
        """Serve until SIGINT, SIGTERM or SIGHUP arrives or startup fails, then stop every child."""
        serving = asyncio.create_task(self._serve())
        stop_signals = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, SIGHUP must stay ignored
            stop_signals.append(signal.SIGHUP)
        for signal_number in stop_signals:
            asyncio.get_running_loop().add_signal_handler(signal_number, serving.cancel)
        try:
            await asyncio.wait([serving])
            if not serving.cancelled():
                serving.result()
            display.note("stopping")
        finally:
            (self._data.path / default_stack.URL_FILE).unlink(missing_ok=True)
            await self._children.stop()

    async def _serve(self) -> None:
        await self._children.watch_startup(self._start())
        self._data.write(default_stack.URL_FILE, self._url + "\n")
        if self._remote:
            display.note(f"agents on other hosts use {self._remote.url}")
        display.say(f"ready {self._url}")
        display.say(self._first_steps())
        await self._children.keep_alive()

    async def _start(self) -> None:
        if self.managed_servers:
            display.note(f"starting {', '.join(server.title for server in self.managed_servers)}")
        async with asyncio.TaskGroup() as group:
            for server in self.managed_servers:
                group.create_task(server.start(self._children.spawn))
        display.note(f"starting the {', '.join(SERVICES)} (logs: {self._data.folder('logs')})")
        for service in SERVICES:
            self._start_service(service)
        if self._remote and self._remote.for_workers:
            self._open_to_remote_workers(self._remote)
        with Client(self._url, self._data.admin_token(), retry_s=0) as client:
            while not await asyncio.to_thread(_workers_are_ready, client):
                await asyncio.sleep(0.1)
        display.note("loading the examples")
        await asyncio.to_thread(self._load_examples)

    def _open_to_remote_workers(self, remote: RemoteAccess) -> None:
        """Start the TLS relays for the broker and the store, and write the settings that each remote worker needs."""
        worker_servers = [server for server in self._servers if set(WORKERS) <= set(server.users)]
        for server in worker_servers:
            if server in self.managed_servers:
                self._children.spawn(remote.relay(server.setting, server.url("gateway")))
        for worker in WORKERS:
            env = {}
            for server in worker_servers:
                url = self._server_url(server, worker)
                if server in self.managed_servers:
                    url = remote.external_url(server.setting, url)
                env[server.variable] = url
            settings_file = self._data.write_settings(f"remote-{worker}", env)
            display.note(f"a {worker} on another host needs the settings in {settings_file}")

    def _start_service(self, name: str) -> None:
        """Start a service with its own credentials only, and save its settings in the data folder."""
        env = self._service_env(name)
        self._data.write_settings(name, env)
        inherited = {variable: value for variable, value in os.environ.items() if not _is_secret(variable)}
        program = Program(
            name=name,
            argv=[sys.executable, "-m", "fjudge_cli", "serve", name],
            env=inherited | env | {"FJUDGE_CACHE": str(conda.cache_home())},
            stop_signals=(signal.SIGTERM, signal.SIGTERM),  # the first drains the service; the second abandons its jobs
            stop_timeout_s=6,
            leases_cores=name in WORKERS,
            stop_order=-2 if name in WORKERS else -1,  # workers first, so that the gateway records what they finish
        )
        self._children.spawn(program)

    def _service_env(self, name: str) -> dict[str, str]:
        """Return the FJUDGE_* variables that the stack sets for a service."""
        values = {server.setting: self._server_url(server, name) for server in self._servers if name in server.users}
        if name == "gateway":
            values |= {"ADMIN_TOKEN": self._data.admin_token(), "HOST": self._host, "PORT": str(self._port)}
            if self._remote:
                values |= self._remote.gateway_settings()
        else:
            values["WORK_DIR"] = os.environ.get("FJUDGE_WORK_DIR") or str(self._data.folder("work"))
        if settings.text("METRICS_PORT", ""):
            values["METRICS_PORT"] = str(settings.number("METRICS_PORT", 1) + SERVICES.index(name))
        return {f"FJUDGE_{setting}": value for setting, value in values.items()}

    def _server_url(self, server: Server, service: str) -> str:
        """Return the URL, with credentials, at which a service reaches a server.

        For an external server, a variable such as FJUDGE_COMPILER_STORE_URL gives one service its own credentials.
        """
        if server in self.managed_servers:
            return server.url(service)
        service_variable = f"FJUDGE_{service.upper().replace('-', '_')}_{server.setting}"
        if url := os.environ.get(service_variable):
            return url
        if service != "gateway":
            display.note(f"warning: the {service} has the gateway's rights on {server.title}; set {service_variable}")
        return os.environ[server.variable]

    def _load_examples(self) -> None:
        """Import the example problems and, on the first start, open a round with the optimization ones."""
        with Client(self._url, self._data.admin_token()) as client:
            examples = find_problems(examples_folder())
            for result in import_all(client, examples):
                if result.error:
                    raise HostError(f"could not load the example {result.id}: {result.error}")
            if not any(round_.name == example_round.NAME for round_ in client.rounds()):
                problems = [problem_id for problem_id in examples if kind_of(problem_id).in_rounds]
                plan = api.RoundPlan(problems=problems, opens_at=example_round.OPENS_AT, daily_quota=None)
                client.set_round(example_round.NAME, plan)

    def _first_steps(self) -> str:
        """Return the text that follows the `ready` line: where the pages are, and a command to try."""
        token_file = self._data.path / default_stack.TOKEN_FILE
        solution = examples_folder() / "algorithmic/solutions/example-tour/two_opt.cpp"
        if solution.is_relative_to(Path.cwd()):
            solution = solution.relative_to(Path.cwd())
        command = os.environ.get("FJUDGE_COMMAND", "fjudge")
        lines = [
            f"The problems are at {self._url}/problems",
            f"The console is at {self._url}/console; its token is in {token_file}",
            "Try this in another terminal:",
        ]
        if self._data.path != default_stack.folder().resolve():
            lines.append(f"  export FJUDGE_URL={self._url} FJUDGE_TOKEN=$(cat {shlex.quote(str(token_file))})")
        lines.append(f"  {command} submit algorithmic/example-tour {shlex.quote(str(solution))}")
        return "\n".join(lines)


def _is_secret(variable: str) -> bool:
    return variable.startswith("FJUDGE_") and variable.endswith(_SECRET_SUFFIXES)


def _workers_are_ready(client: Client) -> bool:
    """Return whether a compiler, a judge and a workspace worker have all reported to the gateway."""
    try:
        served_queues = {worker.queue for worker in client.workers() if worker.slots or worker.queue == messages.QUEUE}
    except JudgeError:  # the gateway is still starting
        return False
    return served_queues >= {Queue.COMPILE, Queue.JUDGE, messages.QUEUE}
