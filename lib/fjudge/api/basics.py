"""Types and limits that the other API records share."""

import datetime
import re
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Struct

MAX_BATCH = 1000  # the most items that one request may list
MAX_WAIT_S = 60  # the longest that the judge holds a request open

State = Literal["queued", "running", "done", "error", "cancelled"]  # of a submission
# Where a research solution runs: in its evaluator's process, where it can forge its score, or in a jail of its own.
Isolation = Literal["in_process", "isolated"]
Track = Literal["main", "self_hosted"]  # of an optimisation challenge
Ending = Literal["final_named", "stored_final", "no_final", "ended_by_harness", "cancelled"]  # of a run
# What a workspace can reach: nothing, the package indexes and the hosts that the operator lists, or any public host.
NetworkAccess = Literal["none", "allowlist", "open"]
Role = Literal["agent", "operator"]  # of a token
# A name or an id: one line of text with no control characters.
Label = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*(?!\n)$")]
Moment = Annotated[datetime.datetime, Meta(tz=True)]  # a time with a time zone
Allowance = Annotated[int, Meta(ge=1, le=10**9)]  # one limit of a quota


def doc(description: str) -> Meta:
    """Return an annotation that describes a field in the OpenAPI document."""
    return Meta(description=description)


Seconds = Annotated[
    float, Meta(ge=0), doc(f"The longest time to wait, in seconds. More than {MAX_WAIT_S} counts as {MAX_WAIT_S}.")
]
# Fields that several records have.
ProblemName = Annotated[str, doc("The problem's id: its kind, a slash and its name, such as `algorithmic/43`.")]
ProblemVersion = Annotated[str, doc("The version of the problem that is used: a SHA-256 of its files and settings.")]
ModelName = Annotated[str | None, doc("The model that wrote the solution, as its submitter named it. Null if unnamed.")]
HarnessName = Annotated[str | None, doc("The agent framework that ran the model. Null if unnamed.")]
CreatedAt = Annotated[datetime.datetime, doc("When the judge accepted the request that created it.")]


Item = TypeVar("Item")


class Page(Struct, Generic[Item], frozen=True):
    """One page of a listing."""

    items: Annotated[list[Item], doc("The page's items, in the order that the operation states.")]
    next: Annotated[str | None, doc("Pass this as `cursor` to get the next page. Null on the last page.")] = None


class ErrorDocument(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The body of an error response: an RFC 9457 problem document."""

    type: Annotated[str, doc("Always `about:blank`: the status says what kind of error it is.")]
    title: Annotated[str, doc("The standard phrase for the status, such as `Not Found`.")]
    status: Annotated[int, doc("The HTTP status code.")]
    detail: Annotated[str, doc("The cause of the error, for people to read. Its wording may change between releases.")]
    field: Annotated[
        str | None,
        doc("The field, parameter or header at fault, such as `submissions[2].source`. Absent if no single one is."),
    ] = None
    index: Annotated[int | None, doc("If `field` is in an item of a batch, that item's position, from 0.")] = None
    error: Annotated[str | None, doc("A copy of `detail` for FrontierOR's client, set only on its routes.")] = None


def item_index(field: str | None) -> int | None:
    """Return the position of the list item that a field's path starts with: 3 for `submissions[3].source`."""
    item = re.match(r"\w+\[([0-9]{1,9})\]", field or "")
    return int(item[1]) if item else None
