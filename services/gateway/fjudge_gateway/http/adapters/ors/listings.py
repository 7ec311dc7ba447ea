"""The routes that describe the server and its environments. They need no session."""

from typing import Any

from msgspec import Struct

from fjudge import __version__, api
from fjudge.workspaces.tools import describe as describe_tools
from fjudge_gateway.http.adapters.ors import environments
from fjudge_gateway.http.routing import Access, Call, Routes

routes = Routes()


class _SplitRequest(Struct):
    split: str
    start: int | None = None
    stop: int | None = None


class _TaskRequest(Struct):
    split: str
    index: int


@routes.add("GET", "/health", access=Access.ANYONE)
async def health(call: Call) -> dict[str, str]:
    return {"status": "ok"}


@routes.add("GET", "/version", access=Access.ANYONE)
async def version(call: Call) -> dict[str, str | None]:
    return {"version": __version__, "build_sha": None}


@routes.add("GET", "/list_environments", access=Access.ANYONE)
async def list_environments(call: Call) -> list[str]:
    return list(environments.KIND_BY_NAME)


@environments.route(routes, "GET", "/splits")
async def splits(call: Call) -> list[dict[str, str]]:
    return [{"name": environments.SPLIT, "type": environments.SPLIT}]


@environments.route(routes, "POST", "/tasks")
@environments.route(routes, "POST", "/task_range")
async def tasks(call: Call, body: _SplitRequest) -> dict[str, Any]:
    """List an environment's tasks, or those from `start` to `stop`."""
    environment = environments.requested(call)
    ids = await environments.task_ids(call, environment, body.split)
    return {"tasks": await _task_specs(call, ids[body.start : body.stop]), "env_name": environment}


@environments.route(routes, "POST", "/num_tasks")
async def num_tasks(call: Call, body: _SplitRequest) -> dict[str, int]:
    return {"num_tasks": len(await environments.task_ids(call, environments.requested(call), body.split))}


@environments.route(routes, "POST", "/task")
async def task(call: Call, body: _TaskRequest) -> dict[str, Any]:
    """Return the task at an index of the split."""
    environment = environments.requested(call)
    ids = await environments.task_ids(call, environment, body.split)
    specs = await _task_specs(call, [environments.id_at(ids, body.index)])
    return {"task": specs[0], "env_name": environment}


@environments.route(routes, "GET", "/tools")
async def tools(call: Call) -> dict[str, list[api.Tool]]:
    """List the tools that every episode has."""
    return {"tools": describe_tools()}


async def _task_specs(call: Call, ids: list[str]) -> list[dict[str, str]]:
    return [
        {"id": problem.id, "status": problem.status} async for problem in call.gateway.catalog.iterate(call.caller, ids)
    ]
