"""Limits how much of a gateway the requests that have no token can take."""

import asyncio
import contextlib

from aiohttp import web

from fjudge_gateway.http.routing import Call

TURNS = web.AppKey("anonymous_turns", asyncio.Semaphore)


def turn(call: Call) -> contextlib.AbstractAsyncContextManager[None]:
    """Make an anonymous visitor wait for a turn, so that a crowd of them cannot take every connection and thread."""
    return call.request.app[TURNS] if call.caller.is_anonymous else contextlib.nullcontext()
