"""Computes a leaderboard's figures, such as score@1 and pass@5, for one player on one problem."""

import array
import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from fjudge import api
from fjudge.kinds.registry import kind_of
from fjudge.reports.attempts import Attempt, AttemptsByNumber


class Figures(NamedTuple):
    """One player's figures on one problem. A row shows their means over all problems."""

    score_at_1: float
    avg_at_5: float
    score_at_5: float
    pass_at_1: float
    pass_at_5: float


class _Mark(Struct, frozen=True, kw_only=True):
    """What one attempt earned on one variant, or on average over the problem's variants."""

    points: float = 0
    passes: float = 0


_BEST_OF = 5
_ZERO_MARK = _Mark()


type _Marks = dict[int, _Mark | None]  # by attempt number; None for an attempt that has no score


def score_problem(
    variants: Sequence[AttemptsByNumber], convention: api.Convention, elo_scores: "array.array[float]"
) -> Figures | None:
    """Return one player's figures on one problem, or None if its first attempt has no score.

    Also append to `elo_scores` the unbounded score of every attempt that has one, averaged over the variants.
    """
    ranks_unbounded = kind_of(next(iter(variants[0].values())).problem).ranks_unbounded
    marks_by_variant = [_marks(variant, ranks_unbounded) for variant in variants]
    if len(variants) == 1:  # the usual case, which needs no averaging
        elo_scores.extend([each.score_unbounded or 0 for each in variants[0].values() if each.score is not None])
        return _figures(marks_by_variant[0], convention)
    for number in dict.fromkeys(itertools.chain(*variants)):
        scored = [variant[number] for variant in variants if number in variant and variant[number].score is not None]
        if scored:
            elo_scores.append(statistics.fmean([attempt.score_unbounded or 0 for attempt in scored]))
    marked = set(itertools.chain(*marks_by_variant))
    numbers = {number for number in marked if number < _BEST_OF or number == min(marked)}
    return _figures({number: _mean_mark(marks_by_variant, number) for number in numbers}, convention)


def _marks(variant: AttemptsByNumber, ranks_unbounded: bool) -> _Marks:
    """Return the marks of the first five attempts and of the one with the lowest number. The figures need no others."""
    marks: _Marks = {}
    for number in {*range(_BEST_OF), min(variant)}:
        if attempt := variant.get(number):
            points = (attempt.score_unbounded if ranks_unbounded else attempt.score) or 0.0
            marks[number] = None if attempt.score is None else _Mark(points=points, passes=_passed(attempt))
    return marks


def _mean_mark(marks_by_variant: Sequence[_Marks], number: int) -> _Mark | None:
    scored = [mark for marks in marks_by_variant if (mark := marks.get(number))]
    if not scored:
        return None
    return _Mark(
        points=statistics.fmean([mark.points for mark in scored]),
        passes=statistics.fmean([mark.passes for mark in scored]),
    )


def _passed(attempt: Attempt) -> bool:
    """Return whether an attempt passed. For a kind that has no pass or fail, any score above 0 passes."""
    return bool(attempt.score) if attempt.passed is None else attempt.passed


def _figures(marks: _Marks, convention: api.Convention) -> Figures | None:
    if convention == "by_model":  # an attempt that was never submitted counts as 0
        first = marks.get(0, _ZERO_MARK)
        first_five = [marks.get(number, _ZERO_MARK) for number in range(_BEST_OF)]
    else:  # such an attempt is left out, and the attempt with the lowest number is the first
        first = marks[min(marks)]
        first_five = [marks.get(number) for number in range(_BEST_OF)]
    if first is None:
        return None
    counted = [mark for mark in first_five if mark] or [first]
    points = [mark.points for mark in counted]
    return Figures(
        score_at_1=first.points,
        avg_at_5=statistics.fmean(points),
        score_at_5=max(points),
        pass_at_1=first.passes,
        pass_at_5=max(mark.passes for mark in counted),
    )
