"""Runs an agent's tool calls as commands in its jail, so that no path or link is ever resolved on the host."""

import ctypes
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from fjudge import api
from fjudge.environments import mounting
from fjudge.sandbox import Command, Jail, Limit, Report, Sink
from fjudge.sandbox.spec import MIB
from fjudge.text import excerpt
from fjudge.workspaces import tools
from fjudge.workspaces.messages import ToolRequest, WorkspaceLayout
from fjudge.workspaces.tools import MAX_TEXT_BYTES
from fjudge_workspace.home import ENSURE_HOME
from fjudge_workspace.shared_cores import SharedCores

_OUTPUT_BYTES = 64 * MIB
_MAX_PROCESSES = 512
_DEFAULT_TIMEOUT_S = 120
_FILE_TIMEOUT_S = 60
_MAX_UTF8_BYTES = 4  # in one character
_LIBC = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1
# Reads the agent's command from stdin, and runs it with stderr on stdout.
_BASH_SCRIPT = """IFS= read -r -d '' _command; exec </dev/null 2>&1; eval "unset _command; $_command" """
# Prints at most $3 bytes of the file $1, from byte $2 (counted from 1).
_READ_SCRIPT = """[ -e "$1" ] || { echo "$1: no such file" >&2; exit 1; }
[ -f "$1" ] || { echo "$1: not a regular file" >&2; exit 1; }
exec <"$1" || exit 1; tail -c "+$2" | head -c "$3" """
# Writes stdin to the file $1.
_WRITE_SCRIPT = 'mkdir -p -- "$(dirname -- "$1")" && cat >"$1"'


