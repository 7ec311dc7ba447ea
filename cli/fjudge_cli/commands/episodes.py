"""Commands for episodes, and the MCP server."""

import asyncio
import importlib.util
import os
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from fjudge import api
from fjudge.client import Client, JudgeError
from fjudge_cli import display
from fjudge_cli.commands.options import json_option


def _episode_parameters[Command: Callable[..., None]](command: Command) -> Command:
    """Add the argument and the options that describe a new episode."""
    decorators = (
        click.argument("problem"),
        click.option("--model", help="The name of the agent's model, for leaderboards."),
        click.option("--harness", help="The name of the agent's harness, for leaderboards."),
        click.option(
            "--network/--no-network",
            default=None,
            help="Give the workspace the open network, on which it could fetch published tests, or none. "
            "Default: only the operator's allowlist.",
        ),
        click.option(
            "--evaluations",
            type=click.IntRange(0, api.MAX_EVALUATIONS),
            default=0,
            metavar="N",
            help="Let the agent have a file judged N times before it submits. Its best score counts.",
        ),
    )
    for decorate in reversed(decorators):
        command = decorate(command)
    return command


@click.group()
def episodes() -> None:
    """Let an agent work on a problem through tool calls.

    An episode gives the agent a sandboxed workspace, with tools to run commands, edit files and submit a solution.
    Every call is recorded in a transcript.
    """


@episodes.command()
@_episode_parameters
@click.option("--env", "as_env", is_flag=True, help="Print the id, the MCP URL and the token for a shell's eval.")
@json_option
def start(problem: str, as_env: bool, as_json: bool, **options: Any) -> None:
    """Start an episode, and print its id.

    PROBLEM is an id from `problems list`. The URL and the token with which a coding agent can play the episode over MCP
    are printed on stderr. That token serves for nothing else.
    """
    if as_env and as_json:
        raise click.UsageError("give either --env or --json")
    with Client() as client:
        episode = client.start_episode(problem, **options)
    variables = {"FJUDGE_MCP_URL": episode.mcp_url, "FJUDGE_MCP_TOKEN": episode.token}
    exports = [f"export {name}={shlex.quote(value or '')}" for name, value in variables.items()]
    if as_json:
        display.print_json(episode)
    elif as_env:
        display.say("\n".join([f"export FJUDGE_EPISODE={shlex.quote(episode.id)}", *exports]))
    else:
        display.say(episode.id)
        display.note("\n  ".join(["To let a coding agent play it over MCP:", *exports]))


@episodes.command()
@click.argument("episode")
@click.argument("tool")
@click.argument("arguments", default="{}")
@json_option
def call(episode: str, tool: str, arguments: str, as_json: bool) -> None:
    """Call a tool in an episode, and print its output.

    EPISODE is the id that `episodes start` printed. TOOL is the tool's name, such as `bash`. ARGUMENTS is a JSON
    object, such as '{"command": "ls"}'. The exit status is 1 if the tool reports an error.
    """
    try:
        tool_arguments = msgspec.json.decode(arguments.encode(errors="replace"), type=dict[str, object])
    except msgspec.DecodeError as error:
        raise click.BadParameter(str(error), param_hint="ARGUMENTS") from error
    with Client() as client:
        result = client.call_tool(episode, tool, tool_arguments)
    display.print_record(result, as_json, result.text)
    sys.exit(1 if result.is_error else 0)


@episodes.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the episodes, newest first."""
    with Client() as client:
        all_episodes = list(client.episodes())
    rows = (
        (each.id, each.problem, each.model, each.state, each.calls, each.reward, each.network_access, each.message)
        for each in all_episodes
    )
    headings = ("id", "problem", "model", "state", "calls", "reward", "network", "")
    display.print_records(all_episodes, as_json, headings, rows)


@episodes.command()
@click.argument("episode")
@click.option(
    "--format",
    "format_",
    type=click.Choice(["jsonl", "atif"]),
    default="jsonl",
    help="JSON Lines, or Harbor's Agent Trajectory Interchange Format. Default: jsonl.",
)
def transcript(episode: str, format_: str) -> None:
    """Print an episode's transcript.

    EPISODE is the id that `episodes start` printed. In JSON Lines, the first line is the episode, with its prompt. Each
    later line is one tool call.
    """
    if format_ == "atif":
        with Client() as client, tempfile.NamedTemporaryFile() as file:
            client.save_atif(episode, file.name)
            display.print_json_file(Path(file.name))
        return
    with Client() as client:
        summary, calls = client.transcript(episode)
    for record in (summary, *calls):
        display.print_json(record, indent=-1)


@episodes.command()
@click.argument("episode")
def close(episode: str) -> None:
    """End an episode without submitting.

    EPISODE is the id that `episodes start` printed. If it has had evaluations, the best of them counts.
    """
    with Client() as client:
        display.say(client.close_episode(episode).state)


@click.command()
@_episode_parameters
def mcp(problem: str, model: str | None, harness: str | None, network: bool | None, evaluations: int) -> None:
    """Serve one episode to a coding agent over MCP.

    PROBLEM is an id from `problems list`. Give this command to the agent as an MCP server on stdin and stdout, with
    FJUDGE_TOKEN set to an agent's token from `tokens create`. The episode starts with the first tool call.

    An agent on another machine can use the URL that `episodes start` prints instead.
    """
    if not importlib.util.find_spec("mcp"):
        raise JudgeError("this needs the MCP SDK: pip install 'frontier-judge[mcp]'")
    # Other commands fall back on the local operator's token, which an agent must never get. The variable is easily
    # lost, because MCP clients do not pass their environment on to a server.
    if not (token := os.environ.get("FJUDGE_TOKEN")):
        raise JudgeError("FJUDGE_TOKEN is not set: give an agent's token in the \"env\" of this server's MCP entry")
    from fjudge_cli import mcp_server

    with Client(token=token, retry_s=300) as client:
        asyncio.run(mcp_server.serve(client, api.NewEpisode(problem, model, harness, network, evaluations)))


COMMANDS = [episodes, mcp]
