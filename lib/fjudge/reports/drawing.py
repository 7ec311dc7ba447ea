"""Draws SVG. A viewer chooses the font, so text is laid out for a wide one. It is wrapped, and never cut."""

import html
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from fjudge.reports.wording import visible

TEXT_COLOUR = "#1d2433"
MUTED_COLOUR = "#566074"
GRID_COLOUR = "#d9dee8"
MARGIN = 16
_WARNING_COLOUR = "#8a3b00"
_LINE_SPACING = 1.3
# In ems: at least the widths in DejaVu Sans, the widest of the usual sans-serif fonts.
_WIDTHS = {
    character: width
    for characters, width in (
        ("".join(map(chr, range(32, 127))), 0.85),
        ("abcdeghknopqsuvxyz0123456789_?*$", 0.64),
        ('frt()[]/\\-!"', 0.47),
        ("ijlI .,:;'|", 0.34),
        ("mwMW@%", 1.0),
    )
    for character in characters
}


def text_width(text: str, size: float) -> float:
    return size * sum(_WIDTHS.get(character) or _other_width(character) for character in text)


def _other_width(character: str) -> float:
    return 1.3 if unicodedata.east_asian_width(character) == "W" or not character.isalpha() else 1.1


def wrap(text: str, width: float, size: float) -> list[str]:
    """Split text into lines that fit a width, after a space or a separator if possible. They join to the whole text."""
    lines = [""]
    used = 0.0
    for word in re.findall(r"[^ /_-]*[ /_-]|[^ /_-]+", visible(text)):
        for piece in [word] if text_width(word, size) <= width else word:
            needed = text_width(piece, size)
            if used + needed > width and used:
                lines.append("")
                used = 0
            lines[-1] += piece
            used += needed
    return lines


def height_of(lines: Sequence[str], size: float) -> float:
    return len(lines) * size * _LINE_SPACING


class Drawing:
    """An SVG document that grows downwards."""

    def __init__(self, width: float, caption: str, versions: Mapping[str, Sequence[str]]) -> None:
        self.width = width
        self.bottom: float = MARGIN  # of what has been drawn so far
        self._elements: list[str] = []
        self.add("title", caption)
        self.add("desc", " ".join(f"{problem}@{digest}" for problem in versions for digest in versions[problem]))
        self.add("rect", width="100%", height="100%", fill="white")
        self.paragraphs([caption], 13)
        self.bottom += 8

    def add(self, tag: str, text: str = "", /, **attributes: object) -> None:
        """Append an element. `_` in an attribute's name becomes `-`."""
        self._elements.append(_element(tag, html.escape(visible(text), quote=False), attributes))

    def add_lines(self, lines: Sequence[str], x: float, top: float, size: float, **attributes: object) -> None:
        """Append one text of several lines."""
        spans = (
            _element("tspan", html.escape(line, quote=False), {"x": x, "y": top + size * (1 + _LINE_SPACING * index)})
            for index, line in enumerate(lines)
        )
        self._elements.append(_element("text", "".join(spans), {"font_size": size, **attributes}))

    def paragraphs(self, texts: Iterable[str], size: float, **attributes: object) -> None:
        for text in texts:
            lines = wrap(text, self.width - 2 * MARGIN, size)
            self.add_lines(lines, MARGIN, self.bottom, size, **attributes)
            self.bottom += height_of(lines, size) + 4

    def finish(self, warnings: Iterable[str], notes: Iterable[str]) -> str:
        """Add the warnings and the notes, and return the document."""
        self.paragraphs((f"Warning: {warning}" for warning in warnings), 11, fill=_WARNING_COLOUR)
        self.paragraphs([" ".join(notes)], 10, fill=MUTED_COLOUR)
        width, height = round(self.width), round(self.bottom + MARGIN)
        size = {"viewBox": f"0 0 {width} {height}", "width": width, "height": height}
        style = {"font_family": "sans-serif", "font_size": 11, "fill": TEXT_COLOUR}
        return (
            _element("svg", "\n".join(self._elements), {"xmlns": "http://www.w3.org/2000/svg", **size, **style}) + "\n"
        )


def _element(tag: str, content: str, attributes: Mapping[str, object]) -> str:
    """Return an element's markup. The attributes must hold nothing that a user wrote."""
    pairs = "".join(
        f' {name.replace("_", "-")}="{round(value, 1) if isinstance(value, float) else value}"'
        for name, value in attributes.items()
    )
    return f"<{tag}{pairs}>{content}</{tag}>" if content else f"<{tag}{pairs}/>"
