"""What all records share."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_BATCH = 1000
MAX_WAIT_S = 60

State = Literal["queued", "running", "done", "error", "cancelled"]
Track = Literal["main", "self_hosted"]
Ending = Literal["final_named", "stored_final", "no_final", "ended_by_harness", "cancelled"]
Role = Literal["agent", "operator"]
Label = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*(?!\n)$")]
Moment = Annotated[datetime.datetime, Meta(tz=True)]
Allowance = Annotated[int, Meta(ge=1, le=10**9)]
Seconds = Annotated[float, Meta(ge=0, description=f"Seconds to wait; more than {MAX_WAIT_S} counts as {MAX_WAIT_S}")]


class Page[Item](Struct, frozen=True):
    """Part of a listing. Pass `next` as `cursor` for the rest; it is null on the last page."""

    items: list[Item]
    next: str | None = None


class ErrorDocument(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An RFC 9457 problem document. `error` repeats `detail` for FrontierOR's client, on its routes."""

    type: str
    title: str
    status: int
    detail: str
    field: str | None = None
    error: str | None = None
