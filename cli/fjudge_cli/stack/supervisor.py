"""Starts the servers and the services, loads the examples, and keeps everything running until told to stop."""

import asyncio
import os
import shlex
import signal
import sys
from pathlib import Path

from fjudge import default_stack
from fjudge.client import Client, JudgeError
from fjudge.errors import HostError
from fjudge.jobs import Queue
from fjudge.kinds.registry import find_problems
from fjudge.programs import conda
from fjudge.sandbox import Sandbox
from fjudge_cli import display
from fjudge_cli.importing import examples_folder, import_all
from fjudge_cli.stack.children import Child, Program
from fjudge_cli.stack.data_folder import DataFolder, listen_error
from fjudge_cli.stack.minio_server import MinIO
from fjudge_cli.stack.postgres import Postgres
from fjudge_cli.stack.rabbitmq import RabbitMQ
from fjudge_cli.stack.server import SERVICES, Server

_START_PATIENCE_S = 300
_SECRET_SETTINGS = ("DATABASE_URL", "BROKER_URL", "STORE_URL", "TOKEN")


def run(path: Path, host: str, port: int) -> None:
    data = DataFolder(path)
    if error := listen_error(host, port):
        raise HostError(
            f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}; give another --port or --host"
        )
    display.note("testing the sandbox")
    sandbox = Sandbox(data.folder("work"))
    asyncio.run(sandbox.self_test())
    for shortfall in sandbox.shortfalls:
        display.note(f"warning: {shortfall.what}\n  remedy: {shortfall.remedy}")
    stack = Stack(data, host, port)
    if stack.own_servers:
        conda.ensure("servers")
    asyncio.run(stack.run())


class Stack:
    def __init__(self, data: DataFolder, host: str, port: int) -> None:
        self._data = data
        self._host = host
        self._port = port
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self._url = f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{port}"
        self._servers: list[Server] = [Postgres(data), RabbitMQ(data), MinIO(data)]
        self.own_servers = [server for server in self._servers if not os.environ.get(f"FJUDGE_{server.setting}")]
        self._children: list[Child] = []

    async def run(self) -> None:
        serving = asyncio.create_task(self._serve())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup means what it says
                asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        try:
            await asyncio.wait([serving])
            if not serving.cancelled():
                serving.result()
            display.note("stopping")
        finally:
            await self._stop()

    async def _serve(self) -> None:
        try:
            async with asyncio.timeout(_START_PATIENCE_S), asyncio.TaskGroup() as group:
                guard = group.create_task(self._refuse_deaths())
                await self._start()
                guard.cancel()
        except TimeoutError:
            raise HostError(f"not ready after {_START_PATIENCE_S} s; see {self._data.folder('logs')}") from None
        self._data.write(default_stack.URL_FILE, self._url + "\n")
        display.say(f"ready {self._url}")
        display.say(self._first_steps())
        async with asyncio.TaskGroup() as group:
            for child in self._children:
                group.create_task(child.keep_alive())

    async def _start(self) -> None:
        if self.own_servers:
            display.note(f"starting {', '.join(server.title for server in self.own_servers)}")
        async with asyncio.TaskGroup() as group:
            for server in self.own_servers:
                group.create_task(server.start(self._spawn))
        display.note(f"starting the {', '.join(SERVICES)} (logs: {self._data.folder('logs')})")
        for service in SERVICES:
            self._spawn(self._service(service))
        with Client(self._url, self._data.admin_token(), retry_s=0) as client:
            while not await asyncio.to_thread(_has_workers, client):
                await asyncio.sleep(0.1)
        display.note("loading the examples")
        await asyncio.to_thread(self._load_examples)

    async def _refuse_deaths(self) -> None:
        """While starting, a child that dies will not do better the next time."""
        while True:
            for child in self._children:
                if child.exit_code is not None:
                    raise child.failure()
            await asyncio.sleep(0.1)

    async def _stop(self) -> None:
        # Workers first, so that the gateway records what they finish.
        for names in (SERVICES[1:], SERVICES[:1], ("postgres", "rabbitmq", "minio"), ("epmd",)):
            await asyncio.gather(*(child.stop() for child in self._children if child.name in names))

    def _spawn(self, program: Program) -> Child:
        self._children.append(Child(self._data, program))
        return self._children[-1]

    def _service(self, name: str) -> Program:
        own = {server.setting: self._server_url(server, name) for server in self._servers if name in server.users}
        if name == "gateway":
            own |= {"ADMIN_TOKEN": self._data.admin_token(), "HOST": self._host, "PORT": str(self._port)}
        else:
            own["WORK_DIR"] = os.environ.get("FJUDGE_WORK_DIR") or str(self._data.folder("work"))
        env = {f"FJUDGE_{setting}": value for setting, value in own.items()}
        self._data.folder("env")
        self._data.write(f"env/{name}.env", "".join(f"{key}={shlex.quote(value)}\n" for key, value in env.items()))
        inherited = {
            k: v for k, v in os.environ.items() if not (k.startswith("FJUDGE_") and k.endswith(_SECRET_SETTINGS))
        }
        return Program(
            name=name,
            argv=[sys.executable, "-m", "fjudge_cli", "serve", name],
            env=inherited | env | {"FJUDGE_CACHE": str(conda.cache_home())},
            stop_signals=(signal.SIGTERM, signal.SIGTERM),  # drain, then abandon
            stop_patience_s=6,
        )

    def _server_url(self, server: Server, service: str) -> str:
        if server in self.own_servers:
            return server.url(service)
        specific = f"FJUDGE_{service.upper()}_{server.setting}"
        if service != "gateway" and not os.environ.get(specific):
            display.note(f"warning: the {service} has the gateway's rights on {server.title}; set {specific}")
        return os.environ.get(specific) or os.environ[f"FJUDGE_{server.setting}"]

    def _load_examples(self) -> None:
        with Client(self._url, self._data.admin_token()) as client:
            for line in import_all(client, find_problems(examples_folder())):
                if line.error:
                    raise HostError(f"could not load {line.id}: {line.error}")

    def _first_steps(self) -> str:
        solution = examples_folder() / "algorithmic/solutions/example-tour/two_opt.cpp"
        shown = solution.relative_to(Path.cwd()) if solution.is_relative_to(Path.cwd()) else solution
        lines = [
            f"{os.environ.get('FJUDGE_COMMAND', 'fjudge')} submit algorithmic/example-tour {shlex.quote(str(shown))}"
        ]
        if self._data.path != default_stack.folder().resolve():
            token_file = shlex.quote(str(self._data.path / default_stack.TOKEN_FILE))
            lines.insert(0, f"export FJUDGE_URL={self._url} FJUDGE_TOKEN=$(cat {token_file})")
        return "Try this in another terminal:\n" + "\n".join(f"  {line}" for line in lines)


def _has_workers(client: Client) -> bool:
    try:
        return {worker.queue for worker in client.workers() if worker.slots} >= set(Queue)
    except JudgeError:  # the gateway is still starting
        return False
