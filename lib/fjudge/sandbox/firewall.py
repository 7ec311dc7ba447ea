"""The firewall of a jail's network namespace, as one netlink batch for nftables. `fence/` delivers it."""

import functools
import ipaddress
import socket
from typing import Any

from pyroute2.iproute import IPRoute
from pyroute2.netlink import NLM_F_ACK, NLM_F_APPEND, NLM_F_CREATE, NLM_F_REQUEST
from pyroute2.netlink.nfnetlink import NFNL_SUBSYS_NFTABLES, nfgen_msg, nftsocket
from pyroute2.nftables.expressions import genex, verdict

_NOT_PUBLIC = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"),
    *("192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"),
)
_IP_HEADER, _TRANSPORT_HEADER = 1, 2
_BEGIN, _END, _OUTPUT = 0x10, 0x11, 3  # of a batch; and the hook that a jail's own packets pass
_ACCEPT = verdict(1)
_REJECT = [genex("reject", {"type": 0, "icmp_code": 13})]  # "administratively prohibited", so nobody waits

type Expressions = list[Any]


def own_addresses() -> tuple[str, ...]:
    with IPRoute() as host:
        return tuple(entry.get("address") for entry in host.get_addr(family=socket.AF_INET))


@functools.lru_cache(maxsize=16)
def batch(name_server: str, allowed: tuple[tuple[str, int], ...], refused: tuple[str, ...]) -> bytes:
    rules = [
        (_to("127.0.0.0/8"), _ACCEPT),  # the jail's own
        (_field(_IP_HEADER, 9, bytes([socket.IPPROTO_ICMP])), _ACCEPT),  # our refusals; pasta passes none on
        *((_to(name_server), _service(over, 53), _ACCEPT) for over in (socket.IPPROTO_UDP, socket.IPPROTO_TCP)),
        *((_to(address), _service(socket.IPPROTO_TCP, port), _ACCEPT) for address, port in allowed),
        *((_to(place), _REJECT) for place in (*_NOT_PUBLIC, *refused)),
    ]
    hook = {"attrs": [("NFTA_HOOK_HOOKNUM", _OUTPUT), ("NFTA_HOOK_PRIORITY", 0)]}
    changes: list[tuple[Any, int, dict[str, Any]]] = [
        (nftsocket.nft_table_msg, nftsocket.NFT_MSG_NEWTABLE, {"name": "jail"}),
        (nftsocket.nft_chain_msg, nftsocket.NFT_MSG_NEWCHAIN, {"table": "jail", "name": "out", "hook": hook}),
    ]
    for rule in rules:
        attributes = {"table": "jail", "chain": "out", "expressions": [each for part in rule for each in part]}
        changes.append((nftsocket.nft_rule_msg, nftsocket.NFT_MSG_NEWRULE, attributes))
    body = (
        _message(shape, NFNL_SUBSYS_NFTABLES << 8 | kind, NLM_F_CREATE | NLM_F_APPEND | NLM_F_ACK, attributes)
        for shape, kind, attributes in changes
    )
    return b"".join([_message(nfgen_msg, _BEGIN, 0, {}), *body, _message(nfgen_msg, _END, 0, {})])


def _message(shape: Any, kind: int, flags: int, attributes: dict[str, Any]) -> bytes:
    message = shape()
    message["header"].update(type=kind, flags=NLM_F_REQUEST | flags)
    message["nfgen_family"], message["res_id"] = socket.AF_INET, NFNL_SUBSYS_NFTABLES
    message["attrs"] = [(shape.name2nla(name), value) for name, value in attributes.items()]
    message.encode()
    return bytes(message.data)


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
