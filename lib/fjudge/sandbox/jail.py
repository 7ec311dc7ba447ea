"""One jail: starts nsjail, runs commands in it, and destroys it. init/init.h describes the processes inside."""

import asyncio
import contextlib
import io
import os
import signal
import socket
import subprocess
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fjudge.errors import TransientError
from fjudge.sandbox import listeners, network
from fjudge.sandbox.affinity import pinned
from fjudge.sandbox.background import Background
from fjudge.sandbox.cgroups import Cgroup
from fjudge.sandbox.config import nsjail_config
from fjudge.sandbox.observer import Observer, program_pids
from fjudge.sandbox.output_files import OutputFiles
from fjudge.sandbox.pausing import Pauser
from fjudge.sandbox.request import Request
from fjudge.sandbox.response import Response
from fjudge.sandbox.spec import Command, JailSpec, Report, Sink

_RESPONSE_TIMEOUT_S = 60  # for nsjail to start, and for the runner to respond after the wall limit
_DESTROY_TIMEOUT_S = 10
_SIGCHLD_EVERY_S = 0.02
_MAX_MESSAGE_BYTES = 4096


class Setup(Struct, frozen=True, kw_only=True):
    """The programs and resources that all jails of one sandbox share."""

    nsjail: Path
    libraries: Path  # the shared libraries that nsjail needs
    init: Path  # built from init/
    remount: Path  # built from remount/
    cgroup: Cgroup | None  # the parent of each execution's cgroup
    scratch: Path


