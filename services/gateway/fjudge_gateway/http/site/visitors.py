"""Finds out who is visiting the site, by its cookie or by a token. No other route reads the cookie."""

from aiohttp import web
from msgspec import Struct

from fjudge_gateway.auth import sign_ins, tokens
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db.database import Pool
from fjudge_gateway.http import parameters
from fjudge_gateway.refusal import Unauthenticated


class Visitor(Struct, frozen=True):
    """What every page shows of its reader."""

    name: str | None = None  # of the token, if signed in
    operator: bool = False


VISITOR = web.RequestKey("visitor", Visitor)


async def identify(pool: Pool, request: web.Request, *, must_sign_in: bool) -> Caller:
    """Return the request's caller. One whose cookie or token no longer works may still read what anyone may."""
    try:
        caller = await _authenticate(pool, request)
    except Unauthenticated:
        request[VISITOR] = Visitor()
        if must_sign_in:
            raise
        return tokens.ANONYMOUS
    request[VISITOR] = Visitor(await tokens.name_of(pool, caller), caller.operator)
    return caller


def cookie_name(request: web.Request) -> str:
    """Return the cookie's name. It has the port, because browsers share cookies between all ports of a host."""
    _, colon, port = request.host.rpartition(":")
    return f"fjudge_{port}" if colon and port.isascii() and port.isdigit() else "fjudge"


async def _authenticate(pool: Pool, request: web.Request) -> Caller:
    if cookie := request.cookies.get(cookie_name(request)):
        return await sign_ins.caller_of_pass(pool, cookie)
    if secret := parameters.token_secret(request):
        return await sign_ins.caller_of_secret(pool, secret)
    raise Unauthenticated("this needs a sign-in")