@dataclass(frozen=True)
class Shell:
    """Runs tools in one episode's jail, one at a time."""

    jail: Jail
    variables: Mapping[str, str]
    layout: WorkspaceLayout
    disk_bytes: int
    cores: SharedCores
    output: Path  # the host's file that receives each command's stdout

    async def run_tool(self, request: ToolRequest) -> api.ToolResult | bytes:
        """Run a tool and return its result. A successful `submit` returns the submitted file's content instead."""
        try:
            call = msgspec.json.decode(request.input, type=tools.INPUT_TYPES[request.tool])
            match call:
                case tools.Bash():
                    return await self._bash(call)
                case tools.ReadFile():
                    return await self._read_file(call)
                case tools.WriteFile():
                    content = call.content.encode()
                    await self._run_or_raise(_WRITE_SCRIPT, call.path, stdin=content)
                    return api.ToolResult(text=f"wrote {len(content)} bytes to {call.path}")
                case tools.ListFiles():
                    flags = "-l" + ("A" if call.show_hidden else "") + ("R" if call.recursive else "")
                    await self._run_or_raise('ls "$1" --time-style=long-iso -- "$2"', flags, call.path)
                    listing, _ = self._read_output()
                    return api.ToolResult(text=listing)
                case _:
                    assert isinstance(call, tools.Submit)
                    return await self._read_submission(call.path, request.max_submitted_bytes)
        except _ToolError as error:
            return api.ToolResult(text=str(error), is_error=True)
        finally:
            self.output.write_bytes(b"")

    async def _bash(self, call: tools.Bash) -> api.ToolResult:
        timeout_s = min(call.timeout or _DEFAULT_TIMEOUT_S, tools.MAX_COMMAND_S)
        report = await self._run(_BASH_SCRIPT, (), call.command.encode(), timeout_s)
        output, truncated = self._read_output()
        code = report.exit_code if report.signal is None else 128 + report.signal
        status = self._describe_exceeded_limit(report, timeout_s) or f"exit {code}"
        limit = str(report.exceeded) if report.exceeded else None
        return api.ToolResult(
            text=f"{output.rstrip()}\n\n({status})".lstrip("\n"),
            is_error=not report.clean,
            metadata={"exit_code": code, "truncated": truncated, "limit": limit},
        )

    async def _read_file(self, call: tools.ReadFile) -> api.ToolResult:
        await self._run_or_raise(_READ_SCRIPT, call.path, str(call.offset + 1), str(MAX_TEXT_BYTES + _MAX_UTF8_BYTES))
        content = self.output.read_bytes()
        if len(content) <= MAX_TEXT_BYTES:
            return api.ToolResult(text=_text(content), metadata={"truncated": False})
        end = _character_start(content, MAX_TEXT_BYTES)
        text = f"{_text(content[:end])}\n[cut at 50 KB; the rest starts at offset {call.offset + end}]"
        return api.ToolResult(text=text, metadata={"truncated": True})

    async def _read_submission(self, path: str, max_bytes: int) -> bytes:
        try:
            await self._run_or_raise(_READ_SCRIPT, path, "1", str(max_bytes + 1))
            content = self.output.read_bytes()
            if not content.strip():
                raise _ToolError(f"{path}: empty")
            if len(content) > max_bytes:
                raise _ToolError(f"{path}: over {max_bytes} bytes")
        except _ToolError as error:
            raise _ToolError(f"{error}\nNothing was submitted, and the episode goes on.") from None
        return content

    async def _run_or_raise(self, script: str, *arguments: str, stdin: bytes = b"") -> None:
        """Run one of our scripts for files. Raise _ToolError if it fails."""
        report = await self._run(script, arguments, stdin, _FILE_TIMEOUT_S)
        if not report.clean:
            raise _ToolError(
                self._describe_exceeded_limit(report, _FILE_TIMEOUT_S) or excerpt(report.stderr, 2000).strip()
            )

    async def _run(self, script: str, arguments: tuple[str, ...], stdin: bytes, timeout_s: float) -> Report:
        limits = replace(mounting.limits(timeout_s, self.layout.memory_bytes, 1), stack_bytes=self.layout.stack_bytes)
        with _file_in_memory() as stdin_file:
            stdin_file.write(stdin)
            stdin_file.seek(0)
            async with self.cores.use_core(brief=script != _BASH_SCRIPT) as core:
                command = Command(
                    argv=("/bin/bash", "-c", f"{ENSURE_HOME}; {script}", "bash", *arguments),
                    limits=replace(limits, processes=_MAX_PROCESSES, scratch_bytes=2 * self.disk_bytes),
                    files={},
                    env=self.variables,
                    stdin=stdin_file,
                    stdout=Sink(_OUTPUT_BYTES, self.output),
                    stderr=Sink(_OUTPUT_BYTES, keep_bytes=MAX_TEXT_BYTES),
                    core=core,
                )
                return await self.jail.run(command)

    def _describe_exceeded_limit(self, report: Report, timeout_s: float) -> str | None:
        if not report.exceeded:
            return None
        limits = {
            Limit.MEMORY: f"the memory limit of {self.layout.memory_bytes // MIB} MiB",
            Limit.OUTPUT: f"the output limit of {_OUTPUT_BYTES // MIB} MiB",
        }
        return "stopped at " + limits.get(report.exceeded, f"the time limit of {timeout_s:g} s")

    def _read_output(self) -> tuple[str, bool]:
        """Return the last command's output, and whether its middle was cut out because it was too long."""
        with self.output.open("rb") as file:
            left_out = self.output.stat().st_size - MAX_TEXT_BYTES
            if left_out <= 0:
                return _text(file.read()), False
            start = file.read(MAX_TEXT_BYTES // 2)
            file.seek(left_out, os.SEEK_CUR)
            return f"{_text(start)}\n[cut: {left_out} bytes left out]\n{_text(file.read())}", True


class _ToolError(Exception):
    """A tool call failed. The message is shown to the agent."""


def _file_in_memory() -> io.FileIO:
    """Return an anonymous file for a command's stdin.

    A command can write to its stdin through /proc. That must count against its memory, and not fill the host's disk.
    """
    descriptor = _LIBC.memfd_create(b"stdin", _MFD_CLOEXEC)  # some builds of Python have no os.memfd_create
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot create a file in memory")
    return io.FileIO(descriptor, "r+")


def _character_start(content: bytes, position: int) -> int:
    """Return the start of the UTF-8 character that covers `position`, or `position` if there is no such character."""
    for start in range(position, position - _MAX_UTF8_BYTES, -1):
        is_continuation_byte = content[start] & 0xC0 == 0x80
        if not is_continuation_byte:
            return start
    return position


def _text(content: bytes) -> str:
    return excerpt(content, len(content))
