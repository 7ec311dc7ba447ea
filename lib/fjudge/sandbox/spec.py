"""What goes into a jail and what comes out of it."""

import enum
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from fjudge.sandbox.profiles import Profile

MIB = 1 << 20
WORK_FOLDER = "/box"

type Collected = Literal["ok", "missing", "irregular", "too_large"]


class Limits(Struct, frozen=True, kw_only=True):
    cpu_ms: int
    wall_ms: int
    memory_bytes: int
    stack_bytes: int | None = None  # None: the memory limit
    address_space_bytes: int | None = None  # None: not capped
    processes: int = 128  # threads count too
    open_files: int = 256
    scratch_bytes: int = 128 * MIB  # each of the work folder and /tmp; their contents count as memory


class Sink(Struct, frozen=True):
    """Where an output stream goes. A program that writes more than `limit_bytes` is stopped."""

    limit_bytes: int
    path: Path | None = None  # None: into the report
    keep_bytes: int | None = None  # None: all of it


class Collect(Struct, frozen=True):
    """A file to take from the work folder once the jail's processes are dead."""

    name: str
    limit_bytes: int
    path: Path


class Command(Struct, frozen=True, kw_only=True):
    """A program to run. A pipe given as `stdin` or `stdout` is closed here once the jail has it."""

    profile: Profile
    argv: tuple[str, ...]
    limits: Limits
    files: Mapping[str, Path]  # read-only, by their path in the jail; a relative one is in the work folder
    env: Mapping[str, str] = {}
    stdin: Path | io.FileIO | None = None
    stdout: Sink | io.FileIO = Sink(MIB)
    stderr: Sink = Sink(MIB)
    collect: tuple[Collect, ...] = ()


class Limit(enum.StrEnum):
    MEMORY = "memory"
    OUTPUT = "output"
    CPU = "cpu"
    WALL = "wall"


class Report(Struct, frozen=True, kw_only=True):
    exit_code: int | None  # None when a signal ended the program
    signal: int | None
    exceeded: Limit | None
    cpu_ms: float  # user and system time of all its processes
    wall_ms: float
    memory_bytes: int  # peak resident size of its largest process
    stdout: bytes
    stderr: bytes
    collected: tuple[Collected, ...]  # for each of the command's `collect`

    @property
    def clean(self) -> bool:
        return self.exit_code == 0 and self.exceeded is None
