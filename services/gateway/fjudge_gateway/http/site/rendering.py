"""Fills in the site's templates. Every value is escaped unless it is `Markup`."""

import asyncio
import functools
import hashlib
from http import HTTPStatus
from pathlib import Path

import jinja2
from aiohttp import web

from fjudge_gateway.http.routing import Call
from fjudge_gateway.http.site import formats, links, visitors
from fjudge_gateway.http.statuses import Failure

_FOLDER = Path(__file__).parent
STYLE_SHEET = (_FOLDER / "site.css").read_bytes()
STYLE_SHEET_PATH = "/site.css"


async def page(call: Call, template: str, **values: object) -> web.Response:
    """Return a page. It is rendered in a thread, so `values` must have no lazy part that the template reads."""
    body = await asyncio.to_thread(_render, template, _common_values(call.request) | values)
    return web.Response(body=body, content_type="text/html", charset="utf-8")


def failure_page(request: web.Request, failure: Failure, template: str, **values: object) -> web.Response:
    """Return a page that explains a failure, with the status and the headers that the API would send."""
    explanation = {"status": HTTPStatus(failure.status), "cause": failure.detail}
    body = _render(template, _common_values(request) | explanation | values)
    return web.Response(
        body=body, status=failure.status, headers=failure.headers, content_type="text/html", charset="utf-8"
    )


def _common_values(request: web.Request) -> dict[str, object]:
    return {
        "visitor": request.get(visitors.VISITOR),  # None if the request failed before that was known
        "path": request.path,
        "here": request.raw_path,
        "with_query": functools.partial(links.with_query, request.rel_url),
    }


def _render(template: str, values: dict[str, object]) -> bytes:
    return _environment().get_template(template).render(values).encode(errors="replace")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(formats.FILTERS)
    style_sheet = f"{STYLE_SHEET_PATH}?v={hashlib.sha256(STYLE_SHEET).hexdigest()[:12]}"
    environment.globals.update(links=links, style_sheet=style_sheet)
    return environment
