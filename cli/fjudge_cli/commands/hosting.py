"""Commands that run the judge on this host."""

import asyncio
import importlib
from pathlib import Path

import click

from fjudge import default_stack, settings
from fjudge_cli import display

_SERVICES = {"gateway": "fjudge_gateway", "compiler": "fjudge_compiler", "judge": "fjudge_judge"}


@click.command()
@click.option("--data", type=click.Path(file_okay=False, path_type=Path), help="Default: ~/.local/share/fjudge.")
@click.option("--port", type=click.IntRange(1, 65535), default=settings.DEFAULT_PORT, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address that the gateway listens on.")
def up(data: Path | None, port: int, host: str) -> None:
    """Start the whole judge, installing what it needs. Ctrl-C stops it."""
    from fjudge_cli.stack import supervisor

    supervisor.run(data or default_stack.folder(), host, port)


@click.command()
@click.argument("service", type=click.Choice(list(_SERVICES)))
def serve(service: str) -> None:
    """Run one service, set up by FJUDGE_* variables."""
    from fjudge import logs

    logs.configure(service)
    asyncio.run(importlib.import_module(f"{_SERVICES[service]}.service").serve())


@click.command()
@display.json_option
def doctor(as_json: bool) -> None:
    """Say what this host can and cannot enforce, with the remedy."""
    from fjudge_cli.doctor import examine

    findings = asyncio.run(examine())
    if as_json:
        display.print_json(findings)
    for finding in [] if as_json else findings:
        display.say(f"{finding.status:<8}{finding.what}")
        for label, text in (("why", finding.why), ("remedy", finding.remedy)):
            if text:
                display.say(f"{'':<8}{label}: {text}")
    if any(finding.status == "failed" for finding in findings):
        raise SystemExit(1)


COMMANDS = [up, serve, doctor]
