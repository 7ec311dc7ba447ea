"""The site's downloads. Each needs a sign-in, is served by the API's own handler, and is sent as an attachment."""

from urllib.parse import quote

from aiohttp import web

from fjudge import api
from fjudge.kinds.optimization.kind import OPTIMIZATION
from fjudge.kinds.optimization.spec import SELF_HOSTED, slug_of
from fjudge.kinds.registry import kind_of
from fjudge_gateway.http import responses
from fjudge_gateway.http.adapters import frontieror
from fjudge_gateway.http.routes import episodes, problems, submissions
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.http.site import formats

routes = Routes()

_FILE_NAME = web.RequestKey("file_name", str)


@routes.add("GET", "/problems/{id:.+?}/-/files/{name:.+}", access=Access.SIGNED_IN)
async def public_file(call: Call) -> web.StreamResponse:
    call.request[_FILE_NAME] = call.path("name").rpartition("/")[2]
    return await problems.get_public_file(call)


@routes.add("GET", "/problems/{id:.+?}/-/files.zip", access=Access.SIGNED_IN)
async def public_files(call: Call) -> web.StreamResponse:
    files = await call.gateway.catalog.public_files(call.caller, call.path("id"))
    call.request[_FILE_NAME] = f"{slug_of(call.path('id')).replace('/', '-')}.zip"
    return await responses.send_zip(call.request, call.gateway.store, files, "application/zip")


@routes.add("GET", "/problems/optimization/{slug}/-/checker.zip", access=Access.SIGNED_IN)
async def checker(call: Call) -> web.StreamResponse:
    call.request[_FILE_NAME] = f"{call.path('slug')}-checker.zip"
    return await frontieror.checker(call)


@routes.add("GET", "/submissions/{id}/source", access=Access.SIGNED_IN)
async def source(call: Call) -> web.StreamResponse:
    submission = await call.gateway.submissions.one(call.caller, call.path("id"))
    call.request[_FILE_NAME] = submission.id + await _extension(call, submission)
    return await submissions.get_source(call)


@routes.add("GET", "/episodes/{id}/transcript", access=Access.SIGNED_IN)
async def transcript(call: Call) -> web.StreamResponse:
    call.request[_FILE_NAME] = f"{call.path('id')}.jsonl"
    return await episodes.get_transcript(call)


async def _extension(call: Call, submission: api.Submission) -> str:
    """Return the extension of a submitted file, whose name the judge does not keep."""
    if kind_of(submission.problem) is OPTIMIZATION:  # a solver may be a script, or an archive of any format
        return ".zip" if submission.suite == SELF_HOSTED else ""
    return formats.extension(await call.gateway.catalog.get(call.caller, submission.problem))


def mark_as_attachment(request: web.Request, response: web.StreamResponse) -> None:
    """Tell the browser to save a download that has succeeded, and never to display it."""
    if _FILE_NAME in request and response.status == 200:
        name = quote(request[_FILE_NAME], safe="")
        response.headers["Content-Disposition"] = f"attachment; filename=\"{name}\"; filename*=UTF-8''{name}"
