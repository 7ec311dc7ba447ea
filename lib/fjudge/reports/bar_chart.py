"""Draws a leaderboard as an SVG bar chart, with each figure's confidence interval and number of attempts."""

import math
from collections.abc import Mapping, Sequence

from fjudge import api
from fjudge.reports import explanations
from fjudge.reports.drawing import GRID_COLOUR, MARGIN, MUTED_COLOUR, TEXT_COLOUR, Drawing, height_of, text_width, wrap
from fjudge.reports.tables import Cell, Table

# The fields that get a bar. The colours differ in lightness, so that they need no colour vision.
_COLOURS = {
    "score_at_1": "#24489e",
    "avg_at_k": "#a9c3f5",
    "score_at_k": "#e08f1a",
    "pass_rate": "#24489e",
    "mean_score": "#e08f1a",
}
# Sizes, in pixels.
_MAX_LABEL_WIDTH = 280
_LABEL_SIZE = 12
_PLOT_WIDTH = 520
_VALUES_WIDTH = 190
_BAR_PITCH = 16
_ROW_GAP = 14


def draw(table: Table, versions: Mapping[str, Sequence[str]]) -> str:
    """Return the chart of a table from `tables.of_figures`, as an SVG document."""
    return _Chart(table, versions).draw()


class _Chart:
    def __init__(self, table: Table, versions: Mapping[str, Sequence[str]]) -> None:
        self._table = table
        self._series = {index: column for index, column in enumerate(table.columns) if column.field in _COLOURS}
        self._labels = [wrap(row[0].text, _MAX_LABEL_WIDTH, _LABEL_SIZE) for row in table.rows]
        widest = max((text_width(line, _LABEL_SIZE) for label in self._labels for line in label), default=0)
        self._left = MARGIN + max(widest, 100) + 12
        ends = [
            end for row in table.rows for index, column in self._series.items() for end in _span(row[index], column)
        ]
        self._axis_min = 20 * math.floor(min(ends, default=0) / 20) if min(ends, default=0) < 0 else 0
        self._axis_max = 20 * math.ceil(max([1, *ends]) / 20)
        self._drawing = Drawing(self._left + _PLOT_WIDTH + _VALUES_WIDTH, table.caption, versions)

    def draw(self) -> str:
        drawing = self._drawing
        for position, column in enumerate(self._series.values()):
            x = self._left + 120 * position
            drawing.add("rect", x=x, y=drawing.bottom, width=12, height=12, fill=_COLOURS[column.field])
            drawing.add("text", column.heading, x=x + 17, y=drawing.bottom + 10)
        drawing.bottom += 28
        bars_height = _BAR_PITCH * len(self._series)
        heights = [max(bars_height, height_of(label, _LABEL_SIZE) + 14) + _ROW_GAP for label in self._labels]
        self._draw_axis(sum(heights))
        for row, label, height in zip(self._table.rows, self._labels, heights, strict=True):
            self._draw_row(row, label)
            drawing.bottom += height
        drawing.bottom += 28
        return drawing.finish(self._table.warnings, [*explanations.meanings(self._series.values()), *self._table.notes])

    def _draw_axis(self, height: float) -> None:
        top = self._drawing.bottom
        for quarter in range(5):
            tick = self._axis_min + (self._axis_max - self._axis_min) * quarter // 4
            self._drawing.add(
                "line", x1=self._x(tick), x2=self._x(tick), y1=top - 6, y2=top + height, stroke=GRID_COLOUR
            )
            self._drawing.add("text", str(tick), x=self._x(tick), y=top + height + 14, text_anchor="middle")

    def _draw_row(self, row: Sequence[Cell], label: Sequence[str]) -> None:
        drawing = self._drawing
        top, right = drawing.bottom, self._left - 12
        drawing.add_lines(label, right, top, _LABEL_SIZE, text_anchor="end")
        coverage = f"{self._table.columns[1].heading}: {row[1].text}"
        drawing.add_lines(
            [coverage], right, top + height_of(label, _LABEL_SIZE), 10, text_anchor="end", fill=MUTED_COLOUR
        )
        for position, (index, column) in enumerate(self._series.items()):
            if not (span := _span(row[index], column)):
                continue
            y = top + _BAR_PITCH * position
            zero, low, value, high = map(self._x, (0, *span))
            drawing.add(
                "rect", x=min(zero, value), y=y, width=abs(value - zero), height=14, fill=_COLOURS[column.field]
            )
            if low < high:
                line = {"x1": low, "x2": high, "y1": y + 7, "y2": y + 7}
                drawing.add("line", **line, stroke="white", stroke_width=3)
                drawing.add("line", **line, stroke=TEXT_COLOUR)
            drawing.add("text", f"{row[index].text}, {row[index].attempts}", x=max(zero, value, high) + 6, y=y + 11)

    def _x(self, score: float) -> float:
        return self._left + _PLOT_WIDTH * (score - self._axis_min) / (self._axis_max - self._axis_min)


def _span(cell: Cell, column: api.Column) -> list[float]:
    """Return a figure between the ends of its interval, with rates in percent. Return nothing if there is no figure."""
    if not (estimate := cell.estimate):
        return []
    scale = 100 if column.unit == "rate" else 1
    return [scale * (estimate.value if end is None else end) for end in (estimate.low, estimate.value, estimate.high)]
