"""Prints the commands' output. Results go to stdout, and everything else goes to stderr.

Control characters are escaped, so that submitted text cannot send commands to the terminal.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import msgspec

# The control characters other than tab and newline, and those that change the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: object) -> str:
    """Return `text` as a string, with each control character replaced by its Python escape."""
    return _CONTROLS.sub(lambda match: ascii(match.group()).strip("'"), str(text).replace("\r\n", "\n"))


def say(text: object) -> None:
    """Print a line of a command's result, on stdout."""
    click.echo(escape_controls(text))


def note(text: object) -> None:
    """Print a line of progress, a warning or an error, on stderr."""
    click.echo(escape_controls(text), err=True)


def print_json(record: object, indent: int = 2) -> None:
    """Print a record as JSON. A negative `indent` prints it on one line."""
    text = msgspec.json.format(msgspec.json.encode(record), indent=indent).decode()
    click.echo(_escape_in_json(text))


def print_json_file(path: Path) -> None:
    """Print a file of JSON, however large."""
    with path.open(encoding="utf-8") as file:
        while text := file.read(1 << 20):
            click.echo(_escape_in_json(text), nl=False)
    click.echo()


def _escape_in_json(text: str) -> str:
    return _CONTROLS.sub(lambda match: f"\\u{ord(match.group()):04x}", text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns, with a dash for None."""
    lines = [list(headings)]
    for row in rows:
        lines.append([escape_controls("-" if cell is None else cell) for cell in row])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_record(record: object, as_json: bool, text: object) -> None:
    """Print `record` as JSON if that was asked for, and otherwise print `text`."""
    if as_json:
        print_json(record)
    else:
        say(text)


def print_records(records: object, as_json: bool, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `records` as JSON if that was asked for, and otherwise print a table of `rows`."""
    if as_json:
        print_json(records)
    else:
        print_table(headings, rows)
