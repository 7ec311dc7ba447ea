"""The model leaderboard: its figures under each convention, its Elo ratings, and its choice of GPU."""

import math

import numpy
import pytest
from msgspec.structs import asdict, replace

from fjudge import api
from fjudge.reports import estimates, exports
from fjudge.reports.gpus import UnknownGpu
from tests.support import boards
from tests.support.boards import ERROR, attempt, warnings_of

MISSING = {"verdict": "not_generated"}
JUDGING = ERROR | {"state": "running"}
CANCELLED_BY_AGENT, CANCELLED_BY_OPERATOR = (
    ERROR | {"state": "cancelled", "cancelled_by": role} for role in ("agent", "operator")
)


def build(attempts, convention, **options):
    return boards.build(attempts, convention, kind="all", **options)


def elo(player_count, scores_by_problem):
    """Rate players from their scores on each problem, which are keyed by their numbers."""
    attempts = [(p, n, s) for n, by_player in enumerate(scores_by_problem) for p in by_player for s in by_player[p]]
    forfeits = numpy.zeros((len(scores_by_problem), player_count), bool)
    return estimates.elo(player_count, [estimates.Games(*numpy.array(attempts).T, forfeits)])


def with_attempts(row, attempts):
    figures = {name: value for name, value in asdict(row).items() if isinstance(value, api.Estimate)}
    return replace(row, attempts=attempts, **{name: replace(each, attempts=attempts) for name, each in figures.items()})


def figures(attempts, convention="by_model"):
    (row,) = build(attempts, convention).items
    shown = (row.score_at_1, row.avg_at_5, row.score_at_5, row.pass_at_1, row.pass_at_5)
    return row.problems, *(pytest.approx(each.value) for each in shown if each)


def test_conventions_differ_on_an_attempt_with_no_file():
    attempts = [
        attempt("a", 0, 40),
        attempt("a", 1, 60),
        attempt("a", 5, 100),
        attempt("b", 0, **MISSING),
        attempt("b", 1, 80),
    ]
    assert figures(attempts) == (2, 20, 18, 70, 0.5, 1)
    assert figures(attempts, "avg_scores") == (2, 20, 45, 70, 0.5, 1)


@pytest.mark.parametrize(
    ("second", "score"),
    [
        ([attempt("b", 0, model="idle", **MISSING)], 50),
        ([attempt("b", 1, model="idle")], 50),
        ([attempt("b", 0, None, "idle", state="cancelled", cancelled_by="agent")], 50),
        ([], 50),
    ],
    ids=["not generated", "no first attempt", "cancelled", "absent"],
)
def test_skipping_a_problem_does_not_improve_a_models_rank(second, score):
    attempts = [attempt("a", 0, 100, "idle"), *second, attempt("a", 0, 100), attempt("b", 0, 20)]
    rows = build(attempts, "by_model").items
    assert [(row.model, row.score_at_1.value) for row in rows] == [("m", 60), ("idle", score)]
    assert rows[1].absent == (not second)


def rows_by_model(attempts, convention="by_model"):
    return {row.model: row for row in build(attempts, convention).items}


def test_skipped_problem_counts_as_a_score_of_0_in_every_figure_and_interval():
    rest = [attempt("x", 0, 90, "a"), attempt("y", 0, 20, "a"), attempt("x", 0, 100, "b"), attempt("x", 0, 5, "c")]
    earned, skipped = rows_by_model([*rest, attempt("y", 0, 0, "b"), attempt("y", 0, 0, "c")]), rows_by_model(rest)
    assert list(skipped) == ["a", "b", "c"] and skipped["a"] == earned["a"]
    assert (skipped["b"].score_at_1.value, skipped["b"].pass_at_1.value, skipped["b"].absent) == (50, 0.5, 1)
    assert with_attempts(replace(skipped["b"], absent=0, zeros=1), 2) == earned["b"]
    assert rows_by_model(rest[:3])["b"].elo.value == pytest.approx(1200)


def test_avg_scores_counts_a_skipped_problem_only_in_the_ranking():
    rows = rows_by_model([attempt("x", 0, 90, "a"), attempt("y", 0, 20, "a"), attempt("x", 0, 100, "b")], "avg_scores")
    assert list(rows) == ["a", "b"]
    assert (rows["b"].problems, rows["b"].score_at_1.value, rows["b"].absent) == (1, 100, 1)
    assert round(rows["b"].elo.value) == 1210


