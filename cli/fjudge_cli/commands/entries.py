"""Commands with which a team enters a round."""

import io
import itertools
import sys
import zipfile
from pathlib import Path
from typing import BinaryIO

import click

from fjudge import api
from fjudge.client import Client
from fjudge_cli import display

_LEFT_OUT = {"__pycache__", ".git", ".venv"}
_PATIENCE_S = 24 * 3600

_round_option = click.option("--round", "round_name", help="Default: the open round that opened last.")
_no_wait_option = click.option("--no-wait", is_flag=True, help="Do not wait for the score.")
_entry_argument = click.argument("entry_id", metavar="ENTRY")


@click.group()
def entries() -> None:
    """Enter a round: `submit` on the Main track; `start`, `fetch`, `upload` and `finish` on the Self-hosted one."""


@entries.command()
@click.argument("solvers", type=click.Path(exists=True, path_type=Path))
@_round_option
@click.option("--package", "packages", metavar="REQUIREMENT", multiple=True, help="One more package, as a wheel.")
@click.option("--allow-missing", is_flag=True, help="Enter even if some problems have no solver. They score 0.")
@_no_wait_option
@display.json_option
def submit(
    solvers: Path, round_name: str | None, packages: tuple[str, ...], allow_missing: bool, no_wait: bool, as_json: bool
) -> None:
    """Submit a folder or an archive with SLUG/solve.py for each problem. Exits with 1 if it got no score."""
    archive = _zipped(solvers) if solvers.is_dir() else solvers.read_bytes()
    wanted = api.NewEntry(round=round_name, archive=archive, packages=list(packages), allow_missing=allow_missing)
    with Client() as client:
        _follow(client, client.enter(wanted), no_wait, as_json)


@entries.command()
@_round_option
@display.json_option
def start(round_name: str | None, as_json: bool) -> None:
    """Open a Self-hosted entry, and list its instances. No clock runs yet."""
    with Client() as client:
        _show(client.enter(api.NewEntry(round=round_name)), as_json)


@entries.command()
@_entry_argument
@click.argument("instance")
def fetch(entry_id: str, instance: str) -> None:
    """Print an instance. The first time starts its clock."""
    with Client() as client:
        sys.stdout.buffer.write(client.download_instance(entry_id, instance))


@entries.command()
@_entry_argument
@click.argument("instance")
@click.argument("file", type=click.File("rb"))
def upload(entry_id: str, instance: str, file: BinaryIO) -> None:
    """Give an instance's solution. The first is final."""
    with Client() as client:
        display.say(f"uploaded; the entry is {client.upload_solution(entry_id, instance, file.read()).state}")


@entries.command()
@_entry_argument
@_no_wait_option
@display.json_option
def finish(entry_id: str, no_wait: bool, as_json: bool) -> None:
    """Close a Self-hosted entry, and print its score."""
    with Client() as client:
        _follow(client, client.finish_entry(entry_id), no_wait, as_json)


@entries.command()
@_entry_argument
@display.json_option
def show(entry_id: str, as_json: bool) -> None:
    """Print an entry."""
    with Client() as client:
        _show(client.entry(entry_id), as_json)


@entries.command("list")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@display.json_option
def list_(limit: int, as_json: bool) -> None:
    """List your team's entries, newest first."""
    with Client() as client:
        found = list(itertools.islice(client.entries(), limit))
    rows = ((e.id, f"{e.created_at.astimezone():%F %T}", e.team, e.round, e.track, e.state, e.score) for e in found)
    display.listing(found, as_json, ("id", "created", "team", "round", "track", "state", "score"), rows)


def _zipped(folder: Path) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not _LEFT_OUT & set(path.relative_to(folder).parts):
                archive.write(path, path.relative_to(folder))
    return content.getvalue()


def _follow(client: Client, entry: api.Entry, no_wait: bool, as_json: bool) -> None:
    if not (no_wait or as_json):
        display.note(f"entered {entry.id}")
    _show(entry if no_wait else client.entry(entry.id, wait_s=_PATIENCE_S), as_json)


def _show(entry: api.Entry, as_json: bool) -> None:
    if as_json:
        display.print_json(entry)
    elif entry.state == "open":
        rows = ((i.id, i.problem, i.name, i.time_limit_s, i.due_at, i.uploaded_at) for i in entry.instances)
        display.table(("instance", "problem", "name", "seconds", "due", "uploaded"), rows)
        display.say(f"{entry.id} is open until {entry.expires_at}")
    else:
        for submission in entry.submissions:
            display.say(submission.problem)
            display.describe(submission)
            display.say("")
        display.say(f"{entry.id}: {entry.state}" + ("" if entry.score is None else f", score {entry.score:.4f}"))
    if entry.state in ("error", "cancelled"):
        sys.exit(1)


COMMANDS = [entries]
