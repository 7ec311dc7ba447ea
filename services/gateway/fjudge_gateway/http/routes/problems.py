"""Routes for reading and importing problems. An import uploads the missing files first, and then the manifest."""

import asyncio
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from fjudge import api
from fjudge.api.basics import doc
from fjudge.records import Amendment, Blob, Bucket, Manifest
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.http import large_bodies, responses
from fjudge_gateway.http.openapi import errors
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.refusal import Conflict, Invalid, NotFound

routes = Routes()

_MAX_MANIFEST_BYTES = 8 << 20  # a manifest is decoded in memory; this fits 50,000 files with 50-character names
_IMPORT_REFUSES = {
    "A file has not been uploaded.": Conflict("chk.cc has not been uploaded", field="files"),
    "The problem's kind cannot use the new version.": Invalid(
        "an algorithmic problem takes no attachments or settings; change its folder instead"
    ),
}
_FILE_SCHEMA = {"type": "string", "format": "binary", "description": "The file's bytes."}


class RenderedStatement(Struct, frozen=True):
    """A problem's statement, ready for a web page."""

    html: Annotated[str, doc("A fragment of HTML, with its maths in MathML.")]


@routes.add("GET", "/api/v1/problems")
async def list_problems(call: Call, query: PageQuery) -> api.Page[api.Problem]:
    """List the problems, ordered by id."""
    return await call.gateway.catalog.listing(call.caller, query)


@routes.add(
    "GET",
    "/api/v1/problems/{id:.+?}/-/files/{name:.+}",
    access=Access.TOKEN_OR_RUN,
    raw_response=responses.BINARY,
)
async def get_public_file(call: Call) -> web.StreamResponse:
    """Download one of a problem's public files."""
    blob = await call.gateway.catalog.public_file(call.caller, call.path("id"), call.path("name"))
    return await responses.send_blob(call.request, call.gateway.store, blob)


@routes.add("GET", "/api/v1/problems/{id:.+?}/-/statement")
async def get_statement(call: Call) -> RenderedStatement:
    """Get a problem's statement as `html`, with its maths in MathML. Sanitise the HTML before you display it."""
    problem = await call.gateway.catalog.get(call.caller, call.path("id"))
    return RenderedStatement(await call.gateway.rendered_statements.html(problem))


@routes.add("GET", "/api/v1/problems/{id:.+?}/-/versions/{version}/check")
async def get_version_check(call: Call) -> api.VersionCheck:
    """Get the check of any version of a problem, such as the `problem_version` of a submission."""
    return await call.gateway.catalog.check_of(call.caller, call.path("id"), call.path("version"))


@routes.add("GET", "/api/v1/problems/{id:.+}", access=Access.TOKEN_OR_RUN)
async def get_problem(call: Call) -> api.Problem:
    """Get a problem's statement and limits."""
    return await call.gateway.catalog.get(call.caller, call.path("id"))


@routes.add(
    "POST",
    "/api/v1/problems",
    access=Access.OPERATOR,
    max_body_bytes=_MAX_MANIFEST_BYTES,
    idempotent=True,
    refuses=_IMPORT_REFUSES,
)
async def add_problem(call: Call, body: Manifest) -> api.Imported:
    """Import a manifest as its problem's current version. Upload the manifest's files first."""
    return await call.gateway.importer.add(body, call.key)


@routes.add("POST", "/api/v1/problems/{id:.+?}/-/check", access=Access.OPERATOR, status=202)
async def check_problem(call: Call) -> api.Problem:
    """Check a problem's current version, and its replaced versions that have results, in the background.

    This builds any environment that the checks need, and repeats any build that had failed.
    """
    return await call.gateway.catalog.check_again(call.caller, call.path("id"))


@routes.add(
    "POST",
    "/api/v1/amendments",
    access=Access.OPERATOR,
    idempotent=True,
    refuses={**_IMPORT_REFUSES, **errors.UNKNOWN_PROBLEM},
)
async def amend_problem(call: Call, body: Amendment) -> api.Imported:
    """Create a new version of a problem with attached files or changed settings. Later imports keep the changes."""
    return await call.gateway.importer.amend(body, call.key)


@routes.add(
    "GET", "/api/v1/manifests/{id:.+?}/-/files/{name:.+}", access=Access.OPERATOR, raw_response=responses.BINARY
)
async def get_manifest_file(call: Call) -> web.StreamResponse:
    """Download one of a manifest's `files` or `attached`, whether it is public or hidden."""
    problem = await call.gateway.catalog.manifest(call.caller, call.path("id"))
    blob = problem.attached.get(call.path("name")) or problem.files.get(call.path("name"))
    if not blob:
        raise NotFound(f"{problem.id} has no file {call.path('name')!r}")
    return await responses.send_blob(call.request, call.gateway.store, blob)


@routes.add("GET", "/api/v1/manifests/{id:.+}", access=Access.OPERATOR)
async def get_manifest(call: Call) -> Manifest:
    """Get the manifest of a problem's current version."""
    return await call.gateway.catalog.manifest(call.caller, call.path("id"))


@routes.add("POST", "/api/v1/files/missing", access=Access.OPERATOR, max_body_bytes=_MAX_MANIFEST_BYTES, logged=False)
async def find_missing_files(call: Call, body: Annotated[list[Blob], Meta(max_length=50_000)]) -> api.Page[Blob]:
    """List which of the given files are missing from the store."""
    return api.Page(await call.gateway.importer.missing(body))


@routes.add(
    "PUT",
    "/api/v1/files/{bucket}/{digest}",
    access=Access.OPERATOR,
    status=204,
    logged=False,
    other_bodies={responses.BINARY: _FILE_SCHEMA},
    refuses={
        "The bucket is unknown, or the digest is not the body's.": Invalid(
            f"expected one of {', '.join(Bucket)}", field="bucket"
        )
    },
)
async def upload_file(call: Call) -> web.Response:
    """Upload a file to the store under its SHA-256 digest."""
    if call.path("bucket") not in Bucket:
        raise Invalid(f"expected one of {', '.join(Bucket)}", field="bucket")
    path = await large_bodies.save_to_file(call, call.gateway.settings.max_file_bytes)
    blob = await asyncio.to_thread(Blob.of_file, Bucket(call.path("bucket")), path)
    if blob.digest != call.path("digest"):
        raise Invalid(f"the body's SHA-256 is {blob.digest}; did the file change?", field="digest")
    await call.gateway.store.put(blob, path)
    return web.Response(status=204)
