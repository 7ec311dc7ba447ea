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

    name: Annotated[Label, doc("The name that listings show. It need not be unique.")]
    role: Annotated[Role, doc("An `operator` sees and may do everything.")] = "agent"
    expires_in_s: Annotated[
        Annotated[int, Meta(gt=0, le=10**10)] | None, doc("The token's lifetime in seconds. Null means no expiry.")
    ] = None
    quota: Annotated[Quota, doc("The limits on the token's submissions.")] = Quota()
    team: Annotated[Label | None, doc("The name of the challenge team that the token joins.")] = None


class Token(Struct, frozen=True, kw_only=True):
    """An access token."""

    id: Annotated[str, doc("The id by which to revoke the token or set its quota. It is not secret.")]
    name: Annotated[str, doc("The name that listings show. Several tokens may have the same.")]
    role: Annotated[Role, doc("An `operator` sees and may do everything.")]
    created_at: Annotated[datetime.datetime, doc("When the token was created.")]
    expires_at: Annotated[datetime.datetime | None, doc("When the token stops working. Null means never.")] = None
    revoked_at: Annotated[datetime.datetime | None, doc("When the token was revoked, if it was.")] = None
    quota: Annotated[Quota, doc("The limits on the token's submissions.")] = Quota()
    token: Annotated[str | None, doc("The secret. Only the response that creates the token includes it.")] = None
    team: Annotated[str | None, doc("The name of the token's challenge team, if it has one.")] = None


class Collected(Struct, frozen=True, kw_only=True):
    """What one garbage collection did."""

    trashed_files: Annotated[int, doc("Files moved to the trash. A later collection deletes them.")]
    deleted_files: Annotated[int, doc("Files deleted from the trash.")]
    deleted_bytes: Annotated[int, doc("The size of the deleted files.")]


class Worker(Struct, frozen=True, kw_only=True):
    """A worker that has sent a heartbeat recently."""

    id: Annotated[str, doc("The id by which to drain the worker.")]
    queue: Annotated[str, doc("The worker's main queue.")]
    other_queues: Annotated[list[str], doc("Further queues that the worker serves from the same slots.")] = []
    slots: Annotated[int, doc("How many jobs the worker can hold at once. 0 while it takes no new jobs.")]
    jobs: Annotated[int, doc("How many jobs the worker holds.")]
    limitations: Annotated[list[str], doc("What the worker's sandbox cannot enforce or provide.")]
    seen_at: Annotated[datetime.datetime, doc("The time of the last heartbeat.")]
    cpu: Annotated[str | None, doc("The CPU model.")] = None
    speed: Annotated[float | None, doc("The CPU's speed on a fixed workload, in millions of steps a second.")] = None


class Backlog(Struct, frozen=True, kw_only=True):
    """The unfinished jobs of one queue, and the workers that serve it. The `workspace` queue counts episodes."""

    queue: Annotated[str, doc("The queue's name, such as `judge` or `eval.gpu`.")]
    waiting: Annotated[int, doc("Jobs that wait in the database.")]
    sent: Annotated[int, doc("Jobs that are in the broker and have not started.")]
    running: Annotated[int, doc("Jobs that a worker has started.")]
    oldest_waiting_s: Annotated[float, doc("The age in seconds of the oldest job that has not started.")]
    workers: Annotated[int, doc("How many live workers serve the queue.")]
    slots: Annotated[int, doc("How many jobs the queue's workers can hold at once.")]
    stalled: Annotated[bool, doc("True if leases keep expiring before jobs start, although a worker is idle.")] = False


class Minute(Struct, frozen=True):
    """The number of results that were recorded in one minute."""

    start: Annotated[datetime.datetime, doc("The start of the minute.")]
    done: Annotated[int, doc("Results with a score.")]
    errors: Annotated[int, doc("Results that ended in `error`.")]


class Step(Struct, frozen=True, kw_only=True):
    """One job in a submission's timeline. A build that is reused from an earlier submission keeps its own times."""

    name: Annotated[str, doc("The job's name within the submission, such as `cases-1`.")]
    queue: Annotated[str, doc("The queue that the job goes through.")]
    state: Annotated[str, doc("`waiting`, `sent`, `running`, `done` or `failed`.")]
    tries: Annotated[int, doc("How many times the job has been tried.")]
    worker: Annotated[str | None, doc("The id of the last worker that held the job.")] = None
    cause: Annotated[str | None, doc("The cause of the job's last failure.")] = None
    created_at: Annotated[datetime.datetime, doc("When the job was planned.")]
    not_before: Annotated[datetime.datetime | None, doc("The earliest time at which the job is retried.")] = None
    sent_at: Annotated[datetime.datetime | None, doc("When the job was last sent to the broker.")] = None
    ended_at: Annotated[datetime.datetime | None, doc("When the job ended.")] = None
    ahead: Annotated[int | None, doc("How many jobs of the same token will be sent before this one.")] = None


class ProblemFaults(Struct, frozen=True):
    """The number of submissions that were affected by a fault in a problem's current version."""

    problem: Annotated[str, doc("The problem's id.")]
    errors: Annotated[int, doc("Submissions that ended in `error` because of the problem.")]
    scored: Annotated[int, doc("Submissions that got a score, although the problem's checker failed on them.")]


class FilterValue(Struct, frozen=True):
    """A value by which submissions can be filtered."""

    value: Annotated[str, doc("The exact value: a problem's id, a model's or a batch's name, or a token's id.")]
    label: Annotated[str, doc("A token's name. For the other filters, the same as `value`.")]


class Action(Struct, frozen=True, kw_only=True):
    """An entry in the audit log: a request in which an operator changed something, or tried to."""

    at: Annotated[datetime.datetime, doc("When the request arrived.")]
    operator: Annotated[str, doc("The name of the operator's token.")]
    method: Annotated[str, doc("The request's HTTP method.")]
    path: Annotated[str, doc("The request's path.")]
    subject: Annotated[str, doc("What the path names, such as an id, then the body's `id` or else its start.")]
    status: Annotated[int | None, doc("The response's HTTP status. Null if the gateway died before it responded.")]
