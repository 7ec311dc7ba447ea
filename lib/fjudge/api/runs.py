"""Runs on paper tasks, and their leaderboard."""

import datetime
from typing import Annotated, Literal

from msgspec import Struct

from fjudge.api.basics import Ending, GpusLeftOut, Label, ModelsLeftOut, RankedGpu, Role, doc
from fjudge.api.submissions import Submission


class NewRun(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to start a run on a paper task."""

    problem: Label
    model: Label
    harness: Label


class NewVersion(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to add a patch to a run."""

    patch: Annotated[bytes, doc("A patch to the task's repository.")]
    purpose: Annotated[
        Literal["train", "store", "final"],
        doc(
            "`train` scores the patch on the development workloads. `store` keeps it as the fallback for a run that "
            "ends with no final version. `final` names it the final version, and ends the run."
        ),
    ] = "train"


class RunEnd(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to end a run."""

    reason: Annotated[Label | None, doc("Why the harness ends the run. Null means that the agent has exited.")] = None


class Version(Struct, frozen=True, kw_only=True):
    """One patch that was added to a run."""

    number: int
    digest: Annotated[str, doc("The SHA-256 of the patch.")]
    created_at: datetime.datetime
    development: Annotated[Submission | None, doc("The result of the patch's train call, if it had one.")] = None
    unofficial: Annotated[
        Submission | None, doc("The patch's result on the hidden workloads, if an operator has asked for it.")
    ] = None


class Run(Struct, frozen=True, kw_only=True):
    """An agent's whole work on one paper task."""

    id: str
    problem: str
    model: str
    harness: str
    created_at: datetime.datetime
    deadline: Annotated[datetime.datetime, doc("When the run ends at the latest.")]
    train_calls_left: Annotated[int, doc("How many more patches may be scored on the development workloads.")]
    train_seconds_left: Annotated[float, doc("How much time those train calls may take in all.")]
    ended_at: datetime.datetime | None = None
    ending: Annotated[Ending | None, doc("How the run ended. Null while it is open.")] = None
    reason: Annotated[str | None, doc("The reason that the harness gave for ending the run.")] = None
    cancelled_by: Annotated[Role | None, doc("Who cancelled the run. One that an operator did is not counted.")] = None
    stored: Annotated[int | None, doc("The number of the version that is stored as the fallback.")] = None
    final: Annotated[int | None, doc("The number of the final version.")] = None
    versions: Annotated[list[Version], doc("The run's patches. Listings leave them out.")] = []
    result: Annotated[
        Submission | None, doc("The final version's result on the hidden workloads. Only operators see it.")
    ] = None
    token: Annotated[str | None, doc("The agent's token. Only the response that creates the run includes it.")] = None


class BoardRow(Struct, frozen=True, kw_only=True):
    """The runs of one model, harness and owner. An owner is one token, or several that an operator has merged."""

    model: str
    harness: str
    tasks: Annotated[int, doc("How many tasks `pass_rate` and `mean_score` are averaged over.")]
    counted: Annotated[int, doc("Ended runs, except `errors`, `judging` and those that an operator cancelled.")]
    passes: Annotated[int, doc("How many of the `counted` runs passed.")]
    pass_rate: float | None
    interval: Annotated[tuple[float, float] | None, doc("The 95% confidence interval of `pass_rate`.")]
    mean_score: float | None
    endings: Annotated[dict[str, int], doc("How many runs ended in each way.")]
    errors: Annotated[int, doc("Runs whose final version got no score.")]
    problem_faults: Annotated[int, doc("Failed runs on which the task's own code failed.")]
    owners: Annotated[list[str], doc("The ids of the tokens that started the runs.")]
    judging: Annotated[int, doc("Runs whose final version is still being judged.")]
    running: Annotated[int, doc("Runs that have not ended.")]
    date: Annotated[datetime.date, doc("The date of the latest run.")]
    absent: Annotated[int, doc("How many of the `tasks` have no ended run. Each counts as a fail.")] = 0
    on_other_gpus: Annotated[int, doc("Runs on the `tasks` that ran on other GPUs. No figure counts them.")] = 0


class Board(Struct, frozen=True):
    """The leaderboard of runs on paper tasks, ordered by pass rate."""

    date: Annotated[datetime.date, doc("The UTC date on which the leaderboard was computed.")]
    items: list[BoardRow]
    tasks: Annotated[list[str], doc("The ids of the tasks over which every row is averaged.")] = []
    gpu: RankedGpu = None
    gpus_left_out: GpusLeftOut = {}
    models_left_out: ModelsLeftOut = []
