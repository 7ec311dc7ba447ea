"""An MCP server for one episode. The episode starts with the first call, so a client that only looks costs nothing."""

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from fjudge import __version__, api
from fjudge.client import Client, JudgeError
from fjudge.workspaces import tools

_PING_EVERY_S, _PROGRESS_EVERY_S = 30, 10
_PROBLEM = api.Tool(
    "read_problem",
    "Read the problem, with its limits and scoring. Call this first.",
    {"type": "object", "properties": {}},
)


class _Session:
    def __init__(self, client: Client, wanted: api.NewEpisode) -> None:
        self._client, self._wanted = client, wanted
        self._starting = threading.Lock()
        self.episode: api.Episode | None = None

    async def list_tools(self, context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        offered = (_PROBLEM, *tools.describe())
        return types.ListToolsResult(
            tools=[types.Tool(name=t.name, description=t.description, input_schema=t.input_schema) for t in offered]
        )

    async def call_tool(
        self, context: ServerRequestContext[Any], wanted: types.CallToolRequestParams
    ) -> types.CallToolResult:
        calling, waited_s = _in_thread(lambda: self._call(wanted.name, wanted.arguments or {})), 0
        while not (await asyncio.wait([calling], timeout=_PROGRESS_EVERY_S))[0]:
            await context.session.report_progress(waited_s := waited_s + _PROGRESS_EVERY_S)
        result = calling.result()
        return types.CallToolResult(
            content=[types.TextContent(text=result.text)],
            is_error=result.is_error,
            _meta={"reward": result.reward, "finished": result.finished, **result.metadata},
        )

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(_PING_EVERY_S)
            if episode := self.episode:
                with contextlib.suppress(JudgeError):
                    await _in_thread(lambda: self._client.ping_episode(episode.id))

    def close(self) -> None:
        if self.episode:
            with contextlib.suppress(JudgeError):  # then it is closed as idle
                self._client.close_episode(self.episode.id)

    def _call(self, tool: str, arguments: dict[str, Any]) -> api.ToolResult:
        try:
            with self._starting:
                wanted = self._wanted
                self.episode = self.episode or self._client.start_episode(
                    wanted.problem, model=wanted.model, harness=wanted.harness, network=wanted.network
                )
            if tool == _PROBLEM.name:
                return api.ToolResult(text=self.episode.prompt or "", metadata={"episode": self.episode.id})
            return self._client.call_tool(self.episode.id, tool, arguments)
        except JudgeError as error:
            return api.ToolResult(text=str(error), is_error=True)


async def serve(client: Client, wanted: api.NewEpisode) -> None:
    client.problem(wanted.problem)  # so that a wrong id or token shows at once
    session = _Session(client, wanted)

    def leave() -> None:
        session.close()
        os._exit(0)  # the reader of stdin cannot be cancelled

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, leave)
    server = Server(
        "fjudge",
        version=__version__,
        instructions=f"Solve {wanted.problem} in a remote workspace. Start with {_PROBLEM.name}, and end with submit.",
        on_list_tools=session.list_tools,
        on_call_tool=session.call_tool,
    )
    pinging = asyncio.create_task(session.keep_alive())
    try:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        pinging.cancel()
        session.close()


def _in_thread[T](call: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike `asyncio.to_thread`, a call that still waits does not keep the process from ending."""
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(call())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(done)
