"""One container: the files that are added to its image, and its run in a jail."""

import errno
import os
import posixpath
import secrets
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from fjudge import trees
from fjudge.environments.mounting import write_readable
from fjudge.sandbox import CONTAINER, Command, Jail, JailSpec, Limit, Limits, Report, Sandbox, Sink
from fjudge.sandbox.spec import MIB
from fjudge_gpu_eval.research.containers.images import Image, give_to_jails
from fjudge_gpu_eval.research.containers.requests import Create

KILLED = 128 + signal.SIGKILL  # an exit status
_TIMED_OUT = (124, KILLED)  # the statuses that `timeout` gives
_LONG_RUN_MS = 10_000  # a program that fails after this long may have a timeout of its own, as libFuzzer does
_OUTPUT = Sink(1024 * MIB, keep_bytes=16 * MIB)
_MAX_SYMLINKS = 40
_VARIABLES = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "HOSTNAME": "jail",
}
_ETC_FILES = {"passwd": "root:x:0:0::/root:/bin/sh\n", "group": "root:x:0:\n", "hosts": "127.0.0.1 localhost jail\n"}


@dataclass(frozen=True)
class Ending:
    """How a container's run ended."""

    status: int  # as Docker gives it
    report: Report | None  # None if it was killed before its program started
    started_at: float  # on the monotonic clock

    @property
    def may_have_timed_out(self) -> bool:
        if not self.status or not self.report or self.report.exceeded in (Limit.MEMORY, Limit.OUTPUT):
            return False
        return self.status in _TIMED_OUT or self.report.wall_ms > _LONG_RUN_MS

    def overlaps(self, other: "Ending") -> bool:
        return self.started_at < other._ended_at and other.started_at < self._ended_at

    @property
    def _ended_at(self) -> float:
        return self.started_at + (self.report.wall_ms / 1000 if self.report else 0)


class Container:
    """It runs at most once. What it changes in its files ends with the run."""

    def __init__(self, request: Create, image: Image, parent: Path) -> None:
        """Raise OSError if the working folder cannot be made."""
        self.id = secrets.token_hex(32)
        self.request = request
        self.image = image
        self.copied: list[str] = []  # the paths of the files that were added
        self.started = False
        self.was_killed = False  # on request, while it ran
        self.ending: Ending | None = None
        self._jail: Jail | None = None  # while its program runs
        defaults = image.defaults
        if request.entrypoint is None:
            self.argv = [*(defaults.entrypoint or ()), *(request.command or defaults.cmd or ())]
        else:
            self.argv = [*filter(None, [request.entrypoint]), *request.command]
        assignments = [*(defaults.env or ()), *request.env]
        self._variables = _VARIABLES | {name: value for name, _, value in (a.partition("=") for a in assignments)}
        self._added = trees.make_folder(parent, PurePosixPath(f"container-{self.id}"))  # the layer over the image
        self._folder = self._resolve(request.workdir or defaults.working_dir or "/")
        trees.make_folder(self._added, self._folder)
        etc = trees.make_folder(self._added, self._resolve("/etc"))
        for name, content in _ETC_FILES.items():
            write_readable(etc / name, content)

    @property
    def is_running(self) -> bool:
        return self.started and not self.ending

    def add_file(self, destination: str, file_name: str) -> Path:
        """Return where to write a file that is copied in. Raise OSError if the container has no folder for it."""
        path = self._resolve(destination)
        if self._is_folder(path) or destination.endswith("/"):
            path /= PurePosixPath(file_name).name
        if not self._is_folder(path.parent) or self._is_folder(path) or path.name == "..":
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), destination)
        if path.parts[1] in ("dev", "proc", "sys"):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), destination)
        self.copied.append(str(path))
        return trees.make_folder(self._added, path.parent) / path.name

    def find_program(self) -> str:
        """Return the path of the program to start. Raise PermissionError, or another OSError if there is none."""
        name = self.argv[0]
        folders = [""] if "/" in name else self._variables["PATH"].split(":")
        error_number = errno.ENOENT
        for candidate in (posixpath.join(self._folder, folder, name) for folder in folders):
            if file := self._on_host(self._resolve(candidate)):
                if file.is_file() and file.stat().st_mode & 0o100:
                    return candidate
                error_number = errno.EACCES
        raise OSError(error_number, os.strerror(error_number), name)

    async def run(self, program: str, sandbox: Sandbox, cores: Sequence[int], limits: Limits) -> Ending:
        """Run the container to its end. Raise TransientError if the sandbox fails."""
        give_to_jails(self._added)
        spec = JailSpec(profile=CONTAINER, cores=tuple(cores), files=(), layers=(self._added, self.image.root))
        command = Command(
            argv=(program, *self.argv[1:]),
            limits=limits,
            files={},
            env=self._variables,
            stdout=_OUTPUT,
            stderr=_OUTPUT,
            start_folder=str(self._folder),
        )
        async with sandbox.open(spec) as jail:
            await jail.ready()
            started_at = time.monotonic()
            if self.was_killed:
                self.ending = Ending(KILLED, None, started_at)
                return self.ending
            self._jail = jail
            try:
                report = await jail.run(command)
            finally:
                self._jail = None
            status = 128 + report.signal if report.signal else report.exit_code or 0
            self.ending = Ending(status, replace(report, stdout=b"", stderr=b""), started_at)
        return Ending(status, report, started_at)

    def kill(self) -> None:
        self.was_killed = self.was_killed or self.is_running
        if self._jail:
            self._jail.stop()

    def remove_files(self) -> None:
        trees.remove(self._added)

    def _on_host(self, path: PurePosixPath) -> Path | None:
        """Return the entry of the topmost layer that has this path. The path's folder must be resolved."""
        for layer in (self._added, self.image.root):
            entry = layer / path.relative_to("/")
            if os.path.lexists(entry):
                return entry
        return None

    def _is_folder(self, path: PurePosixPath) -> bool:
        entry = self._on_host(path)
        return entry is not None and not entry.is_symlink() and entry.is_dir()

    def _resolve(self, path: str) -> PurePosixPath:
        """Follow a path's links as the container would, so that it never leads out of the layers."""
        current = PurePosixPath("/")
        remaining = list(reversed(PurePosixPath(path).parts))
        links_followed = 0
        while remaining:
            part = remaining.pop()
            if part.startswith("/"):
                current = PurePosixPath("/")
            elif part == "..":
                current = current.parent
            elif (entry := self._on_host(current / part)) and entry.is_symlink():
                links_followed += 1
                if links_followed > _MAX_SYMLINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                remaining += reversed(entry.readlink().parts)
            else:
                current /= part
        return current
