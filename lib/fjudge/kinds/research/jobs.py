"""The research job types, with their inputs and results. The field names are stored."""

from typing import Any, Literal

from msgspec import Struct

from fjudge.environments.spec import Environment
from fjudge.jobs import JobType, Queue
from fjudge.kinds.research.spec import Spec
from fjudge.records import Blob

# The last stage that an evaluation reached:
#   syntax      the solution is not valid Python or JSON
#   set_up      the task's set-up failed
#   no_data     the set-up did not unpack the task's data
#   unread      the evaluator ended without opening the solution
#   not_called  the evaluator opened the stand-in of an isolated solution, but ended before the solution ran
#   evaluating  the evaluator opened the solution
Stage = Literal["syntax", "set_up", "no_data", "unread", "not_called", "evaluating"]


class BrokenRule(Struct, frozen=True):
    """A rule of a task that a solution broke. The judge wrote both texts, so the submitter may see them."""

    name: str
    text: str


class EvaluateInput(Struct, frozen=True, kw_only=True):
    """A solution, and the task whose evaluator is to score it."""

    spec: Spec  # with the operator's settings applied
    files: dict[str, Blob]  # the task's own files and the attached ones
    solution: Blob
    environment: Environment
    solution_environment: Environment | None = None  # for an isolated solution, if it may not see the other one
    images: dict[str, Blob] = {}  # the archives of its containers' images, by name


class EvaluateResult(Struct, frozen=True, kw_only=True):
    """The facts of one evaluation. `scoring.py` turns them into a verdict and a score."""

    stage: Stage
    scores: tuple[float, float] | None = None  # the score and the unbounded score that the evaluator printed last
    exit_code: int | None = None  # the evaluator's
    exceeded: str | None = None  # the limit that the evaluator exceeded
    solution_exceeded: str | None = None  # the limit that an isolated solution exceeded
    solution_raised: bool = False  # known only for an isolated solution
    solution_died: bool = False  # known only for an isolated solution; any other takes the evaluator down with it
    solution_fell_short: bool = False  # it lacked what the evaluator asked for, or its program failed or was killed
    exception: str | None = None  # what the solution raised and where, in a form that its submitter may see
    bug: str | None = None  # where the evaluator crashed, if that was clearly its own bug
    unavailable: str | None = None  # a module that was imported, and that the environment could not provide
    container_fault: str | None = None  # why the task's containers could not run as they should; it quotes nothing
    not_compiled: bool = False  # the compiler refused an isolated solution in C++
    corrected: bool = False  # the evaluator was given the truth in place of a claim of the solution
    broken_rule: BrokenRule | None = None  # the first one
    stopped_by_rule: bool = False  # the evaluator could not finish, because a rule was broken
    upstream_score: float | None = None  # the evaluator's score with no claim checked, if one was refused
    upstream_is_hidden: bool = False  # as in `Outcome`
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    report: dict[str, Any] | None = None  # the evaluator's JSON report
    logs: dict[str, str] = {}
    hardware: dict[str, str] = {}
    cpu_ms: int = 0
    wall_ms: int = 0
    memory_bytes: int = 0


class Empty(Struct, frozen=True):
    """The input and the result of a job that carries no data."""


EVALUATE = JobType("research.evaluate", Queue.EVAL_CPU, EvaluateInput, EvaluateResult)
# This job does nothing. It can end only if some worker serves its GPU queue, which is what it tests.
FIND_GPU = JobType("gpu.find", Queue.EVAL_GPU, Empty, Empty)
