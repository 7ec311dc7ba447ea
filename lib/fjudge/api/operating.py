"""What operators manage: tokens, workers and the store."""

import datetime
from typing import Annotated

from msgspec import Meta, Struct

from fjudge.api.basics import Allowance, Label, Role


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
