"""A leaderboard problem by problem: its heat map, and the paired comparison of two rows."""

import math
import random
import statistics
from typing import get_args

import pytest

from fjudge import api
from fjudge.reports import by_problem, estimates
from tests.support.boards import ERROR, attempt, ranking_of


def compare(ranking, first="m", second="n", figure="score_at_1"):
    rows = [by_problem.find_row(ranking.board.items, name) for name in (first, second)]
    return by_problem.compare(ranking, *rows, figure)


def paired(first_scores, second_scores):
    scores = {"m": first_scores, "n": second_scores}
    return ranking_of([attempt(f"p{n}", 0, score, model) for model in scores for n, score in enumerate(scores[model])])


@pytest.mark.parametrize("convention", ["by_model", "avg_scores"])
@pytest.mark.parametrize("figure", get_args(api.Figure))
def test_cells_of_a_heat_map_average_to_the_rows_figure(convention, figure):
    generator = random.Random(1)
    attempts = [
        attempt(problem, number, model=model, **generator.choice([ERROR, {}, {"score": generator.uniform(0, 100)}]))
        for model in "mno"
        for problem in ("research/a/b/x", "research/a/b/y", *(f"research/{name}" for name in "cdefgh"))
        for number in generator.sample(range(4), generator.randrange(5))
    ]
    heat_map = by_problem.heat_map(ranking_of(attempts, convention, k=3), figure)
    for row, cells in zip(heat_map.board.items, heat_map.cells, strict=True):
        counted = list(filter(None, cells))
        assert (len(counted), sum(cell.attempts for cell in counted)) == (row.problems, getattr(row, figure).attempts)
        assert statistics.fmean(cell.value for cell in counted) == pytest.approx(getattr(row, figure).value)


def test_heat_map_tells_a_zero_from_a_missing_attempt_and_an_error(monkeypatch):
    attempts = [attempt("a", 0, 0), attempt("c", 0, **ERROR), *(attempt(p, 0, 50, "n") for p in "abc")]
    heat_map = by_problem.heat_map(ranking := ranking_of(attempts), "score_at_1")
    assert heat_map.problems == ["algorithmic/c", "algorithmic/a", "algorithmic/b"]
    assert heat_map.cells[1] == [None, api.HeatMapCell(0, 1), api.HeatMapCell(0, 0)]
    monkeypatch.setattr(by_problem, "MAX_CELLS", 5)
    with pytest.raises(by_problem.TooManyCells, match="at most 5 cells"):
        by_problem.heat_map(ranking, "score_at_1")


def test_pairing_finds_a_gap_that_the_rows_own_intervals_hide():
    ranking = paired([12, 33, 54, 72, 93, 20], [10, 30, 50, 70, 90, 20])
    first, second = ranking.board.items
    comparison = compare(ranking)
    assert second.score_at_1.high > first.score_at_1.value and comparison.significant
    assert (comparison.wins, comparison.ties, comparison.losses) == (5, 1, 0)
    assert "excludes 0: m is ahead" in comparison.summary and "m is ahead" in compare(ranking, "n", "m").summary


def test_gap_that_comes_from_one_problem_is_traced_to_it():
    comparison = compare(paired([50, 100, 40, 10], [50, 0, 44, 10]))
    assert (comparison.difference.value, comparison.significant) == (24, False)
    assert [(gap.problem[-2:], gap.contribution) for gap in comparison.problems[:2]] == [("p1", 25), ("p2", -1)]


@pytest.mark.parametrize("scores", [([100], [0]), ([100, 100], [0, 0])])
def test_equal_differences_get_no_interval(scores):
    comparison = compare(paired(*scores))
    assert (comparison.difference, comparison.significant) == (api.Estimate(100), False)


def test_problem_that_only_one_row_counts_is_named_and_left_out():
    comparison = compare(ranking_of([attempt("a", 0, 10), attempt("a", 0, model="n", **ERROR)]))
    assert (comparison.difference, comparison.unpaired) == (None, ["algorithmic/a"])


def test_model_with_several_rows_is_named_by_a_rows_id():
    ranking = ranking_of([attempt("a", 0, 20, harness="x"), attempt("a", 0, 10, harness="y")])
    first, second = ranking.board.items
    with pytest.raises(by_problem.UnknownRow, match=rf"several rows; choose one of: {first.id} for m \(x\)"):
        compare(ranking)
    assert compare(ranking, second.id, first.id).difference.value == -10


@pytest.mark.parametrize(
    ("pairs", "quantile"), [(2, 12.706205), (3, 4.302653), (4, 3.182446), (11, 2.228139), (188, 1.972731)]
)
def test_interval_uses_the_quantile_of_students_distribution(pairs, quantile):
    differences = range(pairs)
    found = estimates.mean_difference(differences)
    assert (found.high - found.value) * math.sqrt(pairs) / statistics.stdev(differences) == pytest.approx(quantile)


def test_interval_covers_the_true_difference_about_95_times_in_100():
    generator = random.Random(0)

    def score(chance):  # many attempts earn nothing
        return generator.uniform(0, 100) * (generator.random() < chance)

    found = [estimates.mean_difference([score(0.6) - score(0.4) for _ in range(12)]) for _ in range(1000)]
    assert 930 <= sum(each.low <= 10 <= each.high for each in found) <= 970
