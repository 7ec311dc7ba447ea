"""Writes tables as Markdown. Submitted names are escaped, so that they stay plain text."""

import re
from collections.abc import Iterable, Sequence

from fjudge.reports.tables import Table
from fjudge.reports.wording import visible


def write(table: Table, versions: dict[str, list[str]]) -> str:
    """Return a table with its caption, warnings and explanations, and then a table of the problem versions."""
    version_rows = [(problem, ", ".join(digest[:12] for digest in digests)) for problem, digests in versions.items()]
    sections = [
        _grid(table.headings, table.rows),
        f"**Table.** {_escape(table.caption)}",
        *_section("Warnings", table.warnings),
        *_section("Notes", table.explanations),
        _grid(("problem", "version"), version_rows),
    ]
    return "\n\n".join(sections) + "\n"


def _section(title: str, items: Sequence[str]) -> list[str]:
    return [f"**{title}**", "\n".join(f"- {_escape(item)}" for item in items)] if items else []


def _grid(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(_escape(str(cell)) for cell in line)} |" for line in lines)


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", visible(text))
