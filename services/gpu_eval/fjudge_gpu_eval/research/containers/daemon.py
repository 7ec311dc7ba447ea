"""Answers an evaluator's `docker` commands.

An evaluator may take any failure of `docker` for the solution's, or for a crash that earns points. So what the judge
cannot do is recorded here, and ends the evaluation as an error whatever the evaluator prints.
"""

import asyncio
import contextlib
import json
import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from fjudge.environments.mounting import JailContents, write_readable
from fjudge.errors import TransientError
from fjudge.kinds.research.containers import full_name
from fjudge.sandbox import Limit, Limits, Report
from fjudge.sandbox.spec import MIB
from fjudge.worker.context import JobContext
from fjudge_gpu_eval.research import link, proxy, staging
from fjudge_gpu_eval.research.containers import requests
from fjudge_gpu_eval.research.containers.container import Container
from fjudge_gpu_eval.research.containers.images import Image

_NOT_STARTED, _NOT_EXECUTABLE, _NOT_FOUND = DOCKER_STATUSES = (125, 126, 127)
_MAX_RUNNING = 16
_MAX_COPIED_BYTES = 4096 * MIB  # in the containers that exist at one time. They are on the worker's disk
_UNSUPPORTED = "the task's evaluator used a docker command that the judge does not support"


class Fault(NamedTuple):
    """Why the task's containers could not run as its evaluator asked."""

    message: str  # the submitter sees it, so it quotes nothing
    detail: str


class _Reply(NamedTuple):
    status: int = 0
    stdout: bytes = b""
    stderr: bytes = b""


class _Refusal(Exception):
    """An error that Docker would give too."""


class _Unable(Exception):
    """The judge cannot do what was asked."""

    def __init__(self, message: str, detail: str, status: int = _NOT_STARTED) -> None:
        self.fault = Fault(message, detail)
        self.status = status


