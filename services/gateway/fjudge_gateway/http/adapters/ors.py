"""Serves episodes over the Open Reward Standard (ORS).

A session's id is used as its episode's idempotency key, and a call's `task_id` as that call's key. Sessions themselves
are not stored. So a session that only lists tasks costs nothing, and a client can reconnect through any gateway.
"""

import asyncio
import contextlib
import json
import re
import secrets
from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct

from fjudge import api
from fjudge.errors import TransientError
from fjudge.workspaces.tools import describe as describe_tools
from fjudge_gateway.auth import tokens
from fjudge_gateway.db import database
from fjudge_gateway.db.idempotency import HEADER, Key
from fjudge_gateway.episodes.calls import IncomingCall
from fjudge_gateway.http import bodies, decoding, parameters, responses
from fjudge_gateway.http.routing import Access, Call, Handler, Routes
from fjudge_gateway.refusal import Conflict, Malformed, NotFound, Refusal, TooLarge
from fjudge_gateway.streaming import large_json

routes = Routes()

_KIND_BY_ENVIRONMENT = {"frontiercsalgorithmic": "algorithmic", "frontiercsresearch": "research"}
_DEFAULT_ENVIRONMENT = "frontiercsalgorithmic"
_ANY_ENVIRONMENT = "env"  # what TRL asks a server for when it is given only a URL
_ENVIRONMENT_PATH = f"/{{env:(?i:{'|'.join([*_KIND_BY_ENVIRONMENT, _ANY_ENVIRONMENT])})}}"
_SPLIT = "test"
# Trainers ask for this split by default. It is not listed, because no task is held out from it.
_TRAINING_SPLIT = "train"
_KEEP_ALIVE_S = 10
_MAX_EVENT_CHARACTERS = 4096
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_CALL_ID = re.compile(r"call_[0-9a-f]{24}")


class _TaskSpec(Struct, forbid_unknown_fields=True):
    id: api.Label
    status: str = ""  # unused; accepted because clients send back the spec that was listed
    model: api.Label | None = None
    harness: api.Label | None = None
    network: bool | None = None


class _CreateRequest(Struct):
    env_name: str | None = None
    task_spec: _TaskSpec | None = None
    split: str | None = None
    index: int | None = None


class _SplitRequest(Struct):
    split: str
    start: int | None = None
    stop: int | None = None


class _TaskRequest(Struct):
    split: str
    index: int


class _CallRequest(Struct):
    name: str
    input: Any = None
    task_id: str | None = None


def _environment_route(method: str, path: str, **options: Any) -> Callable[[Handler], Handler]:
    """Return a decorator that adds a route both with and without the environment's name, which one client omits."""

    def register(handler: Handler) -> Handler:
        routes.add(method, _ENVIRONMENT_PATH + path, **options)(handler)
        return routes.add(method, path, **options)(handler)

    return register


@routes.add("GET", "/health", access=Access.ANYONE)
async def health(call: Call) -> dict[str, str]:
    return {"status": "ok"}


@routes.add("GET", "/list_environments", access=Access.ANYONE)
async def list_environments(call: Call) -> list[str]:
    return list(_KIND_BY_ENVIRONMENT)


@routes.add("POST", "/create_session")
async def create_session(call: Call) -> web.Response:
    """Return a new session id, as server-sent events."""
    events = _event("task_id", f"ses_{secrets.token_hex(12)}") + _event("end", "")
    return web.Response(body=events, content_type=responses.EVENT_STREAM)


@routes.add("POST", "/create")
async def create(call: Call, body: _CreateRequest) -> dict[str, str]:
    """Start the session's episode. Repeating the same request succeeds, because clients retry it."""
    task = await _requested_task(call, body)
    new_episode = api.NewEpisode(task.id, task.model, task.harness, task.network)
    try:
        await call.gateway.episodes.start(call.caller, new_episode, Key(call.caller.id, _session_id(call)))
    except Refusal as refusal:
        if refusal.field == HEADER:
            raise Conflict("this session already has another episode", field="X-Session-ID") from refusal
        raise
    return {"sid": _session_id(call)}


@routes.add("POST", "/ping")
async def ping(call: Call) -> dict[str, str]:
    """Reset the idle timeout of the session's episode."""
    await call.gateway.episodes.ping(call.caller, await _episode_id(call))
    return {"status": "ok"}


@routes.add("POST", "/delete")
@routes.add("POST", "/delete_session")
async def delete(call: Call) -> dict[str, str]:
    """Close the session's episode, if it has one."""
    if episode_id := await call.gateway.episodes.id_by_key(Key(call.caller.id, _session_id(call))):
        await call.gateway.episodes.close(call.caller, episode_id)
    return {"sid": _session_id(call)}


