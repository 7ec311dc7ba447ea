"""Client calls for episodes and their tools."""

import math
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import httpx
import msgspec

from fjudge import api
from fjudge.client.any_route import AnyRouteCalls
from fjudge.client.connection import key_header, url_path
from fjudge.errors import JudgeError


class EpisodeCalls(AnyRouteCalls):
    async def start_episode(
        self,
        problem: str,
        *,
        model: str | None = None,
        harness: str | None = None,
        network: bool | None = None,
        evaluations: int = 0,
        idempotency_key: str | None = None,
    ) -> api.Episode:
        """Start an episode, and return it with its prompt and tools, and its `mcp_url` and `token` for a coding agent.

        `network` is True for the open network and False for none. By default the workspace reaches only the operator's
        allowlist. `evaluations` is how many times the agent may call the tool `evaluate`.

        You may call tools straight away: a call waits until the workspace is ready.
        """
        request = api.NewEpisode(problem, model, harness, network, evaluations)
        episode = await self._call(api.Episode, "POST", "episodes", request, headers=key_header(idempotency_key))
        # Behind a proxy, the gateway may not know the address that reaches it.
        mcp_url = httpx.URL(f"{self.url}/api/v1/{url_path('episodes', episode.id, 'mcp')}").copy_with(userinfo=b"")
        return msgspec.structs.replace(episode, mcp_url=str(mcp_url))

    async def call_tool(
        self,
        episode_id: str,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
    ) -> api.ToolResult:
        """Call one of an episode's tools, and wait for the result.

        The tool runs only once, however often the connection breaks. Raises JudgeError if the result is a `fault`,
        which means that the judge or the problem failed.
        """
        path = url_path("episodes", episode_id, "calls")
        request = api.NewCall(tool, dict(arguments or {}))
        headers = key_header(idempotency_key)

        async def ask(hold_s: float) -> api.ToolResult | None:
            # With the same key, a repeated request only goes on waiting for the first.
            call = await self._call(api.ToolCall, "POST", path, request, headers=headers, params={"wait": hold_s})
            return call.result

        result = await self._ask_until(ask, lambda result: result is not None, math.inf)
        assert result
        if result.fault:
            raise JudgeError(result.text)
        return result

    async def episode(self, episode_id: str) -> api.Episode:
        """Return an episode, with its prompt and tools."""
        return await self._call(api.Episode, "GET", url_path("episodes", episode_id))

    def episodes(self) -> AsyncIterator[api.Episode]:
        """List your episodes, without their prompts and tools. An operator sees everyone's."""
        return self._pages(api.Page[api.Episode], "episodes", {})

    async def ping_episode(self, episode_id: str) -> None:
        """Keep an episode from being closed as idle."""
        await self._send("POST", url_path("episodes", episode_id, "ping"))

    async def close_episode(self, episode_id: str) -> api.Episode:
        """End an episode without submitting. If it has had evaluations, the best of them counts."""
        return await self._call(api.Episode, "POST", url_path("episodes", episode_id, "close"))

    async def transcript(self, episode_id: str) -> tuple[api.Episode, list[api.ToolCall]]:
        """Return an episode and all of its tool calls, in order."""
        content = await self._send("GET", url_path("episodes", episode_id, "transcript"))
        episode_line, *call_lines = content.splitlines()
        return self._decode(episode_line, api.Episode), [self._decode(line, api.ToolCall) for line in call_lines]

    async def save_atif(self, episode_id: str, file: str | Path) -> None:
        """Write an episode's transcript to a file, in Harbor's Agent Trajectory Interchange Format (ATIF)."""
        await self.download(url_path("episodes", episode_id, "atif"), Path(file))
