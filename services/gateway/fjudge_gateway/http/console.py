"""Serves the console's files. They hold no data: the page asks for an operator's token, and calls the API with it."""

from collections.abc import Mapping
from pathlib import Path

from aiohttp import web

from fjudge_gateway.auth import tokens
from fjudge_gateway.http import parameters, statuses
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.refusal import Forbidden, NotFound

routes = Routes()

_FOLDER = Path(__file__).parents[1] / "console"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES}
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@routes.add("GET", "/console", access=Access.ANYONE)
@routes.add("GET", "/console/", access=Access.ANYONE)
async def page(call: Call) -> web.Response:
    """Serve the console's page. A browser sends no token here and gets a 401, but still shows the page in its body."""
    secret = parameters.token_secret(call.request)
    if not secret:
        return _file_response("index.html", 401, statuses.AUTH_CHALLENGE)
    caller = await tokens.authenticate(call.gateway.pool, secret)
    if not caller.operator:
        raise Forbidden("this needs an operator's token")
    return _file_response("index.html")


@routes.add("GET", "/console/{name:.+}", access=Access.ANYONE)
async def asset(call: Call) -> web.Response:
    """Serve one of the console's scripts, style sheets or images."""
    if call.path("name") not in _FILES:
        raise NotFound("the console has no such file")
    return _file_response(call.path("name"))


def _file_response(name: str, status: int = 200, extra_headers: Mapping[str, str] | None = None) -> web.Response:
    headers = {
        **(extra_headers or {}),
        "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }
    path = _FILES[name]
    return web.Response(
        text=path.read_text("utf-8"), status=status, content_type=_MEDIA_TYPES[path.suffix], headers=headers
    )
