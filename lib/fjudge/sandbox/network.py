"""Gives a jail network egress, behind a firewall that its programs cannot change.

pasta turns the jail's packets into sockets on the host. Routes could not replace the firewall, because a program that
binds a socket to the interface bypasses them.
"""

import asyncio
import contextlib
import functools
import ipaddress
import os
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fjudge.errors import HostError, OutsideError
from fjudge.programs import conda, toolchain
from fjudge.sandbox.spec import WILDCARD, Network

NAME_SERVER = "10.0.2.3"  # pasta forwards queries for this address to the host's name server
_JAIL_ADDRESS = "10.0.2.15"
_ROUTER_ADDRESS = "10.0.2.2"
_TIMEOUT_S = 30
_POLL_S = 0.002
_REMEDY = "let this user open /dev/net/tun, and load the kernel's tun and nf_tables modules"


async def connect(init_pid: str, network: Network, scratch: Path, cleanup: contextlib.ExitStack) -> None:
    """Load a jail's firewall, then connect the jail to the network until `cleanup` is closed.

    Call this once the jail is ready, and before it runs any command.
    """
    allowed = [(address, port) for host, port in network.allowed for address in await resolve(host)]
    refused = [address for host in network.refused for address in await resolve(host)]
    await asyncio.to_thread(_load_firewall, init_pid, allowed, refused)
    loopback_ports = sorted({str(port) for address, port in allowed if ipaddress.ip_address(address).is_loopback})
    await _start_pasta(init_pid, loopback_ports, scratch, cleanup)


async def _start_pasta(
    init_pid: str, loopback_ports: Sequence[str], scratch: Path, cleanup: contextlib.ExitStack
) -> None:
    """Start pasta and wait until it is ready. It forwards `loopback_ports` from the jail's loopback to the host's."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
    pid_file = folder / "pid"  # pasta writes it once the network is set up
    log_file = folder / "log"
    command: list[str | Path] = [
        await asyncio.to_thread(conda.ensure, "network") / "bin/pasta",
        *("--foreground", "--quiet", "--config-net", "--ipv4-only", "--no-map-gw", "--no-dhcp", "--no-icmp"),
        *("--address", _JAIL_ADDRESS, "--netmask", "24", "--gateway", _ROUTER_ADDRESS, "--dns-forward", NAME_SERVER),
        *("--tcp-ports", "none", "--udp-ports", "none", "--udp-ns", "none"),
        *("--tcp-ns", ",".join(loopback_ports) or "none"),
        *("--runas", f"{os.geteuid()}:{os.getegid()}", "--pid", pid_file, init_pid),
    ]
    # If the worker is killed, pasta exits by itself when the jail's init does.
    with log_file.open("wb") as log:
        pasta = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={})
    cleanup.callback(pasta.wait)
    cleanup.callback(pasta.kill)
    for _ in range(round(_TIMEOUT_S / _POLL_S)):
        if pid_file.exists() and pid_file.stat().st_size:
            return
        if pasta.poll() is not None:
            break
        await asyncio.sleep(_POLL_S)
    raise _set_up_error(log_file.read_bytes())


def _load_firewall(init_pid: str, allowed: Sequence[tuple[str, int]], refused: Sequence[str]) -> None:
    from fjudge.sandbox import firewall  # slow to import, and most workers never need it

    rules = firewall.batch(NAME_SERVER, tuple(allowed), (*firewall.host_addresses(), *refused))
    result = subprocess.run([_firewall_loader(), init_pid], input=rules, capture_output=True, timeout=_TIMEOUT_S)
    if result.returncode != 0:
        raise _set_up_error(result.stderr)


@functools.cache
def _firewall_loader() -> Path:
    return toolchain.build_static(Path(__file__).with_name("load_firewall"))


async def resolve(host: str) -> list[str]:
    """Return a host's IPv4 addresses. A wildcard has none: it allows only public hosts, which the firewall passes."""
    if host.startswith(WILDCARD):
        return []
    try:
        records = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise OutsideError(f"cannot look up {host}: {error.strerror}") from error
    return sorted({str(address) for family, *_, (address, *_) in records if family == socket.AF_INET})


def _set_up_error(output: bytes) -> HostError:
    last_lines = output.decode(errors="replace").strip().splitlines()[-2:]
    return HostError(f"a jail cannot be given a network here: {' '.join(last_lines)}\nRemedy: {_REMEDY}")
