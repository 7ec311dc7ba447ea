"""Clients for an episode's MCP URL: the official one, and plain HTTP for what that one never sends."""

import asyncio
import contextlib
import json

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from tests.support.stack import eventually

MODERN = "2026-07-28"
HANDSHAKE = "2025-11-25"
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


@contextlib.asynccontextmanager
async def connect(url, token, version=MODERN, read_timeout_s=90):
    """Connect the official client, which finds the modern version by itself unless it is told to shake hands."""
    headers = {"Authorization": f"Bearer {token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=read_timeout_s, trust_env=False) as http:
        transport = streamable_http_client(url, http_client=http)
        async with mcp.Client(transport, mode="auto" if version == MODERN else "legacy") as client:
            assert client.protocol_version == version
            yield client


async def give_up_on_an_evaluation(stack, client, episode_id):
    """Have the official client cancel an `evaluate` call, as it does when it times out. Return once that has ended."""

    def calls():
        return stack.admin.transcript(episode_id)[1]

    with stack.frozen("judge"):
        calling = asyncio.create_task(client.call_tool("evaluate", {"path": "a"}))
        await asyncio.to_thread(eventually, lambda: calls()[-1].tool == "evaluate")
        calling.cancel()
        await asyncio.wait([calling])
        await client.list_tools()  # the cancellation has gone out before this
    await asyncio.to_thread(eventually, lambda: calls()[-1].result)


def cancellation(request_id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def call(http, url, tool, **arguments):
    """Call a tool without asking for a stream, and return the result."""
    return http.post(url, json=request("tools/call", name=tool, arguments=arguments)).json()["result"]


@contextlib.contextmanager
def streamed_call(http, url, tool, **arguments):
    """Start a call, and give its first event's id and its further lines. Leaving the block breaks the connection."""
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": HANDSHAKE}
    with http.stream("POST", url, json=request("tools/call", name=tool, arguments=arguments), headers=headers) as reply:
        lines = reply.iter_lines()
        yield next(line.removeprefix("id: ") for line in lines if line.startswith("id: ")), lines


def last_message(lines):
    return json.loads([line for line in lines if line.startswith("data: {")][-1].removeprefix("data: "))


def text_of(result):
    return result["content"][0]["text"]
