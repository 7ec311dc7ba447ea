"""Commands that judge earlier submissions again."""

import time

import click

from fjudge import api
from fjudge.client import Client
from fjudge_cli import display

_id_argument = click.argument("rejudge_id", metavar="ID")


@click.group()
def rejudge() -> None:
    """Judge submissions again, see which scores would change, then apply or discard."""


@rejudge.command()
@click.option("--problem", help="One problem, or the start of ids.")
@click.option("--version", help="Those that were judged on this problem version, or the start of its digest.")
@click.option("--verdict", help="Those with this verdict, or `error`.")
@click.option("--no-wait", is_flag=True)
@display.json_option
def start(problem: str | None, version: str | None, verdict: str | None, no_wait: bool, as_json: bool) -> None:
    """Judge them on their problems' current versions. No official result changes yet."""
    with Client() as client:
        made = client.start_rejudge(api.NewRejudge(problem=problem, version=version, verdict=verdict))
        display.note(f"{made.id}: judging {made.submissions} submissions")
        while not no_wait and made.state == "judging":
            time.sleep(1)
            made = client.rejudge(made.id)
        _show(client, made, as_json)


@rejudge.command()
@_id_argument
@display.json_option
def show(rejudge_id: str, as_json: bool) -> None:
    """Print the results that differ."""
    with Client() as client:
        _show(client, client.rejudge(rejudge_id), as_json)


@rejudge.command()
@_id_argument
@display.json_option
def apply(rejudge_id: str, as_json: bool) -> None:
    """Make its scores official. The old results stay in each submission's history."""
    with Client() as client:
        _list([client.apply_rejudge(rejudge_id)], as_json)


@rejudge.command()
@_id_argument
@display.json_option
def discard(rejudge_id: str, as_json: bool) -> None:
    """Stop it, and change nothing."""
    with Client() as client:
        _list([client.discard_rejudge(rejudge_id)], as_json)


@rejudge.command("list")
@display.json_option
def list_(as_json: bool) -> None:
    """List the rejudges, newest first."""
    with Client() as client:
        _list(list(client.rejudges()), as_json)


def _list(found: list[api.Rejudge], as_json: bool) -> None:
    rows = ((r.id, r.state, r.submissions, r.judging, r.changed, r.unscored) for r in found)
    display.listing(found, as_json, ("id", "state", "submissions", "judging", "changed", "unscored"), rows)


def _show(client: Client, made: api.Rejudge, as_json: bool) -> None:
    changes = list(client.rejudge_changes(made.id))
    if as_json:
        return display.print_json({"rejudge": made, "changes": changes})
    if changes:
        rows = ((c.submission, c.problem, c.model, _brief(c.before), _brief(c.after)) for c in changes)
        display.table(("submission", "problem", "model", "before", "after"), rows)
    _list([made], as_json=False)
    return display.say(f"next: `rejudge apply {made.id}`, or `rejudge discard`") if made.state == "ready" else None


def _brief(result: api.Judgement) -> str:
    if result.score is None:
        return result.state
    unbounded = f" ({result.score_unbounded:.10g})" if result.score_unbounded != result.score else ""
    return f"{result.score:.10g}{unbounded} {result.verdict}"


COMMANDS = [rejudge]
