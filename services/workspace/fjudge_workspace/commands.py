"""Runs one command in an episode's jail, on leased hardware and within the episode's limits."""

import asyncio
import contextlib
import ctypes
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fjudge.environments import mounting
from fjudge.errors import HostError
from fjudge.gpus.discovery import Gpu
from fjudge.sandbox import Command, Jail, Limit, Report, Sink
from fjudge.sandbox.spec import MIB
from fjudge.workspaces.messages import WorkspaceLayout
from fjudge.workspaces.tools import MAX_TEXT_BYTES
from fjudge_workspace.disk import MAX_FILES, Disk
from fjudge_workspace.gpus import SharedGpus
from fjudge_workspace.home import ENSURE_HOME
from fjudge_workspace.host_limits import FULL_DISK_BYTES, FrozenProcesses
from fjudge_workspace.shared_cores import SharedCores

_OUTPUT_BYTES = 64 * MIB
_MAX_PROCESSES = 512
_FILE_TIMEOUT_S = 60
_DISK_POLL_S = 0.1
_NOISE_BYTES = 16 * MIB  # a smaller fall in the host's free space is not blamed on a command
_LIBC = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1
# Our own scripts may run on any core and without the GPU's lease, so nothing that the agent installs may be found.
_OWN_VARIABLES = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
_FULL_HOST = "the host's disk is nearly full"


class Ending(Struct, frozen=True):
    """How a command ended."""

    report: Report
    limit: str | None = None  # the name of the limit that stopped it
    why_stopped: str | None = None  # the same, in words for the agent


@dataclass(frozen=True)
class Host:
    """What the commands of all of a worker's episodes share."""

    cores: SharedCores
    gpus: SharedGpus
    frozen: FrozenProcesses
    can_freeze: bool


