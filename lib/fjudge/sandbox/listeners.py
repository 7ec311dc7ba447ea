"""Lets the worker listen on a jail's loopback interface. The jail needs no route or device to reach such a socket."""

import contextlib
import functools
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from fjudge.errors import HostError
from fjudge.programs import toolchain

_TIMEOUT_S = 30


def create(init_pid: str, addresses: Sequence[tuple[str, int]]) -> list[socket.socket]:
    """Return a listening socket for each IPv4 address and port, in the network namespace of a jail's init."""
    arguments = [str(part) for address in addresses for part in address]
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs, contextlib.ExitStack() as on_failure:
        result = subprocess.run(
            [_program(), init_pid, *arguments], stdout=theirs.fileno(), stderr=subprocess.PIPE, timeout=_TIMEOUT_S
        )
        if result.returncode != 0:
            raise HostError(
                f"the worker cannot listen inside a jail: {result.stderr.decode(errors='replace').strip()}\n"
                "Remedy: let the worker call setns, which a container's seccomp or AppArmor profile may forbid"
            )
        listeners = []
        for _address in addresses:
            _, (descriptor,), _, _ = socket.recv_fds(ours, 1, 1)
            listener = on_failure.enter_context(socket.socket(fileno=descriptor))
            listener.set_inheritable(False)
            listeners.append(listener)
        on_failure.pop_all()
        return listeners


@functools.cache
def _program() -> Path:
    return toolchain.build_static(Path(__file__).with_name("listen"))
