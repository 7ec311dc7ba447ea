"""The environments: how a request names one, and which problems are its tasks."""

import re
from collections.abc import Callable
from typing import Any

from fjudge_gateway.http.routing import Call, Handler, Routes
from fjudge_gateway.refusal import Malformed, NotFound

KIND_BY_NAME = {"frontiercsalgorithmic": "algorithmic", "frontiercsresearch": "research"}
SPLIT = "test"
_DEFAULT = "frontiercsalgorithmic"
_ALIAS_OF_DEFAULT = "env"  # what TRL asks a server for when it is given only a URL
_PATH = f"/{{env:(?i:{'|'.join([*KIND_BY_NAME, _ALIAS_OF_DEFAULT])})}}"
# Trainers ask for this split by default. It is not listed, because no task is held out from it.
_TRAINING_SPLIT = "train"


def route(routes: Routes, method: str, path: str, **options: Any) -> Callable[[Handler], Handler]:
    """Return a decorator that adds a route both with and without the environment's name, which one client omits."""

    def register(handler: Handler) -> Handler:
        routes.add(method, _PATH + path, **options)(handler)
        return routes.add(method, path, **options)(handler)

    return register


def name_as_sent(call: Call) -> str | None:
    """Return the name in the request's path or else in its header, if it has one."""
    return call.request.match_info.get("env") or call.request.headers.get("X-Deployment") or None


def requested(call: Call, name_in_body: str | None = None) -> str:
    """Return the environment that the body, the path or a header names, or else the default one."""
    sent = name_in_body or name_as_sent(call) or _DEFAULT
    name = _normalised(sent)
    if name == _ALIAS_OF_DEFAULT:
        return _DEFAULT
    if name not in KIND_BY_NAME:
        raise NotFound(f"there is no environment {sent[:200]!r}; there are {' and '.join(KIND_BY_NAME)}")
    return name


def named(call: Call) -> str | None:
    """Return the environment that the path or a header calls by its own name, if any."""
    name = _normalised(name_as_sent(call) or "")
    return name if name in KIND_BY_NAME else None


def has_task(environment: str, problem_id: str) -> bool:
    return problem_id.startswith(f"{KIND_BY_NAME[environment]}/")


async def task_ids(call: Call, environment: str, split: str) -> list[str]:
    """Return the ids of the environment's problems, in the order that a task's index refers to."""
    if split not in (SPLIT, _TRAINING_SPLIT):
        raise Malformed(f"the split must be {SPLIT!r} or {_TRAINING_SPLIT!r}", field="split")
    ids = [each for each in await call.gateway.catalog.ids(call.caller) if has_task(environment, each)]
    if split == _TRAINING_SPLIT:  # a trainer stops at the first task on which no episode can start
        problems = call.gateway.catalog.iterate(call.caller, ids)
        ids = [problem.id async for problem in problems if problem.status not in ("broken", "lacking")]
    return sorted(ids, key=_natural_sort_key)


def id_at(ids: list[str], index: int) -> str:
    if not -len(ids) <= index < len(ids):
        raise Malformed(f"out of range, because the split has {len(ids)} tasks", field="index")
    return ids[index]


def _normalised(name: str) -> str:
    """Return a name in lower case, and without any `owner/`."""
    return name.rpartition("/")[2].lower()


def _natural_sort_key(problem_id: str) -> tuple[str, str]:
    """Return a key that sorts the numbers in ids by value, so that 2 comes before 10."""
    padded = re.sub(r"\d+", lambda digits: digits.group().zfill(20), problem_id)
    return padded, problem_id
