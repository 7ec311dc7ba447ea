"""Lets the workers on a host wake each other when a core may have become free, so that they need not poll often.

While a pool has waiting jobs, it reads from a named pipe in a shared folder. A wake-up is only a hint: a process that
dies sends none, and a pipe cannot always be made.
"""

import asyncio
import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Callable
from pathlib import Path

_PREFIX = "wake-"


class Wakeups:
    """One pool's pipe, and its access to those of the other pools."""

    def __init__(self, folder: Path, on_wakeup: Callable[[], None]) -> None:
        self._folder = folder
        self._on_wakeup = on_wakeup
        self._name = _PREFIX + secrets.token_hex(8)
        self._path = str(folder / self._name)
        self._pipe: int | None = None

    def listen(self) -> bool:
        """Receive wake-ups until `stop_listening` is called. Return False if that is not possible."""
        if self._pipe is None:
            try:
                self._pipe = self._make_pipe()
            except OSError:
                return False
            self._loop = asyncio.get_running_loop()
            self._loop.add_reader(self._pipe, self._receive, self._pipe)
        return True

    def stop_listening(self) -> None:
        if self._pipe is not None:
            self._loop.remove_reader(self._pipe)
            with contextlib.suppress(OSError):
                os.unlink(self._path)
            os.close(self._pipe)
            self._pipe = None

    def wake_others(self) -> None:
        """Wake every other pool that is listening."""
        with contextlib.suppress(OSError):
            for name in os.listdir(self._folder):
                if name.startswith(_PREFIX) and name != self._name:
                    with contextlib.suppress(OSError):  # its pool has stopped listening, or is frozen
                        _wake(f"{self._folder}/{name}")

    def _make_pipe(self) -> int:
        """Open the pipe before giving it its name, because other pools delete one that has no reader."""
        draft = self._folder / f"new-{self._name}"
        os.mkfifo(draft)
        try:
            os.chmod(draft, 0o622)  # the other workers may run as other users
            # A pipe that is open only for reading would stay readable once a writer had closed it.
            pipe = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
            os.rename(draft, self._path)
        finally:
            draft.unlink(missing_ok=True)
        return pipe

    def _receive(self, pipe: int) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(pipe, 4096)
        self._on_wakeup()


def _wake(path: str) -> None:
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError as error:
        if error.errno == errno.ENXIO:  # no process reads from it, so its owner has died
            os.unlink(path)
        raise
    try:
        if stat.S_ISFIFO(os.fstat(pipe).st_mode):  # any user can put a file in the folder
            os.write(pipe, b"!")
    finally:
        os.close(pipe)
