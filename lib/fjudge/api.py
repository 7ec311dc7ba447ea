"""The records of the HTTP API. Public: later releases add fields, and never take one away."""

import datetime
from typing import Annotated, Any, Literal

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
    name: str | None = None
    public: bool = False


class Check(Struct, frozen=True, kw_only=True):
    """One check on one workload. `bound` is what the candidate had to reach, and `margin` is by how much it did."""

    workload: str
    check: str
    passed: bool
    candidate: float | None = None
    reference: float | None = None
    bound: float | None = None
    margin: float | None = None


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
    progress: dict[str, Any] = {}
    passed: bool | None = None
    checks: list[Check] = []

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
    `files` are the names of its public ones, and `about` is what its kind adds, such as schemas.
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
    files: list[str] = []
    about: dict[str, Any] = {}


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
    team: Label | None = None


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
    team: str | None = None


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


class RoundPlan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Its problems are hidden until `opens_at`. `daily_quota` is entries for a team in a UTC day; null is no limit."""

    problems: Annotated[list[Label], Meta(max_length=MAX_BATCH)]
    opens_at: Moment
    closes_at: Moment | None = None
    daily_quota: Allowance | None = 4
    self_hosted_window_s: Annotated[int, Meta(ge=1, le=30 * 24 * 3600)] = 6 * 3600


class Round(RoundPlan, frozen=True, kw_only=True, forbid_unknown_fields=False):
    """Until it opens, `problems` is empty for all but operators. `entries_left_today` is the caller's team's."""

    name: str
    status: Literal["scheduled", "open", "closed"]
    entries_left_today: int | None = None


class TeamPlan(Struct, frozen=True, forbid_unknown_fields=True):
    """`tokens` are the ids of tokens that join it. Those that were in it stay."""

    track: Track = "main"
    tokens: Annotated[list[Label], Meta(max_length=MAX_BATCH)] = []


class Team(Struct, frozen=True, kw_only=True):
    """A token that has joined no team is a team of its own, on the Main track."""

    id: str
    name: str
    track: Track


class NewEntry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """On the Main track `archive` is a zip or tar file with SLUG/solve.py for each problem. Self-hosted takes none."""

    round: Label | None = None
    archive: bytes | None = None
    packages: list[str] = []
    allow_missing: bool = False


class Clock(Struct, frozen=True, kw_only=True):
    """An instance of a Self-hosted entry. `due_at` is null until its first download."""

    id: str
    name: str
    problem: str
    time_limit_s: int
    due_at: datetime.datetime | None = None
    uploaded_at: datetime.datetime | None = None


class Entry(Struct, frozen=True, kw_only=True):
    """A team's answer to a whole round. `score` is the mean ratio to the references, from 0 to 2; null unless `done`.

    A problem with no submission counts 0. A Self-hosted entry is `open`, and has no submissions, until it closes.
    """

    id: str
    round: str
    team: str
    track: Track
    state: Literal["open", "queued", "running", "done", "error", "cancelled"]
    score: float | None = None
    problems: list[str]
    submissions: list[Submission] = []
    instances: list[Clock] = []
    created_at: datetime.datetime
    expires_at: datetime.datetime | None = None

    @property
    def ended(self) -> bool:
        return self.state in ("done", "error", "cancelled")


class Standing(Struct, frozen=True, kw_only=True):
    """A team's best entry. `problem_faults` counts its problems on which a checker failed."""

    rank: int
    team: str
    score: float
    scores: dict[str, float]
    problem_faults: int
    entry: str
    entered_at: datetime.datetime


class NewRun(Struct, frozen=True, forbid_unknown_fields=True):
    problem: Label
    model: Label
    harness: Label


class NewVersion(Struct, frozen=True, forbid_unknown_fields=True):
    """A patch to the task's repository, and what to do with it: score it, keep it as the fallback, or name it final."""

    patch: bytes
    purpose: Literal["train", "store", "final"] = "train"


class RunEnd(Struct, frozen=True, forbid_unknown_fields=True):
    """With no reason, the agent has simply exited."""

    reason: Label | None = None


class Version(Struct, frozen=True, kw_only=True):
    """One patch of a run. `unofficial` is its result on the hidden workloads, if an operator has asked for it."""

    number: int
    digest: str
    created_at: datetime.datetime
    development: Submission | None = None
    unofficial: Submission | None = None


class Run(Struct, frozen=True, kw_only=True):
    """One attempt of a model and its harness at a paper task. `token` is shown once, in the answer that creates it.

    `stored` and `final` are numbers of versions. `result` is the final one's on the hidden workloads, for operators.
    """

    id: str
    problem: str
    model: str
    harness: str
    created_at: datetime.datetime
    deadline: datetime.datetime
    train_calls_left: int
    train_seconds_left: float
    ended_at: datetime.datetime | None = None
    ending: Ending | None = None
    reason: str | None = None
    stored: int | None = None
    final: int | None = None
    versions: list[Version] = []
    result: Submission | None = None
    token: str | None = None


class BoardRow(Struct, frozen=True, kw_only=True):
    """The rate is `passes` over `counted`: the ended runs, less cancelled ones, `errors` and `judging`.

    `problem_faults` are fails on which the task's own code failed. `owners` are the tokens that started the runs.
    """

    model: str
    harness: str
    tasks: int
    counted: int
    passes: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    mean_score: float | None
    endings: dict[str, int]
    errors: int
    problem_faults: int
    owners: list[str]
    judging: int
    running: int
    date: datetime.date


class Board(Struct, frozen=True):
    date: datetime.date
    items: list[BoardRow]
