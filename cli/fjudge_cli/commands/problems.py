"""Commands about problems."""

import collections
import sys
from pathlib import Path

import click

from fjudge.client import Client
from fjudge.errors import ProblemError
from fjudge_cli import display

include_option = click.option(
    "--include",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Another folder to search for a checker's headers, such as testlib.h.",
)


@click.group()
def problems() -> None:
    """Import and read problems."""


@problems.command("import")
@click.argument("path", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", metavar="ID,ID", help="Import these alone, such as algorithmic/43 or 43.")
@include_option
@click.option("--repair", is_flag=True, help="Upload every file again, in place of copies that may be damaged.")
@display.json_option
def import_(path: Path, only: str | None, include: tuple[Path, ...], repair: bool, as_json: bool) -> None:
    """Import a problem folder, a folder of them, or a Frontier-CS checkout. Exits with 1 if any failed."""
    from rich.console import Console
    from rich.progress import track

    from fjudge.kinds.registry import find_problems
    from fjudge_cli.importing import import_all

    folders = dict(find_problems(path))
    if only is not None:
        folders = {found: folders[found] for wanted in only.split(",") for found in _matches(wanted.strip(), folders)}
    with Client() as client:
        imported, console = import_all(client, folders, include, repair), Console(stderr=True)
        lines = list(
            track(imported, "importing", len(folders), console=console, transient=True, disable=not console.is_terminal)
        )
    for line in lines:
        for warning in line.warnings:
            display.note(f"warning: {line.id}: {warning}")
        if line.error:
            display.note(f"error: {line.id}: {line.error}")
        elif not as_json and (line.change != "unchanged" or len(lines) == 1):
            display.say(f"{line.change} {line.id} {(line.version or '')[:12]}")
    counts = collections.Counter(line.change for line in lines)
    if as_json:
        display.print_json(lines)
    elif len(lines) > 1:
        display.say(", ".join(f"{counts[change]} {change}" for change in ("created", "updated", "unchanged", "failed")))
    sys.exit(1 if counts["failed"] else 0)


@problems.command("list")
@display.json_option
def list_(as_json: bool) -> None:
    """List the problems with their limits and status."""
    with Client() as client:
        found = list(client.problems())
    if as_json:
        display.print_json(found)
    else:
        rows = ((p.id, p.version[:12], p.status, p.message or _limits(p.limits)) for p in found)
        display.table(("id", "version", "status", ""), rows)


@problems.command()
@click.argument("problem_id", metavar="PROBLEM")
@display.json_option
def show(problem_id: str, as_json: bool) -> None:
    """Print a problem's statement and limits."""
    with Client() as client:
        problem = client.problem(problem_id)
    if as_json:
        display.print_json(problem)
    else:
        heading = f"{problem.id} ({problem.status}): {_limits(problem.limits)}"
        display.say("\n\n".join(filter(None, [heading, problem.message, problem.detail, problem.statement])))


def _matches(wanted: str, folders: dict[str, Path]) -> list[str]:
    found = [problem_id for problem_id in folders if wanted in (problem_id, problem_id.partition("/")[2])]
    if not found:
        raise ProblemError(f"--only: there is no problem {wanted!r} there")
    return found


def _limits(limits: dict[str, int | bool]) -> str:
    return " ".join(f"{name}={str(value).lower()}" for name, value in limits.items())


COMMANDS = [problems]
