"""Encodes a command for the runner, which decodes it in init/request.c.

A request is one message of NUL-terminated `key=value,value` words. Descriptors are attached to the message, and a word
refers to one by its position.
"""

import contextlib
import io
import os
import socket
from pathlib import Path
from typing import IO

from fjudge.sandbox.cgroups import Cgroup
from fjudge.sandbox.output_files import OutputFiles
from fjudge.sandbox.spec import Command, JailSpec, Sink

_NOT_SET = -1
_NO_INPUT = Path(os.devnull)


class Request:
    """One command, ready to send. The files that are opened only for this command are closed by `cleanup`."""

    def __init__(
        self,
        spec: JailSpec,
        command: Command,
        cgroup: Cgroup | None,
        outputs: OutputFiles,
        cleanup: contextlib.ExitStack,
    ) -> None:
        if spec.profile.full_system and isinstance(command.stdin, Path):
            raise ValueError("stdin cannot be a file in a jail with /proc: the program could reopen it for writing")
        self._words: list[bytes] = []
        self._files: list[IO[bytes]] = []
        self._cleanup = cleanup
        self._add_limits(command, has_cgroup=cgroup is not None)
        self._add_jail_properties(spec, has_cgroup=cgroup is not None)
        self._add_program(spec, command)
        self._add_streams(command, outputs)
        if cgroup:
            self._attach("usage", self._open(cgroup.usage_file, "r"))
            for path in cgroup.join_files:
                self._attach("join", self._open(path, "w"))
            if command.keeps_background:
                freezer_file, thaw_word = cgroup.freezer_command(frozen=False)
                self._attach("keep_background", self._open(freezer_file, "w"), thaw_word)

    def send(self, control: socket.socket) -> None:
        socket.send_fds(control, [b"".join(self._words)], [file.fileno() for file in self._files])

    def _add_limits(self, command: Command, *, has_cgroup: bool) -> None:
        limits = command.limits
        self._add("cpu_ns", (limits.cpu_ms + limits.cpu_grace_ms) * 10**6)
        self._add("wall_ns", limits.wall_ms * 10**6)
        self._add("stack", limits.stack_bytes or limits.memory_bytes)
        self._add("address_space", limits.address_space_bytes or _NOT_SET)
        self._add("open_files", limits.open_files)
        self._add("file_size", limits.scratch_bytes if limits.file_bytes is None else limits.file_bytes)
        self._add("scratch", limits.scratch_bytes)
        self._add("scratch_files", limits.scratch_files)
        # Without a cgroup this becomes RLIMIT_NPROC, which also counts init and the runner.
        self._add("processes", _NOT_SET if has_cgroup else limits.processes + 2)
        self._add("core", _NOT_SET if command.core is None else command.core)

    def _add_jail_properties(self, spec: JailSpec, *, has_cgroup: bool) -> None:
        profile = spec.profile
        self._add("work", profile.work_folder)
        self._add("full_system", int(profile.full_system))
        self._add("may_nest", int(profile.may_nest))
        self._add("may_exec", int(profile.may_exec))
        self._add("may_fork", int(profile.may_exec or has_cgroup))
        self._add("cores", len(spec.cores))
        self._add("persistent", int(bool(spec.persistent_bytes or spec.disk_folders)))
        if spec.layers:
            self._add("layers", ":".join(spec.layer_mounts))

    def _add_program(self, spec: JailSpec, command: Command) -> None:
        for name, path in command.files.items():
            self._add("file", spec.files.index(path), name)
        if spec.layers:
            self._add("start", command.start_folder)
        for argument in command.argv:
            self._add("arg", argument)
        for name, value in command.env.items():
            self._add("env", f"{name}={value}")

    def _add_streams(self, command: Command, outputs: OutputFiles) -> None:
        stdin = command.stdin or _NO_INPUT
        self._attach("stdin", self._open(stdin, "r") if isinstance(stdin, Path) else stdin)
        for name, sink in (("stdout", command.stdout), ("stderr", command.stderr)):
            if isinstance(sink, Sink):
                file = outputs.open_empty(sink.path or name)
                self._attach(name, file, sink.limit_bytes, sink.keep_bytes or sink.limit_bytes)
            else:  # a pipe, to which the program writes directly and without a limit
                self._attach(name, sink, _NOT_SET, 0)
        for collect in command.collect:
            self._attach("collect", outputs.open_empty(collect.path), collect.limit_bytes, collect.name)

    def _open(self, path: Path | str, mode: str) -> io.FileIO:
        return self._cleanup.enter_context(io.FileIO(path, mode))

    def _add(self, key: str, *values: object) -> None:
        self._words.append(os.fsencode(f"{key}={','.join(map(str, values))}\0"))

    def _attach(self, key: str, file: IO[bytes], *values: object) -> None:
        """Attach a descriptor, and add a word whose first value is the descriptor's position."""
        self._add(key, len(self._files), *values)
        self._files.append(file)
