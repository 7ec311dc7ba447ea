"""The records of the HTTP API. Public: later releases add fields, and never take one away."""

import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

MAX_BATCH = 1000
MAX_WAIT_S = 60

State = Literal["queued", "running", "done", "error", "cancelled"]
Role = Literal["agent", "operator"]
Label = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*(?!\n)$")]
Allowance = Annotated[int, Meta(ge=1, le=10**9)]
Seconds = Annotated[float, Meta(ge=0, description=f"Seconds to wait; more than {MAX_WAIT_S} counts as {MAX_WAIT_S}")]


class Page[Item](Struct, frozen=True):
    """Part of a listing. Pass `next` as `cursor` for the rest; it is null on the last page."""

    items: list[Item]
    next: str | None = None


class ErrorDocument(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    field: str | None = None


class NewSubmission(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    problem: Label
    source: str
    model: Label | None = None
    harness: Label | None = None
    encoding: Literal["utf-8", "base64"] = "utf-8"


class NewBatch(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Either all of the submissions are taken, or none."""

    submissions: Annotated[list[NewSubmission], Meta(min_length=1, max_length=MAX_BATCH)]
    name: Label | None = None


class WaitRequest(Struct, frozen=True, forbid_unknown_fields=True):
    ids: Annotated[list[Label], Meta(min_length=1, max_length=MAX_BATCH)]
    wait: Seconds = MAX_WAIT_S
    until: Literal["all", "any"] = "all"


class Case(Struct, frozen=True, kw_only=True):
    """`details` holds what the programs printed. It is null unless you are an operator or the data is public."""

    verdict: str
    ratio: float
    ratio_unbounded: float
    cpu_ms: int
    wall_ms: int
    memory_bytes: int
    hint: str | None = None
    reruns: tuple[str, ...] = ()
    details: dict[str, str] | None = None


class Result(Struct, frozen=True, kw_only=True):
    """The scores are null unless `state` is `done`. `limitations` names what the sandbox could not enforce.

    `flags` are reasons to doubt the score. `metrics` are an evaluator's own, and are shown as a case's `details` are.
    """

    problem: str
    problem_version: str
    state: State
    verdict: str | None = None
    score: float | None = None
    score_unbounded: float | None = None
    reward: float | None = None
    message: str = ""
    detail: str | None = None
    problem_fault: bool = False
    cases: list[Case] = []
    toolchain: str | None = None
    workers: list[str] = []
    limitations: list[str] = []
    isolation: Literal["in_process", "isolated"] | None = None
    flags: list[str] = []
    environment: dict[str, str] = {}
    metrics: dict[str, Any] | None = None

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")


class Submission(Result, frozen=True, kw_only=True):
    """A submission with its official result, as far as the caller may see it."""

    id: str
    number: int
    owner: str
    group: str | None = None
    model: str | None = None
    harness: str | None = None
    created_at: datetime.datetime
    started_at: datetime.datetime | None = None
    finished_at: datetime.datetime | None = None


class Batch(Struct, frozen=True):
    """The submissions are in the order in which they were given."""

    group: str
    items: list[Submission]


class Problem(Struct, frozen=True, kw_only=True):
    """`status` is `preparing` until its checker or environment is built. It takes submissions in any status.

    It is `lacking` while it needs something from the operator, and `lacks` says what.
    """

    id: str
    kind: str
    version: str
    statement: str
    limits: dict[str, int | bool]
    feedback: str
    status: Literal["preparing", "ready", "broken", "lacking"]
    message: str = ""
    detail: str | None = None
    lacks: list[str] = []
    settings: dict[str, str] = {}


class Imported(Struct, frozen=True):
    id: str
    version: str
    change: Literal["created", "updated", "unchanged"]


class Quota(Struct, frozen=True, forbid_unknown_fields=True):
    """Limits on a token's submissions. Null is no limit. A day is a UTC day."""

    per_minute: Allowance | None = None
    in_flight: Allowance | None = None
    per_day: Allowance | None = None


class NewToken(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Label
    role: Role = "agent"
    expires_in_s: Annotated[int, Meta(gt=0, le=10**10)] | None = None
    quota: Quota = Quota()


class Token(Struct, frozen=True, kw_only=True):
    """`token` is the secret. It is shown once, in the answer that creates it."""

    id: str
    name: str
    role: Role
    created_at: datetime.datetime
    expires_at: datetime.datetime | None = None
    revoked_at: datetime.datetime | None = None
    quota: Quota = Quota()
    token: str | None = None


class NewWebhook(Struct, frozen=True, forbid_unknown_fields=True):
    url: Annotated[str, Meta(max_length=2000, pattern=r"^[!-~]+(?!\n)$")]


class Webhook(Struct, frozen=True, kw_only=True):
    """`secret` signs its deliveries. It is shown once, in the answer that creates it."""

    id: str
    url: str
    created_at: datetime.datetime
    pending: int = 0
    last_error: str | None = None
    secret: str | None = None


class Collected(Struct, frozen=True, kw_only=True):
    """What one garbage collection did. Files in the trash are deleted by a later one."""

    trashed_files: int
    deleted_files: int
    deleted_bytes: int


class Worker(Struct, frozen=True, kw_only=True):
    """`slots` is 0 while the worker takes no new jobs. It also serves `other_queues` from the same slots."""

    id: str
    queue: str
    other_queues: list[str] = []
    slots: int
    jobs: int
    limitations: list[str]
    seen_at: datetime.datetime
