"""What the checks share: the rule for credit that takes no work, and the wording of their findings."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from fjudge.api import Finding
from fjudge.records import Outcome

_MAX_LISTED_CASES = 5
_MAX_FLOOR = 50


@dataclass(frozen=True)
class TriedSolution:
    """A sample solution, with its outcome each time that it was judged."""

    name: str
    source: bytes
    outcomes: tuple[Outcome, ...]


def free_credit(score: float, message: str, *, may_be_meant: bool) -> Finding:
    """Return the finding for an empty or nonsensical answer that has earned `score`.

    Over half of the full score makes scores void, since more is then earned for nothing than for any work. Up to half
    is a floor, above which solutions are still told apart. A floor is only a warning if the author may have meant it.
    """
    voids_scores = score > _MAX_FLOOR
    level: Literal["broken", "warning"] = "warning" if may_be_meant and not voids_scores else "broken"
    return Finding(level, "empty_output_scores", message, voids_scores)


def format_cases(indexes: Collection[int]) -> str:
    """Name cases for a message, as in "cases 1, 3". `indexes` count from 0, and the text counts from 1."""
    noun = "cases" if len(indexes) > 1 else "case"
    numbers = ", ".join(str(index + 1) for index in sorted(indexes)[:_MAX_LISTED_CASES])
    unlisted = len(indexes) - _MAX_LISTED_CASES
    return f"{noun} {numbers} and {unlisted} more" if unlisted > 0 else f"{noun} {numbers}"


def describe_outcome(outcome: Outcome) -> str:
    """Summarise an outcome in one short line: its verdict, its message and the last line of its detail."""
    last_detail_line = outcome.detail.strip().split("\n")[-1]
    summary = ": ".join(part for part in (outcome.verdict, outcome.message, last_detail_line) if part)
    return " ".join(summary.split())[:300]