@_environment_route("GET", "/splits")
async def splits(call: Call) -> list[dict[str, str]]:
    return [{"name": _SPLIT, "type": _SPLIT}]


@_environment_route("POST", "/tasks")
@_environment_route("POST", "/task_range")
async def tasks(call: Call, body: _SplitRequest) -> dict[str, Any]:
    """List an environment's tasks, or those from `start` to `stop`."""
    environment = _environment_name(call)
    ids = await _task_ids(call, environment, body.split)
    return {"tasks": await _task_specs(call, ids[body.start : body.stop]), "env_name": environment}


@_environment_route("POST", "/num_tasks")
async def num_tasks(call: Call, body: _SplitRequest) -> dict[str, int]:
    return {"num_tasks": len(await _task_ids(call, _environment_name(call), body.split))}


@_environment_route("POST", "/task")
async def task(call: Call, body: _TaskRequest) -> dict[str, Any]:
    """Return the task at an index of the split."""
    environment = _environment_name(call)
    ids = await _task_ids(call, environment, body.split)
    specs = await _task_specs(call, [_id_at(ids, body.index)])
    return {"task": specs[0], "env_name": environment}


@_environment_route("GET", "/tools")
@_environment_route("GET", "/task_tools")
async def tools(call: Call) -> dict[str, list[api.Tool]]:
    return {"tools": describe_tools()}


@_environment_route("GET", "/prompt")
async def prompt(call: Call) -> list[dict[str, Any]]:
    """Return the prompt of the session's episode."""
    episode = await call.gateway.episodes.get(call.caller, await _episode_id(call))
    return _text_blocks(episode.prompt or "")


@_environment_route("POST", "/call")
async def call_tool(call: Call) -> web.StreamResponse:
    """Call a tool in the session's episode, and send the result as server-sent events."""
    episode_id = await _episode_id(call)
    try:
        tool_request, call_id = await _read_call(call)
    except Refusal as refusal:
        if not isinstance(refusal, TooLarge) and refusal.field not in ("tool", "input"):
            raise
        # The model wrote the invalid part, so tell the model. An HTTP error would make the client abandon the rollout.
        result = api.ToolResult(text=refusal.detail, refusal="input_validation")
        return web.Response(body=_result_events(result), content_type=responses.EVENT_STREAM)
    stream = responses.new_event_stream()
    # After the stream has started, an outage can only end it. The client then reconnects.
    with contextlib.suppress(*database.UNAVAILABLE, TransientError):
        await stream.prepare(call.request)
        try:
            await _stream_tool_call(call, stream, episode_id, tool_request, call_id)
        except Refusal as refusal:
            await stream.write(_event("error", refusal.detail))
    return stream


async def _stream_tool_call(
    call: Call, stream: web.StreamResponse, episode_id: str, tool_request: IncomingCall, call_id: str
) -> None:
    """Start or resume a tool call. Write its id, keep-alive comments while it runs, and then its result."""
    if not _CALL_ID.fullmatch(call_id):
        raise NotFound("this judge did not issue that task_id")
    # Send the id before the tool runs. A client that reconnects without it would run the tool a second time.
    await stream.write(_event("task_id", call_id))
    while True:
        tool_call = await call.gateway.episodes.call(call.caller, episode_id, tool_request, call_id, _KEEP_ALIVE_S)
        result = tool_call.result
        del tool_call  # it holds the input, which can be large
        if result:
            break
        # This ends the stream if the token has been revoked.
        await tokens.authenticate(call.gateway.pool, parameters.token_secret(call.request))
        await stream.write(b": ping\n\n")
    await stream.write(_result_events(result))


async def _requested_task(call: Call, body: _CreateRequest) -> _TaskSpec:
    """Return the task that a request names, either by its spec or by its index in a split."""
    environment = None  # a spec needs none, since its id says which kind it is
    if body.env_name or not body.task_spec:
        environment = _environment_name(call, body.env_name)
    has_spec = body.task_spec is not None
    has_index = body.split is not None and body.index is not None
    if has_spec == has_index:
        raise Malformed("give either task_spec, or split and index")
    if body.task_spec is None:
        ids = await _task_ids(call, environment or "", body.split or "")
        return _TaskSpec(_id_at(ids, body.index or 0))
    if environment and not body.task_spec.id.startswith(f"{_KIND_BY_ENVIRONMENT[environment]}/"):
        raise Malformed(f"{body.task_spec.id} is not a task of {environment}", field="task_spec.id")
    return body.task_spec


