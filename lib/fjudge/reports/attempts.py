"""A model's attempts at a problem, and the rule for which of them count on a leaderboard."""

import itertools
from collections.abc import Collection, Sequence

from msgspec import Struct

from fjudge import api


class Attempt(Struct, frozen=True, kw_only=True, gc=False):
    """The fields of an `api.Submission` that a leaderboard uses."""

    model: str
    harness: str | None = None
    problem: str
    problem_version: str
    owner: str = ""
    owner_id: str = ""
    attempt: int | None = None
    state: api.State = "done"
    verdict: str | None = None
    score: float | None = None
    score_unbounded: float | None = None
    passed: bool | None = None
    problem_fault: bool = False
    cancelled_by: api.Role | None = None
    isolation: api.Isolation | None = None
    gpu: str | None = None  # the name in its `environment`

    @property
    def cancelled_by_operator(self) -> bool:
        """Whether an operator cancelled the attempt, which then says nothing about the model."""
        return self.state == "cancelled" and self.cancelled_by != "agent"


type AttemptsByNumber = dict[int, Attempt]  # one player's attempts at one problem id


def number_attempts(attempts: Sequence[Attempt]) -> tuple[AttemptsByNumber, Collection[Attempt]]:
    """Choose which of one player's attempts at one problem id count. They must be in the order of submission.

    Return the attempts that count, by number. Also return the retries: for each number, the latest submission that came
    after the counted one and did not replace it.

    An attempt with no number takes the lowest free one, and moves to the next free one if it is replaced there. Those
    that are left out for their GPU come after all others, so that they are neither first attempts nor missing ones.
    """
    counted: AttemptsByNumber = {each.attempt: each for each in attempts if each.attempt is not None}
    if len(counted) == len(attempts):  # the usual case: each has a number of its own
        return counted, ()
    counted = {}
    retries: AttemptsByNumber = {}
    free_numbers = (number for number in itertools.count() if number not in counted)
    for attempt in attempts:
        number = attempt.attempt
        if number is None:
            if not attempt.cancelled_by_operator:
                counted[next(free_numbers)] = attempt
            continue
        earlier = counted.get(number)
        if earlier and not _replaces(attempt, earlier):
            retries[number] = attempt
            continue
        counted[number] = attempt
        retries.pop(number, None)
        if earlier and earlier.attempt is None:
            counted[next(free_numbers)] = earlier
    for attempt in attempts:
        if attempt.attempt is None and attempt.cancelled_by_operator and attempt.gpu:
            counted[next(free_numbers)] = attempt
    return counted, retries.values()


def _replaces(later: Attempt, earlier: Attempt) -> bool:
    """Return whether a submission takes the place of an earlier one with the same attempt number."""
    if earlier.cancelled_by == "agent" or later.cancelled_by_operator:
        return False
    return later.score is not None or earlier.score is None
