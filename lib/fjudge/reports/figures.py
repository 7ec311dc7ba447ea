"""Computes a leaderboard's figures, such as score@1 and pass@k, for each cell: one player's attempts at one problem."""

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy
from numpy.typing import NDArray

from fjudge import api
from fjudge.reports.attempts import AttemptsByNumber

_MARKS_AT_ONCE = 10_000  # bounds the memory


class Marks(NamedTuple):
    """What each of a cell's attempts earned. An attempt with no score has NaN in the last three."""

    numbers: Sequence[int]
    points: Iterable[float]
    passes: Iterable[float]
    unbounded: Iterable[float]


def marks_of(variants: Sequence[AttemptsByNumber], ranks_unbounded: bool) -> Marks:
    """Return a cell's marks. Each is the mean over the problem's variants on which that attempt has a score."""
    by_number: dict[int, list[tuple[float, float, float]]] = {number: [] for number in itertools.chain(*variants)}
    for variant in variants:
        for number, attempt in variant.items():
            if attempt.score is not None:
                unbounded = attempt.score_unbounded or 0.0
                passed = bool(attempt.score) if attempt.passed is None else attempt.passed  # few kinds set it
                by_number[number].append((unbounded if ranks_unbounded else attempt.score, passed, unbounded))
    return Marks(list(by_number), *zip(*map(_mean_mark, by_number.values()), strict=True))


def _mean_mark(marks: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    if len(marks) == 1:
        return marks[0]
    return tuple(map(statistics.fmean, zip(*marks, strict=True))) or (math.nan,) * 3


class Figures(NamedTuple):
    """Each cell's figures over its first few attempts."""

    mean: NDArray[numpy.float64]
    best: NDArray[numpy.float64]
    passed: NDArray[numpy.float64]
    attempts: NDArray[numpy.float64]  # how many of those attempts have a score


class Cells(NamedTuple):
    """The results of all cells, in the order in which they were added."""

    at: dict[int, Figures]  # by the number of attempts
    has_first: NDArray[numpy.bool_]  # false if the first attempt has no score, which leaves the cell with no figures
    score_counts: NDArray[numpy.intp]  # how many attempts have a score
    unbounded: NDArray[numpy.float64]  # the unbounded scores of those attempts, one cell after another


class CellScorer:
    """Reduces cells to their figures, many at a time."""

    def __init__(self, convention: api.Convention, attempt_counts: Iterable[int]) -> None:
        self._counts_missing = convention == "by_model"  # whether an attempt that was never submitted counts as 0
        self._attempt_counts = set(attempt_counts)
        self._batches: list[Cells] = []
        self._start_batch()

    def add(self, marks: Marks) -> None:
        numbers, points, passes, unbounded = marks
        self._sizes.append(len(numbers))
        self._numbers.extend(numbers)
        self._points.extend(points)
        self._passes.extend(passes)
        self._unbounded.extend(unbounded)
        if len(self._numbers) >= _MARKS_AT_ONCE:
            self._batches.append(self._score_batch())
            self._start_batch()

    def finish(self) -> Cells:
        figures, *others = zip(*self._batches, self._score_batch(), strict=True)
        self._batches.clear()
        at = {
            k: Figures(*map(numpy.concatenate, zip(*(batch[k] for batch in figures), strict=True)))
            for k in self._attempt_counts
        }
        return Cells(at, *map(numpy.concatenate, others))

    def _start_batch(self) -> None:
        self._sizes: list[int] = []
        self._numbers: list[int] = []
        self._points: list[float] = []
        self._passes: list[float] = []
        self._unbounded: list[float] = []

    def _score_batch(self) -> Cells:
        sizes, numbers = numpy.fromiter(self._sizes, int), numpy.fromiter(self._numbers, int)
        starts = sizes.cumsum() - sizes
        order = ((starts.repeat(sizes) << 32) + numbers).argsort(kind="stable")  # by cell, and then by number
        numbers = numbers[order]
        points, passes, unbounded = (
            numpy.fromiter(column, float, len(order))[order] for column in (self._points, self._passes, self._unbounded)
        )
        scored = ~numpy.isnan(points)
        has_first = scored[starts]
        if self._counts_missing:
            has_first |= numbers[starts] > 0
        else:
            numbers[starts] = 0  # the attempt with the lowest number is the first

        def figures_at(k: int) -> Figures:
            counts = scored & (numbers < k)
            attempts = numpy.add.reduceat(counts, starts, dtype=float)
            missing = (k - numpy.add.reduceat(numbers < k, starts, dtype=int)) * self._counts_missing
            total = numpy.add.reduceat(numpy.where(counts, points, 0), starts)
            best = numpy.maximum.reduceat(numpy.where(counts, points, -math.inf), starts)
            return Figures(
                mean=total / numpy.maximum(attempts + missing, 1),
                best=numpy.where(missing > 0, numpy.maximum(best, 0), best),
                passed=numpy.maximum.reduceat(numpy.where(counts, passes, 0), starts),
                attempts=attempts,
            )

        at = {k: figures_at(k) for k in self._attempt_counts}
        return Cells(at, has_first, numpy.add.reduceat(scored, starts, dtype=int), unbounded[scored])
