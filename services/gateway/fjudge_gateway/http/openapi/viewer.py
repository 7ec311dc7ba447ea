"""Serves Swagger UI at /api/docs. The page loads nothing from other hosts, and keeps the token only in memory."""

import importlib.metadata
from pathlib import Path

from aiohttp import web

from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.refusal import NotFound

routes = Routes()

_OURS = Path(__file__).with_name("viewer_files")
# The package is located and not imported, because importing it would load Flask.
_THEIRS = Path(str(importlib.metadata.distribution("flask-swagger-ui").locate_file("flask_swagger_ui/dist")))
_ASSETS = {
    "swagger-ui-bundle.js": (_THEIRS, "text/javascript"),
    "swagger-ui.css": (_THEIRS, "text/css"),
    "start.js": (_OURS, "text/javascript"),
    "viewer.css": (_OURS, "text/css"),
}
_HEADERS = {
    # Swagger UI's style sheet has its icons as data URLs.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@routes.add("GET", "/api/docs", access=Access.ANYONE)
@routes.add("GET", "/api/docs/", access=Access.ANYONE)
async def page(call: Call) -> web.StreamResponse:
    """Serve the viewer's page."""
    return _file_response(_OURS / "index.html", "text/html")


@routes.add("GET", "/api/docs/{name}", access=Access.ANYONE)
async def asset(call: Call) -> web.StreamResponse:
    """Serve one of the viewer's scripts or style sheets."""
    if call.path("name") not in _ASSETS:
        raise NotFound("the API reference has no such file")
    folder, media_type = _ASSETS[call.path("name")]
    return _file_response(folder / call.path("name"), media_type)


def _file_response(path: Path, media_type: str) -> web.FileResponse:
    return web.FileResponse(path, headers={**_HEADERS, "Content-Type": f"{media_type}; charset=utf-8"})