@pytest.mark.parametrize("number", [0, 1])
def test_problem_with_no_scored_attempt_is_left_out_for_every_model(number):
    rows = rows_by_model(
        [attempt("x", 0, 50, "a"), attempt("broken", number, model="a", **ERROR), attempt("x", 0, 60, "b")]
    )
    assert [(name, row.problems, row.score_at_1.value) for name, row in rows.items()] == [("b", 1, 60), ("a", 1, 50)]


@pytest.mark.parametrize(
    ("number", "ending"), [(0, ERROR), (0, JUDGING), (0, CANCELLED_BY_OPERATOR), (None, CANCELLED_BY_OPERATOR)]
)
def test_problem_attempted_without_a_score_does_not_count_as_0(number, ending):
    idle = attempt("y", None, model="0 is no row", **CANCELLED_BY_OPERATOR)
    rest = [idle, attempt("x", 0, 90, "a"), attempt("y", 0, 20, "a"), attempt("x", 0, 100, "b")]
    rows = rows_by_model([*rest, attempt("y", number, model="b", **ending)])
    assert list(rows) == ["b", "a"]
    assert (rows["b"].problems, rows["b"].score_at_1.value, rows["b"].absent) == (1, 100, 0)
    assert round(rows["b"].elo.value) == 1210


@pytest.mark.parametrize("convention", ["by_model", "avg_scores"])
@pytest.mark.parametrize("number", [0, None])
def test_attempt_that_its_agent_cancelled_keeps_its_number(convention, number):
    row = rows_by_model(
        [attempt("x", 0, 100), attempt("y", number, **CANCELLED_BY_AGENT), attempt("y", 0, 50)], convention
    )["m"]
    assert (row.score_at_1.value, row.score_at_5.value, row.cancelled) == (50, 50, 1)


@pytest.mark.parametrize("number", [0, None])
@pytest.mark.parametrize(("ending", "counts"), [(ERROR, (1, 0)), (JUDGING, (0, 1)), (CANCELLED_BY_OPERATOR, (0, 0))])
def test_unscored_attempt_does_not_replace_a_scored_one(number, ending, counts):
    attempts = [attempt("x", 0, 100), attempt("y", number, 0), attempt("y", 0, **ending)]
    row = rows_by_model(attempts)["m"]
    assert (row.problems, row.score_at_1.value, row.zeros, (row.errors, row.judging)) == (2, 50, 1, counts)
    row = rows_by_model([*attempts, attempt("y", 0, 40)])["m"]
    assert (row.score_at_1.value, row.errors, row.judging) == (70, 0, 0)


@pytest.mark.parametrize(
    ("convention", "words"), [("by_model", "counts 0 in every figure"), ("avg_scores", "left out of the figures")]
)
def test_tables_say_how_an_absent_problem_counts(convention, words):
    board = build([attempt("x", 0, 1, "a"), attempt("y", 0, 1, "b")], convention)
    assert all(words in exports.export(board, extension) for extension in ("csv", "md", "tex"))


def test_attempt_that_an_operator_cancelled_is_left_out():
    cancelled = {"score": None, "state": "cancelled", "cancelled_by": "operator"}
    assert figures([attempt("a", n, 50) for n in range(4)] + [attempt("a", 4, **cancelled)])[2] == 50
    assert figures([attempt("a", None, **cancelled), attempt("a", None, 50)])[1] == 50


def test_variants_are_averaged_before_the_best_attempt_is_taken():
    scores = {("x", 0): 100, ("y", 0): 0, ("x", 1): 0, ("y", 1): 80}
    attempts = [attempt(f"research/poc/heap/{name}", number, score) for (name, number), score in scores.items()]
    assert (figures(attempts)[3], figures(attempts, "avg_scores")[:4]) == (90, (1, 50, 45, 50))


@pytest.mark.parametrize("convention", ["by_model", "avg_scores"])
def test_error_is_counted_separately_and_not_as_0(convention):
    attempts = [attempt("a", n, 50) for n in range(4)] + [attempt("a", 4, **ERROR), attempt("b", 0, **ERROR)]
    assert figures(attempts, convention) == (1, 50, 50, 50, 1, 1)
    attempts += [attempt("c", 0), attempt("c", 1, problem_fault=True), attempt("c", 2, **MISSING)]
    (row,) = build(attempts, convention).items
    assert (row.attempts, row.errors, row.zeros, row.problem_faults, row.not_generated) == (9, 2, 1, 1, 1)


def test_score_that_is_hidden_from_a_batchs_token_is_not_0():
    (row,) = build([attempt("a", 0, 50), attempt("b", 0, None)], "by_model").items
    assert (row.problems, row.score_at_1.value, row.zeros) == (1, 50, 0)


