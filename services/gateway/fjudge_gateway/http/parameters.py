"""Reads the parameters that a request carries in its headers and in its URL's query."""

import base64

from aiohttp import web
from msgspec import Struct

from fjudge import api
from fjudge_gateway.db.idempotency import HEADER
from fjudge_gateway.http import decoding


class WaitQuery(Struct, frozen=True, forbid_unknown_fields=True):
    """The query of a route that can wait for a result before it responds."""

    wait: api.Seconds = 0


def read_query[T](request: web.Request, target: type[T]) -> T:
    """Decode the URL's query into the type `target`."""
    return decoding.convert(dict(request.query), target, strict=False)


def token_secret(request: web.Request) -> str | None:
    """Return the secret of the request's token, or None if it has none.

    The secret may come as a bearer token, in `X-API-Key`, or by Basic authentication. The last is for clients that can
    only be given a URL, which then has the secret as its user name or its password.
    """
    if "Authorization" not in request.headers:
        return request.headers.get("X-API-Key")
    scheme, _, credentials = request.headers["Authorization"].partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if scheme.lower() != "basic":
        return None
    try:
        user, _, password = base64.b64decode(credentials).decode().partition(":")
    except ValueError:
        return None
    return password or user


def idempotency_key(request: web.Request) -> str | None:
    """Return the request's idempotency key, or None if it has none."""
    key = request.headers.get(HEADER)
    return None if key is None else decoding.decode_label(key, HEADER)


def uses_tls(request: web.Request) -> bool:
    """Return whether the client speaks HTTPS, to the gateway or to a proxy. A false claim only harms its sender."""
    forwarded = request.headers.get("X-Forwarded-Proto", "")
    return request.secure or forwarded.startswith("https") or request.headers.get("Origin", "").startswith("https:")


def origin(request: web.Request) -> str:
    """Return the address by which the client reached the gateway."""
    return f"{'https' if uses_tls(request) else 'http'}://{request.host}"
