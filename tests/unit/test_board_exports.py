"""Every form of a leaderboard says the same, keeps names whole, and keeps them as text."""

import csv
import html
import io
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from fjudge import api
from fjudge.reports import by_problem, drawing, explanations, exports
from fjudge_gateway.http.openapi import example_leaderboards
from tests.support.boards import ERROR, attempt, build, ranking_of

RELEASED_CSV_COLUMNS = """
    model harness num_problems score_at_1 score_at_1_low score_at_1_high avg_at_5 avg_at_5_low avg_at_5_high score_at_5
    score_at_5_low score_at_5_high pass_at_1 pass_at_1_low pass_at_1_high pass_at_5 pass_at_5_low pass_at_5_high elo
    elo_low elo_high attempts zeros not_generated problem_faults errors judging date convention problem_versions owners
    owner_ids cancelled absent isolation gpu on_other_gpus gpus_left_out"""
SECRET = "quotes a hidden test"


def reports():
    attempts = [attempt("a", 0, 23, "alpha"), attempt("a", 0, 50, "beta"), attempt("b", 0, 10, "beta")]
    attempts += [attempt("b", 1, model="beta", **ERROR), attempt("void", 0), attempt("research/r", 0)]
    attempts += [attempt("a", None, play="episode"), attempt("a", 1, model="beta", problem_version="v2")]
    findings = {
        ("algorithmic/void", "v1"): [api.Finding("broken", "empty_output_scores", SECRET, voids_scores=True)],
        ("algorithmic/b", "v1"): [api.Finding("warning", "not_repeatable", SECRET)],
    }
    ranking = ranking_of(attempts, findings=findings, k=3)
    runs = explanations.explain_runs(replace(example_leaderboards.by_type()[api.Board], unchecked=["paper/p"]))
    comparison = by_problem.compare(ranking, *ranking.board.items, "avg_at_k")
    return [ranking.board, runs, by_problem.heat_map(ranking, "avg_at_k"), comparison]


def texts_of(svg):
    return ["".join(element.itertext()) for element in ElementTree.fromstring(svg).findall("{*}text")]


def as_read(report, extension):
    """Return the text that a reader of an export sees."""
    text = exports.export(report, extension)
    if extension == "csv":
        return " ".join(next(csv.DictReader(io.StringIO(text))).values())
    if extension == "md":
        return html.unescape(MarkdownIt().enable("table").render(text))
    if extension == "svg":
        return " ".join(texts_of(text))
    return re.sub(r"\\(penalty100|allowbreak)\{\}|\\(?=[_%])", "", text).replace(r"\textquotesingle{}", "'")


@pytest.mark.parametrize("report", reports(), ids=lambda report: type(report).__name__)
def test_every_form_has_the_same_warnings_and_notes(report):
    board = getattr(report, "board", report)
    assert board.warnings
    for extension in exports.WRITERS[type(report)]:
        seen = as_read(report, extension)
        expected = [report.summary, *report.notes, *(warning.text for warning in board.warnings)]
        assert [text for text in expected if text not in seen] == [], extension
        assert SECRET not in seen


@pytest.mark.parametrize("extension", ["md", "svg", "tex"])
def test_figure_has_its_attempts_beside_it_and_is_explained(extension):
    seen = as_read(build([attempt("a", 0, 23)]), extension)
    assert re.search(r"4\.60[^\d]{1,14}n=1/5", seen) and "avg@5: The mean score of the first 5 attempts." in seen


def test_csv_keeps_its_columns_in_their_places_and_has_a_line_for_each_row():
    headings, *lines = csv.reader(io.StringIO(exports.export(build([attempt("a", 0, 23)], k=2), "csv")))
    assert headings[: len(RELEASED_CSV_COLUMNS.split())] == RELEASED_CSV_COLUMNS.split()
    (row,) = [dict(zip(headings, line, strict=True)) for line in lines]
    assert [row[name] for name in ("avg_at_5", "k", "avg_at_k", "avg_at_k_attempts")] == ["4.6", "2", "11.5", "1"]


def test_charts_cut_no_name_and_give_no_two_rows_one_label():
    stem = "a-very-long-name-of-a-model " * 6
    attempts = [attempt("p" * 150, 0, 50, stem + end, harness="h" * 200) for end in ("high", "low", "low\u200b")]
    attempts += [attempt("a", 0, 5, owner="same", owner_id=owner) for owner in ("tok_1", "tok_2")]
    ranking = ranking_of(attempts)
    labels = [f"{stem}{end} ({'h' * 200})" for end in ("high", "low", r"low\u200b")]
    labels += ["m by same [tok_1]", "m by same [tok_2]"]
    assert set(labels) <= set(texts_of(exports.export(ranking.board, "svg")))
    assert {*labels, "p" * 150} <= set(texts_of(exports.export(by_problem.heat_map(ranking, "score_at_1"), "svg")))
    assert all(drawing.text_width(line, 12) <= 280 for line in drawing.wrap(labels[0], 280, 12))


def test_model_that_is_named_like_another_rows_label_gets_its_own():
    rows = build([attempt("a", 0, 20, "m (h)"), attempt("a", 0, 10, "m", harness="h")]).items
    assert rows[0].label != rows[1].label


def test_names_stay_text():
    name = "=1+1 | <script>\\input{x} $%#\u202e\u6a21"
    ranking = ranking_of([attempt("a", 0, 50, name), attempt("a", 0, 20)])
    board, shown = ranking.board, name.replace("\u202e", r"\u202e")
    comparison = by_problem.compare(ranking, *board.items, "score_at_1")
    for report, column in (
        (board, "model"),
        (by_problem.heat_map(ranking, "pass_at_1"), "model"),
        (comparison, "first_row"),
    ):
        assert next(csv.DictReader(io.StringIO(exports.export(report, "csv"))))[column] == f"'{name}"
    assert shown in texts_of(exports.export(board, "svg"))
    for report in (board, comparison):
        assert html.escape(shown) in MarkdownIt().enable("table").render(exports.export(report, "md"))
        latex = re.sub(r"\\(penalty100|allowbreak)\{\}", "", exports.export(report, "tex"))
        assert r"\textbackslash{}input\{x\} \$\%\#" in latex and r"\fjchar{6A21}" in latex and r"\input" not in latex


def test_table_that_might_not_fit_a_page_becomes_a_longtable():
    short, long = (build([attempt("a", 0, 5, f"m{n}") for n in range(rows)], k=1) for rows in (8, 40))
    assert r"\begin{table*}" in exports.export(short, "tex") and r"\begin{longtable}" in exports.export(long, "tex")


def test_empty_board_can_be_exported_in_every_form():
    ranking = ranking_of([attempt("a", 0)], kind="paper")
    for report in (ranking.board, by_problem.heat_map(ranking, "score_at_1")):
        for extension in exports.WRITERS[type(report)].keys() - {"csv"}:
            assert "1 attempt at algorithmic problems" in as_read(report, extension)
        assert exports.export(report, "csv").count("\n") == 1
