"""The words that explain a leaderboard: its caption, its columns and its conventions. Every form shows these.

A column's meaning is the description of its field in `fjudge.api`.
"""

import functools
from collections.abc import Iterable
from typing import get_type_hints

from msgspec.structs import replace

from fjudge import api
from fjudge.records import digest_of
from fjudge.reports import warnings
from fjudge.reports.wording import PLAYS, counted, labelled

_CONVENTIONS = {
    "by_model": "By the by_model convention, an attempt that was never submitted counts 0. "
    "An absent problem counts 0 in every figure, unless no row has a score on it.",
    "avg_scores": "By the avg_scores convention, an attempt that was never submitted is left out, and the variants of "
    "a task are averaged first. An absent problem is left out of the figures, and counts 0 in the rows' order.",
}
_FIGURES = (
    "Each figure is computed for each problem, and then averaged. Rows are ordered by score@1. "
    "An attempt that ended in an error never counts as 0."
)
_ATTEMPTS = "n is the number of scored attempts behind a figure. n=2/10 means 2 of the 10 that it calls for."
_INTERVALS = "Intervals are 95%: a bootstrap over problems for scores, Wilson's for pass rates, and the fit's for Elo."
_UNBOUNDED = "Optimisation problems are ranked by their unbounded score, which can exceed 100."
_RUN_NOTES = [
    "Rows are ordered by pass rate. A run with no final version, or that its own token cancelled, fails and scores 0.",
    "n is the number of counted runs. The interval is Wilson's, at 95%, for Kish's effective number of runs.",
]
# The fields and the units of columns, by heading.
_NAMES = {"model": ("model", "text"), "harness": ("harness", "text"), "owner": ("owners", "text")}
_TERMS = {"network": "network_access", "evaluations": "evaluations"}  # shown only if some row has them
_FIGURE_COLUMNS = {
    "score@1": ("score_at_1", "score"),
    "avg@{k}": ("avg_at_k", "score"),
    "score@{k}": ("score_at_k", "score"),
    "pass@1": ("pass_at_1", "rate"),
    "pass@{k}": ("pass_at_k", "rate"),
}
_COUNTS = "attempts zeros not_generated problem_faults errors judging cancelled absent"


def explain(board: api.Leaderboard) -> api.Leaderboard:
    """Return a leaderboard of models with its caption, warnings, columns, notes and row labels."""
    board = replace(board, items=labelled(board.items))
    figures = [figure_column(field, board.k) for field, _ in _FIGURE_COLUMNS.values() if board.k > 1 or "_1" in field]
    terms = {
        heading: (field, "text") for heading, field in _TERMS.items() if any(getattr(row, field) for row in board.items)
    }
    before = _columns(api.LeaderboardRow, _NAMES | terms | _counts("problems"))
    after = _columns(api.LeaderboardRow, {"Elo": ("elo", "rating")} | _counts(_COUNTS))
    kinds = f"{' and '.join(board.kinds)} problem".lstrip()
    plays = " and ".join(PLAYS[play] for play in board.plays)
    subject = counted(len(board.versions), kinds) + (f", played as {plays}" if plays else "")
    notes = [_FIGURES, _CONVENTIONS[board.convention], _ATTEMPTS, _INTERVALS]
    return replace(
        board,
        summary=_summary(f"{subject}, by the {board.convention} convention", board),
        warnings=warnings.of(board),
        columns=[*before, *figures, *after],
        notes=[*notes, _UNBOUNDED] if "optimization" in board.kinds else notes,
    )


def explain_runs(board: api.Board) -> api.Board:
    """Return a leaderboard of runs with its caption, warnings, columns, notes and row labels."""
    board = replace(board, items=labelled(board.items))
    figures = {"pass rate": ("pass_rate", "rate"), "mean score": ("mean_score", "score")}
    counts = _counts("passes counted absent errors problem_faults judging running")
    details = {"endings": ("endings", "text"), "last run": ("date", "text")}
    return replace(
        board,
        summary=_summary(f"Runs, averaged over {counted(len(board.tasks), 'paper task')}", board),
        warnings=warnings.of(board),
        columns=_columns(api.BoardRow, _NAMES | _counts("tasks") | figures | counts | details),
        notes=[*_RUN_NOTES, f"Tasks: {', '.join(board.tasks) or 'none'}."],
    )


def figure_column(field: str, k: int) -> api.Column:
    """Return the column of one of the `api.Figure`s."""
    (column,) = [each for each in _columns(api.LeaderboardRow, _FIGURE_COLUMNS) if each.field == field]
    meaning = column.meaning.replace("first k attempts", f"first {k} attempts" if k > 1 else "first attempt")
    return replace(column, heading=column.heading.format(k=k), meaning=meaning)


def figure_notes(column: api.Column, convention: api.Convention) -> list[str]:
    """Return the notes for a page that shows one figure, problem by problem."""
    return [*meanings([column]), _CONVENTIONS[convention]]


def meanings(columns: Iterable[api.Column]) -> list[str]:
    return [f"{column.heading}: {column.meaning}" for column in columns]


def _summary(subject: str, board: api.Leaderboard | api.Board) -> str:
    gpu = f" GPU: {board.gpu}." if board.gpu else ""
    return f"{subject}, as of {board.date} (versions {digest_of(board.versions)[:12]}).{gpu}"


def _counts(fields: str) -> dict[str, tuple[str, str]]:
    return {field.replace("_", " "): (field, "count") for field in fields.split()}


def _columns(row_type: type, by_heading: dict[str, tuple[str, str]]) -> list[api.Column]:
    descriptions = _descriptions(row_type)
    return [api.Column(field, heading, unit, descriptions[field]) for heading, (field, unit) in by_heading.items()]


@functools.cache
def _descriptions(row_type: type) -> dict[str, str]:
    hints = get_type_hints(row_type, include_extras=True)
    return {field: hint.__metadata__[-1].description.replace("`", "") for field, hint in hints.items()}
