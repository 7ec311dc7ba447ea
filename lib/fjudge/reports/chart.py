"""Draws a leaderboard as an SVG bar chart, with each score's confidence interval."""

import collections
import math
import textwrap
from typing import NamedTuple
from xml.etree import ElementTree

from fjudge import api
from fjudge.records import digest_of
from fjudge.reports import gpus

# The footnote for a leaderboard on which some row has not attempted some problem, by convention.
ABSENCE_NOTES = {
    "by_model": "An absent problem counts 0 in every figure, unless no row has a score on it.",
    "avg_scores": "An absent problem is left out of the figures, and counts 0 in the rows' order.",
}


class _Series(NamedTuple):
    """One of the figures that are drawn as a bar in every row."""

    field: str  # in `api.LeaderboardRow`
    label: str
    colour: str


_SERIES = (
    _Series("score_at_1", "score@1", "#2f5fd0"),
    _Series("avg_at_5", "avg@5", "#7fa3ee"),
    _Series("score_at_5", "score@5", "#e39a2d"),
)
_TEXT_COLOUR = "#1d2433"
_GRID_COLOUR = "#d9dee8"
# Positions and sizes, in pixels.
_PLOT_LEFT = 250
_PLOT_TOP = 44
_PLOT_WIDTH = 560
_BAR_HEIGHT = 14
_ROW_HEIGHT = 60
_LINE_HEIGHT = 16
_FOOTNOTE_CHARACTERS = 90  # in a line


def draw(board: api.Leaderboard) -> str:
    """Return the chart as an SVG document."""
    return _Chart(board).draw()


class _Chart:
    def __init__(self, board: api.Leaderboard) -> None:
        self._board = board
        self._plot_bottom = _PLOT_TOP + _ROW_HEIGHT * len(board.items)
        estimates = [getattr(row, series.field) for row in board.items for series in _SERIES]
        highest = max([1, *(estimate.high or estimate.value for estimate in estimates if estimate)])
        self._axis_max = 20 * math.ceil(highest / 20)
        gpu_remarks = " ".join(gpus.remarks(board.gpu, board.gpus_left_out, board.models_left_out))
        self._gpu_lines = textwrap.wrap(gpu_remarks, _FOOTNOTE_CHARACTERS, max_lines=6)
        width = _PLOT_LEFT + _PLOT_WIDTH + 60
        attributes = {
            "viewBox": f"0 0 {width} {self._plot_bottom + 72 + _LINE_HEIGHT * len(self._gpu_lines)}",
            "font-family": "sans-serif",
            "font-size": "12",
            "fill": _TEXT_COLOUR,
        }
        self._svg = ElementTree.Element("svg", attributes, xmlns="http://www.w3.org/2000/svg", width=str(width))

    def draw(self) -> str:
        all_versions = self._board.versions.items()
        self._add(
            "desc", " ".join(f"{problem}@{version}" for problem, versions in all_versions for version in versions)
        )
        self._add("rect", width="100%", height="100%", fill="white")
        self._draw_axis()
        for index, series in enumerate(_SERIES):
            self._draw_series(index, series)
        self._draw_row_labels()
        self._draw_footnotes()
        return ElementTree.tostring(self._svg, encoding="unicode") + "\n"

    def _draw_axis(self) -> None:
        for quarter in range(5):
            tick = self._axis_max * quarter // 4
            x = self._x(tick)
            self._add("line", x1=x, x2=x, y1=_PLOT_TOP - 8, y2=self._plot_bottom, stroke=_GRID_COLOUR)
            self._add("text", str(tick), x=x, y=self._plot_bottom + 16, text_anchor="middle")

    def _draw_series(self, index: int, series: _Series) -> None:
        """Draw a series' entry in the legend, and its bar in every row."""
        legend_x = _PLOT_LEFT + 100 * index
        self._add("rect", x=legend_x, y=12, width=12, height=12, fill=series.colour)
        self._add("text", series.label, x=legend_x + 17, y=22)
        for row_index, row in enumerate(self._board.items):
            estimate = getattr(row, series.field)
            if not estimate:
                continue
            y = _PLOT_TOP + _ROW_HEIGHT * row_index + (_BAR_HEIGHT + 2) * index
            width = round(self._x(estimate.value) - _PLOT_LEFT, 1)
            self._add("rect", x=_PLOT_LEFT, y=y, width=width, height=_BAR_HEIGHT, rx=2, fill=series.colour)
            if estimate.low is not None:
                low_x, high_x = self._x(estimate.low), self._x(estimate.high)
                self._add("line", x1=low_x, x2=high_x, y1=y + 7, y2=y + 7, stroke=_TEXT_COLOUR)
            self._add("text", f"{estimate.value:.1f}", x=self._x(estimate.high or estimate.value) + 6, y=y + 11)

    def _draw_row_labels(self) -> None:
        """Label each row. Its owners are shown only if another row has the same model and harness."""
        rows_per_name = collections.Counter((row.model, row.harness) for row in self._board.items)
        right_aligned = {"x": _PLOT_LEFT - 12, "text_anchor": "end"}
        for row_index, row in enumerate(self._board.items):
            top = _PLOT_TOP + _ROW_HEIGHT * row_index
            self._add("text", row.model[:30], y=top + 20, font_weight="bold", **right_aligned)
            counts = f"{row.problems} problems, {row.errors} errors, {row.problem_faults} faults"
            subtitle = f"{row.harness[:12]}, {counts}" if row.harness else counts
            self._add("text", subtitle, y=top + 36, font_size=10, **right_aligned)
            if rows_per_name[row.model, row.harness] > 1:
                self._add("text", f"by {', '.join(row.owners)}"[:40], y=top + 48, font_size=10, **right_aligned)

    def _draw_footnotes(self) -> None:
        board = self._board
        problems = f"{len(board.versions)} problems (versions {digest_of(board.versions)[:12]})"
        summary = f"{board.date}; {problems}; {board.convention} convention; 95% intervals"
        if board.isolation == "in_process":
            summary += "; run in process"
        lines = [summary, *self._gpu_lines]
        if any(row.absent for row in board.items):
            lines.append(ABSENCE_NOTES[board.convention])
        for index, line in enumerate(lines):
            self._add("text", line, x=_PLOT_LEFT, y=self._plot_bottom + 42 + _LINE_HEIGHT * index)

    def _x(self, score: float) -> float:
        """Return the horizontal position of a score."""
        return round(_PLOT_LEFT + _PLOT_WIDTH * score / self._axis_max, 1)

    def _add(self, tag: str, text: str | None = None, /, **attributes: object) -> None:
        """Append an element. `_` in an attribute's name becomes `-`, and unprintable characters are dropped."""
        svg_attributes = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        element = ElementTree.SubElement(self._svg, tag, svg_attributes)
        if text:
            element.text = "".join(filter(str.isprintable, text))
