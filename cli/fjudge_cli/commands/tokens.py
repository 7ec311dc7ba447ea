"""Commands about tokens. They need an operator's."""

import click

from fjudge import api
from fjudge.client import Client
from fjudge_cli import display


@click.group()
def tokens() -> None:
    """Create, list and revoke tokens."""


@tokens.command()
@click.argument("name")
@click.option("--operator", is_flag=True, help="An operator sees everything, and imports problems.")
@click.option("--expires-in", metavar="SECONDS", type=click.IntRange(1))
def create(name: str, operator: bool, expires_in: int | None) -> None:
    """Print a new agent token. It cannot be shown again."""
    with Client() as client:
        display.say(client.create_token(api.NewToken(name, "operator" if operator else "agent", expires_in)).token)


@tokens.command("list")
@display.json_option
def list_(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    with Client() as client:
        found = list(client.tokens())
    if as_json:
        display.print_json(found)
    else:
        rows = ((t.id, t.name, t.role, t.expires_at, t.revoked_at) for t in found)
        display.table(("id", "name", "role", "expires", "revoked"), rows)


@tokens.command()
@click.argument("token_id", metavar="ID")
def revoke(token_id: str) -> None:
    """Revoke a token, by the id that `tokens list` shows."""
    with Client() as client:
        display.say(f"revoked {client.revoke_token(token_id).name}")


COMMANDS = [tokens]
