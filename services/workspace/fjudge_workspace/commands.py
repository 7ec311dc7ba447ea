"""Runs one command in an episode's jail, on leased hardware and within the episode's limits."""

import asyncio
import contextlib
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fjudge.environments import mounting
from fjudge.gpus.discovery import Gpu
from fjudge.sandbox import Command, Jail, Limit, Report, Sink, memory_files
from fjudge.sandbox.spec import MIB
from fjudge.workspaces.messages import WorkspaceLayout
from fjudge.workspaces.tools import MAX_TEXT_BYTES
from fjudge_workspace.disk_guard import DiskGuard
from fjudge_workspace.gpus import SharedGpus
from fjudge_workspace.home import ENSURE_HOME
from fjudge_workspace.host_limits import FrozenProcesses
from fjudge_workspace.shared_cores import SharedCores

_OUTPUT_BYTES = 64 * MIB
_MAX_PROCESSES = 512
_MAX_OPEN_FILES = 4096  # for each process. Measuring the disk looks at them all
_FILE_TIMEOUT_S = 60
# Our own scripts may run on any core and without the GPU's lease, so nothing that the agent installs may be found.
_OWN_VARIABLES = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}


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
    guard: DiskGuard
    gpu: Gpu | None
    output: Path  # the host's file that receives each command's stdout
    notices: list[str] = field(default_factory=list)  # for the agent to read after its next command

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
        if notice := self.guard.notice:
            self.notices.append(notice)
        return ending

    async def run_own_script(self, script: str, *arguments: str, stdin: bytes = b"") -> Ending:
        """Run one of our scripts for files. It waits for no core, and background processes stay frozen."""
        async with self.host.cores.use_core(brief=True) as core:
            with _file_in_memory(stdin) as stdin_file:
                return await self._run(self._command(script, arguments, stdin_file, _FILE_TIMEOUT_S, core))

    def note_killed_background(self, reason: str) -> None:
        self.notices.append(f"your background processes were killed, because {reason}")

    def _why_background_is_not_kept(self) -> str | None:
        if self.gpu:  # a frozen process would keep its GPU memory, and its kernels would go on running
            return "the GPU is yours only while a command runs"
        return None if self.host.can_freeze else "this host cannot keep them between calls"

    def _command(
        self, script: str, arguments: tuple[str, ...], stdin: io.FileIO, timeout_s: float, core: int | None
    ) -> Command:
        usual = mounting.limits(timeout_s, self.layout.memory_bytes, 1)
        limits = replace(
            usual,
            stack_bytes=self.layout.stack_bytes,
            processes=_MAX_PROCESSES,
            open_files=min(usual.open_files, _MAX_OPEN_FILES),
            file_bytes=self.guard.max_file_bytes,
        )
        return Command(
            argv=("/bin/bash", "-c", f"{ENSURE_HOME}; {script}", "bash", *arguments),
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
        async with self.guard.watching() as watch:
            try:
                report = await self.jail.run(command)
            except asyncio.CancelledError:
                await self.jail.destroy()  # while the command's core and GPU are still leased
                raise
        self.host.frozen.fit_in_memory()
        if report.lost_background:
            self.note_killed_background("they could not be frozen")
        if watch.why_stopped:
            return Ending(report, "disk", f"stopped because {watch.why_stopped}")
        if report.exceeded == Limit.MEMORY:  # the kernel kills the largest process, which may be an earlier command's
            self.notices.append(f"a process was killed at the memory limit of {self.layout.memory_bytes // MIB} MiB")
            return Ending(report, str(report.exceeded))
        if report.exceeded:
            return Ending(report, str(report.exceeded), self._describe(report.exceeded, command))
        return Ending(report)

    @staticmethod
    def _describe(limit: Limit, command: Command) -> str:
        if limit == Limit.OUTPUT:
            return f"stopped at the output limit of {_OUTPUT_BYTES // MIB} MiB"
        return f"stopped at the time limit of {command.limits.wall_ms / 1000:g} s"


def _file_in_memory(content: bytes) -> io.FileIO:
    """Return an anonymous file for a command's stdin.

    A command can write to its stdin through /proc. That must count against its memory, and not fill the host's disk.
    """
    file = memory_files.create("stdin")
    file.write(content)
    file.seek(0)
    return file
