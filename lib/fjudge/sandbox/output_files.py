"""The host's files that receive a jail's output."""

import contextlib
import io
import os
import tempfile
from pathlib import Path
from typing import IO

from fjudge.sandbox import memory_files


class OutputFiles:
    """Keeps a jail's output files open between commands, which is much faster than opening them again.

    A file is identified by its path or, if it is an anonymous temporary file, by a label such as "stdout".
    """

    def __init__(self, scratch: Path, cleanup: contextlib.ExitStack) -> None:
        self._scratch = scratch
        self._cleanup = cleanup
        self._files: dict[Path | str, IO[bytes]] = {}

    def open_empty(self, path_or_label: Path | str) -> IO[bytes]:
        """Return the file, empty and open for writing."""
        if file := self._files.get(path_or_label):
            if file.tell():
                file.seek(0)
                file.truncate()
            return file
        if isinstance(path_or_label, Path):
            file = self._cleanup.enter_context(io.FileIO(path_or_label, "w"))
            os.fchmod(file.fileno(), 0o755)  # another jail, under another user id, may have to read or execute it
        else:
            file = self._cleanup.enter_context(self._anonymous_file())
        self._files[path_or_label] = file
        return file

    def read(self, label: str) -> bytes:
        """Return what has been written to an anonymous file."""
        file = self._files[label]
        return os.pread(file.fileno(), file.tell(), 0)

    def _anonymous_file(self) -> IO[bytes]:
        """Create a file in memory if the kernel allows it. Making one on a disk takes several times as long."""
        try:
            return memory_files.create("output")
        except OSError:
            return tempfile.TemporaryFile(buffering=0, dir=self._scratch)
