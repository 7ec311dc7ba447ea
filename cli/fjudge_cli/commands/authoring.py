"""The `problems new` and `problems check` commands, for the authors of problems. They need no servers."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from fjudge.api import Finding
from fjudge.errors import JudgeError
from fjudge_cli import display
from fjudge_cli.commands.options import EXISTING_FOLDER, include_option, json_option
from fjudge_cli.commands.selecting import select_folders
from fjudge_cli.finding_display import format_findings, summarise

# For each kind: the example that a new problem is copied from, and the folder that holds the example's solutions.
_TEMPLATES = {
    "algorithmic": ("example-tour", "solutions"),
    "research": ("example-cache", "solutions"),
    "optimization": ("example-cargo", "solvers"),
    "paper": ("example-scheduler", "patches"),
}


@click.command()
@click.argument("kind", type=click.Choice(list(_TEMPLATES)))
@click.argument("folder", type=click.Path(path_type=Path), default="my-problem")
def new(kind: str, folder: Path) -> None:
    """Create a problem folder from a working example.

    The first argument is the kind of problem. FOLDER must not exist yet, and is `my-problem` by default. Its name
    becomes the problem's name. It gets a copy of an example with sample solutions, for you to edit into your own.
    """
    from fjudge.kinds.folders import check_id
    from fjudge_cli.importing import examples_folder

    if folder.exists():
        raise JudgeError(f"{folder} already exists; name a new folder")
    check_id(f"{kind}/{folder.name}", folder)
    example, solutions = _TEMPLATES[kind]
    examples = examples_folder() / kind
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(examples / "problems" / example, folder, ignore=ignore)
    shutil.copytree(examples / solutions / example, folder / "solutions", ignore=ignore)
    config = folder / "task.toml"
    if config.exists():
        config.write_text(config.read_text().replace(example, folder.name))
    display.say(f"made {folder}; after each change, run `problems check {folder}`")


@click.command()
@click.argument("path", type=EXISTING_FOLDER)
@click.option("--only", metavar="ID,ID", help="Check only these problems, such as 43 or research/llm_sql.")
@click.option(
    "--solutions",
    type=EXISTING_FOLDER,
    help="A folder of sample solutions, as <problem>/<file>. Default: the problem's own folder, or the checkout's.",
)
@click.option(
    "--most",
    "max_solutions",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    help="How many sample solutions to try on each problem. One that declares an expected score is always tried.",
)
@include_option
@click.option("--strict", is_flag=True, help="Exit with status 1 on a warning too.")
@json_option
def check(
    path: Path,
    only: str | None,
    solutions: Path | None,
    max_solutions: int,
    include: tuple[Path, ...],
    strict: bool,
    as_json: bool,
) -> None:
    """Test problems for faults, with no server.

    PATH is a problem folder, a folder of problems, or a Frontier-CS checkout. Each problem is built, then given
    invalid output and sample solutions. The exit status is 1 if any problem is broken, which means that its scores
    should not be published.
    """
    from fjudge_cli.local import LocalJudge
    from fjudge_cli.local_check import check_problem

    folders = select_folders(path, only)
    unchecked = iter(folders.items())  # shared by the concurrent loops below, so each problem is checked once
    findings: dict[str, list[Finding]] = {}
    print_progress = display.note if as_json else display.say

    async def check_remaining(judge: LocalJudge) -> None:
        for problem_id, folder in unchecked:
            findings[problem_id] = await check_problem(judge, problem_id, folder, include, solutions, max_solutions)
            print_progress(format_findings(problem_id, findings[problem_id]))

    async def check_all(judge: LocalJudge) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(judge.slots):
                group.create_task(check_remaining(judge))

    with tempfile.TemporaryDirectory(prefix="fjudge-") as scratch:
        asyncio.run(check_all(LocalJudge(Path(scratch).resolve())))
    _report({problem_id: findings[problem_id] for problem_id in folders}, strict, as_json)


def _report(by_problem: Mapping[str, list[Finding]], strict: bool, as_json: bool) -> None:
    """Print the summary of a check, and exit with its status."""
    if as_json:
        display.print_json([{"id": problem_id, "findings": findings} for problem_id, findings in by_problem.items()])
    else:
        display.say(summarise(by_problem))
    found = [finding for findings in by_problem.values() for finding in findings]
    sys.exit(1 if any(strict or finding.level == "broken" for finding in found) else 0)


PROBLEM_SUBCOMMANDS = [check, new]
