"""Redirects downloads from the hosts that tasks name to the operator's mirrors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import click

_HOST = r"[A-Za-z0-9][\w.-]*(?::\d{1,5})?"
_MIRROR = re.compile(rf"(?P<host>{_HOST})=(?P<url>https?://{_HOST}(?:/[\w.~%+/-]*)?)", re.ASCII)
_URL = re.compile(r"\w+://(?P<host>[^/?#]*)(?P<rest>.*)", re.DOTALL)
_DOCKER_HUB = "docker.io"
_DOCKER_HUB_ALIASES = ("index.docker.io", "registry-1.docker.io")


@dataclass(frozen=True)
class Mirrors:
    """The URL that replaces each host. It has no final slash, and the original path is added to it."""

    urls: Mapping[str, str]

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> Self:
        """Parse HOST=URL arguments."""
        urls = {}
        for argument in arguments:
            match = _MIRROR.fullmatch(argument)
            if not match:  # the argument is not quoted, because it may hold a password
                expected = "expected HOST=URL, such as docker.io=https://registry.example/hub, with no password"
                raise click.BadParameter(expected, param_hint="--mirror")
            urls[_canonical_host(match["host"])] = match["url"].rstrip("/")
        return cls(urls)

    def for_url(self, url: str) -> str:
        """Return the URL from which to download `url`."""
        match = _URL.fullmatch(url)
        mirror = match and self.urls.get(_canonical_host(match["host"]))
        return mirror + match["rest"] if match and mirror else url

    def for_image(self, name: str) -> tuple[str, bool]:
        """Return the full name from which to pull an image, and whether its registry is a mirror with no TLS."""
        host, slash, path = name.partition("/")
        if not (slash and re.search(r"[.:]|^localhost$", host)):  # Docker's rule for whether a name has a host
            host, path = _DOCKER_HUB, name
        host = _canonical_host(host)
        if host == _DOCKER_HUB and "/" not in path:
            path = f"library/{path}"
        scheme, _, registry = self.urls.get(host, f"https://{host}").partition("://")
        return f"{registry}/{path}", scheme == "http"


def _canonical_host(host: str) -> str:
    return _DOCKER_HUB if host.lower() in _DOCKER_HUB_ALIASES else host.lower()
