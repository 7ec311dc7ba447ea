"""Writes a table as LaTeX. It compiles with pdfLaTeX and XeLaTeX, whatever the names hold."""

import itertools
import re
from collections.abc import Sequence

from fjudge.reports.tables import Cell, Table
from fjudge.reports.wording import visible

_LINES_IN_A_FLOAT = 52  # a taller table might not fit a page, and becomes a `longtable`
_NAME_CHARACTERS = 16  # about how many fit on a line of a column of names, and of the notes
_NOTE_CHARACTERS = 90
_SPECIALS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # a preceding `\\` would take these as its options
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
}
# \fjchar{CODE}{CHARACTER} prints a character if the engine and the font have it, and otherwise its code point.
_SETUP = r"""\ifdefined\Umathcode
  \protected\def\fjchar#1#2{\iffontchar\font"#1 #2\else[U+#1]\fi}
\else
  \fontencoding{T1}\selectfont
  \protected\def\fjchar#1#2{\ifcsname u8:\detokenize{#2}\endcsname#2\else[U+#1]\fi}
\fi
\def\fjcell#1{\begin{tabular}[t]{@{}r@{}}#1\end{tabular}}
\footnotesize\setlength{\tabcolsep}{3pt}"""


def write(table: Table) -> str:
    """Return a `table*`, or a `longtable` if it might not fit a page. Its first column and its headings may wrap."""
    layout = r"@{}p{0.2\textwidth}" + "r" * (len(table.columns) - 1) + "@{}"
    headings = [rf"\raggedright {_escape(table.headings[0])}", *map(_heading, table.headings[1:])]
    head = [r"\toprule", " & ".join(headings) + r" \\", r"\midrule"]
    body = [_row(row) for row in table.rows]
    remarks = [rf"\textbf{{Warning.}} {_escape(warning)}" for warning in table.warnings]
    remarks.append(" ".join(map(_escape, table.explanations)))
    notes = [r"\par\smallskip\scriptsize\raggedright", *(rf"{remark}\par" for remark in remarks)]
    caption = rf"\caption[]{{{_escape(table.caption)}}}"
    if _height_in_lines(table) <= _LINES_IN_A_FLOAT:
        tabular = [rf"\begin{{tabular}}{{{layout}}}", *head, *body, r"\bottomrule", r"\end{tabular}"]
        lines = [
            r"\begin{table*}[tp]",
            _SETUP,
            r"\centering",
            rf"{caption}\smallskip",
            *tabular,
            *notes,
            r"\end{table*}",
        ]
        packages = "booktabs"
    else:
        start = [rf"\begin{{longtable}}{{{layout}}}", rf"{caption} \\", *head, r"\endfirsthead", *head, r"\endhead"]
        lines = [r"\begingroup", _SETUP, *start, *body, r"\bottomrule", r"\end{longtable}", *notes, r"\endgroup"]
        packages = "booktabs,longtable"
    return "\n".join([rf"% Needs \usepackage{{{packages}}}.", *lines]) + "\n"


def _height_in_lines(table: Table) -> float:
    rows = sum(max(len(row[0].text) / _NAME_CHARACTERS, *(len(_lines(cell)) for cell in row)) for row in table.rows)
    texts = [table.caption, *table.warnings, " ".join(table.explanations)]
    return rows + sum(1 + len(text) // _NOTE_CHARACTERS for text in texts)


def _heading(text: str) -> str:
    if len(text) <= _NAME_CHARACTERS:
        return _escape(text)
    return rf"\parbox[t]{{0.2\textwidth}}{{\raggedleft {_escape(text, _NAME_CHARACTERS)}\strut}}"


def _row(cells: Sequence[Cell]) -> str:
    figures = []
    for cell in cells[1:]:
        value, *details = (re.sub(r"-(?=\d)", "$-$", line.replace("%", r"\%")) for line in _lines(cell))
        small = "".join(rf"\\\scriptsize {line}" for line in details)
        figures.append(rf"\fjcell{{{value}{small}}}" if details else value)
    return (
        " & ".join([rf"\raggedright {_escape(cells[0].text, _NAME_CHARACTERS)}", *figures]) + r" \\ \addlinespace[2pt]"
    )


def _lines(cell: Cell) -> list[str]:
    """Return a figure's lines. Its interval is written narrowly, so that the table fits a paper's page."""
    interval = re.sub(r"^([\d.]+)%? to ([\d.]+)%?$", r"\1\\textendash{}\2", cell.interval)
    return [line for line in (cell.text, interval, cell.attempts) if line]


def _escape(text: str, width: int = _NOTE_CHARACTERS) -> str:
    """Return text as LaTeX that prints it, and that can be broken into lines of about `width` characters."""
    return " ".join(_escape_word(word, width) for word in visible(text).split(" "))


def _escape_word(word: str, width: int) -> str:
    """A word that might not fit a line may break after a separator or, failing that, after any character."""
    parts = re.findall(r"[^/_-]*[/_-]+|[^/_-]+", word) if len(word) > width // 2 else [word]
    return r"\allowbreak{}".join(_escape_part(part, len(part) > width * 2 // 3 or not part.isascii()) for part in parts)


def _escape_part(part: str, breaks_anywhere: bool) -> str:
    pieces: list[str] = []
    for previous, character in itertools.pairwise(f" {part}"):
        if breaks_anywhere and pieces:
            pieces.append(r"\penalty100{}")
        elif character == previous and character in "-,<>":
            pieces.append(r"\kern0pt{}")  # or the two would become a ligature
        unicode = rf"\fjchar{{{ord(character):04X}}}{{{character}}}"
        pieces.append(_SPECIALS.get(character, character) if character.isascii() else unicode)
    return "".join(pieces)