def test_error_is_never_better_than_a_negative_unbounded_score():
    own = [attempt("a", 0, score_unbounded=-3), attempt("a", 1, **ERROR)]
    board = build([*own, attempt("a", 0, model="rival", score_unbounded=-2)], "by_model")
    ratings = {row.model: row.elo.value for row in board.items}
    assert ratings["rival"] - 1200 == pytest.approx(elo(2, [{0: [1], 1: [0]}])[0].value - 1200)
    assert ratings["rival"] > ratings["m"]


def test_latest_submission_of_an_attempt_counts_and_unnumbered_ones_are_numbered_in_order():
    assert figures([attempt("a", 0, 10), attempt("a", 0, 30), attempt("a", 0, 99, state="cancelled")])[1] == 30
    assert figures([attempt("a", None, 20), attempt("a", None, 90), attempt("a", 1, 40)])[1:4] == (20, 30, 90)


def test_each_kind_is_ranked_by_its_own_rule():
    assert figures([attempt("optimization/p", 0, 100, score_unbounded=150)])[1] == 150
    assert figures([attempt("research/p", 0, 100, score_unbounded=150)])[1] == 100
    assert figures([attempt("paper/p", 0, 70, passed=False)])[4] == 0


def test_elo_is_the_posterior_mode_and_its_interval_follows_the_curvature():
    games = [{0: [3, 1], 1: [1, 2]}] * 40  # the first model wins 2.5 of every 4 pairings

    def posterior(lead):
        chance = 1 / (1 + 10 ** (-2 * lead / 400))
        return 25 * math.log(chance) + 15 * math.log(1 - chance) - lead**2 / 60**2

    first, second, idle = elo(3, games)
    peak = max((step / 100 for step in range(10_000)), key=posterior)
    assert (first.value, second.value, idle) == (
        pytest.approx(1200 + peak, abs=0.01),
        pytest.approx(1200 - peak, abs=0.01),
        None,
    )
    curvature = (2 * posterior(peak) - posterior(peak + 1) - posterior(peak - 1)) / 2
    assert first.high - first.value == pytest.approx(1.96 * math.sqrt((1 / curvature + 60**2) / 2), rel=1e-3)


def test_interval_of_a_mean_is_about_two_standard_errors():
    found, single = estimates.means([numpy.array([0.0, 100] * 50), numpy.array([7.0])])
    assert (found.value, found.low, found.high) == (50, pytest.approx(40, abs=1), pytest.approx(60, abs=1))
    assert single.low is None


def test_exports_include_the_date_and_versions():
    board = build([attempt("a", 0, 50, "n"), attempt("a", 0, 20, problem_version="v2")], "by_model")
    texts = [exports.export(board, extension) for extension in ("csv", "md", "svg")]
    assert all(str(board.date) in text and "v1" in text and "v2" in text for text in texts)
    assert "algorithmic/a" in warnings_of(board)["mixed_versions"]


L4, H100, H100_PCIE = "NVIDIA L4", "NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe"
CONVENTIONS = pytest.mark.parametrize("convention", ["by_model", "avg_scores"])


def first_scores(board):
    return {row.model: (row.problems, row.score_at_1.value) for row in board.items}


@CONVENTIONS
def test_models_that_were_judged_on_unlike_gpus_meet_only_on_the_board_with_no_gpu(convention):
    attempts = [
        *(attempt("cpu", 0, 10, model) for model in ("fast", "slow")),
        *(attempt(problem, 0, 70, "fast", gpu=H100) for problem in ("research/k", "research/j")),
        attempt("research/k", 0, 40, "slow", gpu=L4),
        attempt("research/j", 0, 0, "slow", verdict="compile_error"),
    ]
    default, on_l4, on_none = (build(attempts, convention, gpu=gpu) for gpu in (None, "l4", "none"))
    assert (default.gpu, default.gpus_left_out, default.models_left_out) == (H100, {L4: 1}, ["slow"])
    assert first_scores(default) == {"fast": (3, 50)}
    assert (first_scores(on_l4), list(on_l4.versions)) == ({"slow": (2, 25)}, ["algorithmic/cpu", "research/k"])
    assert (on_none.gpu, first_scores(on_none)) == (None, {"fast": (1, 10), "slow": (1, 10)})
    assert H100 in default.summary and L4 in warnings_of(default)["gpus_left_out"]
    assert "research/j" in warnings_of(on_l4)["problems_on_other_gpus"]


