"""Leaderboards and rejudging."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from fjudge.api.basics import GpusLeftOut, Isolation, Label, ModelsLeftOut, RankedGpu, State, doc

# FrontierCS's two ways to build a leaderboard. `by_model` counts a missing attempt or problem as 0. `avg_scores` leaves
# it out, and averages the variants of a task first.
Convention = Literal["by_model", "avg_scores"]


class Estimate(Struct, frozen=True):
    """A value with its 95% confidence interval. `low` and `high` are null if there is too little data."""

    value: float
    low: float | None = None
    high: float | None = None


class LeaderboardRow(Struct, frozen=True, kw_only=True):
    """The results of one model, harness and owner. An owner is one token, or several that an operator has merged.

    The score and pass figures are computed for each problem, and then averaged.
    """

    model: str
    harness: str | None
    problems: Annotated[int, doc("How many problems the figures cover.")]
    score_at_1: Annotated[Estimate | None, doc("The score of the first attempt.")]
    avg_at_5: Annotated[Estimate | None, doc("The mean score of the first five attempts.")]
    score_at_5: Annotated[Estimate | None, doc("The best score of the first five attempts.")]
    pass_at_1: Annotated[Estimate | None, doc("How often the first attempt scores above 0 or, if a patch, passes.")]
    pass_at_5: Annotated[Estimate | None, doc("How often any of the first five attempts does so.")]
    elo: Annotated[Estimate | None, doc("A Bradley-Terry rating against the other rows, with a mean of 1200.")]
    attempts: int
    zeros: Annotated[int, doc("Attempts that were judged and earned 0.")]
    not_generated: Annotated[int, doc("Attempts for which the model gave no solution. They count as 0.")]
    problem_faults: Annotated[int, doc("Attempts whose score a failing checker may have lowered.")]
    errors: Annotated[int, doc("Attempts that ended in `error`. They have no score, and no figure counts them.")]
    judging: Annotated[int, doc("Attempts that are still being judged. No figure counts them.")]
    owners: Annotated[list[str], doc("The names of the tokens that submitted the attempts.")]
    owner_ids: Annotated[list[str], doc("The ids of those tokens.")] = []
    absent: Annotated[
        int,
        doc(
            "How many problems only other rows have attempted. "
            "Under `by_model` each counts as 0 in the figures, unless no row has a score on it."
        ),
    ] = 0
    cancelled: Annotated[int, doc("Attempts that their own agent cancelled. They count as 0.")] = 0
    on_other_gpus: Annotated[int, doc("Attempts at its problems that ran on other GPUs. No figure counts them.")] = 0


class Leaderboard(Struct, frozen=True, kw_only=True):
    """A ranking of models, ordered by `score_at_1`."""

    date: Annotated[datetime.date, doc("The UTC date on which the leaderboard was computed.")]
    convention: Annotated[Convention, doc("Which of FrontierCS's two conventions the figures follow.")]
    versions: Annotated[dict[str, list[str]], doc("For each problem, the versions on which attempts were judged.")]
    items: list[LeaderboardRow]
    isolation: Annotated[
        Isolation, doc("`in_process` if it ranks the attempts that ran in an evaluator's process, else all the others.")
    ] = "isolated"
    in_process_left_out: Annotated[int, doc("How many attempts are only on the `in_process` leaderboard.")] = 0
    gpu: RankedGpu = None
    gpus_left_out: GpusLeftOut = {}
    models_left_out: ModelsLeftOut = []


class NewRejudge(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request to judge submissions again. It selects the finished submissions that match every field given."""

    problem: Annotated[Label | None, doc("A problem id, or the leading parts of ids, such as `research`.")] = None
    version: Annotated[
        Annotated[str, Meta(pattern=r"^[0-9a-f]{6,64}(?!\n)$")] | None, doc("A problem version, or a prefix of one.")
    ] = None
    verdict: Annotated[Label | None, doc("A verdict, or `error` for submissions that ended in that state.")] = None


class Rejudge(Struct, frozen=True, kw_only=True):
    """The progress of a rejudge. Its new results become official only when it is applied."""

    id: str
    filter: NewRejudge
    state: Annotated[
        Literal["judging", "ready", "applied", "discarded"], doc("`ready` means that it can be applied or discarded.")
    ]
    submissions: Annotated[int, doc("How many submissions the filter selected.")]
    judging: Annotated[int, doc("How many of them are still being judged.")]
    changed: Annotated[int, doc("How many got a different result.")]
    unscored: Annotated[int, doc("How many got no score this time. They keep their old result.")]
    created_at: datetime.datetime
    closed_at: Annotated[datetime.datetime | None, doc("When the rejudge was applied or discarded.")] = None


class Judgement(Struct, frozen=True, kw_only=True):
    """One result in a submission's history."""

    problem_version: str
    state: State
    verdict: str | None
    score: float | None
    score_unbounded: float | None
    official: Annotated[bool, doc("True for the one result that counts.")]
    rejudge: Annotated[str | None, doc("The id of the rejudge that produced this result.")]
    finished_at: datetime.datetime | None


class Change(Struct, frozen=True, kw_only=True):
    """A submission whose result in a rejudge differs from its earlier result."""

    submission: str
    problem: str
    model: str | None
    before: Judgement
    after: Judgement
