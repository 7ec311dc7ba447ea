"""Optimisation challenges: rounds, teams and entries."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from fjudge.api.basics import MAX_BATCH, Allowance, Label, Moment, Track
from fjudge.api.submissions import Submission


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