async def _read_call(call: Call) -> tuple[IncomingCall, str]:
    """Read a tool call from the body. Return it with its id, which is new unless the client is resuming a call."""
    content = await bodies.read_bytes(call.request, bodies.max_submission_bytes(call.gateway.settings))
    if _SURROGATE_ESCAPE.search(content):  # models sometimes write half of a surrogate pair
        content = await asyncio.to_thread(large_json.replace_lone_surrogates, content)
    body = await decoding.decode_json(content, _CallRequest)
    del content  # it can be large
    tool_request = await IncomingCall.from_request(
        decoding.convert({"tool": body.name, "input": body.input or {}}, api.NewCall)
    )
    return tool_request, body.task_id or database.new_id("call")


def _result_events(result: api.ToolResult) -> bytes:
    """Encode a tool's result as `chunk` events and an `end` event, or as an `error` event if the judge failed."""
    if result.fault:
        return _event("error", result.text)
    document: dict[str, Any]
    if result.refusal:
        document = {"ok": False, "error": result.text, "reason": result.refusal}
    else:
        output = {
            "blocks": _text_blocks(result.text),
            "metadata": result.metadata or None,
            "reward": result.reward,
            "finished": result.finished,
        }
        document = {"ok": True, "output": output}
    # Clients strip each event's line, which would lose a space at a chunk's edge. So the JSON has no white space.
    text = json.dumps(msgspec.to_builtins(document), separators=(",", ":")).replace(" ", r"\u0020")
    starts = range(0, len(text), _MAX_EVENT_CHARACTERS)
    *chunks, last = (text[start : start + _MAX_EVENT_CHARACTERS] for start in starts)
    return b"".join(_event("chunk", chunk) for chunk in chunks) + _event("end", last)


def _event(name: str, data: str) -> bytes:
    """Encode a server-sent event, with its data collapsed to one line."""
    return f"event: {name}\ndata: {' '.join(data.split())}\n\n".encode(errors="replace")


def _text_blocks(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text, "detail": None}]


def _session_id(call: Call) -> str:
    if "X-Session-ID" not in call.request.headers:
        raise Malformed("this header is required", field="X-Session-ID")
    return decoding.decode_label(call.request.headers["X-Session-ID"], "X-Session-ID")


async def _episode_id(call: Call) -> str:
    if episode_id := await call.gateway.episodes.id_by_key(Key(call.caller.id, _session_id(call))):
        return episode_id
    raise NotFound("this session has no episode")


def _environment_name(call: Call, name_in_body: str | None = None) -> str:
    """Return the environment that the body, the path or a header names, in lower case and without any `owner/`."""
    requested = (
        name_in_body
        or call.request.match_info.get("env")
        or call.request.headers.get("X-Deployment")
        or _DEFAULT_ENVIRONMENT
    )
    name = requested.rpartition("/")[2].lower()
    if name == _ANY_ENVIRONMENT:
        return _DEFAULT_ENVIRONMENT
    if name not in _KIND_BY_ENVIRONMENT:
        raise NotFound(f"there is no environment {requested[:200]!r}; there are {' and '.join(_KIND_BY_ENVIRONMENT)}")
    return name


async def _task_ids(call: Call, environment: str, split: str) -> list[str]:
    """Return the ids of the environment's problems, in the order that a task's index refers to."""
    if split not in (_SPLIT, _TRAINING_SPLIT):
        raise Malformed(f"the split must be {_SPLIT!r} or {_TRAINING_SPLIT!r}", field="split")
    prefix = f"{_KIND_BY_ENVIRONMENT[environment]}/"
    ids = [problem_id for problem_id in await call.gateway.catalog.ids(call.caller) if problem_id.startswith(prefix)]
    if split == _TRAINING_SPLIT:  # a trainer stops at the first task on which no episode can start
        problems = call.gateway.catalog.iterate(call.caller, ids)
        ids = [problem.id async for problem in problems if problem.status not in ("broken", "lacking")]
    return sorted(ids, key=_natural_sort_key)


def _natural_sort_key(problem_id: str) -> tuple[str, str]:
    """Return a key that sorts the numbers in ids by value, so that 2 comes before 10."""
    padded = re.sub(r"\d+", lambda digits: digits.group().zfill(20), problem_id)
    return padded, problem_id


def _id_at(ids: list[str], index: int) -> str:
    if not -len(ids) <= index < len(ids):
        raise Malformed(f"out of range, because the split has {len(ids)} tasks", field="index")
    return ids[index]


async def _task_specs(call: Call, ids: list[str]) -> list[dict[str, str]]:
    return [
        {"id": problem.id, "status": problem.status} async for problem in call.gateway.catalog.iterate(call.caller, ids)
    ]
