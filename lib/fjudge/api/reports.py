"""Rejudging."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from fjudge.api.basics import Label, State, doc


class NewRejudge(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request to judge submissions again. It selects the finished submissions that match every field given."""

    problem: Annotated[Label | None, doc("A problem id, or the leading parts of ids, such as `research`.")] = None
    version: Annotated[
        Annotated[str, Meta(pattern=r"^[0-9a-f]{6,64}(?!\n)$")] | None, doc("A problem version, or a prefix of one.")
    ] = None
    verdict: Annotated[Label | None, doc("A verdict, or `error` for submissions that ended in that state.")] = None


class Rejudge(Struct, frozen=True, kw_only=True):
    """The progress of a rejudge. Its new results become official only when it is applied."""

    id: Annotated[str, doc("Identifies the rejudge in other routes.")]
    filter: Annotated[NewRejudge, doc("The request that selected its submissions.")]
    state: Annotated[
        Literal["judging", "ready", "applied", "discarded"], doc("`ready` means that it can be applied or discarded.")
    ]
    submissions: Annotated[int, doc("How many submissions the filter selected.")]
    judging: Annotated[int, doc("How many of them are still being judged.")]
    changed: Annotated[int, doc("How many got a different result.")]
    unscored: Annotated[int, doc("How many got no score this time. They keep their old result.")]
    created_at: Annotated[datetime.datetime, doc("When the rejudge was started.")]
    closed_at: Annotated[datetime.datetime | None, doc("When the rejudge was applied or discarded.")] = None


class Judgement(Struct, frozen=True, kw_only=True):
    """One result in a submission's history."""

    problem_version: Annotated[str, doc("The version of the problem on which the submission was judged.")]
    state: Annotated[State, doc("How far the judging has got. Only a result that is `done` has a score.")]
    verdict: Annotated[str | None, doc("The verdict, such as `accepted`. Null unless the result is `done`.")]
    score: Annotated[float | None, doc("The score, from 0 to 100. Null unless the result is `done`.")]
    score_unbounded: Annotated[float | None, doc("The score before it was held to that range.")]
    official: Annotated[bool, doc("True for the one result that counts.")]
    rejudge: Annotated[str | None, doc("The id of the rejudge that produced this result.")]
    finished_at: Annotated[datetime.datetime | None, doc("When the judging ended. Null until then.")]


class Change(Struct, frozen=True, kw_only=True):
    """A submission whose result in a rejudge differs from its earlier result."""

    submission: Annotated[str, doc("The submission's id.")]
    problem: Annotated[str, doc("The id of its problem.")]
    model: Annotated[str | None, doc("The model that it names, if any.")]
    before: Annotated[Judgement, doc("The result that was official when the rejudge started.")]
    after: Annotated[Judgement, doc("Its result in the rejudge.")]
