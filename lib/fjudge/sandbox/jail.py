"""One jail, from nsjail's start to init's report. The other end of the conversation is init.c."""

import asyncio
import contextlib
import io
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from fjudge.errors import TransientError
from fjudge.sandbox.cgroups import Cgroup
from fjudge.sandbox.config import nsjail_config
from fjudge.sandbox.spec import Collected, Command, Limit, Report, Sink

_PATIENCE_S = 60  # for nsjail to start, and for init to answer after the wall limit
_CLEAN_UP_S = 10
_NUDGE_EVERY_S = 0.02
_WATCH_EVERY_S = 0.01
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Setup(Struct, frozen=True, kw_only=True):
    """What all jails of one sandbox share."""

    nsjail: Path
    libraries: Path  # nsjail's own
    init: Path
    cgroup: Cgroup | None
    scratch: Path


class _Answer(Struct):
    error: str | None = None
    status: int = 0
    stopped: bool = False
    overflowed: bool = False
    cpu_ns: int = 0
    wall_ns: int = 0
    rss_kib: int = 0
    collected: tuple[Collected, ...] = ()


class _Request:
    """The words and descriptors of init's one request."""

    def __init__(self) -> None:
        self.words: list[bytes] = []
        self.files: list[IO[bytes]] = []

    def say(self, key: str, *values: object) -> None:
        self.words.append(os.fsencode(f"{key}={','.join(map(str, values))}\0"))

    def give(self, key: str, file: IO[bytes], *values: object) -> None:
        self.say(key, len(self.files), *values)
        self.files.append(file)


