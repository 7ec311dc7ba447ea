"""Builds the firewall of a jail's network namespace, as one netlink batch for nftables.

The program in load_firewall/ sends the batch to the kernel.
"""

import functools
import ipaddress
import socket
from typing import Any

from pyroute2.iproute import IPRoute
from pyroute2.netlink import NLM_F_ACK, NLM_F_APPEND, NLM_F_CREATE, NLM_F_REQUEST
from pyroute2.netlink.nfnetlink import NFNL_SUBSYS_NFTABLES, nfgen_msg, nftsocket
from pyroute2.nftables.expressions import genex, verdict

_NON_PUBLIC_RANGES = (
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "224.0.0.0/3",
)
_DNS_PORT = 53
# Numbers from the kernel's netfilter headers.
_IP_HEADER = 1
_TRANSPORT_HEADER = 2
_BATCH_BEGIN = 0x10
_BATCH_END = 0x11
_OUTPUT_HOOK = 3  # sees the packets that the jail sends
_ACCEPT = verdict(1)
# The ICMP code means "administratively prohibited", so a connection fails at once and does not time out.
_REJECT = [genex("reject", {"type": 0, "icmp_code": 13})]

type Expressions = list[Any]  # nftables expressions. A rule is its conditions followed by its verdict


def host_addresses() -> tuple[str, ...]:
    """Return the IPv4 addresses of this host's interfaces."""
    with IPRoute() as host:
        return tuple(entry.get("address") for entry in host.get_addr(family=socket.AF_INET))


def is_public(address: str) -> bool:
    """Return whether an IPv4 address is neither this host's nor in a range that the firewall blocks."""
    blocked = ("127.0.0.0/8", *_NON_PUBLIC_RANGES, *host_addresses())
    return not any(ipaddress.IPv4Address(address) in ipaddress.IPv4Network(each) for each in blocked)


@functools.lru_cache(maxsize=16)
def batch(name_server: str, allowed: tuple[tuple[str, int], ...], refused: tuple[str, ...]) -> bytes:
    """Return the netlink messages that create the firewall.

    It accepts DNS queries to `name_server` and TCP to each `allowed` address and port. Apart from those, it rejects
    whatever goes to a `refused` or non-public address.
    """
    hook = {"attrs": [("NFTA_HOOK_HOOKNUM", _OUTPUT_HOOK), ("NFTA_HOOK_PRIORITY", 0)]}
    messages = [
        _message(nfgen_msg, _BATCH_BEGIN, 0, {}),
        _create(nftsocket.nft_table_msg, nftsocket.NFT_MSG_NEWTABLE, name="jail"),
        _create(nftsocket.nft_chain_msg, nftsocket.NFT_MSG_NEWCHAIN, table="jail", name="out", hook=hook),
    ]
    for rule in _rules(name_server, allowed, refused):
        messages.append(
            _create(nftsocket.nft_rule_msg, nftsocket.NFT_MSG_NEWRULE, table="jail", chain="out", expressions=rule)
        )
    messages.append(_message(nfgen_msg, _BATCH_END, 0, {}))
    return b"".join(messages)


def _rules(name_server: str, allowed: tuple[tuple[str, int], ...], refused: tuple[str, ...]) -> list[Expressions]:
    rules = [
        _destination_is("127.0.0.0/8") + _ACCEPT,  # the jail's own loopback interface
        _protocol_is(socket.IPPROTO_ICMP) + _ACCEPT,  # for this firewall's rejections. pasta forwards no ICMP
    ]
    for protocol in (socket.IPPROTO_UDP, socket.IPPROTO_TCP):
        rules.append(_destination_is(name_server) + _protocol_is(protocol) + _port_is(_DNS_PORT) + _ACCEPT)
    for address, port in allowed:
        rules.append(_destination_is(address) + _protocol_is(socket.IPPROTO_TCP) + _port_is(port) + _ACCEPT)
    for address_or_range in (*_NON_PUBLIC_RANGES, *refused):
        rules.append(_destination_is(address_or_range) + _REJECT)
    return rules


def _create(message_class: Any, operation: int, **attributes: Any) -> bytes:
    """Return the message that creates a table, a chain or a rule."""
    flags = NLM_F_CREATE | NLM_F_APPEND | NLM_F_ACK
    return _message(message_class, NFNL_SUBSYS_NFTABLES << 8 | operation, flags, attributes)


def _message(message_class: Any, message_type: int, flags: int, attributes: dict[str, Any]) -> bytes:
    message = message_class()
    message["header"].update(type=message_type, flags=NLM_F_REQUEST | flags)
    message["nfgen_family"] = socket.AF_INET
    message["res_id"] = NFNL_SUBSYS_NFTABLES
    message["attrs"] = [(message_class.name2nla(name), value) for name, value in attributes.items()]
    message.encode()
    return bytes(message.data)


def _destination_is(address_or_range: str) -> Expressions:
    network = ipaddress.IPv4Network(address_or_range)
    return _field_is(_IP_HEADER, offset=16, value=network.network_address.packed, mask=network.netmask.packed)


def _protocol_is(protocol: int) -> Expressions:
    return _field_is(_IP_HEADER, offset=9, value=bytes([protocol]))


def _port_is(port: int) -> Expressions:
    return _field_is(_TRANSPORT_HEADER, offset=2, value=port.to_bytes(2))


def _field_is(header: int, offset: int, value: bytes, mask: bytes | None = None) -> Expressions:
    """Return the expressions that load a header's field into register 1, mask it, and compare it with `value`."""

    def data(content: bytes) -> dict[str, Any]:
        return {"attrs": [("NFTA_DATA_VALUE", content)]}

    size = len(value)
    masking = {"sreg": 1, "dreg": 1, "len": size, "mask": data(mask or b"\xff" * size), "xor": data(bytes(size))}
    return [
        genex("payload", {"dreg": 1, "base": header, "offset": offset, "len": size}),
        genex("bitwise", masking),
        genex("cmp", {"sreg": 1, "op": 0, "data": data(value)}),
    ]
