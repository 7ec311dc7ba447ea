"""Gathers the site's routes, and gives its responses their headers and its failures their pages."""

import asyncio

from aiohttp import web

from fjudge_gateway.http import anonymous
from fjudge_gateway.http.routing import Access, Call, Route
from fjudge_gateway.http.site import (
    downloads,
    problem_pages,
    rendering,
    result_pages,
    signing_in,
    standings_page,
)
from fjudge_gateway.http.statuses import Failure

_ANONYMOUS_PAGES_AT_ONCE = 2
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # under `no-referrer`, a browser would not tell where a form came from
    "Cache-Control": "no-store",
}
_PROGRAMS_PREFIXES = ("/api/", "/frontiercs/", "/frontieror/", "/v1/")


async def style_sheet(call: Call) -> web.Response:
    """Serve the style sheet. Pages name it with its digest, so a browser may keep it."""
    headers = {"Cache-Control": "public, max-age=86400"}
    return web.Response(body=rendering.STYLE_SHEET, content_type="text/css", charset="utf-8", headers=headers)


# Downloads come first, because the path of a problem's page would match theirs.
ROUTES = [
    *downloads.routes,
    *problem_pages.routes,
    *standings_page.routes,
    *result_pages.routes,
    *signing_in.routes,
    Route("GET", rendering.STYLE_SHEET_PATH, style_sheet, Access.ANYONE),
]
_FIRST_SEGMENTS = frozenset(route.path.split("/")[1] for route in ROUTES)


def set_up(app: web.Application) -> None:
    app[anonymous.TURNS] = asyncio.Semaphore(_ANONYMOUS_PAGES_AT_ONCE)
    app.on_response_prepare.append(_add_headers)


def answers_with_a_page(request: web.Request) -> bool:
    """Return whether a request is for the site, or is a browser's for an address that no route has."""
    if request.path[1:].partition("/")[0] in _FIRST_SEGMENTS:
        return True
    is_unrouted = request.match_info.route.resource is None and not request.path.startswith(_PROGRAMS_PREFIXES)
    return is_unrouted and "text/html" in request.headers.get("Accept", "")


def error_page(request: web.Request, failure: Failure) -> web.Response:
    """Return the page for a failure. If signing in would help, it has the form, which leads back to this address."""
    if failure.status == 401:
        return rendering.failure_page(request, failure, "sign_in.html", next=request.raw_path)
    return rendering.failure_page(request, failure, "error.html")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    if answers_with_a_page(request):
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        downloads.mark_as_attachment(request, response)
