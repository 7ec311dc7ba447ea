"""Exports a leaderboard as CSV, Markdown or a chart. Submitted names are escaped, so that they stay plain text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from fjudge import api
from fjudge.reports import chart, gpus
from fjudge.reports.leaderboard import MAX_RATED_ROWS


class _Figure(NamedTuple):
    """A column that holds an estimate."""

    field: str  # in `api.LeaderboardRow`
    heading: str
    format_spec: str


_FIGURES = (
    _Figure("score_at_1", "score@1", ".2f"),
    _Figure("avg_at_5", "avg@5", ".2f"),
    _Figure("score_at_5", "score@5", ".2f"),
    _Figure("pass_at_1", "pass@1", ".1%"),
    _Figure("pass_at_5", "pass@5", ".1%"),
    _Figure("elo", "Elo", ".0f"),
)
# The columns that hold counts. The CSV has the second group at the end of each line, and the table has them together.
_COUNTS = ("attempts", "zeros", "not_generated", "problem_faults", "errors", "judging")
_TRAILING_COUNTS = ("cancelled", "absent")
HEADINGS = (
    "model",
    "harness",
    "owner",
    "problems",
    *(figure.heading for figure in _FIGURES),
    *(name.replace("_", " ") for name in (*_COUNTS, *_TRAILING_COUNTS)),
)
_CSV_HEADINGS = (
    "model",
    "harness",
    "num_problems",
    *(figure.field + suffix for figure in _FIGURES for suffix in ("", "_low", "_high")),
    *_COUNTS,
    "date",
    "convention",
    "problem_versions",
    "owners",
    "owner_ids",
    *_TRAILING_COUNTS,
    "isolation",
    "gpu",
    "on_other_gpus",
    "gpus_left_out",
)


def row_cells(row: api.LeaderboardRow) -> list[str]:
    """Return a row formatted for people to read, with one cell for each of `HEADINGS`."""
    figures = [_format_estimate(getattr(row, figure.field), figure.format_spec) for figure in _FIGURES]
    counts = [str(getattr(row, name)) for name in (*_COUNTS, *_TRAILING_COUNTS)]
    return [row.model, row.harness or "-", ", ".join(row.owners) or "-", str(row.problems), *figures, *counts]


def _format_estimate(estimate: api.Estimate | None, format_spec: str) -> str:
    if estimate is None:
        return "-"
    if estimate.low is None:
        return f"{estimate.value:{format_spec}}"
    return f"{estimate.value:{format_spec}} ({estimate.low:{format_spec}} to {estimate.high:{format_spec}})"


def remarks(board: api.Leaderboard) -> list[str]:
    """Return the sentences to print under a table: its date and convention, and any caveats."""
    sentences = [
        f"As of {board.date}, on {len(board.versions)} problems, by the {board.convention} convention; 95% intervals."
    ]
    if board.isolation == "in_process":
        sentences.append("These attempts ran in their evaluators' processes, and could have forged their scores.")
    if board.in_process_left_out:
        sentences.append(f"{board.in_process_left_out} attempts ran in process, and have a leaderboard of their own.")
    sentences += gpus.remarks(board.gpu, board.gpus_left_out, board.models_left_out)
    if split_rows := [f"{row.on_other_gpus} of {row.model}" for row in board.items if row.on_other_gpus]:
        sentences.append(f"Attempts on other GPUs, which no figure counts: {', '.join(split_rows)}.")
    if mixed_problems := [problem for problem, versions in board.versions.items() if len(versions) > 1]:
        sentences.append(f"Judged on more than one version: {', '.join(mixed_problems)}.")
    if len({row.problems for row in board.items}) > 1:
        sentences.append("The rows cover different numbers of problems.")
    if any(row.absent for row in board.items):
        sentences.append(chart.ABSENCE_NOTES[board.convention])
    if len(board.items) > MAX_RATED_ROWS and not any(row.elo for row in board.items):
        sentences.append(f"A board of more than {MAX_RATED_ROWS} rows has no Elo; narrow it with a filter.")
    return sentences


def as_csv(board: api.Leaderboard) -> str:
    return "".join(csv_lines(board))


def csv_lines(board: api.Leaderboard) -> Iterator[str]:
    """Yield the CSV one line at a time. Every line lists all problem versions, so the whole file can be large."""
    all_versions = board.versions.items()
    versions_cell = " ".join(f"{problem}@{version[:12]}" for problem, versions in all_versions for version in versions)
    other_gpus_cell = escape_formula(", ".join(board.gpus_left_out))
    yield rows_to_csv([_CSV_HEADINGS])
    for row in board.items:
        line: list[object] = [escape_formula(row.model), escape_formula(row.harness), row.problems]
        for figure in _FIGURES:
            estimate = getattr(row, figure.field)
            line += [estimate.value, estimate.low, estimate.high] if estimate else [None, None, None]
        line += [getattr(row, name) for name in _COUNTS]
        line += [
            board.date,
            board.convention,
            versions_cell,
            escape_formula(", ".join(row.owners)),
            " ".join(row.owner_ids),
        ]
        line += [getattr(row, name) for name in _TRAILING_COUNTS]
        line += [board.isolation, escape_formula(board.gpu), row.on_other_gpus, other_gpus_cell]
        yield rows_to_csv([line])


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


def as_markdown(board: api.Leaderboard) -> str:
    """Return the table of results, its remarks, and a table of the problem versions."""
    version_rows = [
        (problem, ", ".join(version[:12] for version in versions)) for problem, versions in board.versions.items()
    ]
    sections = [
        _markdown_table(HEADINGS, map(row_cells, board.items)),
        _escape_markdown(" ".join(remarks(board))),
        _markdown_table(("problem", "version"), version_rows),
    ]
    return "\n\n".join(sections) + "\n"


def _markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    escaped_rows = [[_escape_markdown(cell) for cell in row] for row in rows]
    lines = [headings, ["---"] * len(headings), *escaped_rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)


# Each format's export function and media type, by its file extension.
FORMATS: dict[str, tuple[Callable[[api.Leaderboard], str], str]] = {
    "csv": (as_csv, "text/csv"),
    "md": (as_markdown, "text/markdown"),
    "svg": (chart.draw, "image/svg+xml"),
}
