"""The paper job type, with its input. The field names are stored."""

from msgspec import Struct

from fjudge.environments.spec import Environment
from fjudge.jobs import JobType, Queue
from fjudge.kinds.paper.spec import HIDDEN, Spec
from fjudge.records import Blob, Outcome


class PatchInput(Struct, frozen=True, kw_only=True):
    """A patch to judge on one suite of a task."""

    spec: Spec
    files: dict[str, Blob]
    patch: Blob
    suite: str
    environment: Environment
    train_s: float | None = None  # the train time that the patch's run has left
    is_reference: bool = False  # the patch is the task's reference, which is exempt from the scope

    @property
    def wall_s(self) -> float:
        """The time limit for the job. A train call may use all the train time left, unless the task limits it."""
        if self.suite == HIDDEN:
            return self.spec.quota.eval_timeout_seconds
        left_s = self.train_s or self.spec.quota.max_train_wall_seconds
        return min(left_s, self.spec.needs.train_call_seconds or left_s)


# The worker returns a whole outcome. It computes that with `scoring.py`, or takes it from the task's own evaluator.
JUDGE_PATCH = JobType("paper.judge", Queue.EVAL_CPU, PatchInput, Outcome)
