"""Computes a leaderboard's figures, such as score@1 and pass@5, for one player on one problem."""

import array
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from fjudge import api
from fjudge.kinds.registry import kind_of
from fjudge.reports.attempts import AttemptsByNumber


class Figures(NamedTuple):
    """One player's figures on one problem. A row shows their means over all problems."""

    score_at_1: float
    avg_at_5: float
    score_at_5: float
    pass_at_1: float
    pass_at_5: float


_BEST_OF = 5
_FIRST_FIVE = range(_BEST_OF)
_ZERO_MARK = (0.0, 0.0)

# What one attempt earned on one variant, or on average over the problem's variants: its points, and whether it passed.
type _Mark = tuple[float, float]
type _Marks = dict[int, _Mark | None]  # by attempt number; None for an attempt that has no score


def score_problem(
    variants: Sequence[AttemptsByNumber], convention: api.Convention, elo_scores: "array.array[float]"
) -> Figures | None:
    """Return one player's figures on one problem, or None if its first attempt has no score.

    Also append to `elo_scores` the unbounded score of every attempt that has one, averaged over the variants.
    """
    ranks_unbounded = kind_of(next(iter(variants[0].values())).problem).ranks_unbounded
    if len(variants) == 1:  # the usual case, which needs no averaging
        elo_scores.extend([each.score_unbounded or 0 for each in variants[0].values() if each.score is not None])
        return _figures(_marks(variants[0], ranks_unbounded), convention)
    marks_by_variant = [_marks(variant, ranks_unbounded) for variant in variants]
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
    for number in _FIRST_FIVE if 0 in variant else (*_FIRST_FIVE, min(variant)):
        if attempt := variant.get(number):
            score = attempt.score
            points = (attempt.score_unbounded if ranks_unbounded else score) or 0.0
            passed = bool(score) if attempt.passed is None else attempt.passed  # not every kind has pass or fail
            marks[number] = None if score is None else (points, passed)
    return marks


def _mean_mark(marks_by_variant: Sequence[_Marks], number: int) -> _Mark | None:
    scored = [mark for marks in marks_by_variant if (mark := marks.get(number))]
    if not scored:
        return None
    points, passes = zip(*scored, strict=True)
    return statistics.fmean(points), statistics.fmean(passes)


def _figures(marks: _Marks, convention: api.Convention) -> Figures | None:
    if convention == "by_model":  # an attempt that was never submitted counts as 0
        first = marks.get(0, _ZERO_MARK)
        first_five = [marks.get(number, _ZERO_MARK) for number in _FIRST_FIVE]
    else:  # such an attempt is left out, and the attempt with the lowest number is the first
        first = marks[min(marks)]
        first_five = [marks.get(number) for number in _FIRST_FIVE]
    if first is None:
        return None
    first_points, first_passes = first
    points, passes = zip(*([mark for mark in first_five if mark] or [first]), strict=True)
    return Figures(first_points, math.fsum(points) / len(points), max(points), first_passes, max(passes))
