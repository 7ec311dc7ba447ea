"""Routes for episodes, in which an agent works on a problem by calling tools."""

from collections.abc import AsyncGenerator

import msgspec
from aiohttp import web

from fjudge import api
from fjudge_gateway.auth import episode_tokens
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.episodes import atif
from fjudge_gateway.episodes.calls import IncomingCall
from fjudge_gateway.episodes.operations import EpisodeQuery
from fjudge_gateway.http import bodies, parameters, responses
from fjudge_gateway.http.openapi import errors
from fjudge_gateway.http.parameters import WaitQuery
from fjudge_gateway.http.routing import Call, Routes
from fjudge_gateway.refusal import Conflict, Unavailable
from fjudge_gateway.streaming import lazy

routes = Routes()

_EPISODE = "/api/v1/episodes/{id}"
_JSON_LINES = "application/jsonl"


@routes.add(
    "POST",
    "/api/v1/episodes",
    status=201,
    idempotent=True,
    refuses={
        **errors.UNKNOWN_PROBLEM,
        **errors.OVER_QUOTA,
        "The problem is `broken` or `lacking`, or its kind has no episodes.": Conflict(
            "paper problems have no episodes", field="problem"
        ),
        "`network` is true, and the judge cannot provide the open network.": Conflict(
            "this judge's workspaces have no network egress", field="network"
        ),
        "No worker offers workspaces.": Unavailable("no workspace worker is running", retry_after_s=2),
    },
)
async def start_episode(call: Call, body: api.NewEpisode) -> api.Episode:
    """Start an episode. The response has its prompt and its tools, and a URL and a token for a coding agent."""
    episode_id = await call.gateway.episodes.start(call.caller, body, call.key)
    return msgspec.structs.replace(
        await call.gateway.episodes.get(call.caller, episode_id),
        mcp_url=f"{parameters.origin(call.request)}{_EPISODE.format(id=episode_id)}/mcp",
        token=episode_tokens.issue(call.key.credential, episode_id),
    )


@routes.add("GET", "/api/v1/episodes")
async def list_episodes(call: Call, query: EpisodeQuery) -> api.Page[api.Episode]:
    """List your episodes, newest first. An operator sees everyone's."""
    return await call.gateway.episodes.listing(call.caller, query, waiting=query.waiting)


@routes.add("GET", _EPISODE)
async def get_episode(call: Call) -> api.Episode:
    """Get an episode."""
    return await call.gateway.episodes.get(call.caller, call.path("id"))


@routes.add("POST", f"{_EPISODE}/calls", raw_json_body=api.NewCall, idempotent=True)
async def call_tool(call: Call, query: WaitQuery) -> api.ToolCall:
    """Call a tool, and wait up to `wait` seconds for its result. To keep waiting, resend with the same key."""
    max_bytes = bodies.max_submission_bytes(call.gateway.settings)
    tool_request = await IncomingCall.from_request(await bodies.read_json(call.request, max_bytes, api.NewCall))
    return await call.gateway.episodes.call(call.caller, call.path("id"), tool_request, call.key.text, query.wait)


@routes.add("GET", f"{_EPISODE}/calls")
async def list_calls(call: Call, query: PageQuery) -> api.Page[api.ToolCall]:
    """List an episode's tool calls, oldest first."""
    return await call.gateway.episodes.page_of_calls(call.caller, call.path("id"), query)


@routes.add("GET", f"{_EPISODE}/transcript", raw_response=_JSON_LINES)
async def get_transcript(call: Call) -> web.StreamResponse:
    """Download a transcript as JSON Lines: first the episode, then each of its tool calls."""
    episode = await call.gateway.episodes.get(call.caller, call.path("id"))

    async def lines() -> AsyncGenerator[bytes]:
        yield msgspec.json.encode(episode) + b"\n"
        async for tool_call in call.gateway.episodes.all_calls(episode):
            yield msgspec.json.encode(tool_call)
            yield b"\n"

    return await responses.send_stream(call.request, lines(), {"Content-Type": _JSON_LINES})


@routes.add("GET", f"{_EPISODE}/atif")
async def get_atif(call: Call) -> atif.AtifTrajectory:
    """Download a transcript in Harbor's Agent Trajectory Interchange Format (ATIF)."""
    episode = await call.gateway.episodes.get(call.caller, call.path("id"))
    steps = lazy.series(lambda: atif.all_steps(episode, call.gateway.episodes.all_calls(episode)))
    return atif.trajectory(episode, steps)


@routes.add("POST", f"{_EPISODE}/ping", status=204)
async def ping_episode(call: Call) -> web.Response:
    """Reset an episode's idle timeout."""
    await call.gateway.episodes.ping(call.caller, call.path("id"))
    return web.Response(status=204)


@routes.add("POST", f"{_EPISODE}/close", logged=True)
async def close_episode(call: Call) -> api.Episode:
    """End an episode without `submit`. Its best evaluation counts, unless another token closes it."""
    await call.gateway.episodes.close(call.caller, call.path("id"))
    return await call.gateway.episodes.get(call.caller, call.path("id"))