class Daemon:
    """Holds the containers of one run of an evaluator. For a task with no images, it does nothing."""

    def __init__(self, images: Mapping[str, Image], context: JobContext, cores: Sequence[int], limits: Limits) -> None:
        self._images = {full_name(name): image for name, image in images.items()}
        self._context = context
        self._cores = cores
        self._limits = limits
        self._folder = context.folder / f"docker-{secrets.token_hex(4)}"
        if images:
            self._folder.mkdir()
            self._folder.chmod(0o755)
            write_readable(self._folder / "docker", staging.launcher("docker")).chmod(0o755)
        self._containers: list[Container] = []  # those that have not been removed
        self._copied_bytes: dict[str, int] = {}  # by container id
        self._runs: dict[str, asyncio.Event] = {}  # by container id; set when its jail is gone
        self._while_running: Callable[[], AbstractAsyncContextManager[None]] = contextlib.nullcontext
        self._failure: Exception | None = None
        self.started: list[Container] = []  # in order
        self.fault: Fault | None = None  # the first one

    @property
    def contents(self) -> JailContents:
        """What the evaluator's jail needs in order to call `docker`."""
        return JailContents({proxy.DOCKER: self._folder} if self._images else {})

    @property
    def reports(self) -> list[Report]:
        return [each.ending.report for each in self.started if each.ending and each.ending.report]

    @contextlib.asynccontextmanager
    async def serving(
        self, while_running: Callable[[], AbstractAsyncContextManager[None]] = contextlib.nullcontext
    ) -> AsyncIterator[None]:
        """Answer commands until the block ends, and then kill what still runs. Raise if the sandbox has failed.

        Each container runs inside a block of `while_running`.
        """
        if not self._images:
            yield
            return
        self._while_running = while_running
        handlers: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if not server.is_serving():  # the evaluator connected just before it ended
                writer.close()
                return
            handler = asyncio.create_task(self._serve(reader, writer))
            handlers.add(handler)
            handler.add_done_callback(handlers.discard)
            handler.add_done_callback(lambda _: writer.close())

        server = await asyncio.start_unix_server(accept, sock=link.listen(self._folder, proxy.DOCKER_SOCKET), limit=MIB)
        try:
            yield
        finally:
            server.close()
            try:
                await asyncio.gather(*map(self._kill, self._containers))
            finally:
                for handler in handlers:
                    handler.cancel()
                await asyncio.gather(*handlers, return_exceptions=True)
        if self._failure:
            raise self._failure

    def check_not_starved(self, evaluator: Report) -> None:
        """Raise TransientError if a container may have run out of time only because other processes took its cores."""
        endings = [container.ending for container in self.started if container.ending]
        # The evaluator's own waits may have been at another time.
        evaluator = replace(evaluator, contention=replace(evaluator.contention, waited_ms=0))
        for ending in endings:
            if ending.report and ending.may_have_timed_out:
                others = [each.report for each in endings if each is not ending and each.overlaps(ending)]
                if replace(ending.report, exceeded=Limit.WALL).was_starved(evaluator, *filter(None, others)):
                    raise TransientError("something outside the judge took a container's cores")

    async def run_again(self, container: Container, content: bytes) -> tuple[int, bytes]:
        """Run a container anew, with `content` in each file that was copied in. Return its status and its output."""
        twin = Container(container.request, container.image, self._context.folder)
        for path in container.copied:
            twin.add_file(path, "").write_bytes(content)
        ending = await twin.run(twin.find_program(), self._context.sandbox, self._cores, self._limits)
        assert ending.report
        return ending.status, ending.report.stdout + ending.report.stderr

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            reply = await self._answer(await _read_request(reader), reader)
        except (ConnectionError, asyncio.IncompleteReadError):  # the evaluator killed the command
            return
        except _Refusal as refusal:
            reply = _Reply(1, stderr=f"Error response from daemon: {refusal}\n".encode(errors="replace"))
        except _Unable as unable:
            self.fault = self.fault or unable.fault
            reply = _Reply(unable.status, stderr=f"docker: {unable.fault.detail}\n".encode(errors="replace"))
        except Exception as error:  # `serving` raises it
            self._failure = self._failure or error
            reply = _Reply(_NOT_STARTED, stderr=b"docker: the judge's sandbox failed\n")
        with contextlib.suppress(ConnectionError):
            writer.write(f"{reply.status} {len(reply.stdout)} {len(reply.stderr)}\n".encode())
            writer.write(reply.stdout + reply.stderr)
            await writer.drain()

    async def _answer(self, request: requests.Request, reader: asyncio.StreamReader) -> _Reply:
        match request:
            case requests.Inspect(name=name):
                return _printing(json.dumps([self._describe(name)], indent=4))
            case requests.Pull(image=name):
                self._image(name)
                return _printing(f"Status: Image is up to date for {name}")
            case requests.Run():
                return await self._start(self._create(request))
            case requests.Create():
                return _printing(self._create(request).id)
            case requests.Copy():
                await self._copy(request, reader)
                return _Reply()
            case requests.Start(container=name):
                return await self._start(self._container(name))
            case requests.Kill(container=name):
                if not self._container(name).is_running:
                    raise _Refusal(f"container {name} is not running")
                await self._kill(self._container(name))
                return _printing(name)
            case requests.Remove(container=name, force=force):
                if force and not self._find(name):
                    return _Reply()
                container = self._container(name)
                if container.is_running and not force:
                    raise _Refusal(f"container {name} is running")
                await self._kill(container)
                self._remove(container)
                return _printing(name)
            case requests.Unsupported(cause=cause):
                raise _Unable(_UNSUPPORTED, cause)

    def _image(self, name: str) -> Image:
        if full_name(name) not in self._images:
            message = "the task's evaluator asked for an image that the task does not declare"
            raise _Unable(message, f"{name} is not one of the task's images: {', '.join(self._images)}")
        return self._images[full_name(name)]

    def _find(self, name: str) -> Container | None:
        return next((each for each in self._containers if name in (each.request.name, each.id, each.id[:12])), None)

    def _container(self, name: str) -> Container:
        if container := self._find(name):
            return container
        raise _Refusal(f"No such container: {name}")

    def _describe(self, name: str) -> dict[str, Any]:
        if container := self._find(name):
            ending = container.ending
            state = {
                "Status": "exited" if ending else "running" if container.started else "created",
                "Running": container.is_running,
                "ExitCode": ending.status if ending else 0,
                "OOMKilled": bool(ending and ending.report and ending.report.exceeded == Limit.MEMORY),
            }
            return {"Id": container.id, "State": state}
        image = self._image(name)
        return {"Id": f"sha256:{image.digest}", "RepoTags": [name], "Config": msgspec.to_builtins(image.defaults)}

    def _create(self, request: requests.Create) -> Container:
        if request.name and self._find(request.name):
            raise _Unable("the task's evaluator gave two containers one name", f"the name {request.name} is in use")
        container = Container(request, self._image(request.image), self._context.folder)
        if not container.argv:
            raise _Unable("the task's evaluator gave a container no command", f"{request.image} has no command")
        self._containers.append(container)
        return container

    async def _copy(self, request: requests.Copy, reader: asyncio.StreamReader) -> None:
        container = self._container(request.container)
        if container.started:
            raise _Unable(_UNSUPPORTED, "cp works only before a container starts")
        if sum(self._copied_bytes.values()) + request.size > _MAX_COPIED_BYTES:
            raise _Unable(_UNSUPPORTED, f"cp is limited to {_MAX_COPIED_BYTES >> 30} GiB in all")
        self._copied_bytes[container.id] = self._copied_bytes.get(container.id, 0) + request.size
        try:
            path = container.add_file(request.destination, request.file_name)
        except OSError as error:
            raise _Unable("the task's evaluator could not copy a file into a container", str(error)) from None
        with path.open("wb") as file:
            for done in range(0, request.size, MIB):
                file.write(await reader.readexactly(min(MIB, request.size - done)))
        path.chmod(0o755 if request.executable else 0o644)

    async def _start(self, container: Container) -> _Reply:
        if container.started:
            raise _Unable(_UNSUPPORTED, "a container can be started only once")
        if len(self._runs) >= _MAX_RUNNING:
            raise _Unable(_UNSUPPORTED, f"at most {_MAX_RUNNING} containers can run at once")
        try:
            program = container.find_program()
        except OSError as error:
            status = _NOT_EXECUTABLE if isinstance(error, PermissionError) else _NOT_FOUND
            detail = f"{container.request.image}: {error}"
            raise _Unable("a container's program is missing, or is not executable", detail, status) from None
        container.started = True
        self.started.append(container)
        self._runs[container.id] = asyncio.Event()
        try:
            async with self._while_running():
                ending = await container.run(program, self._context.sandbox, self._cores, self._limits)
        finally:
            self._runs.pop(container.id).set()
        if container.request.rm:
            self._remove(container)
        report = ending.report
        return _Reply(ending.status, report.stdout, report.stderr) if report else _Reply(ending.status)

    async def _kill(self, container: Container) -> None:
        if ended := self._runs.get(container.id):
            container.kill()
            await ended.wait()

    def _remove(self, container: Container) -> None:
        if container in self._containers:
            self._containers.remove(container)
            self._copied_bytes.pop(container.id, None)
            container.remove_files()


async def _read_request(reader: asyncio.StreamReader) -> requests.Request:
    try:
        request: requests.Request = msgspec.json.decode(await reader.readuntil(b"\n"), type=requests.Request)
    except (msgspec.DecodeError, asyncio.LimitOverrunError) as error:
        raise _Unable(_UNSUPPORTED, f"the command cannot be read: {error}") from None
    return request


def _printing(line: str) -> _Reply:
    return _Reply(stdout=f"{line}\n".encode())
