"""Finds the judge's URL and the token, and decides how to connect."""

import os
import ssl
from typing import Any

import httpx

from fjudge import api
from fjudge.client import default_stack
from fjudge.errors import JudgeError

CONNECT_TIMEOUT_S = 10


class Endpoint:
    """A judge's URL, with the options for an httpx client that talks to it."""

    def __init__(self, url: str | None, token: str | None) -> None:
        url = os.environ.get("FJUDGE_URL") if url is None else url
        token = os.environ.get("FJUDGE_TOKEN") if token is None else token
        # Both must be unset: an agent that has a URL but has lost its token must not become the operator.
        if url is None and token is None:
            token = default_stack.read(default_stack.TOKEN_FILE)
        self.url = (url or default_stack.read(default_stack.URL_FILE) or "").rstrip("/")
        if not self.url:
            raise JudgeError("no judge found: start one with `fjudge up`, or set FJUDGE_URL and FJUDGE_TOKEN")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise JudgeError(f"the judge's URL is not valid: {error}") from error
        if address.scheme not in ("http", "https"):
            raise JudgeError(f"the judge's URL must start with http:// or https://, not {self.url!r}")
        token = (token or "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise JudgeError(f"no usable token for {self.url}: set FJUDGE_TOKEN")
        self.http_options: dict[str, Any] = {
            "base_url": self.url,
            "headers": {"Authorization": f"Bearer {token}"},
            "timeout": httpx.Timeout(api.MAX_WAIT_S + 60, connect=CONNECT_TIMEOUT_S),
            "verify": _tls_context(secure=address.scheme == "https"),
            "trust_env": address.host not in ("127.0.0.1", "localhost", "::1"),  # never use a proxy for loopback
        }


def _tls_context(*, secure: bool) -> ssl.SSLContext:
    if secure:
        return ssl.create_default_context(cafile=os.environ.get("FJUDGE_CA_FILE"))
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, but httpx's own would take time to load certificates
