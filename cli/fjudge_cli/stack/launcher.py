"""Becomes a child of the supervisor: launcher.py PARENT_PID USER FOLDER... -- COMMAND...

The child is killed if the supervisor dies. With a USER other than "-", it runs as that user, who
gets a way to each FOLDER even if it lies under a closed one, such as root's home.
Runs with `python -I -S`, so it imports nothing of the project.
"""

import ctypes
import os
import pwd
import signal
import sys
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_MS_BIND, _MS_REC, _MS_SLAVE = 1 << 12, 1 << 14, 1 << 19
_libc = ctypes.CDLL(None, use_errno=True)


def _mount(source: str, target: Path, kind: str, flags: int, options: str = "") -> None:
    if _libc.mount(source.encode(), bytes(target), kind.encode(), ctypes.c_ulong(flags), options.encode()):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(target))


def _open_ways_to(folders: list[Path]) -> None:
    """In a private mount namespace, cover each closed ancestor with an open one that holds only these folders."""
    os.unshare(os.CLONE_NEWNS)
    _mount("", Path("/"), "", _MS_REC | _MS_SLAVE)
    handles = {folder: os.open(folder, os.O_PATH) for folder in folders}
    closed = {folder: [up for up in folder.parents if not up.stat().st_mode & 0o001] for folder in folders}
    for ancestor in {ancestors[-1] for ancestors in closed.values() if ancestors}:
        _mount("tmpfs", ancestor, "tmpfs", 0, "mode=755")
    for folder in (folder for folder in folders if closed[folder]):
        folder.mkdir(parents=True, exist_ok=True)
        _mount(f"/proc/self/fd/{handles[folder]}", folder, "", _MS_BIND | _MS_REC)


def main(parent: str, user: str, *rest: str) -> None:
    divider = rest.index("--")
    if user != "-":
        os.umask(0o022)
        _open_ways_to([Path(folder) for folder in rest[:divider]])
        account = pwd.getpwnam(user)
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # after setuid, which would clear it
    if os.getppid() != int(parent):
        sys.exit("the supervisor has gone")
    os.execv(rest[divider + 1], rest[divider + 1 :])


if __name__ == "__main__":
    main(*sys.argv[1:])
