"""Commands for running a competition: its rounds, teams and standings."""

import datetime
from typing import Any, get_args

import click
from msgspec.structs import asdict

from fjudge import api
from fjudge.client import Client
from fjudge_cli import display
from fjudge_cli.commands.problems import choose

_NONE = "none"
_TRACKS = click.Choice([track.replace("_", "-") for track in get_args(api.Track)])


def _track(written: str) -> api.Track:
    return "main" if written == "main" else "self_hosted"


def _moment(text: str) -> datetime.datetime:
    try:
        moment = datetime.datetime.now(datetime.UTC) if text == "now" else datetime.datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise click.UsageError(f"{text!r} is neither `now` nor a time with its zone, such as 2027-01-04T00:00Z")
    return moment


@click.group()
def rounds() -> None:
    """Plan rounds of optimization problems, and read their standings."""


@rounds.command("set")
@click.argument("name")
@click.option("--problems", metavar="ID,ID", help="All of its problems. They are hidden until it opens.")
@click.option("--opens", metavar="TIME", help="`now`, or a time with its zone, such as 2027-01-04T00:00Z.")
@click.option("--closes", metavar="TIME", help="The same, or `none`.")
@click.option("--daily-quota", metavar="N", help="Entries for a team in a UTC day, or `none`. At first 4.")
@click.option("--window", metavar="SECONDS", type=click.IntRange(1), help="For a Self-hosted entry. At first 6 hours.")
@display.json_option
def set_round(
    name: str,
    problems: str | None,
    opens: str | None,
    closes: str | None,
    daily_quota: str | None,
    window: int | None,
    as_json: bool,
) -> None:
    """Make a round, or change those parts of one that are given."""
    with Client() as client:
        old = next((asdict(each) for each in client.rounds() if each.name == name), {})
        plan: dict[str, Any] = {key: old[key] for key in api.RoundPlan.__struct_fields__ if old}
        if problems is not None:
            plan["problems"] = choose(problems, [each.id for each in client.problems() if each.kind == "optimization"])
        if opens is not None:
            plan["opens_at"] = _moment(opens)
        if closes is not None:
            plan["closes_at"] = None if closes == _NONE else _moment(closes)
        if daily_quota is not None:
            plan["daily_quota"] = None if daily_quota == _NONE else click.IntRange(1)(daily_quota)
        if window is not None:
            plan["self_hosted_window_s"] = window
        if not {"problems", "opens_at"} <= plan.keys():
            raise click.UsageError("a new round needs --problems and --opens")
        _show([client.set_round(name, api.RoundPlan(**plan))], as_json)


@rounds.command("list")
@display.json_option
def list_rounds(as_json: bool) -> None:
    """List the rounds, with the entries that your team has left today."""
    with Client() as client:
        _show(list(client.rounds()), as_json)


@rounds.command()
@click.argument("name")
@click.option("--track", type=_TRACKS, default="main", show_default=True)
@display.json_option
def standings(name: str, track: str, as_json: bool) -> None:
    """Print a track's leaderboard: each team's best entry."""
    with Client() as client:
        found = list(client.standings(name, _track(track)))
    slugs = [problem.partition("/")[2] for problem in found[0].scores] if found else []
    rows = ((s.rank, s.team, *(f"{n:.4f}" for n in (s.score, *s.scores.values())), s.problem_faults) for s in found)
    display.listing(found, as_json, ("rank", "team", "score", *slugs, "checker faults"), rows)


@click.group()
def teams() -> None:
    """Make and list teams. A token that is in none is its own, on the Main track."""


@teams.command("set")
@click.argument("name")
@click.option("--track", type=_TRACKS, help="At first main.")
@click.option("--token", "token_ids", metavar="ID", multiple=True, help="A token that joins it.")
def set_team(name: str, track: str | None, token_ids: tuple[str, ...]) -> None:
    """Make a team, or change one. `tokens create NAME --team TEAM` gives it a new member."""
    with Client() as client:
        chosen = _track(track or next((team.track for team in client.teams() if team.name == name), "main"))
        team = client.set_team(name, api.TeamPlan(chosen, list(token_ids)))
    display.say(f"{team.name} is on the {team.track} track")


@teams.command("list")
@display.json_option
def list_teams(as_json: bool) -> None:
    """List the teams."""
    with Client() as client:
        found = list(client.teams())
    display.listing(found, as_json, ("name", "track"), ((team.name, team.track) for team in found))


def _show(found: list[api.Round], as_json: bool) -> None:
    rows = ((r.name, r.status, len(r.problems), r.opens_at, r.closes_at, r.entries_left_today) for r in found)
    display.listing(found, as_json, ("name", "status", "problems", "opens", "closes", "entries left today"), rows)


COMMANDS = [rounds, teams]
