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
def create(name: str, operator: bool, expires_in: int | None, team: str | None, **limits: int | None) -> None:
    """Print a new agent token. It cannot be shown again."""
    wanted = api.NewToken(name, "operator" if operator else "agent", expires_in, api.Quota(**limits), team)
    with Client() as client:
        display.say(client.create_token(wanted).token)


@tokens.command()
@click.argument("token_id", metavar="ID")
@_quota_options
def quota(token_id: str, **limits: int | None) -> None:
    """Replace a token's quota. A limit that is left out is lifted."""
    with Client() as client:
        display.print_json(client.set_quota(token_id, api.Quota(**limits)).quota)


@tokens.command("list")
@display.json_option
def list_(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    with Client() as client:
        found = list(client.tokens())
    if as_json:
        display.print_json(found)
    else:
        rows = ((t.id, t.name, t.role, t.team, *astuple(t.quota), t.expires_at, t.revoked_at) for t in found)
        display.table(("id", "name", "role", "team", "per minute", "in flight", "per day", "expires", "revoked"), rows)


@tokens.command()
@click.argument("token_id", metavar="ID")
def revoke(token_id: str) -> None:
    """Revoke a token, by the id that `tokens list` shows."""
    with Client() as client:
        display.say(f"revoked {client.revoke_token(token_id).name}")


COMMANDS = [tokens]
