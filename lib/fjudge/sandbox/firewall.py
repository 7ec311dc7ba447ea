"""Writes the firewall of a jail's network namespace: `firewall.py PID RULES`.

A process of its own, since only one with a single thread can enter another user namespace.
"""

import ipaddress
import json
import os
import socket
import sys
from typing import Any

from pyroute2.iproute import IPRoute
from pyroute2.nftables.expressions import genex, verdict
from pyroute2.nftables.main import NFTables

_NOT_PUBLIC = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"),
    *("192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"),
)
_IP_HEADER, _TRANSPORT_HEADER = 1, 2
_ACCEPT = verdict(1)
_REJECT = [genex("reject", {"type": 0, "icmp_code": 13})]  # "administratively prohibited", so nobody waits

type Expressions = list[Any]


def main(pid: str, name_server: str, allowed: list[tuple[str, int]], refused: list[str]) -> None:
    with IPRoute() as host:
        own = [entry.get("address") for entry in host.get_addr(family=socket.AF_INET)]
    for namespace in [os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in ("user", "net")]:
        os.setns(namespace)
    rules = [
        (_to("127.0.0.0/8"), _ACCEPT),  # the jail's own
        (_field(_IP_HEADER, 9, bytes([socket.IPPROTO_ICMP])), _ACCEPT),  # our refusals; pasta passes none on
        *((_to(name_server), _service(over, 53), _ACCEPT) for over in (socket.IPPROTO_UDP, socket.IPPROTO_TCP)),
        *((_to(address), _service(socket.IPPROTO_TCP, port), _ACCEPT) for address, port in allowed),
        *((_to(place), _REJECT) for place in (*_NOT_PUBLIC, *own, *refused)),
    ]
    with NFTables(nfgen_family=socket.AF_INET) as tables:
        tables.table("add", name="jail")
        tables.chain("add", table="jail", name="out", hook="output", type="filter", policy=1)
        for rule in rules:
            tables.rule("add", table="jail", chain="out", expressions=rule)
        if len(tables.get_rules()) != len(rules):
            sys.exit("the kernel did not take all of the firewall's rules")


def _to(place: str) -> Expressions:
    network = ipaddress.IPv4Network(place)
    return _field(_IP_HEADER, 16, network.network_address.packed, network.netmask.packed)


def _service(protocol: int, port: int) -> Expressions:
    return _field(_IP_HEADER, 9, bytes([protocol])) + _field(_TRANSPORT_HEADER, 2, port.to_bytes(2))


def _field(header: int, offset: int, value: bytes, mask: bytes | None = None) -> Expressions:
    def data(content: bytes) -> dict[str, Any]:
        return {"attrs": [("NFTA_DATA_VALUE", content)]}

    size = len(value)
    masking = {"sreg": 1, "dreg": 1, "len": size, "mask": data(mask or b"\xff" * size), "xor": data(bytes(size))}
    return [
        genex("payload", {"dreg": 1, "base": header, "offset": offset, "len": size}),
        genex("bitwise", masking),
        genex("cmp", {"sreg": 1, "op": 0, "data": data(value)}),
    ]


if __name__ == "__main__":
    main(sys.argv[1], **json.loads(sys.argv[2]))
