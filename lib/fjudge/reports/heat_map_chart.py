"""Draws a heat map as SVG: a line for each row of the leaderboard, and the problems in panels, one below another."""

import math
from collections.abc import Iterable, Sequence

from fjudge import api
from fjudge.reports.drawing import MARGIN, MUTED_COLOUR, TEXT_COLOUR, Drawing, height_of, text_width, wrap

# One hue from light to dark, which reads the same with any colour vision, and in grey. Each cell has its number too.
_SHADES = ("#f4f8fe", "#dce8fa", "#c2d7f5", "#a4c2ee", "#84aae4", "#6391d8", "#3a6cbd", "#2854a0", "#1a3d7e", "#0f2859")
_FIRST_DARK_SHADE = 6
_MAX_PANEL_COLUMNS = 48
# Sizes, in pixels.
_CELL_WIDTH = 22
_CELL_HEIGHT = 17
_LABEL_SIZE = 11
_MAX_LABEL_WIDTH = 280
_MIN_WIDTH = 720


def draw(heat_map: api.HeatMap) -> str:
    """Return the heat map as an SVG document."""
    return _Chart(heat_map).draw()


class _Chart:
    def __init__(self, heat_map: api.HeatMap) -> None:
        self._map = heat_map
        board = heat_map.board
        self._scale = 100 if heat_map.figure.unit == "rate" else 1
        values = (self._scale * cell.value for cells in heat_map.cells for cell in cells if cell)
        self._top = max(100, 10 * math.ceil(max(values, default=0) / 10))
        self._labels = [wrap(row.label, _MAX_LABEL_WIDTH, _LABEL_SIZE) for row in board.items]
        self._left = MARGIN + _widest(line for label in self._labels for line in label) + 8
        panels = math.ceil(len(heat_map.problems) / _MAX_PANEL_COLUMNS)
        self._columns = math.ceil(len(heat_map.problems) / panels) if panels else 1
        width = max(_MIN_WIDTH, self._left + _CELL_WIDTH * self._columns + MARGIN)
        self._drawing = Drawing(width, heat_map.summary, board.versions)

    def draw(self) -> str:
        self._draw_legend()
        for start in range(0, len(self._map.problems), self._columns):
            panel = slice(start, start + self._columns)
            self._draw_headings(self._map.problems[panel])
            for label, cells in zip(self._labels, self._map.cells, strict=True):
                self._draw_row(label, cells[panel])
            self._drawing.bottom += 16
        return self._drawing.finish([warning.text for warning in self._map.board.warnings], self._map.notes)

    def _draw_legend(self) -> None:
        drawing = self._drawing
        for index, shade in enumerate(_SHADES):
            drawing.add("rect", x=MARGIN + 14 + 20 * index, y=drawing.bottom, width=20, height=12, fill=shade)
        drawing.add("text", "0", x=MARGIN, y=drawing.bottom + 10)
        drawing.add("text", str(self._top), x=MARGIN + 20 + 20 * len(_SHADES), y=drawing.bottom + 10)
        drawing.bottom += 24

    def _draw_headings(self, problems: Sequence[str]) -> None:
        """Write the problems' ids upwards. The caption gives their kind, if they have only one."""
        drawing = self._drawing
        names = problems if len(self._map.board.kinds) > 1 else [problem.partition("/")[2] for problem in problems]
        drawing.bottom += _widest(names) + 4
        for index, name in enumerate(names):
            x = self._left + _CELL_WIDTH * (index + 0.5) + 4
            drawing.add("text", name, transform=f"translate({x:.1f} {drawing.bottom - 4:.1f}) rotate(-90)")

    def _draw_row(self, label: Sequence[str], cells: Sequence[api.HeatMapCell | None]) -> None:
        drawing = self._drawing
        top, height = drawing.bottom, max(_CELL_HEIGHT, height_of(label, _LABEL_SIZE) + 2)
        drawing.add_lines(label, self._left - 8, top + 1, _LABEL_SIZE, text_anchor="end")
        for index, cell in enumerate(cells):
            x = self._left + _CELL_WIDTH * index
            text, colour = "\N{EN DASH}", MUTED_COLOUR
            if cell:
                value = self._scale * cell.value
                shade = max(0, min(len(_SHADES) - 1, int(len(_SHADES) * value / self._top)))
                drawing.add("rect", x=x, y=top, width=_CELL_WIDTH - 1, height=height - 1, fill=_SHADES[shade])
                text = f"{value:z.0f}" if cell.attempts else "\N{BULLET}"
                colour = "white" if shade >= _FIRST_DARK_SHADE else TEXT_COLOUR
            middle = {"x": x + (_CELL_WIDTH - 1) / 2, "y": top + height / 2 + 3, "text_anchor": "middle"}
            drawing.add("text", text, **middle, font_size=9, fill=colour)
        drawing.bottom += height


def _widest(texts: Iterable[str]) -> float:
    return max((text_width(text, _LABEL_SIZE) for text in texts), default=0)