class Jail:
    """Runs commands one at a time. After an error or a cancellation, a jail can only be closed."""

    def __init__(self, setup: Setup, spec: JailSpec, cleanup: contextlib.ExitStack) -> None:
        self._setup = setup
        self._spec = spec
        self._cleanup = cleanup
        self._outputs = OutputFiles(setup.scratch, cleanup)
        self._awaited_readies = 1  # how many "ready" messages must arrive before the runner can take a command
        self._pauser: Pauser | None = None  # while a pausable command runs
        self._background: Background | None = None
        self._frozen_bytes: int | None = None
        self._control, init_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        cleanup.enter_context(self._control)
        self._control.setblocking(False)
        with init_end:
            self._process = self._start_nsjail(init_end.fileno())

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, setup: Setup, spec: JailSpec) -> AsyncIterator["Jail"]:
        """Start a jail, and destroy it when the block ends."""
        try:
            with contextlib.ExitStack() as cleanup:
                jail = cls(setup, spec, cleanup)
                try:
                    if spec.network:
                        await jail.ready()
                        await network.connect(jail._init_pid(), spec.network, setup.scratch, cleanup)
                    yield jail
                finally:
                    await jail.destroy()
        except OSError as error:
            raise TransientError(f"the sandbox failed: {error}") from error

    async def ready(self) -> None:
        """Wait until the jail can take a command.

        After this, `run` starts its program before it first suspends. Use it for programs that must start together.
        """
        while self._awaited_readies:
            message = await self._receive(_RESPONSE_TIMEOUT_S)
            if message != b"ready":
                raise TransientError(f"the sandbox did not start: {message.decode(errors='replace')}")
            self._awaited_readies -= 1

    async def listen(self, addresses: Sequence[tuple[str, int]]) -> list[socket.socket]:
        """Return sockets that listen at these addresses and ports of the jail's loopback. The caller closes them."""
        await self.ready()
        return await asyncio.to_thread(listeners.create, self._init_pid(), addresses)

    async def run(self, command: Command) -> Report:
        """Run a command and report how it ended. Raise TransientError if the sandbox itself fails."""
        limits = command.limits
        cores = self._spec.cores if command.core is None else (command.core,)
        self._frozen_bytes = None
        with contextlib.ExitStack() as cleanup:
            cgroup = self._cgroup_for(command, cores, cleanup)
            earlier_kills = cgroup.memory_kills() if cgroup and command.keeps_background else 0
            request = Request(self._spec, command, cgroup, self._outputs, cleanup)
            await self.ready()
            self._awaited_readies = 1
            observer = Observer(self._process.pid, cores, limits, on_memory_exceeded=None if cgroup else self.stop)
            self._pauser = Pauser(self._process.pid, cgroup) if command.pausable else None
            try:
                request.send(self._control)
                _close_pipes(command)
                response = Response.parse(await self._receive(limits.wall_ms / 1000 + _RESPONSE_TIMEOUT_S))
            except BaseException:
                self._cleanup.push(cleanup.pop_all())  # the cgroup cannot be removed until the jail is destroyed
                raise
            finally:
                self.resume()
                self._pauser = None
                contention = observer.finish()
            killed_for_memory = cgroup.memory_kills() > earlier_kills if cgroup else observer.memory_exceeded
            peak_bytes = cgroup.peak_bytes() if cgroup and self._spec.profile.full_system else None
            lost_background = not await self._freeze_background(response, cgroup)
        return Report(
            exit_code=response.exit_code,
            signal=response.signal,
            exceeded=response.exceeded_limit(limits, killed_for_memory),
            cpu_ms=round(response.cpu_ns / 1e6, 3),
            wall_ms=round(response.wall_ns / 1e6, 3),
            memory_bytes=response.rss_kib * 1024,
            stdout=self._captured("stdout", command.stdout),
            stderr=self._captured("stderr", command.stderr),
            collected=response.collected,
            contention=replace(contention, lost_ms=contention.lost_ms + response.disk_wait_ns / 1e6),
            peak_bytes=peak_bytes,
            left_processes=response.left_processes,
            lost_background=lost_background,
        )

    @property
    def frozen_bytes(self) -> int | None:
        """The memory that the background processes hold. None if there are none, and while a command runs."""
        return self._frozen_bytes

    def pids(self) -> list[int]:
        """Return the host's ids of the running program's processes and of the background processes."""
        return program_pids(self._process.pid)

    def end_background(self) -> None:
        """Kill the background processes, unless a command is running."""
        if self._frozen_bytes is not None:
            self._frozen_bytes = None
            self._awaited_readies += 1  # from the next runner
            with contextlib.suppress(BrokenPipeError):
                self._control.send(b"end")

    async def pause(self) -> bool:
        """Stop all processes of a pausable command, if one is running. Its wall time goes on.

        Return False if this host has no cgroup freezer. The program can then arrange to be woken.
        """
        return await self._pauser.pause() if self._pauser else True

    def resume(self) -> None:
        if self._pauser:
            self._pauser.resume()

    def stop(self) -> None:
        """Kill the running program, as if it had reached its wall limit."""
        self.resume()
        with contextlib.suppress(BrokenPipeError):
            self._control.send(b"stop")

    async def destroy(self) -> None:
        """Shut down the control socket, which stops a running program, and wait until nsjail has reaped init."""
        self._control.shutdown(socket.SHUT_WR)
        try:
            for _ in range(int(_DESTROY_TIMEOUT_S / _SIGCHLD_EVERY_S)):
                try:
                    async with asyncio.timeout(_SIGCHLD_EVERY_S):
                        message = await asyncio.get_running_loop().sock_recv(self._control, _MAX_MESSAGE_BYTES)
                    if not message:  # nsjail has exited
                        break
                except (TimeoutError, ConnectionResetError):
                    # nsjail can miss its child's SIGCHLD, and would then sleep for a second.
                    self._process.send_signal(signal.SIGCHLD)
        finally:
            self._process.kill()
            self._process.wait()

    def _cgroup_for(self, command: Command, cores: Sequence[int], cleanup: contextlib.ExitStack) -> Cgroup | None:
        """Return a new cgroup, or else that of the background processes, which are then running."""
        parent = self._setup.cgroup
        limits = command.limits
        if parent is None:
            return None
        if not command.keeps_background:
            child = parent.child(limits.memory_bytes, limits.processes, freezable=command.pausable)
            return cleanup.enter_context(child)
        if not self._background:
            self._background = Background(parent, limits, self._process.pid)
            self._cleanup.callback(self._background.close)
        self._background.thaw(cores)
        return self._background.cgroup

    async def _freeze_background(self, response: Response, used: Cgroup | None) -> bool:
        """Freeze any processes that are left after a command in the cgroup `used`. Else kill them and return False."""
        background = self._background
        if not (background and response.has_background):
            return True
        has_strays = used and used is not background.cgroup and used.threads()  # the freezer does not hold these
        is_frozen = not has_strays and await background.freeze()
        self._frozen_bytes = background.cgroup.held_bytes()
        if not is_frozen:
            self.end_background()
            await self.ready()
        return is_frozen

    def _init_pid(self) -> str:
        return Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children").read_text().split()[0]

    def _start_nsjail(self, control_fd: int) -> subprocess.Popen[bytes]:
        config = self._outputs.open_empty("config")
        log = self._outputs.open_empty("log")
        config.write(os.fsencode(nsjail_config(self._spec, self._setup.init, control_fd)))
        launcher = [self._setup.remount] if self._spec.profile.full_system else []
        with pinned(self._spec.cores):  # so that not even nsjail's start-up disturbs another job's core
            return subprocess.Popen(
                [*launcher, self._setup.nsjail, "--config", "/proc/self/fd/0"],
                stdin=config,
                stdout=log,
                stderr=log,
                pass_fds=[control_fd],
                env={"LD_LIBRARY_PATH": str(self._setup.libraries)},
                start_new_session=True,
            )

    def _captured(self, stream: str, sink: Sink | io.FileIO) -> bytes:
        """Return a stream's output for the report. It is empty if the stream went to a pipe or to a named file."""
        return self._outputs.read(stream) if isinstance(sink, Sink) and not sink.path else b""

    async def _receive(self, timeout_s: float) -> bytes:
        try:
            async with asyncio.timeout(timeout_s):
                message = await asyncio.get_running_loop().sock_recv(self._control, _MAX_MESSAGE_BYTES)
        except TimeoutError:
            raise TransientError(f"the sandbox did not respond in {timeout_s:.0f} s") from None
        if not message:
            raise TransientError(f"nsjail failed: {self._outputs.read('log').decode(errors='replace').strip()}")
        return message


def _close_pipes(command: Command) -> None:
    """Close our copies of the pipes that the jail has received, so that their other ends see when the program ends."""
    for stream in (command.stdin, command.stdout):
        if isinstance(stream, io.FileIO):
            stream.close()
