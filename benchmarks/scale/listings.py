"""Measures how the cost of listings and of `/metrics` grows with ten times the problems or the submissions."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.scale.control_plane import ControlPlane
from benchmarks.scale.history import History, Reader, new_reader, problem_id
from fjudge import api

_PROBLEM_COUNTS = (300, 3000)
_SUBMISSION_COUNTS = (10_000, 100_000)
_BACKLOG = 50_000
_OPEN = 300  # the newest submissions have not ended, and the oldest 50 of those are running
_BATCH_SIZE = 25
_MEASURE_S = 0.3  # a request is repeated for this long

# Each of these covers every problem.
_PROBLEM_LISTS: dict[str, Callable[[Reader], object]] = {
    "/metrics": lambda reader: reader.get("/metrics"),
    "the API's problem list": lambda reader: _read_all_pages(reader, "/api/v1/problems?limit=1000"),
    "FrontierCS's problem list": lambda reader: reader.get("/frontiercs/problems"),
    "FrontierCS's problem list with statements": lambda reader: reader.get("/frontiercs/problems?statement=true"),
    "ORS's task list": lambda reader: reader.http.post("/tasks", json={"split": "test"}).raise_for_status(),
}
# The filters of each submission list, by its caller. `busy` owns nearly all submissions, and `quiet` 25 old ones.
_FILTERS = {
    "operator": [
        "",
        *("problem=algorithmic/p7", "problem=algorithmic/p299", "problem=none"),
        *("group=grp_3", "group=none", "batch=first", "batch=training", "batch=none"),
        *("model=main", "model=rare", "model=none"),
        *("state=queued", "state=running", "state=done", "state=error", "state=cancelled"),
        *("verdict=wrong_answer", "verdict=time_limit", "verdict=memory_limit", "verdict=none"),
        *("problem_fault=true", "problem_fault=false"),
        *("model=main&verdict=none", "model=rare&state=done", "batch=training&state=error"),
        *("token=busy", "token=quiet", "id=sub_7777", "id=sub_", "id=ffff", "queue=judge", "queue=eval.gpu"),
        *(f"{text}&match=closest" for text in ("model=RARE", "model=a", "model=none", "token=u", "batch=FIR")),
        *(f"{text}&match=closest" for text in ("problem=p29", "problem=algorithmic", "model=a&verdict=none")),
    ],
    "busy": ["", "state=queued", "state=error", "model=rare", "problem=none", "batch=none"],
    "quiet": ["", "state=queued", "state=done", "model=main", "problem=algorithmic/p7", "batch=training"],
}
# One submission in a hundred exceeds its time limit. Every other rare value is among the oldest submissions only.
_VERDICT = "CASE WHEN n < 20 THEN 'memory_limit' WHEN n % 100 = 0 THEN 'time_limit' ELSE 'wrong_answer' END"
_NO_RESULT = dict.fromkeys(("verdict", "score", "score_unbounded"), "NULL")
_NOT_ENDED = _NO_RESULT | dict.fromkeys(("outcome", "provenance", "timeline", "finished_at"), "NULL")


@dataclass(frozen=True)
class _Agents:
    busy: api.Token
    quiet: api.Token


def measure(plane: ControlPlane) -> dict[str, float]:
    """Fill a new judge at two sizes. Return each request's cost at the larger one, and its growth from the smaller."""
    history = History(plane)
    agents = _Agents(*(plane.stack.admin.create_token(api.NewToken(name)) for name in ("busy", "quiet")))

    history.add_problems(range(_PROBLEM_COUNTS[0]))
    few_problems = _problem_lists(plane, history, _PROBLEM_COUNTS[0])
    few_submissions, many_submissions = (_submission_lists(plane, history, agents, n) for n in _SUBMISSION_COUNTS)
    history.add_problems(range(*_PROBLEM_COUNTS))
    many_problems = _problem_lists(plane, history, _PROBLEM_COUNTS[1])

    figures = {}
    for name, cpu_ms in many_problems.items():
        figures[f"{name}, CPU ms for each of {_PROBLEM_COUNTS[1]:,} problems"] = cpu_ms
        figures[f"{name}, growth for each problem at 10 x the problems"] = cpu_ms / few_problems[name]
    for name, cpu_ms in many_submissions.items():
        figures[f"{name}, CPU ms at {_SUBMISSION_COUNTS[1]:,} submissions"] = cpu_ms
        figures[f"{name}, growth at 10 x the submissions"] = cpu_ms / few_submissions[name]
    return figures | _behind_a_backlog(plane, history, agents)


