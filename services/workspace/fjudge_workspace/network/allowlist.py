"""Decides which requests a workspace may make, and which of them get an index's credentials. It does no I/O."""

import base64
import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import SplitResult, unquote, urlsplit

from fjudge.sandbox import Network
from fjudge.sandbox.spec import WILDCARD

READ_METHODS = ("GET", "HEAD")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_AUTHORITY = re.compile(r"(?P<host>[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*)\.?(:(?P<port>[0-9]{1,5}))?")
_MAX_HOST_LENGTH = 253
# Servers differ in what these mean in a path, so one that has them may lead elsewhere than it seems to.
_AMBIGUOUS_PATH = re.compile(r"/\.\.|[;\\?#%\x00-\x1f]")


class Refusal(Exception):
    """The proxy answers a request itself, with this status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Origin(NamedTuple):
    """Where a request goes. The host is in lower case, and has no final dot."""

    scheme: str
    host: str
    port: int

    @classmethod
    def parse(cls, scheme: str, authority: str) -> Self:
        """Parse `HOST[:PORT]`. Raise Refusal for anything else, such as a user name before the host."""
        match = _AUTHORITY.fullmatch(authority.lower())
        if not match or len(match["host"]) > _MAX_HOST_LENGTH or int(match["port"] or 0) > 0xFFFF:
            raise Refusal(400, f"{authority[:100]!r} is not a host name or an IPv4 address, with an optional port")
        return cls(scheme, match["host"], int(match["port"] or _DEFAULT_PORTS[scheme]))

    @classmethod
    def of(cls, url: SplitResult) -> Self:
        """Return the origin of one of the operator's URLs. Raise ValueError if its port is malformed."""
        return cls(url.scheme, (url.hostname or "").removesuffix("."), url.port or _DEFAULT_PORTS[url.scheme])

    @property
    def endpoint(self) -> tuple[str, int]:
        return self.host, self.port

    @property
    def authority(self) -> str:
        return self.host if self.port == _DEFAULT_PORTS[self.scheme] else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


class Index(NamedTuple):
    """A package index, or a page of links to packages."""

    origin: Origin
    path: str
    authorization: bytes | None
    is_one_page: bool  # it is a page of links, and has no page for each project

    @classmethod
    def parse(cls, url: str, *, is_one_page: bool = False) -> Self:
        """Raise ValueError if the URL is malformed."""
        parts = urlsplit(url)
        if url.count("@") > parts.netloc.count("@"):
            raise ValueError("a password may have a character that ends the host, and be taken for a path")
        credentials = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        authorization = b"Basic " + base64.b64encode(credentials.encode()) if credentials != ":" else None
        return cls(Origin.of(parts), unquote(parts.path) or "/", authorization, is_one_page)

    @property
    def folder(self) -> str:
        return self.path.rstrip("/") + "/"


@dataclass(frozen=True)
class Permit:
    """The terms on which a request is passed on."""

    origin: Origin
    read_only: bool = False  # the request loses its body, and all but a few of its headers
    authorization: bytes | None = None  # the index's own
    public_only: bool = False  # the operator did not name this very host, so its address must be a public one
    direct: bool = False  # it must not use the operator's own proxy


@dataclass(frozen=True)
class Allowlist:
    indexes: Sequence[Index]
    hosts: Network  # the hosts that the operator lists, and those that it refuses
    servers: Sequence[tuple[str, int]]  # the judge's broker and store, which no entry can allow
    any_public_host: bool = False  # for the open network

    def permit(self, method: str, origin: Origin, target: str) -> Permit:
        """Return the terms on which this request may be made. Raise Refusal if it may not."""
        if origin.endpoint in self.servers:
            raise Refusal(403, f"{origin} is one of the judge's own servers")
        indexes = [index for index in self.indexes if index.origin == origin]
        reads_index = bool(indexes) and method in READ_METHODS
        if reads_index and (authorization := _authorization(indexes, target)):
            return Permit(origin, read_only=True, authorization=authorization)
        if origin.endpoint in self.hosts.allowed:
            return Permit(origin)
        if reads_index:
            return Permit(origin, read_only=True)
        is_listed = self._matches_wildcard(origin)
        if is_listed or self.any_public_host:
            if origin.host in self.hosts.refused:
                raise Refusal(403, f"the operator has blocked {origin.host}")
            return Permit(origin, public_only=True, direct=not is_listed)
        if indexes:
            raise Refusal(403, f"{origin} is a package index, to which a workspace may send only GET and HEAD")
        raise Refusal(403, f"{origin} is not on this workspace's allowlist. It may reach only {self.describe()}")

    def describe(self) -> str:
        indexes = ", ".join(dict.fromkeys(str(index.origin) for index in self.indexes)) or "no address"
        hosts = ", ".join(f"{host}:{port}" for host, port in self.hosts.allowed)
        return f"the package indexes at {indexes}" + (f", and these hosts: {hosts}" if hosts else "")

    def loopback_addresses(self) -> list[tuple[str, int]]:
        """Return the address and port of each entry that is on the host's loopback interface."""
        endpoints = (*(index.origin.endpoint for index in self.indexes), *self.hosts.allowed)
        return sorted({(address, port) for host, port in endpoints if (address := loopback_address(host))})

    def _matches_wildcard(self, origin: Origin) -> bool:
        return any(
            host.startswith(WILDCARD) and origin.host.endswith(host.removeprefix("*")) and origin.port == port
            for host, port in self.hosts.allowed
        )


def loopback_address(host: str) -> str | None:
    """Return the IPv4 address of a host that, by its name alone, is on the loopback interface."""
    try:
        return host if ipaddress.IPv4Address(host).is_loopback else None
    except ValueError:
        return "127.0.0.1" if host == "localhost" else None


def plain_path(target: str) -> str | None:
    """Return a request's decoded path, or None if servers may differ on where it leads."""
    path = unquote(target.partition("?")[0])
    return None if _AMBIGUOUS_PATH.search(path) else path


def _authorization(indexes: Sequence[Index], target: str) -> bytes | None:
    """Return the credentials for a path on these indexes' server, if it is at or below an index's own.

    Elsewhere, only a file that an index links to gets them (see `linked_files.py`).
    """
    path = plain_path(target)
    containing = [index for index in indexes if path and f"{path}/".startswith(index.folder)]
    return max(containing, key=lambda index: len(index.folder)).authorization if containing else None
