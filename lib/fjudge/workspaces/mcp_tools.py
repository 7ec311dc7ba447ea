"""An episode's tools and results in MCP's terms, for both servers: the gateway's, and `fjudge mcp`."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from fjudge import api

SERVER_NAME = "fjudge"
# MCP has no way to hand an agent its task, so the prompt is a tool. The episode does not record calls of it.
READ_PROBLEM = api.Tool(
    "read_problem",
    "Read the problem, with its limits and scoring. Call this first.",
    {"type": "object", "properties": {}},
)
EARLIER_CALL = "You made this same call earlier, so it was not run again. This is the earlier call's result:\n\n"


def instructions(problem_id: str) -> str:
    return f"Solve {problem_id} in a remote workspace. Start with {READ_PROBLEM.name}, and end with submit."


def read_problem(episode: api.Episode) -> api.ToolResult:
    return api.ToolResult(text=episode.prompt or "", metadata={"episode": episode.id})


def list_result(tools: Sequence[api.Tool]) -> dict[str, Any]:
    """Return the result of `tools/list`, for an episode that has these tools."""
    return {
        "tools": [
            {"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}
            for tool in (READ_PROBLEM, *tools)
        ]
    }


def of_earlier_call(result: api.ToolResult) -> api.ToolResult:
    """Return a call's result as the answer to a repeat of that call."""
    return replace(result, text=EARLIER_CALL + result.text)


def call_result(result: api.ToolResult) -> dict[str, Any]:
    """Return the result of `tools/call`."""
    return {
        "content": [{"type": "text", "text": result.text}],
        "isError": result.is_error,
        "_meta": {**result.metadata, "reward": result.reward, "finished": result.finished},
    }
