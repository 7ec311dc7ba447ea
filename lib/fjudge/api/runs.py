"""Runs on paper tasks."""

import datetime
from typing import Annotated, Literal

from msgspec import Struct

from fjudge.api.basics import CreatedAt, Ending, Label, ProblemName, Role, doc
from fjudge.api.submissions import Submission


class NewRun(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to start a run on a paper task."""

    problem: Annotated[Label, doc("The id of a paper task, such as `paper/example-queue`.")]
    model: Annotated[Label, doc("The model that will work on the task, as leaderboards should name it.")]
    harness: Annotated[Label, doc("The agent framework that runs the model.")]


class NewVersion(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to add a patch to a run."""

    patch: Annotated[
        bytes,
        doc("A unified diff against the task's repository, within the task's size limit. JSON carries it in base64."),
    ]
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

    number: Annotated[int, doc("The version's place in the run, from 1. A patch that is sent again keeps its number.")]
    digest: Annotated[str, doc("The SHA-256 of the patch.")]
    created_at: Annotated[datetime.datetime, doc("When the patch was first sent.")]
    development: Annotated[
        Submission | None, doc("The result of the patch's latest train call. Null if it has had none.")
    ] = None
    unofficial: Annotated[
        Submission | None,
        doc("The patch's result on the hidden workloads, if an operator has asked for it. Only operators see it."),
    ] = None


class Run(Struct, frozen=True, kw_only=True):
    """An agent's whole work on one paper task."""

    id: Annotated[str, doc("Identifies the run in other routes. It is also the `group` of its submissions.")]
    problem: ProblemName
    model: Annotated[str, doc("The model that works on the task, as the run's starter named it.")]
    harness: Annotated[str, doc("The agent framework that runs the model.")]
    created_at: CreatedAt
    deadline: Annotated[datetime.datetime, doc("When the run ends at the latest.")]
    train_calls_left: Annotated[int, doc("How many more patches may be scored on the development workloads.")]
    train_seconds_left: Annotated[float, doc("How many more seconds of judging the run's train calls may take in all.")]
    ended_at: Annotated[
        datetime.datetime | None, doc("When the run ended, which is never after `deadline`. Null while it is open.")
    ] = None
    ending: Annotated[
        Ending | None,
        doc(
            "`final_named`: the agent named a final version. `stored_final`: time ran out or the agent exited, and the "
            "stored version became final. `no_final`: the same, with no stored version. `ended_by_harness`: see "
            "`reason`. `cancelled`: the run was cancelled. Null while it is open."
        ),
    ] = None
    reason: Annotated[
        str | None,
        doc("The reason that the harness gave for ending the run. Null unless `ending` is `ended_by_harness`."),
    ] = None
    cancelled_by: Annotated[
        Role | None,
        doc("Who cancelled the run, if anyone did. Leaderboards leave out a run that an operator cancelled."),
    ] = None
    stored: Annotated[int | None, doc("The number of the version that is stored as the fallback. Null if none is.")] = (
        None
    )
    final: Annotated[
        int | None, doc("The number of the final version. Null while the run is open, and if it ended with none.")
    ] = None
    versions: Annotated[list[Version], doc("The run's patches, oldest first. Empty in listings.")] = []
    result: Annotated[
        Submission | None,
        doc(
            "The final version's result on the hidden workloads. Null if there is no final version, and for everyone "
            "but operators."
        ),
    ] = None
    token: Annotated[
        str | None,
        doc(
            "The secret of the token to give the agent, which can act on this run only. Null except in the response "
            "that starts the run."
        ),
    ] = None
