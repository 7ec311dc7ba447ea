"""What operators manage and monitor: tokens, workers, queues and the store."""

import datetime
from typing import Annotated

from msgspec import Meta, Struct

from fjudge.api.basics import Allowance, Label, Role, doc


class Quota(Struct, frozen=True, forbid_unknown_fields=True):
    """The limits on a token's submissions. Null means no limit."""

    per_minute: Annotated[Allowance | None, doc("Submissions per minute.")] = None
    in_flight: Annotated[Allowance | None, doc("Unfinished submissions, episodes and runs at any one time.")] = None
    per_day: Annotated[Allowance | None, doc("Submissions per UTC day.")] = None


class NewToken(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request to create an access token."""

    name: Label
    role: Role = "agent"
    expires_in_s: Annotated[
        Annotated[int, Meta(gt=0, le=10**10)] | None, doc("The token's lifetime in seconds. Null means no expiry.")
    ] = None
    quota: Quota = Quota()
    team: Annotated[Label | None, doc("The name of the challenge team that the token joins.")] = None


class Token(Struct, frozen=True, kw_only=True):
    """An access token."""

    id: str
    name: str
    role: Role
    created_at: datetime.datetime
    expires_at: datetime.datetime | None = None
    revoked_at: datetime.datetime | None = None
    quota: Quota = Quota()
    token: Annotated[str | None, doc("The secret. Only the response that creates the token includes it.")] = None
    team: str | None = None


class Collected(Struct, frozen=True, kw_only=True):
    """What one garbage collection did."""

    trashed_files: Annotated[int, doc("Files moved to the trash. A later collection deletes them.")]
    deleted_files: int
    deleted_bytes: int


class Worker(Struct, frozen=True, kw_only=True):
    """A worker that has sent a heartbeat recently."""

    id: str
    queue: str
    other_queues: Annotated[list[str], doc("Further queues that the worker serves from the same slots.")] = []
    slots: Annotated[int, doc("How many jobs the worker can hold at once. 0 while it takes no new jobs.")]
    jobs: Annotated[int, doc("How many jobs the worker holds.")]
    limitations: Annotated[list[str], doc("What the worker's sandbox cannot enforce or provide.")]
    seen_at: Annotated[datetime.datetime, doc("The time of the last heartbeat.")]
    cpu: Annotated[str | None, doc("The CPU model.")] = None
    speed: Annotated[float | None, doc("The CPU's speed on a fixed workload, in millions of steps a second.")] = None


class Backlog(Struct, frozen=True, kw_only=True):
    """The unfinished jobs of one queue, and the workers that serve it. The `workspace` queue counts episodes."""

    queue: str
    waiting: Annotated[int, doc("Jobs that wait in the database.")]
    sent: Annotated[int, doc("Jobs that are in the broker and have not started.")]
    running: int
    oldest_waiting_s: Annotated[float, doc("The age in seconds of the oldest job that has not started.")]
    workers: int
    slots: Annotated[int, doc("How many jobs the queue's workers can hold at once.")]
    stalled: Annotated[bool, doc("True if leases keep expiring before jobs start, although a worker is idle.")] = False


class Minute(Struct, frozen=True):
    """The number of results that were recorded in one minute."""

    start: datetime.datetime
    done: int
    errors: int


class Step(Struct, frozen=True, kw_only=True):
    """One job in a submission's timeline. A build that is reused from an earlier submission keeps its own times."""

    name: str
    queue: str
    state: str
    tries: int
    worker: str | None = None
    cause: Annotated[str | None, doc("The cause of the job's last failure.")] = None
    created_at: datetime.datetime
    not_before: Annotated[datetime.datetime | None, doc("The earliest time at which the job is retried.")] = None
    sent_at: datetime.datetime | None = None
    ended_at: datetime.datetime | None = None
    ahead: Annotated[int | None, doc("How many jobs of the same token will be sent before this one.")] = None


class ProblemFaults(Struct, frozen=True):
    """The number of submissions that were affected by a fault in a problem's current version."""

    problem: str
    errors: Annotated[int, doc("Submissions that ended in `error` because of the problem.")]
    scored: Annotated[int, doc("Submissions that got a score, although the problem's checker failed on them.")]


class FilterValue(Struct, frozen=True):
    """A value by which submissions can be filtered."""

    value: Annotated[str, doc("The exact value: a problem's id, a model's or a batch's name, or a token's id.")]
    label: Annotated[str, doc("A token's name. For the other filters, the same as `value`.")]


class Action(Struct, frozen=True, kw_only=True):
    """An entry in the audit log: a request in which an operator changed something, or tried to."""

    at: datetime.datetime
    operator: Annotated[str, doc("The name of the operator's token.")]
    method: str
    path: str
    subject: Annotated[str, doc("The `id` in the request's body, or else the start of the body.")]
    status: Annotated[int | None, doc("The response's HTTP status. Null if the gateway died before it responded.")]
