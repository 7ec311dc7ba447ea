"""Episodes: an agent's work on one problem, in a workspace of its own."""

import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fjudge.api.basics import CreatedAt, HarnessName, Label, ModelName, NetworkAccess, ProblemName, ProblemVersion, doc

MAX_EVALUATIONS = 100  # the most that an episode can ask for


class NewEpisode(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request to start an episode."""

    problem: Annotated[Label, doc("The id of an algorithmic or a research problem, such as `algorithmic/43`.")]
    model: Annotated[Label | None, doc("The model that plays the episode. Leaderboards require it.")] = None
    harness: Annotated[Label | None, doc("The agent framework that runs the model.")] = None
    network: Annotated[
        bool | None,
        doc(
            "True for the open network, on which the agent could fetch published tests, or false for none. By default "
            "the workspace reaches only the operator's allowlist, or nothing if the judge cannot provide that."
        ),
    ] = None
    evaluations: Annotated[
        int,
        Meta(ge=0, le=MAX_EVALUATIONS),
        doc(
            "How many times the agent may call `evaluate`, which judges a file and lets the episode go on. The reward "
            "is then the best of those scores and the final one. With 0 there is no such tool."
        ),
    ] = 0


class Tool(Struct, frozen=True):
    """A tool that an agent can call in an episode."""

    name: Annotated[str, doc("What to send as `tool` to call it.")]
    description: Annotated[str, doc("What the tool does, written for the agent to read.")]
    input_schema: Annotated[dict[str, Any], doc("The JSON Schema of the tool's arguments.")]


class Episode(Struct, frozen=True, kw_only=True):
    """An agent's work on one problem, in a workspace of its own. Listings leave out `prompt` and `tools`."""

    id: Annotated[str, doc("Identifies the episode in other routes. It is also the `group` of its submissions.")]
    problem: ProblemName
    problem_version: ProblemVersion
    owner: Annotated[str, doc("The name of the token that started the episode.")]
    model: ModelName = None
    harness: HarnessName = None
    network: Annotated[bool, doc("Whether the workspace has any network: false if `network_access` is `none`.")]
    network_access: Annotated[
        NetworkAccess,
        doc(
            "What the workspace can reach: nothing (`none`), the operator's package indexes and listed hosts "
            "(`allowlist`), or any public host (`open`)."
        ),
    ]
    gpu: Annotated[bool, doc("Whether each `bash` command gets a GPU.")] = False
    evaluations: Annotated[int, doc("How many times the agent may call `evaluate` in all.")] = 0
    evaluations_left: Annotated[int, doc("How many of those it has not spent.")] = 0
    state: Annotated[
        Literal["starting", "open", "judging", "done", "closed", "error"],
        doc(
            "`starting` until the workspace is ready, then `open`; both accept calls. `judging` while its last "
            "submission is judged, then `done`, with a score from `submit` or `evaluate`. `closed` means that it ended "
            "with no score. An `error` is never the agent's fault, and becomes `done` if an operator's retry or "
            "rejudge scores one of its submissions."
        ),
    ]
    message: Annotated[
        str, doc("What a `starting` episode waits for, or why it ended with no scored `submit`. Otherwise empty.")
    ] = ""
    calls: Annotated[int, doc("The number of tool calls so far.")] = 0
    submission: Annotated[
        str | None, doc("The id of the submission that the `submit` tool created. Null until then.")
    ] = None
    best_submission: Annotated[
        str | None, doc("The id of the submission whose score gives the reward. Null whenever `reward` is.")
    ] = None
    reward: Annotated[
        float | None,
        doc(
            "The best score of its submissions, divided by 100. Null unless `state` is `done`. At the feedback level "
            "`none`, only operators see it."
        ),
    ] = None
    interrupted: Annotated[
        bool,
        doc(
            "True if it is `done` with the score of an evaluation, because the judge lost its workspace or failed on "
            "its final submission. The reward may then be lower than the agent would have earned. An agent can cause "
            "this, so dropping such episodes lets it escape bad scores."
        ),
    ] = False
    created_at: CreatedAt
    ended_at: Annotated[
        datetime.datetime | None, doc("When it reached `done`, `closed` or `error`. Null until then.")
    ] = None
    prompt: Annotated[
        str | None, doc("The text to give the agent: the statement, the limits and how to submit. Null in listings.")
    ] = None
    tools: Annotated[list[Tool], doc("The tools to offer the agent. Empty in listings.")] = []
    mcp_url: Annotated[
        str | None,
        doc("Where a coding agent can play it, over MCP's streamable HTTP. Null except in the response to its start."),
    ] = None
    token: Annotated[
        str | None,
        doc(
            "A bearer token that works at `mcp_url` and nowhere else, for as long as the owner's token does. Null "
            "except in the response to its start."
        ),
    ] = None


class NewCall(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to call one of an episode's tools."""

    tool: Annotated[Label, doc("The `name` of one of the episode's `tools`.")]
    input: Annotated[dict[str, Any], doc("The tool's arguments, as its `input_schema` describes them.")] = {}


class ToolResult(Struct, frozen=True, kw_only=True):
    """The result of a tool call."""

    text: Annotated[str, doc("The text to show the agent.")]
    is_error: Annotated[
        bool, doc("True if the call failed or was refused. A command that exits with a status other than 0 has failed.")
    ] = False
    metadata: Annotated[
        dict[str, Any],
        doc(
            "Facts for the harness, by tool. `bash` gives `exit_code`, `truncated` and the `limit` that it exceeded. "
            "`read_file` gives `truncated`. `submit` and `evaluate` give the `submission`'s id, its `verdict`, scores "
            "and flags, and `network_access`. `evaluate` adds `evaluations_left`. In an episode with evaluations, the "
            "result that has the reward adds `best_submission` and `interrupted`."
        ),
    ] = {}
    reward: Annotated[
        float | None,
        doc("The episode's reward, from 0 to 1. At most one result has it: the one that finishes a scored episode."),
    ] = None
    finished: Annotated[bool, doc("Whether the episode has ended.")] = False
    refusal: Annotated[
        Literal["not_found", "input_validation", "episode_finished"] | None,
        doc(
            "Why the call was not carried out: there is no such tool (`not_found`), the arguments are invalid or the "
            "episode has had too many calls (`input_validation`), or it has ended (`episode_finished`). Otherwise "
            "null."
        ),
    ] = None
    fault: Annotated[bool, doc("True if a failure of the judge or the problem left the episode with no reward.")] = (
        False
    )


class ToolCall(Struct, frozen=True, kw_only=True):
    """One tool call of an episode, with its result."""

    number: Annotated[
        int,
        doc(
            "The call's place in the episode, from 1. It is 0, and the call is not stored, if the episode takes no "
            "more calls."
        ),
    ]
    tool: Annotated[str, doc("The name of the tool that was called.")]
    input: Annotated[dict[str, Any], doc("The arguments, as they were sent.")]
    result: Annotated[ToolResult | None, doc("Null until the call has finished.")] = None
    created_at: CreatedAt
    finished_at: Annotated[datetime.datetime | None, doc("When the call got its result. Null until then.")] = None
