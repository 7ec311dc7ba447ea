"""The forms in which leaderboards, heat maps and comparisons can be exported."""

from collections.abc import Callable, Iterable
from typing import Any

from fjudge import api
from fjudge.reports import bar_chart, heat_map_chart, latex, markdown, spreadsheets, tables

type Report = api.Leaderboard | api.Board | api.HeatMap | api.Comparison

MEDIA_TYPES = {"csv": "text/csv", "md": "text/markdown", "svg": "image/svg+xml", "tex": "application/x-tex"}

_OF_BOARDS: dict[str, Callable[[Any], Iterable[str]]] = {
    "md": lambda board: [markdown.write(tables.of_board(board), board.versions)],
    "svg": lambda board: [bar_chart.draw(tables.of_figures(board), board.versions)],
    "tex": lambda board: [latex.write(tables.of_figures(board))],
}
# For each type of report, by file extension: a function that returns the file's text in pieces.
WRITERS: dict[type, dict[str, Callable[[Any], Iterable[str]]]] = {
    api.Leaderboard: {"csv": spreadsheets.of_leaderboard, **_OF_BOARDS},
    api.Board: {"csv": spreadsheets.of_runs, **_OF_BOARDS},
    api.HeatMap: {"csv": spreadsheets.of_heat_map, "svg": lambda heat_map: [heat_map_chart.draw(heat_map)]},
    api.Comparison: {
        "csv": spreadsheets.of_comparison,
        "md": lambda comparison: [markdown.write(tables.of_comparison(comparison), comparison.board.versions)],
        "tex": lambda comparison: [latex.write(tables.of_comparison(comparison))],
    },
}


def export(report: Report, extension: str) -> str:
    return "".join(WRITERS[type(report)][extension](report))
