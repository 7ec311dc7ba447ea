"""Episodes: an agent's work on one problem, in a workspace of its own."""

import datetime
from typing import Any, Literal

from msgspec import Struct

from fjudge.api.basics import Label


class NewEpisode(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """With `network` left out, the workspace has one if the judge can give it."""

    problem: Label
    model: Label | None = None
    harness: Label | None = None
    network: bool | None = None


class Tool(Struct, frozen=True):
    name: str
    description: str
    input_schema: dict[str, Any]


class Episode(Struct, frozen=True, kw_only=True):
    """`reward` is null unless `state` is `done`. A `closed` one has no submission; an `error` is not the agent's.

    Listings leave out `prompt` and `tools`.
    """

    id: str
    problem: str
    problem_version: str
    owner: str
    model: str | None = None
    harness: str | None = None
    network: bool
    state: Literal["starting", "open", "judging", "done", "closed", "error"]
    message: str = ""
    calls: int = 0
    submission: str | None = None
    reward: float | None = None
    created_at: datetime.datetime
    ended_at: datetime.datetime | None = None
    prompt: str | None = None
    tools: list[Tool] = []


class NewCall(Struct, frozen=True, forbid_unknown_fields=True):
    tool: Label
    input: dict[str, Any] = {}


class ToolResult(Struct, frozen=True, kw_only=True):
    """`text` is for the agent. `reward` is null but for a `submit` that was scored.

    `refusal` says why the call was not made. `fault` means that the judge or the problem failed, and not the agent.
    """

    text: str
    is_error: bool = False
    metadata: dict[str, Any] = {}
    reward: float | None = None
    finished: bool = False
    refusal: Literal["not_found", "input_validation", "episode_finished"] | None = None
    fault: bool = False


class ToolCall(Struct, frozen=True, kw_only=True):
    """`result` is null until it has ended."""

    number: int
    tool: str
    input: dict[str, Any]
    result: ToolResult | None = None
    created_at: datetime.datetime
    finished_at: datetime.datetime | None = None
