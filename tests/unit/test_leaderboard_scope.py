"""What a leaderboard ranks: any number of attempts, one kind and way of playing, and only sound problems."""

import random
import statistics
from typing import get_args

import pytest

from fjudge import api
from fjudge.reports import figures, leaderboard, wording
from fjudge.reports.checks import CANNOT_BE_CHECKED
from tests.support.boards import ERROR, attempt, build, warnings_of

VOID = api.Finding("broken", "empty_output_scores", "empty output scores 100 on the hidden 1.in", voids_scores=True)
NOISY = api.Finding("warning", "not_repeatable", "the checker reads the clock")
CONVENTIONS = pytest.mark.parametrize("convention", ["by_model", "avg_scores"])


def test_one_attempt_is_counted_beside_each_figure_and_warned_of():
    attempts = [attempt("a", 0, 23)]
    (row,) = (board := build(attempts)).items
    assert (row.avg_at_k, row.avg_at_5) == (api.Estimate(4.6, attempts=1),) * 2
    assert "m has 1 of 5" in warnings_of(board)["few_attempts"]
    (row,) = (board := build(attempts, k=1)).items
    assert (row.avg_at_k.value, row.avg_at_5.value, board.warnings) == (23, 4.6, [])
    assert [column.heading for column in board.columns if "@" in column.heading] == ["score@1", "pass@1"]


@CONVENTIONS
@pytest.mark.parametrize("k", [1, 2, 5, 8, api.MAX_K])
def test_figures_at_k_follow_their_definitions(convention, k):
    generator = random.Random(k)
    scores = {
        problem: {n: generator.choice([0, generator.uniform(0, 100)]) for n in (0, *generator.sample(range(1, 12), 6))}
        for problem in "abcde"
    }
    attempts = [attempt(problem, n, score) for problem in scores for n, score in scores[problem].items()]
    (row,) = build(attempts, convention, k=k).items
    first_k = [[score for n, score in own.items() if n < k] for own in scores.values()]
    means = [sum(own) / (k if convention == "by_model" else len(own)) for own in first_k]
    expected = [statistics.fmean(each) for each in (means, map(max, first_k), map(any, first_k))]
    assert [row.avg_at_k.value, row.score_at_k.value, row.pass_at_k.value] == pytest.approx(expected)
    assert (row.avg_at_k.attempts, row.score_at_1.attempts, row.attempts) == (sum(map(len, first_k)), 5, 35)
    assert row.avg_at_5 == build(attempts, convention).items[0].avg_at_k


def test_attempt_with_no_score_is_not_counted_beside_a_figure():
    (row,) = build([attempt("a", 0, 30), attempt("a", 1, **ERROR), attempt("a", 2, 60)], k=3).items
    assert row.avg_at_k == api.Estimate(45, attempts=2)


@CONVENTIONS
def test_size_of_the_batches_changes_no_figure(convention, monkeypatch):
    generator = random.Random(0)
    cells = [(model, problem) for model in "mno" for problem in "abcdefg" if generator.random() < 0.8]
    attempts = [attempt(problem, n, generator.randrange(3) * 50, model) for model, problem in cells for n in range(3)]
    whole = build(attempts, convention)
    monkeypatch.setattr(figures, "_MARKS_AT_ONCE", 4)
    monkeypatch.setattr(leaderboard, "_SCORES_AT_ONCE", 5)
    monkeypatch.setattr(leaderboard, "_ROWS_AT_ONCE", 2)
    assert build(attempts, convention) == whole


MIXED = [
    *(attempt("a", n, 10) for n in range(3)),
    attempt("a", None, 90, play="episode"),
    *(attempt("research/r", None, 50, play="episode") for _ in range(2)),
    attempt("paper/p", None, 70, play="run"),
]


@pytest.mark.parametrize(
    ("options", "ranked", "left_out"),
    [
        ({}, ("algorithmic", "single", 3), ({"paper": 1, "research": 2}, {"episode": 1})),
        ({"play": "episode"}, ("research", "episode", 2), ({"algorithmic": 4, "paper": 1}, {})),
        ({"kind": "paper"}, ("paper", "run", 1), ({"algorithmic": 4, "research": 2}, {})),
        ({"play": "all"}, ("algorithmic", "episode single", 4), ({"paper": 1, "research": 2}, {})),
        ({"kind": "all", "play": "episode"}, ("algorithmic research", "episode", 3), ({}, {"run": 1, "single": 3})),
        ({"kind": "all", "play": "all"}, ("algorithmic paper research", "episode run single", 7), ({}, {})),
        ({"kind": "paper", "play": "single"}, ("paper", "single", 0), ({"algorithmic": 4, "research": 2}, {"run": 1})),
    ],
)
def test_board_keeps_to_one_kind_and_way_of_playing_and_names_the_rest(options, ranked, left_out):
    board = build(MIXED, **options)
    assert (" ".join(board.kinds), " ".join(board.plays), sum(row.attempts for row in board.items)) == ranked
    assert (board.kinds_left_out, board.plays_left_out) == left_out
    codes = ("kinds_left_out", "plays_left_out", "mixed_kinds", "mixed_plays")
    assert [code in warnings_of(board) for code in codes] == [*map(bool, left_out), " " in ranked[0], " " in ranked[1]]