@dataclass
class Commands:
    """Runs an episode's commands, one at a time."""

    jail: Jail
    host: Host
    layout: WorkspaceLayout
    variables: Mapping[str, str]
    disk: Disk
    gpu: Gpu | None
    output: Path  # the host's file that receives each command's stdout
    notices: list[str] = field(default_factory=list)  # for the agent to read after its next command
    _first_excess: float | None = None  # the disk's fullness when it went over the limit, if it still is

    async def run_agents_script(self, script: str, stdin: bytes, timeout_s: float) -> Ending:
        """Run a script that executes the agent's code. Its background processes are kept if that is safe."""
        why_not_kept = self._why_background_is_not_kept()
        lease_gpu = self.host.gpus.lease(self.gpu) if self.gpu else contextlib.nullcontext()
        async with lease_gpu, self.host.cores.use_core(brief=False) as core:
            with _file_in_memory(stdin) as stdin_file:
                command = self._command(script, (), stdin_file, timeout_s, core)
                ending = await self._run(replace(command, env=self.variables, keeps_background=not why_not_kept))
        if why_not_kept and ending.report.left_processes:
            self.note_killed_background(why_not_kept)
        if self.is_over_disk_limit:
            self.notices.append(self.disk_notice)
        return ending

    async def run_own_script(self, script: str, *arguments: str, stdin: bytes = b"") -> Ending:
        """Run one of our scripts for files. It waits for no core, and background processes stay frozen."""
        async with self.host.cores.use_core(brief=True) as core:
            with _file_in_memory(stdin) as stdin_file:
                return await self._run(self._command(script, arguments, stdin_file, _FILE_TIMEOUT_S, core))

    def note_killed_background(self, reason: str) -> None:
        self.notices.append(f"your background processes were killed, because {reason}")

    @property
    def is_over_disk_limit(self) -> bool:
        return self.disk.fullness > 1

    @property
    def has_ignored_disk_limit(self) -> bool:
        """Whether the files have kept growing far past the limit. Empty files and folders can still be made there."""
        return self._first_excess is not None and self.disk.fullness > self._first_excess + 1

    @property
    def disk_notice(self) -> str:
        return (
            f"/work or /tmp is over its limit of {self.disk.limit_bytes // MIB} MiB or {MAX_FILES} files; "
            "nothing can be written until a command has deleted enough"
        )

    def _why_background_is_not_kept(self) -> str | None:
        if self.gpu:  # a frozen process would keep its GPU memory, and its kernels would go on running
            return "the GPU is yours only while a command runs"
        return None if self.host.can_freeze else "this host cannot keep them between calls"

    def _command(
        self, script: str, arguments: tuple[str, ...], stdin: io.FileIO, timeout_s: float, core: int | None
    ) -> Command:
        if not self.is_over_disk_limit:  # otherwise the files would be left empty
            script = f"{ENSURE_HOME}; {script}"
        limits = replace(
            mounting.limits(timeout_s, self.layout.memory_bytes, 1),
            stack_bytes=self.layout.stack_bytes,
            processes=_MAX_PROCESSES,
            file_bytes=0 if self.is_over_disk_limit else self.disk.limit_bytes,
        )
        return Command(
            argv=("/bin/bash", "-c", script, "bash", *arguments),
            limits=limits,
            files={},
            env=_OWN_VARIABLES,
            stdin=stdin,
            stdout=Sink(_OUTPUT_BYTES, self.output),
            stderr=Sink(_OUTPUT_BYTES, keep_bytes=MAX_TEXT_BYTES),
            core=core,
        )

    async def _run(self, command: Command) -> Ending:
        await self.jail.ready()  # a jail that has not started the command would ignore the watcher's `stop`
        self.disk.start_watching()
        watcher = asyncio.create_task(self._stop_when_disk_fills())
        try:
            report = await self.jail.run(command)
            why_stopped = watcher.result() if watcher.done() else None
        finally:
            watcher.cancel()
        if why_stopped == _FULL_HOST:
            await self._free_deleted_files()
        await self._check_disk()
        self.host.frozen.fit_in_memory()
        if why_stopped:
            return Ending(report, "disk", f"stopped because {why_stopped}")
        if report.exceeded:
            return Ending(report, str(report.exceeded), self._describe(report.exceeded, command))
        return Ending(report)

    async def _stop_when_disk_fills(self) -> str:
        """Stop the running command once it has taken too much of the disk, and return the reason."""
        max_fullness = max(1, self.disk.fullness)
        min_free_bytes = min(FULL_DISK_BYTES, self.disk.free_bytes() - _NOISE_BYTES)
        while self.disk.fullness <= max_fullness and self.disk.free_bytes() >= min_free_bytes:
            await asyncio.sleep(_DISK_POLL_S)
            await self.disk.update()
        self.jail.stop()
        return "its files passed the disk limit" if self.disk.fullness > max_fullness else _FULL_HOST

    async def _free_deleted_files(self) -> None:
        """Kill the background processes, whose deleted files cannot be measured. Raise HostError if that is no help."""
        self.host.frozen.end_all(_FULL_HOST)
        await self.jail.ready()
        await asyncio.sleep(1)  # for other workspaces' commands to be stopped too
        if self.disk.free_bytes() < FULL_DISK_BYTES:
            raise HostError(_FULL_HOST)

    async def _check_disk(self) -> None:
        await self.disk.update(force=self.is_over_disk_limit)
        if self.is_over_disk_limit:
            self._first_excess = self._first_excess or self.disk.fullness
            self.host.frozen.end(self.jail, "your files are over the disk limit")
        else:
            self._first_excess = None
        if self.disk.free_bytes() < FULL_DISK_BYTES:
            self.host.frozen.end_all(_FULL_HOST)

    @staticmethod
    def _describe(limit: Limit, command: Command) -> str:
        limits = {
            Limit.MEMORY: f"the memory limit of {command.limits.memory_bytes // MIB} MiB",
            Limit.OUTPUT: f"the output limit of {_OUTPUT_BYTES // MIB} MiB",
        }
        return "stopped at " + limits.get(limit, f"the time limit of {command.limits.wall_ms / 1000:g} s")


def _file_in_memory(content: bytes) -> io.FileIO:
    """Return an anonymous file for a command's stdin.

    A command can write to its stdin through /proc. That must count against its memory, and not fill the host's disk.
    """
    descriptor = _LIBC.memfd_create(b"stdin", _MFD_CLOEXEC)  # some builds of Python have no os.memfd_create
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot create a file in memory")
    file = io.FileIO(descriptor, "r+")
    file.write(content)
    file.seek(0)
    return file
