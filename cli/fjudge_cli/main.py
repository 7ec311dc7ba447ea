"""The entry point of the `fjudge` command.

Commands import heavy libraries only when they run, so that every other command starts quickly.
"""

import os
import sys

import click

from fjudge import __version__
from fjudge.errors import JudgeError
from fjudge.programs.conda import InstallError
from fjudge_cli import display
from fjudge_cli.commands import (
    authoring,
    batches,
    data,
    entries,
    episodes,
    hosting,
    leaderboards,
    operating,
    problems,
    provisioning,
    rejudges,
    rounds,
    runs,
    submissions,
    tokens,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="fjudge")
def fjudge() -> None:
    """Frontier Judge: a self-hosted judge for open-ended AI benchmarks.

    Start a judge with `fjudge up`, then send it a solution with `fjudge submit`. Run `fjudge COMMAND --help` to
    learn about a command.

    Commands that talk to a judge read its address from FJUDGE_URL and your token from FJUDGE_TOKEN. If neither is
    set, they use the judge that `fjudge up` runs in its default data folder, as its operator.
    """


for module in (
    hosting,
    data,
    problems,
    submissions,
    tokens,
    rounds,
    entries,
    runs,
    episodes,
    batches,
    leaderboards,
    rejudges,
    operating,
    provisioning,
):
    for command in module.COMMANDS:
        fjudge.add_command(command)
for command in authoring.PROBLEM_SUBCOMMANDS:
    problems.problems.add_command(command)


def main() -> None:
    """Run the command. Report an expected failure as one line, with no traceback, and exit with status 1."""
    try:
        fjudge(prog_name=os.environ.get("FJUDGE_COMMAND", "fjudge"))
    except* (JudgeError, InstallError, OSError) as failures:
        failure: BaseException = failures
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
        display.note(f"error: {failure}")
        sys.exit(1)