@pytest.mark.parametrize(
    "unranked",
    [{"problem_version": "void"}, ERROR, ERROR | {"state": "cancelled", "cancelled_by": "operator"}],
)
@pytest.mark.parametrize(("problem", "play"), [("algorithmic/a", "single"), ("research/a", "episode")])
def test_attempts_that_cannot_be_ranked_do_not_decide_the_default_board(unranked, problem, play):
    others = [attempt(problem, n, play=play, **unranked) for n in range(2)]
    findings = {(problem, "void"): [VOID]}
    board = build([*others, attempt("research/r", 0, 30)], findings=findings)
    assert (board.kinds, board.plays, board.items[0].score_at_1.value) == (["research"], ["single"], 30)
    assert sum((board.kinds_left_out | board.plays_left_out).values()) == 2
    assert build(others, findings=findings).plays == [play]


def test_void_attempts_decide_the_default_board_if_all_problems_are_asked_for():
    attempts = [attempt("a", 0), attempt("a", 1), attempt("research/r", 0)]
    assert build(attempts, findings={("algorithmic/a", "v1"): [VOID]}, all_problems=True).kinds == ["algorithmic"]


@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({}, (0, {"research": 3}, {})),
        ({"kind": "algorithmic"}, (0, {"research": 3}, {})),
        ({"kind": "research"}, (3, {"algorithmic": 1}, {})),
        ({"kind": "research", "play": "episode"}, (2, {"algorithmic": 1}, {"single": 1})),
        ({"kind": "all"}, (1, {}, {"episode": 2})),
        ({"kind": "all", "play": "all"}, (3, {}, {})),
    ],
)
def test_attempts_in_process_are_warned_of_only_within_the_boards_kind_and_way_of_playing(options, left_out):
    plays = ("single", "episode", "episode")
    in_process = [attempt("research/r", None, isolation="in_process", play=play) for play in plays]
    board = build([attempt("a", 0), *in_process], **options)
    assert (board.in_process_left_out, board.kinds_left_out, board.plays_left_out) == left_out
    assert ("in_process_left_out" in warnings_of(board)) == bool(left_out[0])


@pytest.mark.parametrize("other", [{"play": "episode"}, {"isolation": "in_process"}, {"problem_version": "void"}])
def test_gpu_warnings_ignore_attempts_outside_the_board(other):
    attempts = [attempt("research/k", 0, gpu="L4"), attempt("research/o", 0, model="n", gpu="H100", **other)]
    board = build(attempts, findings={("research/o", "void"): [VOID]}, play="single")
    assert (board.gpu, board.gpus_left_out, board.models_left_out, board.problems_on_other_gpus) == ("L4", {}, [], [])


def test_version_that_cannot_be_checked_is_included_and_not_said_to_wait():
    board = build([attempt("a", 0, 100)], findings={("algorithmic/a", "v1"): [CANNOT_BE_CHECKED]}, k=1)
    assert (list(warnings_of(board)), board.unchecked, len(board.items)) == (["cannot_be_checked"], [], 1)


def test_every_way_of_playing_has_a_name():
    assert tuple(wording.PLAYS) == get_args(api.Play)


def test_gpu_is_chosen_among_the_attempts_that_are_ranked():
    attempts = [attempt("research/k", 0, 10, gpu="L4"), *(attempt("paper/p", n, 10, gpu="H100") for n in range(2))]
    board = build(attempts, kind="research")
    assert (board.gpu, board.gpus_left_out, len(board.items)) == ("L4", {}, 1)


@CONVENTIONS
def test_void_problem_is_named_and_left_out_and_a_noisy_one_stays(convention):
    sound = [attempt(problem, 0, 20, model) for problem in ("noisy", "new") for model in "mn"]
    attempts = [*sound, attempt("void", 0, 100)]
    findings = {("algorithmic/void", "v1"): [NOISY, VOID], ("algorithmic/noisy", "v1"): [NOISY]}
    board = build(attempts, convention, findings=findings, k=1)
    assert board.items == build(sound, convention, k=1).items
    assert (board.void_left_out, board.unchecked) == ({"algorithmic/void": ["v1"]}, ["algorithmic/new"])
    assert board.findings == {"algorithmic/noisy": [NOISY], "algorithmic/void": [NOISY, VOID]}
    assert [(warning.code, warning.text.partition(": ")[2]) for warning in board.warnings] == [
        ("void_left_out", "algorithmic/void (empty_output_scores)."),
        ("finding", "algorithmic/noisy."),
        ("unchecked", "algorithmic/new."),
    ]
    whole = build(attempts, convention, findings=findings, all_problems=True)
    assert (whole.items[0].problems, whole.void_left_out) == (3, {})
    assert "algorithmic/void" in warnings_of(whole)["void_included"]


@CONVENTIONS
@pytest.mark.parametrize("number", [0, None])
def test_result_on_the_void_version_of_a_mended_problem_is_neither_a_score_nor_a_zero(convention, number):
    attempts = [attempt("other", 0, 40, "stale"), attempt("other", 0, 40)]
    attempts += [attempt("a", number, 100, "stale"), attempt("a", number, 100)]
    attempts.append(attempt("a", number, 10, problem_version="v2"))
    board = build(attempts, convention, findings={("algorithmic/a", "v1"): [VOID], ("algorithmic/a", "v2"): []})
    assert {row.model: (row.problems, row.score_at_1.value) for row in board.items} == {"stale": (1, 40), "m": (2, 25)}
    assert (board.versions["algorithmic/a"], board.findings) == (["v2"], {})
    assert "algorithmic/a" in warnings_of(board)["void_versions"]
