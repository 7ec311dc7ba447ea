"""The JSON object that the runner sends when a command has ended (see `report` in init/run.c), or when it fails."""

import os
from typing import Self

import msgspec
from msgspec import Struct

from fjudge.errors import TransientError
from fjudge.sandbox.spec import Collected, Limit, Limits


class ProgramNotExecutable(TransientError):
    """The command's program is missing from the jail, or may not be executed."""


class Response(Struct):
    error: str | None = None  # the step that the runner could not do, and the cause
    not_executable: bool = False  # that step was finding the program
    status: int = 0  # as `waitpid` gives it
    stopped: bool = False  # the runner killed the program
    overflowed: bool = False  # the program exceeded the limit of stdout or stderr
    cpu_ns: int = 0
    wall_ns: int = 0
    disk_wait_ns: int = 0
    rss_kib: int = 0
    left_processes: bool = False
    has_background: bool = False  # processes were kept, and the same runner takes the next command
    collected: tuple[Collected, ...] = ()

    @classmethod
    def parse(cls, message: bytes) -> Self:
        """Decode the runner's message. Raise TransientError if it says that the runner failed."""
        response = msgspec.json.decode(message, type=cls)
        if response.error:
            error_type = ProgramNotExecutable if response.not_executable else TransientError
            raise error_type(f"the sandbox could not {response.error}")
        return response

    @property
    def exit_code(self) -> int | None:
        return None if os.WIFSIGNALED(self.status) else os.WEXITSTATUS(self.status)

    @property
    def signal(self) -> int | None:
        return os.WTERMSIG(self.status) if os.WIFSIGNALED(self.status) else None

    def exceeded_limit(self, limits: Limits, killed_for_memory: bool) -> Limit | None:
        """Return the limit that the program exceeded. If it exceeded several, the order here decides."""
        if killed_for_memory or self.rss_kib * 1024 > limits.memory_bytes:
            return Limit.MEMORY
        if self.overflowed:
            return Limit.OUTPUT
        if self.cpu_ns > limits.cpu_ms * 10**6:
            return Limit.CPU
        if self.stopped:
            return Limit.WALL
        return None
