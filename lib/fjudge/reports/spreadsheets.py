"""Writes leaderboards, heat maps and comparisons as CSV.

A file has one line of headings, and then only records. What holds for the whole board, such as its warnings, is
therefore repeated in each record. Programs read these files, so a new column goes at the end.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from fjudge import api
from fjudge.reports import explanations, tables

_FIGURES = ("score_at_1", "avg_at_5", "score_at_5", "pass_at_1", "pass_at_5", "elo")
_FIGURES_AT_K = ("avg_at_k", "score_at_k", "pass_at_k")
_COUNTS = ("attempts", "zeros", "not_generated", "problem_faults", "errors", "judging")
_TERMS = ("network_access", "evaluations")
_RUN_COUNTS = ("counted", "passes", "absent", "errors", "problem_faults", "judging", "running", "on_other_gpus")


def _with_intervals(figures: Sequence[str]) -> list[str]:
    return [figure + suffix for figure in figures for suffix in ("", "_low", "_high")]


_HEADINGS = (
    *("model", "harness", "num_problems", *_with_intervals(_FIGURES), *_COUNTS),
    *("date", "convention", "problem_versions", "owners", "owner_ids", "cancelled", "absent", "isolation"),
    *("gpu", "on_other_gpus", "gpus_left_out", "k", *_with_intervals(_FIGURES_AT_K)),
    *(f"{figure}_attempts" for figure in (*_FIGURES, *_FIGURES_AT_K)),
    *("kinds", "plays", "id", "warnings", "notes", *_TERMS, "without_gpu"),
)
_RUN_HEADINGS = (
    *("model", "harness", "owner_ids", "tasks", *_with_intervals(["pass_rate"]), "mean_score", *_RUN_COUNTS),
    *(f"ending_{ending}" for ending in get_args(api.Ending)),
    *("last_run", "date", "problem_versions", "gpu", "warnings", "notes"),
)


def of_leaderboard(board: api.Leaderboard) -> Iterator[str]:
    """Yield the CSV one line at a time. Every line lists all problem versions, so the whole file can be large."""
    shared = _shared_cells(board) | {
        "convention": board.convention,
        "isolation": board.isolation,
        "gpus_left_out": ", ".join(board.gpus_left_out),
        "k": board.k,
        "kinds": " ".join(board.kinds),
        "plays": " ".join(board.plays),
    }

    def record(row: api.LeaderboardRow) -> dict[str, object]:
        cells = {name: getattr(row, name) for name in (*_COUNTS, "cancelled", "absent", "on_other_gpus", "without_gpu")}
        for figure in (*_FIGURES, *_FIGURES_AT_K):
            cells |= _estimate_cells(figure, getattr(row, figure))
        return shared | _row_names(row) | cells | {"num_problems": row.problems}

    return _lines(_HEADINGS, map(record, board.items))


def of_runs(board: api.Board) -> Iterator[str]:
    shared = _shared_cells(board)

    def record(row: api.BoardRow) -> dict[str, object]:
        cells = {name: getattr(row, name) for name in ("model", "harness", "tasks", "mean_score", *_RUN_COUNTS)}
        cells |= zip(_with_intervals(["pass_rate"]), (row.pass_rate, *(row.interval or ())), strict=False)
        cells |= {f"ending_{ending}": count for ending, count in row.endings.items()}
        return shared | cells | {"owner_ids": " ".join(row.owners), "last_run": row.date}

    return _lines(_RUN_HEADINGS, map(record, board.items))


def of_heat_map(heat_map: api.HeatMap) -> Iterator[str]:
    """Yield a line for each row, with a column for each problem's figure, and one for its number of attempts."""
    board = heat_map.board
    attempt_headings = [f"{problem} attempts" for problem in heat_map.problems]
    shared = _shared_cells(board, [heat_map.summary, *heat_map.notes]) | {"figure": heat_map.figure.heading}

    def record(row: api.LeaderboardRow, cells: Sequence[api.HeatMapCell | None]) -> dict[str, object]:
        values = {problem: cell.value for problem, cell in zip(heat_map.problems, cells, strict=True) if cell}
        attempts = {heading: cell.attempts for heading, cell in zip(attempt_headings, cells, strict=True) if cell}
        return {**shared, **_row_names(row), **values, **attempts}

    names = ("model", "harness", "owners", "id", "figure")
    headings = (*names, *heat_map.problems, *attempt_headings, "date", "warnings", "notes", *_TERMS)
    return _lines(headings, map(record, board.items, heat_map.cells))


def of_comparison(comparison: api.Comparison) -> Iterator[str]:
    """Yield a line for each problem that both rows count."""
    table = tables.of_comparison(comparison)
    shared = _shared_cells(comparison.board, [table.caption, *table.notes])
    shared |= {"figure": comparison.figure.heading, "first_row": table.headings[1], "second_row": table.headings[2]}
    shared |= _estimate_cells("mean_difference", comparison.difference)
    own = ("problem", "first", "second", "first_attempts", "second_attempts", "difference", "contribution")

    def record(gap: api.ProblemGap) -> dict[str, object]:
        figures = gap.first.value, gap.second.value, gap.first.attempts, gap.second.attempts
        return shared | dict(zip(own, (gap.problem, *figures, gap.difference, gap.contribution), strict=True))

    overall = ("figure", "first_row", "second_row", *_with_intervals(["mean_difference"]), "date", "warnings", "notes")
    return _lines((*own, *overall), map(record, comparison.problems))


def rows_to_csv(rows: Iterable[Sequence[object]]) -> str:
    """Return rows of cells as CSV text."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


def escape_formula(text: str | None) -> str:
    """Return untrusted text as a CSV cell, with a leading `'` if a spreadsheet would take it for a formula."""
    if not text:
        return ""
    return f"'{text}" if text[0] in "=+-@\t\r" else text


def _lines(headings: Sequence[str], records: Iterable[dict[str, object]]) -> Iterator[str]:
    yield rows_to_csv([headings])
    for record in records:
        cells = map(record.get, headings)
        yield rows_to_csv([[escape_formula(cell) if isinstance(cell, str) else cell for cell in cells]])


def _shared_cells(board: api.Leaderboard | api.Board, notes: Sequence[str] = ()) -> dict[str, object]:
    """Return the cells that are the same in every line. The notes are by default those of the board's own table."""
    versions = [f"{problem}@{digest[:12]}" for problem, digests in board.versions.items() for digest in digests]
    return {
        "date": board.date,
        "gpu": board.gpu,
        "problem_versions": " ".join(versions),
        "warnings": " ".join(warning.text for warning in board.warnings),
        "notes": " ".join(notes or [board.summary, *explanations.meanings(board.columns), *board.notes]),
    }


def _row_names(row: api.LeaderboardRow) -> dict[str, object]:
    owners = {"owners": ", ".join(row.owners), "owner_ids": " ".join(row.owner_ids)}
    return {name: getattr(row, name) for name in ("model", "harness", "id", *_TERMS)} | owners


def _estimate_cells(name: str, estimate: api.Estimate | None) -> dict[str, object]:
    if not estimate:
        return {}
    return {name: estimate.value} | {f"{name}_{part}": getattr(estimate, part) for part in ("low", "high", "attempts")}
