"""Lays a report out as a table of text, which a terminal, Markdown, LaTeX or a chart then shows."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from fjudge import api
from fjudge.reports import explanations, wording

_PROBLEM_COLUMN = api.Column("problem", "problem", "text", "")


class Cell(NamedTuple):
    text: str
    interval: str = ""
    attempts: str = ""  # such as `n=2/10`
    estimate: api.Estimate | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.text, self.interval and f"({self.interval})", self.attempts)))


class Table(NamedTuple):
    caption: str
    columns: Sequence[api.Column]
    rows: Sequence[Sequence[Cell]]
    warnings: Sequence[str]
    notes: Sequence[str]

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    @property
    def explanations(self) -> list[str]:
        """What each column means, and then the notes."""
        return [*explanations.meanings(column for column in self.columns if column.meaning), *self.notes]


def of_board(board: api.Leaderboard | api.Board) -> Table:
    """Return a leaderboard's table, with all of its columns."""
    k = board.k if isinstance(board, api.Leaderboard) else 1
    rows = [[_cell(row, column, k) for column in board.columns] for row in board.items]
    return Table(board.summary, board.columns, rows, [warning.text for warning in board.warnings], board.notes)


def of_figures(board: api.Leaderboard | api.Board) -> Table:
    """Return a narrow table: each row's label, how many problems it covers, and its figures."""
    table = of_board(board)
    kept = [
        index
        for index, column in enumerate(table.columns)
        if column.unit in wording.FIGURE_UNITS or column.field in ("problems", "tasks")
    ]
    rows = zip([row.label for row in board.items], table.rows, strict=True)
    return table._replace(
        columns=[replace(table.columns[0], meaning=""), *(table.columns[index] for index in kept)],
        rows=[[Cell(label), *(cells[index] for index in kept)] for label, cells in rows],
    )


def of_heat_map(heat_map: api.HeatMap) -> Table:
    """Return a row for each problem, and a column for each of the leaderboard's rows."""
    board, unit = heat_map.board, heat_map.figure.unit
    columns = [api.Column("cells", row.label, unit, "") for row in board.items]
    rows = [
        [Cell(problem), *(_problem_cell(cell, unit) for cell in cells)]
        for problem, *cells in zip(heat_map.problems, *heat_map.cells, strict=True)
    ]
    warnings = [warning.text for warning in board.warnings]
    return Table(heat_map.summary, [_PROBLEM_COLUMN, *columns], rows, warnings, heat_map.notes)


def of_comparison(comparison: api.Comparison) -> Table:
    """Return a row for each problem on which two rows differ, with the largest gap first."""
    unit = comparison.figure.unit
    columns = [
        _PROBLEM_COLUMN,
        api.Column("first", comparison.first.label, unit, ""),
        api.Column("second", comparison.second.label, unit, ""),
        api.Column("difference", "difference", unit, ""),
        api.Column("contribution", "contribution", unit, ""),
    ]
    rows = [
        [
            Cell(gap.problem),
            *(_problem_cell(cell, unit) for cell in (gap.first, gap.second)),
            *(Cell(wording.number(value, unit, "+")) for value in (gap.difference, gap.contribution)),
        ]
        for gap in comparison.problems[: comparison.wins + comparison.losses]
    ]
    warnings = [warning.text for warning in comparison.board.warnings]
    notes = [*comparison.notes, comparison.board.summary]
    return Table(comparison.summary, columns, rows, warnings, notes)


def _problem_cell(cell: api.HeatMapCell | None, unit: str) -> Cell:
    return Cell(wording.number(cell.value, unit), attempts=f"n={cell.attempts}") if cell else Cell("-")


def _cell(row: wording.Row, column: api.Column, k: int) -> Cell:
    value = getattr(row, column.field)
    if value is None:
        return Cell("-")
    if column.unit not in wording.FIGURE_UNITS:
        return Cell(_as_text(value) or "-")
    if isinstance(row, api.BoardRow):
        low, high = row.interval if row.interval and column.field == "pass_rate" else (None, None)
        value, attempts = api.Estimate(value, low, high), f"n={row.counted}"
    elif column.field == "elo":
        attempts = f"n={value.attempts}"
    else:
        attempts = f"n={value.attempts}/{row.problems * (k if column.field.endswith('_k') else 1)}"
    return Cell(wording.number(value.value, column.unit), wording.interval(value, column.unit), attempts, value)


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{count} {name.replace('_', ' ')}" for name, count in value.items() if count]
    return ", ".join(value) if isinstance(value, list) else str(value)
