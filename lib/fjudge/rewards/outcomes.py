"""What became of each completion of a step."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from fjudge import api


class Status(str, enum.Enum):
    """Why a completion has the reward that it has."""

    JUDGED = "judged"
    # The completion's own fault. The reward is 0.
    EMPTY = "empty"
    TRUNCATED = "truncated"
    UNENCODABLE = "unencodable"
    TOO_LARGE = "too_large"
    # There is no reward.
    FAULT = "fault"
    DEADLINE = "deadline"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Outcome:
    """One completion's reward, from 0 to 1 or None, with the judge's message or the cause."""

    reward: float | None
    status: Status
    message: str
    submission: api.Submission | None = None


def count(outcomes: Sequence[Outcome]) -> dict[str, int]:
    """Return figures for a trainer's log. The keys are always the same.

    Each status has one. `unscored` counts the outcomes with no reward, and `problem_fault` those in which the problem
    failed, even on one case.
    """
    counts = {status.value: 0 for status in Status} | {"unscored": 0, "problem_fault": 0}
    for outcome in outcomes:
        counts[outcome.status.value] += 1
        counts["unscored"] += outcome.reward is None
        counts["problem_fault"] += bool(outcome.submission and outcome.submission.problem_fault)
    return counts
