"""Submissions, their results, and the webhooks that announce them."""

import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fjudge.api.basics import MAX_BATCH, MAX_WAIT_S, Isolation, Label, Role, Seconds, State, doc


class NewSubmission(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request to judge one solution."""

    problem: Annotated[Label, doc("The problem's id, such as `algorithmic/43`.")]
    source: Annotated[str, doc("The content of the solution's file.")]
    model: Annotated[Label | None, doc("The model that wrote the solution. Leaderboards require it.")] = None
    harness: Annotated[Label | None, doc("The agent framework that ran the model.")] = None
    encoding: Annotated[
        Literal["utf-8", "base64"], doc("The encoding of `source`. Use `base64` for a file that is not UTF-8 text.")
    ] = "utf-8"
    attempt: Annotated[
        Annotated[int, Meta(ge=0, le=10**9)] | None,
        doc(
            "Which of the model's solutions to this problem this is, from 0. "
            "On leaderboards, a later submission with the same number replaces the earlier one."
        ),
    ] = None
    generated: Annotated[
        bool, doc("False if the model gave no solution. `source` then says why, and the submission scores 0.")
    ] = True
    suite: Annotated[Label | None, doc("The suite of cases to judge on. Only operators may choose one.")] = None


class NewBatch(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request to judge many solutions. Either all of them are accepted, or none."""

    submissions: Annotated[list[NewSubmission], Meta(min_length=1, max_length=MAX_BATCH)]
    name: Annotated[Label | None, doc("A name by which to filter listings and leaderboards, as `batch`.")] = None


class WaitRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to wait for several submissions to end."""

    ids: Annotated[list[Label], Meta(min_length=1, max_length=MAX_BATCH)]
    wait: Seconds = MAX_WAIT_S
    until: Annotated[Literal["all", "any"], doc("Whether to wait for all of the submissions or for any one.")] = "all"


class CancelRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to cancel several submissions."""

    ids: Annotated[list[Label], Meta(min_length=1, max_length=MAX_BATCH), doc("The ids of the submissions.")]


class Case(Struct, frozen=True, kw_only=True):
    """The result of one test case."""

    verdict: str
    ratio: Annotated[float, doc("The credit earned: from 0 to 1, or to 2 on an optimisation problem.")]
    ratio_unbounded: Annotated[float, doc("The credit without its cap, where the problem reports that.")]
    cpu_ms: int
    wall_ms: int
    memory_bytes: int
    hint: Annotated[str | None, doc("The judge's explanation of the verdict.")] = None
    reruns: Annotated[tuple[str, ...], doc("The reason for each time that the case was run again.")] = ()
    details: Annotated[
        dict[str, str] | None, doc("What the programs printed. Null unless you are an operator or the data is public.")
    ] = None
    name: str | None = None
    public: Annotated[bool, doc("Whether the case's data is public.")] = False
    rounded: Annotated[
        bool,
        doc("True when `details` is withheld. Times and memory are then rounded up to a tenth of the problem's limit."),
    ] = False


class Check(Struct, frozen=True, kw_only=True):
    """One comparison of a patch with the reference, on one workload of a paper task.

    The values are null if the task's own evaluator reports only its decision.
    """

    workload: str
    check: Annotated[str, doc("The condition, such as `cpu_s <= 0.96 x reference`.")]
    passed: bool
    candidate: Annotated[float | None, doc("The value measured for the submitted patch.")] = None
    reference: Annotated[float | None, doc("The value measured for the reference.")] = None
    bound: Annotated[float | None, doc("The value that the candidate had to reach.")] = None
    margin: Annotated[float | None, doc("How far the candidate beat the bound. Negative if it fell short.")] = None


class WorkerCpu(Struct, frozen=True, order=True):
    """The CPU of a worker that took part in judging a submission."""

    worker: str
    model: str
    speed: Annotated[float, doc("The CPU's speed on a fixed workload, in millions of steps a second.")]


class Result(Struct, frozen=True, kw_only=True):
    """The result of judging a solution. The verdict and the scores are null unless `state` is `done`."""

    problem: str
    problem_version: str
    state: Annotated[State, doc("`error` means that the problem or the judge failed. Do not treat it as a score of 0.")]
    verdict: str | None = None
    score: Annotated[float | None, doc("From 0 to 100.")] = None
    score_unbounded: Annotated[float | None, doc("The score without its cap.")] = None
    score_upstream: Annotated[
        float | None, doc("If the judge refused a shortcut on a research task, what the task's own evaluator gives it.")
    ] = None
    reward: Annotated[float | None, doc("`score` divided by 100.")] = None
    message: Annotated[
        str, doc("What the submission waits for, the compiler's output, a summary of the cases, or an error's cause.")
    ] = ""
    detail: Annotated[str | None, doc("The cause of a failure in full. Only operators see it.")] = None
    problem_fault: Annotated[bool, doc("True if the problem itself failed, on some cases or throughout.")] = False
    cases: list[Case] = []
    toolchain: str | None = None
    workers: Annotated[list[str], doc("The ids of the workers that judged the solution.")] = []
    cpus: list[WorkerCpu] = []
    limitations: Annotated[list[str], doc("What the workers' sandboxes could not enforce.")] = []
    isolation: Annotated[
        Isolation | None,
        doc("On a research task, whether the solution runs in a jail of its own or in the evaluator's process."),
    ] = None
    flags: Annotated[list[str], doc("Reasons to doubt the score.")] = []
    notes: Annotated[list[str], doc("Facts that bear on the score and are no fault of the solution.")] = []
    environment: Annotated[dict[str, str], doc("The hardware and the libraries that the solution ran on.")] = {}
    metrics: Annotated[
        dict[str, Any] | None, doc("The evaluator's own report. Null unless you are an operator or the data is public.")
    ] = None
    progress: Annotated[dict[str, Any], doc("On a paper task, the metrics that the task shows to submitters.")] = {}
    passed: Annotated[bool | None, doc("On a paper task, whether the patch passed every check.")] = None
    checks: Annotated[list[Check], doc("On a paper task, each check's result. Only operators see them.")] = []

    @property
    def ended(self) -> bool:
        """Whether judging has reached a final state."""
        return self.state not in ("queued", "running")


class Submission(Result, frozen=True, kw_only=True):
    """A submission with as much of its official result as the caller may see.

    The verdict and the scores are null unless `state` is `done`.
    """

    id: str
    number: Annotated[int, doc("A serial number, which the FrontierCS protocol uses as the id.")]
    owner: Annotated[str, doc("The name of the token that submitted it.")]
    group: Annotated[str | None, doc("The id of the batch, entry, run or episode that it belongs to.")] = None
    model: str | None = None
    harness: str | None = None
    attempt: Annotated[int | None, doc("Which of the model's solutions to this problem this is, from 0.")] = None
    digest: Annotated[
        str | None, doc("The SHA-256 of the source. Null for the submissions of an entry, a run or an episode.")
    ] = None
    suite: Annotated[str | None, doc("The suite of cases that it is judged on.")] = None
    cancelled_by: Role | None = None
    created_at: datetime.datetime
    started_at: datetime.datetime | None = None
    finished_at: datetime.datetime | None = None


class Batch(Struct, frozen=True):
    """The submissions that one batch request created."""

    group: Annotated[str, doc("The id by which to list these submissions.")]
    items: Annotated[list[Submission], doc("The submissions, in the order of the request.")]


class NewWebhook(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to have each of your submissions posted to a URL when it ends."""

    url: Annotated[str, Meta(max_length=2000, pattern=r"^[!-~]+(?!\n)$")]


class Webhook(Struct, frozen=True, kw_only=True):
    """A URL to which the judge posts each of a token's submissions when it ends."""

    id: str
    url: str
    created_at: datetime.datetime
    pending: Annotated[int, doc("How many deliveries are still to be made.")] = 0
    last_error: Annotated[str | None, doc("Why a delivery last failed.")] = None
    secret: Annotated[
        str | None, doc("The key that signs deliveries. Only the response that creates the webhook includes it.")
    ] = None
