"""Turns failures into HTTP statuses, headers and problem documents (RFC 9457)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

import msgspec
from aiohttp import web

from fjudge import api, store
from fjudge.api.basics import item_index
from fjudge.errors import ProblemError, TransientError
from fjudge.logs import describe, log
from fjudge_gateway import refusal
from fjudge_gateway.db import database

PROBLEM_JSON = "application/problem+json"
AUTH_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_STATUS_BY_CAUSE: Mapping[type[refusal.Refusal], int] = {
    refusal.Malformed: 400,
    refusal.Unauthenticated: 401,
    refusal.Forbidden: 403,
    refusal.NotFound: 404,
    refusal.Conflict: 409,
    refusal.Gone: 410,
    refusal.TooLarge: 413,
    refusal.UnsupportedFormat: 415,
    refusal.Invalid: 422,
    refusal.OverQuota: 429,
    refusal.Unavailable: 503,
}


@dataclass(frozen=True)
class Failure:
    """What a client is told about a request that failed."""

    status: int
    detail: str
    field: str | None = None
    headers: Mapping[str, str] | None = None

    def document(self, *, with_error_field: bool = False) -> api.ErrorDocument:
        """Return the problem document. `with_error_field` repeats the detail as `error`, for FrontierOR's client."""
        detail = self.detail.encode(errors="replace").decode()  # it may quote a lone surrogate from the request
        return api.ErrorDocument(
            type="about:blank",
            title=HTTPStatus(self.status).phrase,
            status=self.status,
            detail=detail,
            field=self.field,
            index=item_index(self.field),
            error=detail if with_error_field else None,
        )

    def response(self, *, with_error_field: bool) -> web.Response:
        body = msgspec.json.encode(self.document(with_error_field=with_error_field))
        return web.Response(body=body, status=self.status, content_type=PROBLEM_JSON, headers=self.headers)


GATEWAY_FAILED = Failure(500, "the gateway failed; its log has the cause")


def unavailable(service: str) -> Failure:
    return Failure(503, f"{service} is unavailable; try again", headers={"Retry-After": "1"})


def explain_refusal(error: refusal.Refusal) -> Failure:
    return Failure(_refusal_status(error), error.detail, error.field, _refusal_headers(error))


def status_of(error: Exception) -> int:
    """Return the HTTP status with which a request that raised this error is answered."""
    if isinstance(error, refusal.Refusal):
        return _refusal_status(error)
    if isinstance(error, web.HTTPError):
        return error.status
    # A damaged file does not get 503, because clients retry that, and the file will not mend by itself.
    if isinstance(error, (*database.UNAVAILABLE, TransientError)) and not isinstance(error, store.DamagedFile):
        return 503
    return 500


def explain(request: web.Request, error: Exception) -> Failure:
    """Decide what to tell the client about an error. Log the error if it is the judge's own fault."""
    status = status_of(error)
    if isinstance(error, refusal.Refusal):
        return explain_refusal(error)
    if isinstance(error, web.HTTPError):  # raised by aiohttp's router
        headers = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
        return Failure(status, f"there is no route {request.method} {request.path[:200]!r}", headers=headers)
    if isinstance(error, store.MissingFile | store.DamagedFile):
        log.error("stored file lost", path=request.path, cause=describe(error))
        return Failure(status, f"the judge has lost a file: {error}; its operator must restore the file")
    if isinstance(error, ProblemError):
        # The importer refuses an invalid manifest in a request, so this error is about a stored one.
        # Its message may name hidden files, and goes only to the log.
        log.error("stored problem is invalid", path=request.path, cause=describe(error))
        return Failure(status, "the judge cannot read a problem that it has stored; its operator must import it again")
    if status == 503:
        log.warning("request failed", path=request.path, cause=describe(error))
        service = "the store or the broker" if isinstance(error, TransientError) else "the database or the disk"
        return unavailable(service)
    log.exception("request failed", path=request.path)
    return GATEWAY_FAILED


def _refusal_status(error: refusal.Refusal) -> int:
    for cause, status in _STATUS_BY_CAUSE.items():
        if isinstance(error, cause):
            return status
    raise TypeError(f"{type(error).__name__} has no HTTP status")


def _refusal_headers(error: refusal.Refusal) -> Mapping[str, str]:
    if isinstance(error, refusal.Unauthenticated):
        return AUTH_CHALLENGE
    if isinstance(error, refusal.TryLater):
        return {"Retry-After": str(max(1, math.ceil(error.retry_after_s)))}
    return {}
