"""Submissions, their results, and the webhooks that announce them."""

import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fjudge.api.basics import (
    MAX_BATCH,
    MAX_WAIT_S,
    CreatedAt,
    HarnessName,
    Isolation,
    Label,
    ModelName,
    NetworkAccess,
    ProblemName,
    ProblemVersion,
    Role,
    Seconds,
    State,
    doc,
)


class NewSubmission(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request to judge one solution."""

    problem: Annotated[Label, doc("The problem's id, such as `algorithmic/43`.")]
    source: Annotated[
        str, doc("The content of the solution's file. It may not be blank. The default size limit is 2 MiB.")
    ]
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
    suite: Annotated[
        Label | None,
        doc("The suite of cases to judge on, in place of the problem's official one. Only operators may choose one."),
    ] = None


class NewBatch(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request to judge many solutions. Either all of them are accepted, or none."""

    submissions: Annotated[
        list[NewSubmission],
        Meta(min_length=1, max_length=MAX_BATCH),
        doc("The solutions to judge. They may be for different problems."),
    ]
    name: Annotated[Label | None, doc("A name by which to filter listings and leaderboards, as `batch`.")] = None


class WaitRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to wait for several submissions to end."""

    ids: Annotated[
        list[Label], Meta(min_length=1, max_length=MAX_BATCH), doc("The ids of the submissions to wait for.")
    ]
    wait: Seconds = MAX_WAIT_S
    until: Annotated[Literal["all", "any"], doc("Whether to wait for all of the submissions or for any one.")] = "all"


class CancelRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to cancel several submissions."""

    ids: Annotated[list[Label], Meta(min_length=1, max_length=MAX_BATCH), doc("The ids of the submissions.")]


class Case(Struct, frozen=True, kw_only=True):
    """The result of one test case."""

    verdict: Annotated[
        str,
        doc(
            "`accepted` at full credit, `partial` at some, and otherwise why there is none, such as `wrong_answer`, "
            "`time_limit`, `memory_limit`, `output_limit`, `runtime_error` or `infeasible`. `checker_failed` is the "
            "problem's fault, and counts 0."
        ),
    ]
    ratio: Annotated[
        float,
        doc(
            "The credit earned: from 0 to 1, or to 2 on an optimisation problem, whose public cases are not scored and "
            "have 0."
        ),
    ]
    ratio_unbounded: Annotated[float, doc("The credit without its cap, where the problem reports that.")]
    cpu_ms: Annotated[
        int, doc("The CPU time used, in milliseconds; see `rounded`. 0 where it is not measured, as on a paper task.")
    ]
    wall_ms: Annotated[int, doc("The elapsed time, in milliseconds; see `rounded`. 0 if no program ran.")]
    memory_bytes: Annotated[
        int, doc("The peak memory, in bytes; see `rounded`. 0 where it is not measured, as on a paper task.")
    ]
    hint: Annotated[str | None, doc("The judge's explanation of the verdict. Null if it has nothing to add.")] = None
    reruns: Annotated[
        tuple[str, ...],
        doc(
            "The reason for each time that the case was run again: `close` if it barely exceeded its time limit, or "
            "`starved` if the host slowed it down."
        ),
    ] = ()
    details: Annotated[
        dict[str, str] | None, doc("What the programs printed. Null unless you are an operator or the data is public.")
    ] = None
    name: Annotated[str | None, doc("The instance's name, on an optimisation problem. Null on other kinds.")] = None
    public: Annotated[bool, doc("Whether the case's data is public.")] = False
    rounded: Annotated[
        bool,
        doc(
            "True when `details` is withheld. Times and memory are then rounded up to a multiple of a tenth of the "
            "problem's limit, and capped at the limit."
        ),
    ] = False


class Check(Struct, frozen=True, kw_only=True):
    """One comparison of a patch with the reference, on one workload of a paper task.

    The values are null if the task's own evaluator reports only its decision.
    """

    workload: Annotated[str, doc("The name of the workload on which both were measured.")]
    check: Annotated[str, doc("The condition, such as `cpu_s <= 0.96 x reference`.")]
    passed: Annotated[bool, doc("Whether the patch met the condition on this workload.")]
    candidate: Annotated[
        float | None,
        doc("The value measured for the submitted patch, in the metric's own unit. Null if the patch failed to run."),
    ] = None
    reference: Annotated[float | None, doc("The value measured for the reference.")] = None
    bound: Annotated[float | None, doc("The value that the candidate had to reach.")] = None
    margin: Annotated[float | None, doc("How far the candidate beat the bound. Negative if it fell short.")] = None


class WorkerCpu(Struct, frozen=True, order=True):
    """The CPU of a worker that took part in judging a submission."""

    worker: Annotated[str, doc("The worker's id, as in `workers`.")]
    model: Annotated[str, doc("The CPU's model name, as its host reports it.")]
    speed: Annotated[float, doc("The CPU's speed on a fixed workload, in millions of steps a second.")]


class Result(Struct, frozen=True, kw_only=True):
    """The result of judging a solution. The verdict and the scores are null unless `state` is `done`."""

    problem: ProblemName
    problem_version: ProblemVersion
    state: Annotated[
        State,
        doc(
            "`queued`, then `running`, and finally `done`, `error` or `cancelled`. `error` means that the problem or "
            "the judge failed. Do not treat it as a score of 0."
        ),
    ]
    verdict: Annotated[
        str | None,
        doc(
            "`accepted` at a full score, `partial` above 0, and otherwise why the score is 0: a case's verdict, "
            "`compile_error`, `not_generated`, `rejected` (a malformed or out-of-scope patch) or `rule_broken` (a "
            "research shortcut). Null whenever `score` is."
        ),
    ] = None
    score: Annotated[
        float | None,
        doc("From 0 to 100. Null unless `state` is `done`. At the feedback level `none`, only operators see it."),
    ] = None
    score_unbounded: Annotated[
        float | None, doc("The score without its cap, which can exceed 100. Null whenever `score` is.")
    ] = None
    score_upstream: Annotated[
        float | None,
        doc(
            "If the judge refused a shortcut on a research task, what the task's own evaluator gives it. Otherwise "
            "null. Agents also get null if the solution could have chosen that figure after reading hidden files."
        ),
    ] = None
    reward: Annotated[float | None, doc("`score` divided by 100, for training. Null whenever `score` is.")] = None
    message: Annotated[
        str, doc("What the submission waits for, the compiler's output, a summary of the cases, or an error's cause.")
    ] = ""
    detail: Annotated[
        str | None, doc("The cause of a failure in full. Null if there was none, and for everyone but operators.")
    ] = None
    problem_fault: Annotated[bool, doc("True if the problem itself failed, on some cases or throughout.")] = False
    cases: Annotated[
        list[Case],
        doc(
            "The result of each case, in order, once judging has ended. Agents see them at the feedback levels `cases` "
            "and `full`. A listing of submissions has them only with `cases=true`."
        ),
    ] = []
    toolchain: Annotated[
        str | None,
        doc("The C++ compiler that was used, with its version and a digest of its packages. Null if there was none."),
    ] = None
    workers: Annotated[list[str], doc("The ids of the workers that judged the solution.")] = []
    cpus: Annotated[list[WorkerCpu], doc("The CPU of each of those workers that reports one.")] = []
    limitations: Annotated[
        list[str], doc("What the workers' sandboxes could not enforce. Empty on a fully set-up host.")
    ] = []
    isolation: Annotated[
        Isolation | None,
        doc(
            "On a research task, whether the solution runs in a jail of its own (`isolated`) or in the evaluator's "
            "process (`in_process`), where it could forge its score. Null on other kinds."
        ),
    ] = None
    flags: Annotated[
        list[str], doc("Reasons to doubt the score of a research solution. Empty whenever `score` is null.")
    ] = []
    notes: Annotated[
        list[str], doc("Facts that bear on the score and are no fault of the solution, such as `fewer_cores`.")
    ] = []
    environment: Annotated[
        dict[str, str], doc("The hardware and the libraries that a research solution or a patch ran on, such as `gpu`.")
    ] = {}
    metrics: Annotated[
        dict[str, Any] | None,
        doc("The evaluator's own report, if it made one. Agents see it only at the feedback level `full`."),
    ] = None
    progress: Annotated[dict[str, Any], doc("On a paper task, the metrics that the task shows to submitters.")] = {}
    passed: Annotated[
        bool | None,
        doc("On a paper task, whether the patch passed every check. Null on other kinds, and whenever `score` is."),
    ] = None
    checks: Annotated[list[Check], doc("On a paper task, each check's result. Only operators see them.")] = []

    @property
    def ended(self) -> bool:
        """Whether judging has reached a final state."""
        return self.state not in ("queued", "running")


class Submission(Result, frozen=True, kw_only=True):
    """A submission with as much of its official result as the caller may see.

    The verdict and the scores are null unless `state` is `done`.
    """

    id: Annotated[str, doc("Identifies the submission in other routes. It starts with `sub_`.")]
    number: Annotated[int, doc("A serial number, which the FrontierCS protocol uses as the id.")]
    owner: Annotated[str, doc("The name of the token that submitted it.")]
    group: Annotated[
        str | None,
        doc("The id of the batch, entry, run or episode that it belongs to. Null if it was submitted alone."),
    ] = None
    episode_tool: Annotated[
        Literal["submit", "evaluate"] | None, doc("The tool that submitted it in an episode. Null outside episodes.")
    ] = None
    network_access: Annotated[
        NetworkAccess | None,
        doc(
            "What its episode's workspace could reach. With `open`, the agent could have fetched published tests. Null "
            "outside episodes."
        ),
    ] = None
    model: ModelName = None
    harness: HarnessName = None
    attempt: Annotated[
        int | None,
        doc("Which of the model's solutions to this problem this is, from 0. Null if the request did not say."),
    ] = None
    digest: Annotated[
        str | None, doc("The SHA-256 of the source. Null for the submissions of an entry, a run or an episode.")
    ] = None
    suite: Annotated[str | None, doc("The suite of cases that it is judged on.")] = None
    cancelled_by: Annotated[
        Role | None, doc("The role of the token that cancelled it. Null unless `state` is `cancelled`.")
    ] = None
    created_at: CreatedAt
    started_at: Annotated[
        datetime.datetime | None,
        doc("When a worker began to judge it. Null while it is queued, and if it failed or was cancelled before that."),
    ] = None
    finished_at: Annotated[
        datetime.datetime | None, doc("When it reached `done`, `error` or `cancelled`. Null until then.")
    ] = None


class Batch(Struct, frozen=True):
    """The submissions that one batch request created."""

    group: Annotated[str, doc("The id by which to list these submissions, as the parameter `group`.")]
    items: Annotated[list[Submission], doc("The submissions, in the order of the request.")]


class NewWebhook(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to have each of your submissions posted to a URL when it ends."""

    url: Annotated[
        str,
        Meta(max_length=2000, pattern=r"^[!-~]+(?!\n)$"),
        doc(
            "An `http` or `https` URL with no user part. The operator must have listed its origin in "
            "`FJUDGE_WEBHOOK_ALLOW`."
        ),
    ]


class Webhook(Struct, frozen=True, kw_only=True):
    """A URL to which the judge posts each of a token's submissions when it ends."""

    id: Annotated[str, doc("The id by which to delete the webhook. It starts with `hook_`.")]
    url: Annotated[str, doc("Where deliveries are posted. Redirects are not followed.")]
    created_at: CreatedAt
    pending: Annotated[int, doc("How many deliveries are still to be made.")] = 0
    last_error: Annotated[
        str | None, doc("Why the latest try to deliver failed. Null if it succeeded, or if there has been none.")
    ] = None
    secret: Annotated[
        str | None,
        doc(
            "The key that signs deliveries, by the Standard Webhooks scheme. Null except in the response that creates "
            "the webhook."
        ),
    ] = None
