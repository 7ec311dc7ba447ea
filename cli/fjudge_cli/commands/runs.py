"""Commands for runs. A run is an agent's whole work on one paper task."""

from typing import Any, BinaryIO, Literal

import click

from fjudge.client import Client
from fjudge_cli import display
from fjudge_cli.commands.options import all_problems_option, format_option, gpu_option, json_option, merge_option
from fjudge_cli.result_display import report_result
from fjudge_cli.run_display import format_run_result, print_run

_WAIT_TIMEOUT_S = 24 * 3600

_run_argument = click.argument("run_id", metavar="RUN")
_run_option = click.option(
    "--run", "run_id", default="current", help="The run's id. Not needed if FJUDGE_TOKEN is the run's own token."
)
_patch_argument = click.argument("patch", type=click.File("rb"))


@click.group()
def runs() -> None:
    """Run agents on paper tasks.

    A run is an agent's whole work on one paper task, and each patch that the agent sends is a version of it. A harness
    uses `start`, `end` and `cancel`. The agent uses `train`, `store` and `final`, with the run's token in FJUDGE_TOKEN.
    """


@runs.command()
@click.argument("problem")
@click.option("--model", required=True, help="The name of the agent's model, for the leaderboard.")
@click.option("--harness", required=True, help="The name of the agent's harness, for the leaderboard.")
@json_option
def start(problem: str, model: str, harness: str, as_json: bool) -> None:
    """Start a run, and print its token.

    PROBLEM is a paper task's id, such as paper/example-scheduler. Give the token to the agent as FJUDGE_TOKEN. It
    cannot be shown again.
    """
    with Client() as client:
        run = client.start_run(problem, model=model, harness=harness)
    if as_json:
        display.print_json(run)
    else:
        display.note(f"started {run.id}, with {run.train_calls_left} train calls, until {run.deadline:%F %T %Z}")
        display.say(run.token)


@runs.command()
@_patch_argument
@_run_option
@json_option
def train(patch: BinaryIO, run_id: str, as_json: bool) -> None:
    """Score a patch on the development workloads.

    PATCH is a file that holds a patch to the task's code. Scoring it uses one of the run's limited train calls. The
    exit status is 1 if it got no score.
    """
    with Client() as client:
        number = client.add_version(patch.read(), run_id=run_id).number
        run = client.run(run_id, wait_s=_WAIT_TIMEOUT_S)
    display.note(f"version {number}; {run.train_calls_left} train calls left")
    result = run.versions[number - 1].development
    assert result
    report_result(result, as_json)


@runs.command()
@_patch_argument
@_run_option
def store(patch: BinaryIO, run_id: str) -> None:
    """Save a patch as the run's fallback.

    PATCH is a file that holds a patch to the task's code. It becomes the final version if the run ends without `runs
    final`.
    """
    _add_version(patch, "store", run_id)


@runs.command()
@_patch_argument
@_run_option
def final(patch: BinaryIO, run_id: str) -> None:
    """Submit the final patch, and end the run.

    PATCH is a file that holds a patch to the task's code. It is scored once, on the hidden workloads.
    """
    _add_version(patch, "final", run_id)


@runs.command()
@_run_argument
@click.option(
    "--reason",
    help="Why the harness ended the run, such as a provider's refusal. Leave it out if the agent exited by itself.",
)
def end(run_id: str, reason: str | None) -> None:
    """End a run, as its harness.

    RUN is an id from `runs start` or `runs list`. The run's stored version, if it has one, becomes its final version.
    """
    with Client() as client:
        display.say(client.end_run(run_id, reason).ending)


@runs.command()
@_run_argument
def cancel(run_id: str) -> None:
    """End a run with no final version.

    RUN is an id from `runs start` or `runs list`. The run counts as failed, unless an operator cancels it.
    """
    with Client() as client:
        display.say(client.cancel_run(run_id).ending)


@runs.command()
@click.argument("run_id", metavar="[RUN]", default="current")
@click.option(
    "--score-others",
    is_flag=True,
    help="First score an ended run's other versions on the hidden workloads, unofficially.",
)
@click.option("--checks", is_flag=True, help="Also print each version's checks, with a row for each workload.")
@click.option("--wait", is_flag=True, help="Wait for the run's results before printing.")
@json_option
def show(run_id: str, score_others: bool, checks: bool, wait: bool, as_json: bool) -> None:
    """Print a run's versions and their scores.

    RUN is an id from `runs start` or `runs list`. Leave it out if FJUDGE_TOKEN is the run's own token. An operator also
    sees the final version's result with its checks, and after --score-others, what each version would have scored if it
    had been named final.
    """
    with Client() as client:
        if score_others:
            client.score_other_versions(run_id)
        run = client.run(run_id, wait_s=_WAIT_TIMEOUT_S if wait or score_others else 0)
    if as_json:
        display.print_json(run)
    else:
        print_run(run, with_checks=checks)


@runs.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the runs, newest first."""
    with Client() as client:
        all_runs = list(client.runs())
    rows = (
        (run.id, run.problem, run.model, run.harness, run.ending or "open", format_run_result(run)) for run in all_runs
    )
    display.print_records(all_runs, as_json, ("id", "problem", "model", "harness", "ending", "result"), rows)


@runs.command()
@click.option("--problem", help="Count only this task.")
@click.option(
    "--tasks", metavar="ID,...", default="", help="The tasks to average over. Default: every task that any row has run."
)
@click.option("--owner", metavar="TOKEN_ID", help="Count only the runs that this token started.")
@merge_option
@gpu_option
@all_problems_option
@format_option
@json_option
def board(problem: str | None, extension: str | None, as_json: bool, **filters: Any) -> None:
    """Print the leaderboard of paper tasks.

    A row is one model in one harness, from one owner: the token that started the runs. Its pass rate is computed for
    each task and then averaged. This needs an operator's token.
    """
    from fjudge_cli.board_display import print_report

    with Client() as client:
        print_report(client.run_board(problem, **filters), extension, as_json)


def _add_version(patch: BinaryIO, purpose: Literal["store", "final"], run_id: str) -> None:
    with Client() as client:
        number = client.add_version(patch.read(), purpose, run_id=run_id).number
    display.say(f"version {number} is {'stored' if purpose == 'store' else 'final'}")


COMMANDS = [runs]
