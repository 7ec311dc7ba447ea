"""Chooses the headers that the proxy passes on, in each direction."""

import re
from collections.abc import Iterable

from fjudge.environments.index import without_credentials
from fjudge_workspace.network.allowlist import Permit

type Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = re.compile(rb"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|alt-svc")
# The proxy sets the first three itself. A server behind a CDN may choose a site by any of the others.
_NOT_FOR_SERVERS = re.compile(rb"host|content-length|expect|forwarded|x[-_](forwarded|original|rewrite|.*host).*")
_FOR_INDEXES = re.compile(rb"accept(-encoding)?|cache-control|if-[a-z-]+|range|user-agent")
# A response to the index's credentials may carry a session, or a token.
_FROM_INDEXES = re.compile(
    rb"accept-ranges|age|cache-control|content-(disposition|encoding|range|type)|date|etag|expires"
    rb"|last-modified|location|retry-after|vary"
)


def for_server(received: Iterable[tuple[bytes, bytes]], permit: Permit) -> Headers:
    """Return the headers of a client's request that go to the server. The names in `received` are in lower case."""
    if permit.read_only:
        return [(name, value) for name, value in received if _FOR_INDEXES.fullmatch(name)]
    headers = list(received)
    kept = [(name, value) for name, value in _end_to_end(headers) if not _NOT_FOR_SERVERS.fullmatch(name)]
    return [*kept, *_framing(headers)]


def for_client(received: Iterable[tuple[bytes, bytes]], permit: Permit) -> Headers:
    """Return the headers of a server's response that go to the client."""
    headers = [(name.lower(), value) for name, value in received]
    framing = _framing(headers)
    headers = [(name, value) for name, value in _end_to_end(headers) if name != b"content-length"]
    if permit.authorization:
        headers = [
            (name, without_credentials(value.decode("latin-1")).encode("latin-1"))
            for name, value in headers
            if _FROM_INDEXES.fullmatch(name)
        ]
    return [*headers, *framing]


def has_body(headers: Headers) -> bool:
    return bool(_framing(headers))


def _end_to_end(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if not _HOP_BY_HOP.fullmatch(name)]


def _framing(headers: Headers) -> Headers:
    """Return the one header by which h11 read the body. With both, the next reader might see two messages."""
    for wanted in (b"transfer-encoding", b"content-length"):
        if found := [(name, value) for name, value in headers if name == wanted]:
            return found[:1]
    return []
