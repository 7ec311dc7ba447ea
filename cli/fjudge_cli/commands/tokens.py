"""Commands about tokens. They need an operator's."""

from collections.abc import Callable

import click
from msgspec.structs import astuple

from fjudge import api
from fjudge.client import Client
from fjudge_cli import display


@click.group()
def tokens() -> None:
    """Create, list, limit and revoke tokens."""


def _quota_options[Command: Callable[..., None]](command: Command) -> Command:
    meanings = {"--per-day": "in a UTC day", "--in-flight": "queued or running at once", "--per-minute": "a minute"}
    for flag, meaning in meanings.items():
        command = click.option(flag, metavar="N", type=click.IntRange(1), help=f"At most N submissions {meaning}.")(
            command
        )
    return command


@tokens.command()
@click.argument("name")
@click.option("--operator", is_flag=True, help="An operator sees everything, and imports problems.")
@click.option("--expires-in", metavar="SECONDS", type=click.IntRange(1))
@click.option("--team", help="The team that it joins, for rounds.")
@_quota_options
@display.json_option
def create(
    name: str, operator: bool, expires_in: int | None, team: str | None, as_json: bool, **limits: int | None
) -> None:
    """Print a new agent token. It cannot be shown again."""
    wanted = api.NewToken(name, "operator" if operator else "agent", expires_in, api.Quota(**limits), team)
    with Client() as client:
        made = client.create_token(wanted)
    display.one(made, as_json, made.token)


@tokens.command()
@click.argument("token_id", metavar="ID")
@_quota_options
@click.option("--json", is_flag=True, expose_value=False, help="It always prints JSON.")
def quota(token_id: str, **limits: int | None) -> None:
    """Replace a token's quota. A limit that is left out is lifted."""
    with Client() as client:
        display.print_json(client.set_quota(token_id, api.Quota(**limits)).quota)


@tokens.command("list")
@display.json_option
def list_(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    with Client() as client:
        _list(list(client.tokens()), as_json)


@tokens.command()
@click.argument("token_id", metavar="ID")
@display.json_option
def revoke(token_id: str, as_json: bool) -> None:
    """Revoke a token, by the id that `tokens list` shows."""
    with Client() as client:
        revoked = client.revoke_token(token_id)
    display.one(revoked, as_json, f"revoked {revoked.name}")


def _list(found: list[api.Token], as_json: bool) -> None:
    headings = ("id", "name", "role", "team", "per minute", "in flight", "per day", "expires", "revoked")
    rows = ((t.id, t.name, t.role, t.team, *astuple(t.quota), t.expires_at, t.revoked_at) for t in found)
    display.listing(found, as_json, headings, rows)


COMMANDS = [tokens]
