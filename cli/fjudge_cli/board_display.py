"""Prints leaderboards, heat maps and comparisons."""

import click

from fjudge import api
from fjudge.reports import exports, tables
from fjudge_cli import display


def print_report(report: exports.Report, extension: str | None, as_json: bool) -> None:
    """Print a report as a file of the given extension, as JSON, or else as a table."""
    if extension:
        writers = exports.WRITERS[type(report)]
        if extension not in writers:
            raise click.BadParameter(f"this report comes as {', '.join(writers)}", param_hint="--format")
        display.say(exports.export(report, extension).rstrip())
        board = report if isinstance(report, api.Leaderboard | api.Board) else report.board
        if extension == "csv" and not board.items:  # it has no line to carry the warnings
            for warning in board.warnings:
                display.note(f"warning: {warning.text}")
    elif as_json:
        display.print_json(report)
    elif isinstance(report, api.HeatMap):
        _print_table(tables.of_heat_map(report))
    elif isinstance(report, api.Comparison):
        _print_table(tables.of_comparison(report))
    else:
        _print_table(tables.of_board(report))


def _print_table(table: tables.Table) -> None:
    display.print_table(table.headings, table.rows)
    display.say(f"\n{table.caption}")
    for warning in table.warnings:
        display.say(f"warning: {warning}")
    display.say("")
    for explanation in table.explanations:
        display.say(explanation)
