"""Signing in with a token, and signing out. These are the site's only requests that change anything."""

import re

from aiohttp import web
from msgspec import Struct

from fjudge_gateway.auth import sign_ins
from fjudge_gateway.http import anonymous, bodies, parameters, statuses
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.http.site import rendering, visitors
from fjudge_gateway.refusal import Forbidden, Unauthenticated

routes = Routes()

_MAX_FORM_BYTES = 16 << 10
# Browsers take `//host` and `/\host` for another site, also with a tab or a line break in between.
_LOCAL_PATH = re.compile(r"/(?!/)[!-\[\]-~]{0,4000}")


class _NextQuery(Struct, frozen=True):
    next: str = "/"


@routes.add("GET", "/sign-in", access=Access.VISITOR)
async def sign_in_page(call: Call, query: _NextQuery) -> web.Response:
    async with anonymous.turn(call):
        return await rendering.page(call, "sign_in.html", next=_local_path(query.next), cause=None)


@routes.add("POST", "/sign-in", access=Access.VISITOR, status=303)
async def sign_in(call: Call) -> web.Response:
    """Check the form's token, set the cookie, and go on to the page that the visitor wanted."""
    _refuse_other_sites(call.request)
    form = bodies.parse_urlencoded(await bodies.read_bytes(call.request, _MAX_FORM_BYTES))
    secret = form.get("token", b"").decode(errors="replace").strip()
    next_path = _local_path(form.get("next", b"").decode(errors="replace"))
    try:
        if not secret:
            raise Unauthenticated("the token is missing")
        new_pass = await sign_ins.issue(call.gateway.pool, secret)
    except (Unauthenticated, Forbidden) as refusal:
        failure = statuses.explain(call.request, refusal)
        return rendering.failure_page(call.request, failure, "sign_in.html", next=next_path)
    return _redirect_with_cookie(call.request, next_path, new_pass, sign_ins.LIFETIME_S)


@routes.add("POST", "/sign-out", access=Access.ANYONE, status=303)
async def sign_out(call: Call) -> web.Response:
    _refuse_other_sites(call.request)
    return _redirect_with_cookie(call.request, "/", "", 0)


def _redirect_with_cookie(request: web.Request, path: str, cookie: str, lifetime_s: int) -> web.Response:
    response = web.Response(status=303, headers={"Location": path})
    name = visitors.cookie_name(request)
    response.set_cookie(
        name, cookie, max_age=lifetime_s, httponly=True, samesite="Lax", secure=parameters.uses_tls(request)
    )
    return response


def _local_path(path: str) -> str:
    return path if _LOCAL_PATH.fullmatch(path) else "/"


def _refuse_other_sites(request: web.Request) -> None:
    """Refuse a form that a page of another origin has sent. A request with neither header is not from a browser."""
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        is_ours = fetch_site in ("same-origin", "none")
    else:  # browsers leave that header out on plain HTTP
        is_ours = request.headers.get("Origin") in (None, f"http://{request.host}", f"https://{request.host}")
    if not is_ours:
        raise Forbidden("this form was sent from another site")
