"""An MCP server for one episode, on stdin and stdout.

The episode starts with the first tool call, so a client that only lists the tools uses no workspace.
"""

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import msgspec
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from fjudge import __version__, api
from fjudge.client import Client, JudgeError
from fjudge.workspaces import mcp_tools, tools

_PING_INTERVAL_S = 30
_PROGRESS_INTERVAL_S = 10


@dataclass(eq=False)
class _Call:
    """A tool call whose result has not been sent."""

    request: tuple[str, dict[str, Any]]  # its tool and arguments
    result: asyncio.Future[api.ToolResult]
    is_cancelled: bool = False  # it runs on all the same


class _Session:
    """Forwards an MCP client's tool calls to one episode."""

    def __init__(self, client: Client, request: api.NewEpisode) -> None:
        self._client = client
        self._request = request
        self._start_lock = threading.Lock()
        self._unsent: set[_Call] = set()
        self.episode: api.Episode | None = None

    async def list_tools(self, context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate(mcp_tools.list_result(tools.describe(self._request.evaluations)))

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Call a tool, and report progress to the client for as long as the call runs.

        The repeat of a cancelled call gets that call's result, unless the workspace may have changed since.
        """
        request = params.name, params.arguments or {}
        if params.name in tools.CHANGE_THE_WORKSPACE:
            self._unsent = {each for each in self._unsent if each.request == request}
        earlier = next((each for each in self._unsent if each.is_cancelled and each.request == request), None)
        call = earlier or _Call(request, _run_in_thread(lambda: self._call(*request)))
        call.is_cancelled = False
        self._unsent.add(call)
        waited_s = 0
        try:
            while not (await asyncio.wait([call.result], timeout=_PROGRESS_INTERVAL_S))[0]:
                waited_s += _PROGRESS_INTERVAL_S
                await context.session.report_progress(waited_s)
        except asyncio.CancelledError:
            call.is_cancelled = True
            raise
        self._unsent.discard(call)
        result = mcp_tools.of_earlier_call(call.result.result()) if earlier else call.result.result()
        return types.CallToolResult.model_validate(mcp_tools.call_result(result))

    async def keep_alive(self) -> None:
        """Ping the episode until cancelled, so that the judge does not close it as idle."""
        while True:
            await asyncio.sleep(_PING_INTERVAL_S)
            if episode := self.episode:
                with contextlib.suppress(JudgeError):
                    await _run_in_thread(lambda: self._client.ping_episode(episode.id))

    def close(self) -> None:
        if self.episode:
            with contextlib.suppress(JudgeError):  # if this fails, the judge closes the episode once it is idle
                self._client.close_episode(self.episode.id)

    def _call(self, tool: str, arguments: dict[str, Any]) -> api.ToolResult:
        try:
            with self._start_lock:
                if not self.episode:
                    self.episode = self._client.start_episode(**msgspec.structs.asdict(self._request))
            if tool == mcp_tools.READ_PROBLEM.name:
                return mcp_tools.read_problem(self.episode)
            return self._client.call_tool(self.episode.id, tool, arguments)
        except JudgeError as error:
            return api.ToolResult(text=str(error), is_error=True)


async def serve(client: Client, request: api.NewEpisode) -> None:
    """Serve MCP on stdin and stdout until the client disconnects or a signal arrives, then close the episode."""
    client.problem(request.problem)  # fail at once if the problem id or the token is wrong
    session = _Session(client, request)

    def close_and_exit() -> None:
        session.close()
        os._exit(0)  # a normal exit would hang, because the thread that reads stdin cannot be cancelled

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, close_and_exit)
    server = Server(
        mcp_tools.SERVER_NAME,
        version=__version__,
        instructions=mcp_tools.instructions(request.problem),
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


def _run_in_thread[T](call: Callable[[], T]) -> asyncio.Future[T]:
    """Run `call` in a daemon thread. Unlike with `asyncio.to_thread`, the process can exit while the call blocks."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)
