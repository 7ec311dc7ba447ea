"""Lists the errors that a route can give: those that follow from its declaration, and those in its `refuses`."""

from fjudge_gateway.db.idempotency import HEADER
from fjudge_gateway.http import statuses
from fjudge_gateway.http.openapi import paths
from fjudge_gateway.http.routing import Access, Causes, Route
from fjudge_gateway.http.statuses import Failure
from fjudge_gateway.refusal import (
    Conflict,
    Forbidden,
    Invalid,
    Malformed,
    NotFound,
    OverQuota,
    TooLarge,
    Unauthenticated,
    UnsupportedFormat,
)

HEADERS = {
    "Retry-After": {"description": "How many seconds to wait before trying again.", "schema": {"type": "integer"}},
    "WWW-Authenticate": {"description": "Always `Bearer`.", "schema": {"type": "string"}},
}
# Several routes have these in their `refuses`.
OVER_QUOTA: Causes = {
    "The request would exceed the token's quota.": OverQuota(
        "this token may have 600 submissions a minute", retry_after_s=1
    )
}
UNKNOWN_PROBLEM: Causes = {
    "There is no such problem, or this token may not see it.": NotFound(
        "there is no problem 'algorithmic/x'", field="problem"
    )
}
_NOT_A_LABEL = "expected 1 to 200 characters of UTF-8 on one line"
_NO_VALID_TOKEN = {"The token is missing, unknown, revoked or expired.": Unauthenticated("the token is not known")}
_WRONG_TOKEN: dict[Access, Causes] = {
    Access.TOKEN: {"The token is a run's.": Forbidden("a run's token gives access only to its own run and task")},
    Access.OPERATOR: {"The token is not an operator's.": Forbidden("this needs an operator's token")},
    Access.RUN: {"The token is not a run's.": Forbidden("this needs a run's token; get one with `fjudge runs start`")},
}
_BAD_QUERY = {"A query parameter is unknown, or its value is invalid.": Invalid("there is no such field", field="sort")}
_BAD_KEY = {
    f"The `{HEADER}` was used for a different request.": Conflict(
        "this key was used for a different request", field=HEADER
    ),
    f"The `{HEADER}` is empty or too long.": Invalid(_NOT_A_LABEL, field=HEADER),
}
_BAD_TRANSFER = {
    "The body did not arrive whole.": Malformed("only part of the body arrived; send the request again"),
    "The body is over the route's size limit.": TooLarge("the body is larger than the limit of 1048576 bytes"),
    "The body is compressed.": UnsupportedFormat("compressed bodies are not supported", field="Content-Encoding"),
}
_BAD_JSON = {
    "The body cannot be parsed.": Malformed("the body is not JSON: Input data was truncated"),
    "A field is missing or unknown, or does not fit its schema.": Invalid("Expected `object`, got `str`"),
}
_FAULTS = {  # every route that checks a token uses the database
    "The gateway failed, or a stored file is missing or damaged. Retrying does not help.": statuses.GATEWAY_FAILED,
    "A service that the gateway needs is down. It is safe to retry.": statuses.unavailable("the database or the disk"),
}


def by_status(route: Route) -> dict[int, dict[str, Failure]]:
    """Return a route's errors by status. Each is a sentence that gives its cause, with an example."""
    failures = {cause: statuses.explain_refusal(example) for cause, example in _refusals(route).items()}
    if route.access != Access.ANYONE:
        failures |= _FAULTS
    grouped: dict[int, dict[str, Failure]] = {}
    for cause, failure in failures.items():
        grouped.setdefault(failure.status, {})[cause] = failure
    return grouped


def _refusals(route: Route) -> Causes:
    """Return the reasons for which a route refuses a request. Its own come before those that many routes share."""
    causes = dict(route.refuses)
    if route.access != Access.ANYONE:
        causes |= {**_NO_VALID_TOKEN, **_WRONG_TOKEN.get(route.access, {})}
    if route.documented_body:
        causes |= _BAD_JSON
    if route.documented_body or route.other_bodies:
        causes |= _BAD_TRANSFER
    if route.query_type:
        causes |= _BAD_QUERY
    for name, meaning in paths.parameters_of(route).items():
        causes |= meaning.refuses if meaning else {}
        causes["A path parameter is too long, or has a control character."] = Invalid(_NOT_A_LABEL, field=name)
    if route.idempotent:
        causes |= _BAD_KEY
    return causes
