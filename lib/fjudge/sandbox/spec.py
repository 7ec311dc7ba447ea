"""The sandbox's inputs and outputs: what a jail contains, the commands that it runs, and the reports on them."""

import enum
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from fjudge.sandbox.profiles import Profile

MIB = 1 << 20
WILDCARD = "*."  # in `Network.allowed`, a host that starts with this stands for all public hosts in a domain

# The outcome of collecting a file. "irregular" means that it is not a regular file, or cannot be opened.
type Collected = Literal["ok", "missing", "irregular", "too_large"]


class Limits(Struct, frozen=True, kw_only=True):
    """The resources that one command may use."""

    cpu_ms: int
    # How long it may go on after `cpu_ms`, to show how much more it needed. It is still reported as over the limit.
    cpu_grace_ms: int = 0
    wall_ms: int
    memory_bytes: int
    stack_bytes: int | None = None  # None: the same as the memory limit
    address_space_bytes: int | None = None  # None: no limit
    processes: int = 128  # threads count too
    open_files: int = 256
    scratch_bytes: int = 128 * MIB  # for each of the work folder, /tmp and /dev/shm. Their files count as memory too
    scratch_files: int = 4096
    file_bytes: int | None = None  # the largest file that it may write. None: `scratch_bytes`


class Sink(Struct, frozen=True):
    """Where an output stream goes. A program that writes more than `limit_bytes` is stopped."""

    limit_bytes: int
    path: Path | None = None  # None: the output goes into the report
    keep_bytes: int | None = None  # only this much of the start is saved. None: all of it


class Collect(Struct, frozen=True):
    """A file to copy out of the work folder once all of the command's processes have ended."""

    name: str  # relative to the work folder
    limit_bytes: int
    path: Path  # the destination on the host


class Network(Struct, frozen=True):
    """A jail's network egress, over IPv4. This host and private addresses are blocked unless they are `allowed`."""

    allowed: tuple[tuple[str, int], ...] = ()  # each is a host and a TCP port
    refused: tuple[str, ...] = ()  # more hosts to block


def host_and_port(address: str) -> tuple[str, int] | None:
    """Parse a URL or `HOST[:PORT]` for `Network.allowed`. Return None if it has no host.

    The default port is 80 for `http` and 443 otherwise. Raise ValueError if the address is malformed.
    """
    url = urlsplit(address if "://" in address else f"//{address}")
    if not url.hostname:
        return None
    default_port = 80 if url.scheme == "http" else 443
    return url.hostname.removesuffix("."), url.port or default_port


class JailSpec(Struct, frozen=True, kw_only=True):
    """What a jail contains.

    A jail runs any number of commands. They share only its network, its persistent folders if it has any, and the
    background processes that they ask to keep.
    """

    profile: Profile
    cores: tuple[int, ...]
    files: tuple[Path, ...]  # every file that any of its commands will list in `Command.files`
    # The next three are keyed by an absolute path in the jail.
    folders: Mapping[str, Path] = {}  # the host's folders or single files, mounted read-only
    links: Mapping[str, str] = {}  # the targets of symbolic links
    devices: Mapping[str, Path] = {}
    network: Network | None = None
    persistent_bytes: int = 0  # if above 0, the work folder and /tmp each have this size and persist between commands
    # Instead of that, the host's folders to use as the work folder and /tmp, by those paths. They must belong to
    # `config.host_owner()`, and the caller must watch their size.
    disk_folders: Mapping[str, Path] = {}
    # For the CONTAINER profile: the host's folders, topmost first, that together are each command's root. A command
    # can change whatever in them belongs to `config.host_owner()`. Its changes count as memory, and end with it.
    layers: tuple[Path, ...] = ()

    @property
    def layer_mounts(self) -> dict[str, Path]:
        """The layers, by the paths at which the runner finds them."""
        return {f"/layers/{number}": layer for number, layer in enumerate(self.layers)}


class Command(Struct, frozen=True, kw_only=True):
    """A program to run. If `stdin` or `stdout` is a pipe, the sandbox closes it once the jail has received it."""

    argv: tuple[str, ...]
    limits: Limits
    files: Mapping[str, Path]  # read-only, keyed by their paths relative to the work folder
    env: Mapping[str, str] = {}
    stdin: Path | io.FileIO | None = None
    stdout: Sink | io.FileIO = Sink(MIB)
    stderr: Sink = Sink(MIB)
    collect: tuple[Collect, ...] = ()
    core: int | None = None  # run on only this one of the jail's cores. None: on all of them
    pausable: bool = False  # whether `Jail.pause` may be called while it runs
    # Whether the processes that it leaves behind stay alive. They are frozen, and run again beside each later command
    # that sets this, on its cores. All such commands share the memory and process limits of the first.
    # This needs a `full_system` profile and `Sandbox.can_freeze`.
    keeps_background: bool = False
    start_folder: str = "/"  # in a jail with `layers`. Any other command starts in the work folder


class Limit(enum.StrEnum):
    """A limit that a program can exceed."""

    MEMORY = "memory"
    OUTPUT = "output"
    CPU = "cpu"
    WALL = "wall"


class Contention(Struct, frozen=True, kw_only=True):
    """How a program's cores were shared while it ran. The figures come from samples, so they may be a little low."""

    waited_ms: float  # its threads were ready to run but were not running
    busy_ms: float  # the cores were working, for this program or for any other
    lost_ms: float  # the host was paused, a hypervisor had taken the cores, or the disk delayed the output


class Report(Struct, frozen=True, kw_only=True):
    """How a command ended, and what it used."""

    exit_code: int | None  # None if a signal ended the program
    signal: int | None
    exceeded: Limit | None
    cpu_ms: float  # the user and system time of all its processes
    wall_ms: float
    memory_bytes: int  # the peak resident size of its largest process
    stdout: bytes
    stderr: bytes
    collected: tuple[Collected, ...]  # one for each entry of the command's `collect`
    contention: Contention
    # The cgroup's peak, only under a `full_system` profile. It counts all processes, their files and what they read.
    peak_bytes: int | None = None
    left_processes: bool = False  # whether the jail had other processes when the program ended by itself
    lost_background: bool = False  # whether the background processes were killed because they could not be frozen

    @property
    def clean(self) -> bool:
        """Whether the program exited with status 0 within all its limits."""
        return self.exit_code == 0 and self.exceeded is None

    def was_starved(self, *partners: "Report") -> bool:
        """Return whether the program reached its wall limit after losing over a tenth of that time to other causes.

        `partners` are the programs that were meant to share its core, such as its interactor. Time is lost to other
        processes only if these programs waited and other processes were using the core. Either alone proves nothing:
        a program can make its own threads wait, and other processes do not delay one that sleeps.
        """
        reports = (self, *partners)
        waited_ms = sum(report.contention.waited_ms for report in reports)
        other_processes_ms = max(0, self.contention.busy_ms - sum(report.cpu_ms for report in reports))
        starved_ms = min(waited_ms, other_processes_ms) + self.contention.lost_ms
        return self.exceeded == Limit.WALL and starved_ms > self.wall_ms / 10
