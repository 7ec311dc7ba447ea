"""Runs an agent's tool calls as commands in its jail, so that no path or link is ever resolved on the host."""

import os
from dataclasses import dataclass

import msgspec

from fjudge import api
from fjudge.text import excerpt
from fjudge.workspaces import tools
from fjudge.workspaces.messages import ToolRequest
from fjudge.workspaces.tools import MAX_TEXT_BYTES
from fjudge_workspace.commands import Commands

_DEFAULT_TIMEOUT_S = 120
_MAX_UTF8_BYTES = 4  # in one character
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

    commands: Commands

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
                    return await self._write_file(call)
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
            self.commands.output.write_bytes(b"")

    async def _bash(self, call: tools.Bash) -> api.ToolResult:
        self._require_disk_space()
        timeout_s = min(call.timeout or _DEFAULT_TIMEOUT_S, tools.MAX_COMMAND_S)
        ending = await self.commands.run_agents_script(_BASH_SCRIPT, call.command.encode(), timeout_s)
        report = ending.report
        output, truncated = self._read_output()
        code = report.exit_code if report.signal is None else 128 + report.signal
        remarks = "\n".join(f"({remark})" for remark in (*self.commands.notices, ending.why_stopped or f"exit {code}"))
        self.commands.notices.clear()
        return api.ToolResult(
            text=f"{output.rstrip()}\n\n{remarks}".lstrip("\n"),
            is_error=bool(code or ending.why_stopped),
            metadata={"exit_code": code, "truncated": truncated, "limit": ending.limit},
        )

    async def _write_file(self, call: tools.WriteFile) -> api.ToolResult:
        self._require_disk_space()
        content = call.content.encode()
        await self._run_or_raise(_WRITE_SCRIPT, call.path, stdin=content)
        return api.ToolResult(text=f"wrote {len(content)} bytes to {call.path}")

    async def _read_file(self, call: tools.ReadFile) -> api.ToolResult:
        await self._run_or_raise(_READ_SCRIPT, call.path, str(call.offset + 1), str(MAX_TEXT_BYTES + _MAX_UTF8_BYTES))
        content = self.commands.output.read_bytes()
        if len(content) <= MAX_TEXT_BYTES:
            return api.ToolResult(text=_text(content), metadata={"truncated": False})
        end = _character_start(content, MAX_TEXT_BYTES)
        text = f"{_text(content[:end])}\n[cut at 50 KB; the rest starts at offset {call.offset + end}]"
        return api.ToolResult(text=text, metadata={"truncated": True})

    async def _read_submission(self, path: str, max_bytes: int) -> bytes:
        try:
            await self._run_or_raise(_READ_SCRIPT, path, "1", str(max_bytes + 1))
            content = self.commands.output.read_bytes()
            if not content.strip():
                raise _ToolError(f"{path}: empty")
            if len(content) > max_bytes:
                raise _ToolError(f"{path}: over {max_bytes} bytes")
        except _ToolError as error:
            raise _ToolError(f"{error}\nNothing was submitted, and the episode goes on.") from None
        return content

    def _require_disk_space(self) -> None:
        if self.commands.guard.is_ignored:
            raise _ToolError("your files grew far past the disk limit, so you can now only read files and submit")

    async def _run_or_raise(self, script: str, *arguments: str, stdin: bytes = b"") -> None:
        """Run one of our scripts for files. Raise _ToolError if it fails."""
        ending = await self.commands.run_own_script(script, *arguments, stdin=stdin)
        if not ending.report.clean:
            raise _ToolError(ending.why_stopped or excerpt(ending.report.stderr, 2000).strip())

    def _read_output(self) -> tuple[str, bool]:
        """Return the last command's output, and whether its middle was cut out because it was too long."""
        with self.commands.output.open("rb") as file:
            left_out = self.commands.output.stat().st_size - MAX_TEXT_BYTES
            if left_out <= 0:
                return _text(file.read()), False
            start = file.read(MAX_TEXT_BYTES // 2)
            file.seek(left_out, os.SEEK_CUR)
            return f"{_text(start)}\n[cut: {left_out} bytes left out]\n{_text(file.read())}", True


class _ToolError(Exception):
    """A tool call failed. The message is shown to the agent."""


def _character_start(content: bytes, position: int) -> int:
    """Return the start of the UTF-8 character that covers `position`, or `position` if there is no such character."""
    for start in range(position, position - _MAX_UTF8_BYTES, -1):
        is_continuation_byte = content[start] & 0xC0 == 0x80
        if not is_continuation_byte:
            return start
    return position


def _text(content: bytes) -> str:
    return excerpt(content, len(content))