class Jail:
    """A jail whose init waits for the word to start the program."""

    def __init__(self, setup: Setup, command: Command, control: socket.socket, owned: contextlib.ExitStack) -> None:
        self._setup = setup
        self._command = command
        self._control = control
        self._owned = owned
        self._captured: dict[str, IO[bytes]] = {}
        self._cgroup: Cgroup | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._outgrew = False

    @classmethod
    @contextlib.asynccontextmanager
    async def start(cls, setup: Setup, command: Command) -> AsyncIterator["Jail"]:
        try:
            with contextlib.ExitStack() as owned:
                ours, theirs = map(owned.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
                ours.setblocking(False)
                jail = cls(setup, command, ours, owned)
                try:
                    await jail._launch(theirs)
                    yield jail
                finally:
                    await jail._destroy()
        except OSError as error:
            raise TransientError(f"the sandbox failed: {error}") from error

    async def run(self, cores: Sequence[int]) -> Report:
        request = self._request(cores)
        socket.send_fds(self._control, [b"".join(request.words)], [file.fileno() for file in request.files])
        for end in (self._command.stdin, self._command.stdout):
            if isinstance(end, io.FileIO):
                end.close()
        watcher = None if self._cgroup else asyncio.create_task(self._watch_memory())
        try:
            message = await self._receive(self._command.limits.wall_ms / 1000 + _PATIENCE_S)
        finally:
            if watcher:
                watcher.cancel()
        answer = msgspec.json.decode(message, type=_Answer)
        if answer.error:
            raise TransientError(f"the sandbox could not {answer.error}")
        return self._report(answer)

    async def _launch(self, their_end: socket.socket) -> None:
        config, self._log = self._scratch_file(), self._scratch_file()
        config.write(os.fsencode(nsjail_config(self._command, self._setup.init, their_end.fileno())))
        self._process = subprocess.Popen(
            [self._setup.nsjail, "--config", "/proc/self/fd/0"],
            stdin=config,
            stdout=self._log,
            stderr=self._log,
            pass_fds=[their_end.fileno()],
            env={"LD_LIBRARY_PATH": str(self._setup.libraries)},
            start_new_session=True,
        )
        their_end.close()
        if self._setup.cgroup:
            limits = self._command.limits
            self._cgroup = self._owned.enter_context(self._setup.cgroup.child(limits.memory_bytes, limits.processes))
        if (greeting := await self._receive(_PATIENCE_S)) != b"ready":
            raise TransientError(f"the sandbox did not start: {greeting!r}")

    async def _receive(self, timeout_s: float) -> bytes:
        try:
            async with asyncio.timeout(timeout_s):
                message = await asyncio.get_running_loop().sock_recv(self._control, 4096)
        except TimeoutError:
            raise TransientError(f"the sandbox gave no answer in {timeout_s:.0f} s") from None
        except ConnectionResetError:
            # Init left with our word to stop unread. The kernel says so first, then hands over its answer.
            return await self._receive(timeout_s)
        if not message:
            raise TransientError(f"nsjail failed: {_contents(self._log).decode(errors='replace').strip()}")
        return message

    async def _destroy(self) -> None:
        """Hang up, which stops a program that still runs, and wait until nsjail has reaped init and left."""
        if self._process is None:
            return
        self._control.shutdown(socket.SHUT_WR)
        try:
            for _ in range(int(_CLEAN_UP_S / _NUDGE_EVERY_S)):
                try:
                    async with asyncio.timeout(_NUDGE_EVERY_S):
                        if not await asyncio.get_running_loop().sock_recv(self._control, 4096):
                            break
                except (TimeoutError, ConnectionResetError):
                    # nsjail can miss its child's signal, and would then sleep for a second.
                    self._process.send_signal(signal.SIGCHLD)
        finally:
            self._process.kill()
            self._process.wait()

    def _request(self, cores: Sequence[int]) -> _Request:
        command, limits, request = self._command, self._command.limits, _Request()
        request.say("cpu_ns", limits.cpu_ms * 10**6)
        request.say("wall_ns", limits.wall_ms * 10**6)
        request.say("stack", limits.stack_bytes or limits.memory_bytes)
        request.say("address_space", limits.address_space_bytes or -1)
        request.say("open_files", limits.open_files)
        request.say("file_size", limits.scratch_bytes)
        request.say("processes", -1 if self._cgroup else limits.processes + 1)
        request.say("may_exec", int(command.profile.runs_programs))
        request.say("may_fork", int(command.profile.runs_programs or self._cgroup is not None))
        for core in cores:
            request.say("core", core)
        for argument in command.argv:
            request.say("arg", argument)
        for name, value in command.env.items():
            request.say("env", f"{name}={value}")
        stdin = command.stdin or Path(os.devnull)
        request.give("stdin", self._open(stdin, "r") if isinstance(stdin, Path) else stdin)
        self._give_stream(request, "stdout", command.stdout)
        self._give_stream(request, "stderr", command.stderr)
        for wanted in command.collect:
            request.give("collect", self._create(wanted.path), wanted.limit_bytes, wanted.name)
        if self._cgroup:
            request.give("usage", self._open(self._cgroup.usage_file, "r"))
            for path in self._cgroup.join_files:
                request.give("join", self._open(path, "w"))
        return request

    def _give_stream(self, request: _Request, name: str, sink: Sink | io.FileIO) -> None:
        if not isinstance(sink, Sink):
            request.give(name, sink, -1, 0)
            return
        file = self._create(sink.path) if sink.path else self._captured.setdefault(name, self._scratch_file())
        request.give(name, file, sink.limit_bytes, sink.keep_bytes or sink.limit_bytes)

    def _open(self, path: Path, mode: str) -> io.FileIO:
        return self._owned.enter_context(io.FileIO(path, mode))

    def _create(self, path: Path) -> io.FileIO:
        file = self._open(path, "w")
        os.fchmod(file.fileno(), 0o755)  # the next jail, under another user id, may have to read or run it
        return file

    def _scratch_file(self) -> IO[bytes]:
        return self._owned.enter_context(tempfile.TemporaryFile(buffering=0, dir=self._setup.scratch))

    async def _watch_memory(self) -> None:
        """Stands in for the memory cgroup on a host that has none."""
        assert self._process
        while _resident_bytes_below(self._process.pid) <= self._command.limits.memory_bytes + (1 << 20):
            await asyncio.sleep(_WATCH_EVERY_S)
        self._outgrew = True
        with contextlib.suppress(BrokenPipeError):  # it has just ended by itself
            self._control.send(b"stop")

    def _report(self, answer: _Answer) -> Report:
        limits = self._command.limits
        killed_for_memory = self._cgroup.ran_out_of_memory() if self._cgroup else self._outgrew
        passed = {
            Limit.MEMORY: killed_for_memory or answer.rss_kib * 1024 > limits.memory_bytes,
            Limit.OUTPUT: answer.overflowed,
            Limit.CPU: answer.cpu_ns > limits.cpu_ms * 10**6,
            Limit.WALL: answer.stopped,
        }
        signalled = os.WIFSIGNALED(answer.status)
        return Report(
            exit_code=None if signalled else os.WEXITSTATUS(answer.status),
            signal=os.WTERMSIG(answer.status) if signalled else None,
            exceeded=next((limit for limit, hit in passed.items() if hit), None),
            cpu_ms=round(answer.cpu_ns / 1e6, 3),
            wall_ms=round(answer.wall_ns / 1e6, 3),
            memory_bytes=answer.rss_kib * 1024,
            stdout=_contents(self._captured.get("stdout")),
            stderr=_contents(self._captured.get("stderr")),
            collected=answer.collected,
        )


def _contents(file: IO[bytes] | None) -> bytes:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0) if file else b""


def _resident_bytes_below(pid: int) -> int:
    total = 0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # processes end while we look
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            total += int(Path(f"/proc/{child}/statm").read_text().split()[1]) * _PAGE_BYTES
            total += _resident_bytes_below(int(child))
    return total