def _problem_lists(plane: ControlPlane, history: History, count: int) -> dict[str, float]:
    """Return each list's CPU time for one problem."""
    history.settle()
    with new_reader(plane) as reader:
        return {name: _cpu_ms(reader, functools.partial(read, reader)) / count for name, read in _PROBLEM_LISTS.items()}


def _submission_lists(plane: ControlPlane, history: History, agents: _Agents, count: int) -> dict[str, float]:
    """Replace the submissions with `count` from the last hour. Return the CPU time of each list's first page."""
    history.clear_submissions()
    history.add_batches(
        range((count + _BACKLOG) // _BATCH_SIZE),
        f"'{agents.busy.id}'",
        "CASE WHEN n < 8 THEN 'first' ELSE 'training' END",
    )
    ended = {"verdict": _VERDICT, "finished_at": f"now() - interval '1 hour' * (1 - n / {count}.0)"}
    cancelled = ended | _NO_RESULT | {"state": "'cancelled'", "cancelled_by": "'agent'"}
    for numbers, evaluation in (
        (range(50), ended),
        (range(50, 60), cancelled),
        (range(60, count - _OPEN), ended),
        (range(count - _OPEN, count - _OPEN + 50), _NOT_ENDED | {"state": "'running'"}),
        (range(count - _OPEN + 50, count), _NOT_ENDED | {"state": "'queued'"}),
    ):
        history.add_submissions(numbers, _submission(agents), evaluation)
    history.settle()
    tokens = {"operator": None, "busy": agents.busy.token, "quiet": agents.quiet.token}
    with new_reader(plane) as reader:
        costs = {
            f"submissions?{query} as {caller}": _cpu_ms_of_get(reader, f"/api/v1/submissions?{query}", tokens[caller])
            for caller, queries in _FILTERS.items()
            for query in queries
        }
        for name in ("problem", "model", "token", "batch"):
            costs[f"filter-values/{name}"] = _cpu_ms_of_get(reader, f"/api/v1/filter-values/{name}?text=a")
        return costs | {"activity": _cpu_ms_of_get(reader, "/api/v1/activity")}


def _submission(agents: _Agents) -> dict[str, str]:
    return {
        "owner": f"CASE WHEN n < 25 THEN '{agents.quiet.id}' ELSE '{agents.busy.id}' END",
        "group_id": f"'grp_' || n / {_BATCH_SIZE}",
        "problem": problem_id("CASE WHEN n BETWEEN 100 AND 110 THEN 299 ELSE n % 50 END"),
        "model": "CASE WHEN n < 50 THEN 'rare' ELSE 'main' END",
    }


def _behind_a_backlog(plane: ControlPlane, history: History, agents: _Agents) -> dict[str, float]:
    """Add queued submissions and as many waiting jobs. Return the CPU time of the requests that this slows."""
    numbers = range(_SUBMISSION_COUNTS[1], _SUBMISSION_COUNTS[1] + _BACKLOG)
    history.add_submissions(numbers, _submission(agents), _NOT_ENDED | {"state": "'queued'"})
    waiting = {"id": "'job_' || n", "shared_key": "NULL", "lane": f"'{agents.busy.id}'", "rank": "n"}
    history.copy("jobs", numbers, waiting | {"state": "'waiting'", "result": "NULL"})
    history.settle()
    paths = ["/metrics", *(f"/api/v1/submissions?state={state}" for state in ("queued", "running", "done"))]
    with new_reader(plane) as reader:
        return {f"{path}, CPU ms behind a backlog of {_BACKLOG:,}": _cpu_ms_of_get(reader, path) for path in paths}


def _read_all_pages(reader: Reader, path: str) -> None:
    response = reader.get(path)
    while cursor := response.json()["next"]:
        response = reader.get(f"{path}&cursor={cursor}")


def _cpu_ms_of_get(reader: Reader, path: str, token: str | None = None) -> float:
    return _cpu_ms(reader, lambda: reader.get(path, token))


def _cpu_ms(reader: Reader, read: Callable[[], object]) -> float:
    """Return the mean CPU time of the gateway and PostgreSQL for a request that has been sent before."""
    read()
    before_ms = reader.cpu_ms()
    deadline = time.monotonic() + _MEASURE_S
    repeats = 0
    while time.monotonic() < deadline:
        read()
        repeats += 1
    return (reader.cpu_ms() - before_ms) / repeats
