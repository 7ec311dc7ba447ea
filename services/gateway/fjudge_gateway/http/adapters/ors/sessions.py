"""The routes that create, read and end a session's episode.

`ors-sdk` names no environment when it creates a session from a split and an index. It does so only in the paths of
later requests. Such a session is deferred: its episode starts with the first request that needs one.
"""

import secrets
from typing import Annotated, Any

from aiohttp import web
from msgspec import Meta, Struct

from fjudge import api
from fjudge_gateway.db.idempotency import HEADER, Key
from fjudge_gateway.episodes import deferred
from fjudge_gateway.episodes.deferred import Position
from fjudge_gateway.http import decoding, responses
from fjudge_gateway.http.adapters.ors import environments, events
from fjudge_gateway.http.routing import Call, Routes
from fjudge_gateway.refusal import Conflict, Malformed, NotFound, Refusal

routes = Routes()

_SESSION_HEADER = "X-Session-ID"


class _TaskSpec(Struct, forbid_unknown_fields=True):
    id: api.Label
    status: str = ""  # unused; accepted because clients send back the spec that was listed
    model: api.Label | None = None
    harness: api.Label | None = None
    network: bool | None = None
    evaluations: Annotated[int, Meta(ge=0, le=api.MAX_EVALUATIONS)] = 0


class _CreateRequest(Struct):
    env_name: str | None = None
    toolset_name: str | None = None
    task_spec: _TaskSpec | None = None
    split: str | None = None
    index: int | None = None


@routes.add("POST", "/create_session")
async def create_session(call: Call) -> web.Response:
    """Return a new session id, as server-sent events."""
    body = events.event("task_id", f"ses_{secrets.token_hex(12)}") + events.event("end", "")
    return web.Response(body=body, content_type=responses.EVENT_STREAM)


@routes.add("POST", "/create")
async def create(call: Call, body: _CreateRequest) -> dict[str, str]:
    """Start the session's episode, or defer that. Repeating the same request succeeds, because clients retry it."""
    session = _session(call)
    if body.toolset_name is not None:
        cause = f"there is no toolset {body.toolset_name[:200]!r}; this judge offers only its own tools"
        raise Malformed(cause, field="toolset_name")
    position = None if body.split is None or body.index is None else Position(body.split, body.index)
    if (body.task_spec is None) == (position is None):
        raise Malformed("give either task_spec, or split and index")
    if await deferred.get(call.gateway.pool, session) not in (None, position):
        raise _session_is_taken()
    if body.task_spec:
        await _start(call, _episode_from_spec(call, body.task_spec, body.env_name))
    elif position and (body.env_name or environments.name_as_sent(call)):
        await _start_at(call, environments.requested(call, body.env_name), position)
    elif position:
        await _defer(call, position)
    return {"sid": _session_id(call)}


@routes.add("POST", "/ping")
async def ping(call: Call) -> dict[str, str]:
    """Reset the idle timeout of the session's episode, if that has started."""
    if isinstance(found := await _look_up(call), str):
        await call.gateway.episodes.ping(call.caller, found)
    return {"status": "ok"}


@routes.add("POST", "/delete")
@routes.add("POST", "/delete_session")
async def delete(call: Call) -> dict[str, str]:
    """Close the session's episode, if it has one."""
    if episode_id := await call.gateway.episodes.id_by_key(_session(call)):
        await call.gateway.episodes.close(call.caller, episode_id)
    else:
        await deferred.remove(call.gateway.pool, _session(call))
    return {"sid": _session_id(call)}


@environments.route(routes, "GET", "/task_tools")
async def task_tools(call: Call) -> dict[str, list[api.Tool]]:
    """List the tools of the session's episode."""
    episode = await call.gateway.episodes.get(call.caller, await episode_to_play(call))
    return {"tools": episode.tools}


@environments.route(routes, "GET", "/prompt")
async def prompt(call: Call) -> list[dict[str, Any]]:
    """Return the prompt of the session's episode."""
    episode = await call.gateway.episodes.get(call.caller, await episode_to_play(call))
    return events.text_blocks(episode.prompt or "")


async def episode_to_play(call: Call) -> str:
    """Return the id of the session's episode, starting it if it was deferred. Refuse one of another environment."""
    found = await _look_up(call)
    if isinstance(found, Position):
        return await _start_at(call, environments.requested(call), found)
    if environment := environments.named(call):
        problem = await call.gateway.episodes.problem_of(found)
        if not environments.has_task(environment, problem):
            raise Conflict(f"this session plays {problem}, which is not a task of {environment}")
    return found


async def _look_up(call: Call) -> str | Position:
    """Return the id of the session's episode, or its task's position if the session is deferred."""
    session = _session(call)
    found = (
        await call.gateway.episodes.id_by_key(session)
        or await deferred.get(call.gateway.pool, session)
        or await call.gateway.episodes.id_by_key(session)  # another request may just have started it
    )
    if found is None:
        raise NotFound("this session has no episode")
    return found


async def _defer(call: Call, position: Position) -> None:
    """Note a session's position, if any environment has a task there."""
    session = _session(call)
    lists = [await environments.task_ids(call, name, position.split) for name in environments.KIND_BY_NAME]
    environments.id_at(max(lists, key=len), position.index)
    if episode_id := await call.gateway.episodes.id_by_key(session):  # a repeat, after the episode has started
        problem = await call.gateway.episodes.problem_of(episode_id)
        if not any(ids[position.index :][:1] == [problem] for ids in lists):
            raise _session_is_taken()
    elif await deferred.add(call.gateway.pool, session, position) != position:
        raise _session_is_taken()


def _episode_from_spec(call: Call, spec: _TaskSpec, name_in_body: str | None) -> api.NewEpisode:
    # A spec needs no environment, since its id says which kind it is.
    environment = environments.requested(call, name_in_body) if name_in_body else environments.named(call)
    if environment and not environments.has_task(environment, spec.id):
        raise Malformed(f"{spec.id} is not a task of {environment}", field="task_spec.id")
    return api.NewEpisode(spec.id, spec.model, spec.harness, spec.network, spec.evaluations)


async def _start_at(call: Call, environment: str, position: Position) -> str:
    ids = await environments.task_ids(call, environment, position.split)
    episode_id = await _start(call, api.NewEpisode(environments.id_at(ids, position.index)))
    await deferred.remove(call.gateway.pool, _session(call))
    return episode_id


async def _start(call: Call, request: api.NewEpisode) -> str:
    try:
        return await call.gateway.episodes.start(call.caller, request, _session(call))
    except Refusal as refusal:
        if refusal.field == HEADER:
            raise _session_is_taken() from refusal
        raise


def _session_is_taken() -> Conflict:
    return Conflict("this session already has another episode", field=_SESSION_HEADER)


def _session(call: Call) -> Key:
    return Key(call.caller.id, _session_id(call))


def _session_id(call: Call) -> str:
    if _SESSION_HEADER not in call.request.headers:
        raise Malformed("this header is required", field=_SESSION_HEADER)
    return decoding.decode_label(call.request.headers[_SESSION_HEADER], _SESSION_HEADER)