@CONVENTIONS
@pytest.mark.parametrize("numbers", [(0, 1), (None, None)])
def test_attempt_on_another_gpu_is_neither_a_score_nor_a_zero(convention, numbers):
    first, second = numbers
    shared = [attempt("research/k", first, 60, gpu=L4), *(attempt(p, 0, 30, "n", gpu=L4) for p in ("research/k", "j"))]
    results = [
        build(
            [*shared, attempt("research/k", second, score, gpu=H100), attempt("j", first, score, gpu=H100)], convention
        )
        for score in (0, 100)
    ]
    assert results[0] == results[1]
    row = results[0].items[0]
    assert (row.model, row.problems, row.score_at_1.value, row.score_at_5.value) == ("m", 1, 60, 60)
    assert (row.on_other_gpus, row.absent, row.zeros, row.errors, row.cancelled) == (2, 0, 0, 0, 0)
    assert "m has 2" in warnings_of(results[0])["on_other_gpus"]


def test_attempt_that_is_repeated_on_another_gpu_counts_on_both_boards():
    attempts = [attempt("k", 0, 20, gpu=L4), attempt("k", 0, 90, gpu=H100)]
    assert [first_scores(build(attempts, "by_model", gpu=gpu))["m"] for gpu in (L4, H100)] == [(1, 20), (1, 90)]


def test_one_gpu_changes_no_figure_and_is_named():
    attempts = [attempt("a", 0, 40), attempt("k", 0, 60), attempt("k", 1, 80, "n")]
    board = build([attempts[0], *(replace(each, gpu=L4) for each in attempts[1:])], "by_model")
    plain = build(attempts, "by_model")
    assert board == replace(plain, gpu=L4, summary=f"{plain.summary} GPU: {L4}.")


def test_gpu_is_chosen_by_a_name_that_fits_only_one():
    attempts = [attempt("k", number, gpu=gpu) for number, gpu in enumerate((H100, H100_PCIE))]
    assert [build(attempts, "by_model", gpu=name).gpu for name in ("h100-80gb", "H100 pcie")] == [H100, H100_PCIE]
    for name, cause in (("h100", "matches several GPUs"), ("l4", f"choose one of: {H100}, {H100_PCIE}, none")):
        with pytest.raises(UnknownGpu, match=cause):
            build(attempts, "by_model", gpu=name)


def test_unnumbered_attempts_on_another_gpu_are_not_missing_attempts():
    attempts = [attempt("k", None, 80, gpu=gpu) for gpu in (H100, H100, H100, H100, L4)]
    attempts += [attempt("j", None, 80, gpu=L4)] * 5
    (row,) = build(attempts, "by_model").items
    assert (row.score_at_1.value, row.avg_at_5.value) == (80, 80)


def test_row_stays_if_it_used_another_gpu_only_on_a_problem_that_is_left_out():
    attempts = [attempt("k", number, gpu=H100) for number in (0, 1)]
    attempts += [attempt("cpu", 0, 10, "other"), attempt("j", 0, 10, "other", gpu=L4)]
    assert sorted(first_scores(build(attempts, "by_model"))) == ["m", "other"]
    assert build(attempts, "by_model").models_left_out == []
    assert build([*attempts[:2], attempts[3]], "by_model").models_left_out == ["other"]


def test_episode_on_unlike_gpus_counts_once_on_each_board():
    def episode(**scores):
        return [attempt("research/k", None, score, gpu=gpu, gpus=tuple(scores)) for gpu, score in scores.items()]

    attempts = [*episode(L4=65, H100=60), attempt("research/k", None, 20, gpu="T4")]
    rows = {gpu: build(attempts, "by_model", gpu=gpu).items[0] for gpu in ("L4", "H100", "T4")}
    seen = {gpu: (row.score_at_1.value, row.attempts, row.on_other_gpus) for gpu, row in rows.items()}
    assert seen == {"L4": (65, 2, 1), "H100": (60, 2, 1), "T4": (20, 2, 1)}


def test_scored_episodes_that_lacked_a_gpu_are_counted_and_named():
    attempts = [attempt("research/a", None, 50, lacks_gpu=True), attempt("research/b", None, 70)]
    attempts += [attempt("research/b", None, 10, lacks_gpu=True), attempt("research/b", None, lacks_gpu=True, **ERROR)]
    board = build(attempts, "by_model")
    assert board.items[0].without_gpu == 2 and "m has 2" in warnings_of(board)["without_gpu"]
