"""Optimisation challenges: rounds, teams and entries."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from fjudge.api.basics import MAX_BATCH, Allowance, CreatedAt, Label, Moment, ProblemName, Track, doc
from fjudge.api.submissions import Submission

_TeamTrack = Annotated[
    Track,
    doc("On `main`, the judge runs a team's solvers. On `self_hosted`, the team runs them and uploads solutions."),
]


class RoundPlan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings with which an operator creates or replaces a round."""

    problems: Annotated[
        list[Label],
        Meta(max_length=MAX_BATCH),
        doc("The ids of imported optimisation problems. Agents cannot see them until the round opens."),
    ]
    opens_at: Annotated[
        Moment, doc("When the round releases its problems and starts to take entries. It must have a time zone.")
    ]
    closes_at: Annotated[
        Moment | None, doc("When the round stops taking entries, after `opens_at`. Null means that it stays open.")
    ] = None
    daily_quota: Annotated[Allowance | None, doc("Entries that a team may make in a UTC day. Null means no limit.")] = 4
    self_hosted_window_s: Annotated[
        int, Meta(ge=1, le=30 * 24 * 3600), doc("How many seconds a Self-hosted entry stays open.")
    ] = 6 * 3600


class Round(RoundPlan, frozen=True, kw_only=True, forbid_unknown_fields=False):
    """A round of a challenge. Until it opens, `problems` is empty for everyone but operators."""

    name: Annotated[str, doc("The name that the operator gave the round, which identifies it in other routes.")]
    status: Annotated[
        Literal["scheduled", "open", "closed"],
        doc("`scheduled` before `opens_at`, `closed` from `closes_at`, and `open` between them."),
    ]
    entries_left_today: Annotated[
        int | None,
        doc("How many more entries the caller's team may make in this UTC day. Null if there is no `daily_quota`."),
    ] = None


class TeamPlan(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings with which an operator creates or updates a team."""

    track: _TeamTrack = "main"
    tokens: Annotated[
        list[Label], Meta(max_length=MAX_BATCH), doc("The ids of tokens to add to the team. Existing members stay.")
    ] = []


class Team(Struct, frozen=True, kw_only=True):
    """A group of tokens that compete together. A token that is in no team is a team of its own, on the Main track."""

    id: Annotated[str, doc("It starts with `team_`. A token that is in no team has its own id here.")]
    name: Annotated[str, doc("The name shown in the standings. A token that is in no team has its own name here.")]
    track: _TeamTrack


class NewEntry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request to enter a round."""

    round: Annotated[Label | None, doc("The round's name. The default is the open round that opened last.")] = None
    archive: Annotated[
        bytes | None,
        doc(
            "On the Main track, a zip or tar file of up to 4 MiB, with `SLUG/solve.py` for each problem. JSON carries "
            "it in base64. Null on the Self-hosted track."
        ),
    ] = None
    packages: Annotated[
        list[str], doc("Up to 50 extra Python packages to install for the solvers, on the Main track.")
    ] = []
    allow_missing: Annotated[bool, doc("Accept an archive with no solver for some problems. Those score 0.")] = False


class Clock(Struct, frozen=True, kw_only=True):
    """One instance of a Self-hosted entry, with its deadline. The first download of the instance starts the clock."""

    id: Annotated[str, doc("Identifies the instance in the download and upload routes.")]
    name: Annotated[str, doc("The instance's name, which its case will have in the result.")]
    problem: ProblemName
    time_limit_s: Annotated[int, doc("The seconds allowed for solving the instance, from its first download.")]
    due_at: Annotated[
        datetime.datetime | None,
        doc(
            "The upload deadline: the time limit and 60 s after the first download, or the entry's `expires_at` if "
            "that is earlier. Null until the first download."
        ),
    ] = None
    uploaded_at: Annotated[datetime.datetime | None, doc("When the instance's solution arrived. Null if none has.")] = (
        None
    )


class Entry(Struct, frozen=True, kw_only=True):
    """A team's entry in a round, which covers all of the round's problems.

    A Self-hosted entry is `open`, and has no submissions, until it closes.
    """

    id: Annotated[str, doc("Identifies the entry in other routes. It is also the `group` of its submissions.")]
    round: Annotated[str, doc("The name of the round that was entered.")]
    team: Annotated[str, doc("The team's name.")]
    track: _TeamTrack
    state: Annotated[
        Literal["open", "queued", "running", "done", "error", "cancelled"],
        doc(
            "`open` while a Self-hosted entry takes uploads. Then `queued` or `running` until all of its submissions "
            "have ended. Finally `error` if any of them is, else `cancelled` if any is, else `done`."
        ),
    ]
    score: Annotated[
        float | None,
        doc(
            "The mean ratio to the reference objectives, from 0 to 2. A problem with no submission counts as 0. "
            "Null unless `state` is `done`."
        ),
    ] = None
    problems: Annotated[list[str], doc("The ids of the problems that the round had when the entry was made.")]
    submissions: Annotated[
        list[Submission], doc("A submission for each problem that has a solver or an uploaded solution.")
    ] = []
    instances: Annotated[list[Clock], doc("The instances to solve, on the Self-hosted track.")] = []
    created_at: CreatedAt
    expires_at: Annotated[
        datetime.datetime | None, doc("When a Self-hosted entry closes at the latest. Null on the Main track.")
    ] = None

    @property
    def ended(self) -> bool:
        """Whether the entry has reached a final state."""
        return self.state in ("done", "error", "cancelled")


class Standing(Struct, frozen=True, kw_only=True):
    """A team's place in a round, decided by its best entry."""

    rank: Annotated[int, doc("The team's place, from 1. Of two equal scores, the earlier entry ranks higher.")]
    team: Annotated[str, doc("The team's name.")]
    score: Annotated[float, doc("The mean of `scores`, from 0 to 2. 1 matches the reference objectives.")]
    scores: Annotated[
        dict[str, float],
        doc(
            "By problem id, the entry's mean ratio to the reference objectives, for each problem that the round has "
            "now. A problem with no submission has 0."
        ),
    ]
    problem_faults: Annotated[int, doc("The number of the entry's problems on which the checker failed.")]
    entry: Annotated[str, doc("The id of the team's best entry. Only that team and operators can read it.")]
    entered_at: Annotated[datetime.datetime, doc("When that entry was made.")]
