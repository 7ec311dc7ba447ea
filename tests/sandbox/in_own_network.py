"""Build a small simulated network and print which of its hosts a jail reaches. Run this in a new network namespace."""

import asyncio
import contextlib
import json
import os
import socket
import sys
from pathlib import Path

from pyroute2 import IPRoute

from fjudge.environments import mounting
from fjudge.sandbox import Command, Network, Sandbox

PORT = 4000
REMOTE_ADDRESSES = {
    "public": "198.51.100.9",
    "judge's server": "198.51.100.10",
    "private": "10.9.0.9",
    "mirror": "10.9.0.10",
}
LOCAL_ADDRESSES = {"host": "198.51.100.1", "host's loopback": "127.0.0.1", "gateway": "10.0.2.2"}
PROBE = """
import json, socket, sys
def reaches(address, port, interface):
    with socket.socket() as probe:
        probe.settimeout(5)
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface)
        return probe.connect_ex((address, port)) == 0
interfaces = [b"", *(name.encode() for _, name in socket.if_nameindex() if name != "lo")]
print(json.dumps([name for name, (address, port) in json.loads(sys.argv[1]).items()
                  if any(reaches(address, port, each) for each in interfaces[: 1 if address[:4] == "127." else None])]))
"""


def configure(link, addresses):
    with IPRoute() as routes:
        (number,) = routes.link_lookup(ifname=link)
        for address in addresses:
            routes.addr("add", index=number, address=address, prefixlen=24)
        for each in (1, number):
            routes.link("set", index=each, state="up")


@contextlib.contextmanager
def far_network():
    """Join this network namespace to a new one, which has the remote addresses. The block runs in the new one."""
    here = os.open("/proc/self/ns/net", os.O_RDONLY)
    os.unshare(os.CLONE_NEWNET)
    with IPRoute() as routes:
        routes.link("add", ifname="far", kind="veth", peer={"ifname": "near", "net_ns_fd": here})
    configure("far", REMOTE_ADDRESSES.values())
    yield
    os.setns(here)
    configure("near", [LOCAL_ADDRESSES["host"], "10.9.0.1"])
    with IPRoute() as routes:
        routes.route("add", dst="default", gateway=REMOTE_ADDRESSES["public"])


def listen():
    return [socket.create_server(("", port)) for port in (PORT, PORT + 1)]


async def reachable_from_jail(sandbox, scratch, network):
    places = {name: (address, PORT) for name, address in (REMOTE_ADDRESSES | LOCAL_ADDRESSES).items()}
    places |= {
        "mirror's other port": (REMOTE_ADDRESSES["mirror"], PORT + 1),
        "index on loopback": ("127.0.0.1", PORT + 1),
    }
    system = await mounting.pinned_system("3.11", scratch)
    argv, limits = ("/usr/bin/python3", "-c", PROBE, json.dumps(places)), mounting.limits(200, 1 << 30, 1)
    async with sandbox.open(system.jail_spec([min(os.sched_getaffinity(0))], egress=network)) as jail:
        report = await jail.run(Command(argv=argv, limits=limits, files={}))
    assert report.clean, report
    return json.loads(report.stdout)


def main(scratch):
    with far_network():
        listeners = listen()
    listeners += listen()
    for address in (*REMOTE_ADDRESSES.values(), LOCAL_ADDRESSES["host"]):  # the host itself reaches them all
        socket.create_connection((address, PORT), 5).close()
    granted = Network(
        ((REMOTE_ADDRESSES["mirror"], PORT), ("localhost", PORT + 1)), (REMOTE_ADDRESSES["judge's server"],)
    )
    sandbox = Sandbox(scratch)
    print(json.dumps([asyncio.run(reachable_from_jail(sandbox, scratch, network)) for network in (None, granted)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
