"""Writes a transcript in Harbor's Agent Trajectory Interchange Format (ATIF), which refuses unknown fields.

The judge sees only tool calls. So the prompt is the first step, and each call is a step with an empty message.
"""

import datetime
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from fjudge import api
from fjudge.api.basics import doc

_UNKNOWN = "unknown"
_NOT_IN_EXTRA = ("prompt", "tools", "token", "mcp_url")


class AtifAgent(Struct, frozen=True, omit_defaults=True):
    """The agent that played an episode."""

    name: Annotated[str, doc("The episode's `harness`, or `unknown`.")]
    version: Annotated[str, doc("Always `unknown`.")]
    tool_definitions: Annotated[list[dict[str, Any]], doc("The episode's tools, as OpenAI's function definitions.")]
    model_name: Annotated[str | None, doc("The episode's `model`. Left out if it has none.")] = None


class AtifCall(Struct, frozen=True):
    """A tool call."""

    tool_call_id: Annotated[str, doc("`call_`, and the call's number.")]
    function_name: Annotated[str, doc("The name of the tool that was called.")]
    arguments: Annotated[dict[str, Any], doc("The arguments, as they were sent.")]


class AtifResult(Struct, frozen=True):
    """The result of a tool call."""

    source_call_id: Annotated[str, doc("The call's `tool_call_id`.")]
    content: Annotated[str, doc("The text for the agent.")]
    extra: Annotated[dict[str, Any], doc("The other fields of the `ToolResult`, and the call's `finished_at`.")]


class AtifObservation(Struct, frozen=True):
    """What came of a step."""

    results: Annotated[list[AtifResult], doc("The result of the step's one call.")]


class AtifStep(Struct, frozen=True, omit_defaults=True):
    """The prompt, or one tool call."""

    step_id: Annotated[int, doc("1 for the prompt. For a call, one more than its number.")]
    timestamp: Annotated[datetime.datetime, doc("When the episode started, or the call arrived.")]
    source: Annotated[Literal["user", "agent"], doc("`user` for the prompt, and `agent` for a call.")]
    message: Annotated[str, doc("The prompt. Empty for a call.")]
    tool_calls: Annotated[list[AtifCall] | None, doc("The step's one call. Left out for the prompt.")] = None
    observation: Annotated[AtifObservation | None, doc("Left out for the prompt, and for an unfinished call.")] = None


class AtifTrajectory(Struct, frozen=True):
    """An episode's transcript in Harbor's Agent Trajectory Interchange Format."""

    schema_version: Annotated[Literal["ATIF-v1.8"], doc("The version of the format.")]
    session_id: Annotated[str, doc("The episode's id.")]
    agent: Annotated[AtifAgent, doc("Who played, and with which tools.")]
    extra: Annotated[
        dict[str, Any], doc("The `Episode`'s fields, such as `state`, `reward`, `network_access` and `evaluations`.")
    ]
    steps: Annotated[list[AtifStep], doc("The prompt, and then each tool call.")]


def trajectory(episode: api.Episode, steps: list[AtifStep]) -> AtifTrajectory:
    definitions = [
        {
            "type": "function",
            "function": {"name": tool.name, "description": tool.description, "parameters": tool.input_schema},
        }
        for tool in episode.tools
    ]
    return AtifTrajectory(
        schema_version="ATIF-v1.8",
        session_id=episode.id,
        agent=AtifAgent(episode.harness or _UNKNOWN, _UNKNOWN, definitions, episode.model),
        extra={name: value for name, value in msgspec.structs.asdict(episode).items() if name not in _NOT_IN_EXTRA},
        steps=steps,
    )


async def all_steps(episode: api.Episode, calls: AsyncIterator[api.ToolCall]) -> AsyncIterator[AtifStep]:
    yield prompt_step(episode)
    async for call in calls:
        yield call_step(call)


def prompt_step(episode: api.Episode) -> AtifStep:
    return AtifStep(1, episode.created_at, "user", episode.prompt or "")


def call_step(call: api.ToolCall) -> AtifStep:
    call_id = f"call_{call.number}"
    observation = None
    if call.result:
        extra = msgspec.structs.asdict(call.result) | {"finished_at": call.finished_at}
        del extra["text"]
        observation = AtifObservation([AtifResult(call_id, call.result.text, extra)])
    return AtifStep(
        call.number + 1, call.created_at, "agent", "", [AtifCall(call_id, call.tool, call.input)], observation
    )
