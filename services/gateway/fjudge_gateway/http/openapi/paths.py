"""What the parts of a route's path mean. The first part decides its tag, and each parameter names a resource."""

import re
from dataclasses import dataclass, field

from fjudge import api
from fjudge.reports import exports
from fjudge_gateway.http.openapi import example_requests as example
from fjudge_gateway.http.routing import Causes, Route
from fjudge_gateway.refusal import NotFound

_PARAMETER = re.compile(r"\{(\w+)(?::[^}]*)?\}")  # aiohttp's {name} or {name:pattern}


@dataclass(frozen=True)
class Tag:
    """A group of operations."""

    name: str
    first_parts: tuple[str, ...]  # of its routes' paths, after /api/v1
    description: str


@dataclass(frozen=True)
class Parameter:
    """A path parameter. `refuses` has the errors of every route that takes it."""

    description: str
    example: str
    refuses: Causes = field(default_factory=dict)


TAGS = (
    Tag("Submissions", ("submissions", "filter-values"), "Submit solutions, and wait for their results."),
    Tag("Problems", ("problems",), "Read statements, limits and public files."),
    Tag("Episodes", ("episodes",), "An agent works on one problem in a workspace, by calling tools."),
    Tag("Runs", ("runs",), "An agent works on one paper task by sending patches, and gets one official result."),
    Tag("Challenges", ("rounds", "team", "teams", "entries"), "Teams enter rounds of optimisation problems."),
    Tag("Webhooks", ("webhooks",), "Have each of your submissions posted to a URL when it ends."),
    Tag("Leaderboards", ("leaderboards",), "Compare models by their official results."),
    Tag(
        "Importing",
        ("files", "manifests", "amendments"),
        "Find the missing files, upload them, and then send the manifest to `POST /api/v1/problems`.",
    ),
    Tag("Rejudges", ("rejudges",), "Judge submissions again, review the changes, and apply or discard them."),
    Tag("Tokens", ("tokens",), "Grant, limit and revoke access."),
    Tag(
        "Operating",
        ("workers", "queues", "activity", "dead-letters", "problem-faults", "actions", "gc"),
        "Watch the workers, the queues and the faults, and maintain the store.",
    ),
    Tag("Health", ("healthz", "readyz", "metrics"), "For load balancers and monitoring systems."),
)


def _named(description: str, sample: str, cause: str, detail: str) -> Parameter:
    """Return a parameter that names something which must exist. `detail` is the start of the refusal's message."""
    return Parameter(description, sample, {cause: NotFound(f"{detail} {sample!r}")})


def _format_of(report_type: type) -> Parameter:
    choices = ", ".join(exports.WRITERS[report_type])
    refusal = NotFound(f"expected one of {choices}", field="format")
    return Parameter(f"The file's format: one of {choices}.", "csv", {"There is no such format.": refusal})


_PROBLEM = _named(
    "The problem's id. Its slashes may be escaped or left as they are.",
    example.PROBLEM,
    "There is no such problem, or this token may not see it.",
    "there is no problem",
)
# By the path up to the parameter, after /api/v1. A new route under one of these paths needs no entry.
_PARAMETERS = {
    "submissions/{id}": _named(
        "The submission's `id`.",
        example.SUBMISSION_ID,
        "There is no such submission, or this token may not see it.",
        "you have no submission",
    ),
    "filter-values/{filter}": Parameter(
        "`problem`, `model`, `token` or `batch`.",
        "model",
        {"There is no such filter.": NotFound("expected one of problem, model, token, batch", field="filter")},
    ),
    "webhooks/{id}": _named(
        "The webhook's `id`.", example.WEBHOOK_ID, "This token has no such webhook.", "you have no webhook"
    ),
    "problems/{id}": _PROBLEM,
    "problems/{id}/-/files/{name}": _named(
        "One of the problem's `files`. It may contain slashes.",
        "statement.txt",
        "The problem has no such public file.",
        f"{example.PROBLEM} has no public file",
    ),
    "problems/{id}/-/versions/{version}": _named(
        "The version's whole digest.",
        example.VERSION,
        "The problem has no such version.",
        f"{example.PROBLEM} has no version",
    ),
    "manifests/{id}": _PROBLEM,
    "manifests/{id}/-/files/{name}": _named(
        "A key of the manifest's `files` or `attached`. It may contain slashes.",
        "chk.cc",
        "The manifest has no such file.",
        f"{example.PROBLEM} has no file",
    ),
    "files/{bucket}": Parameter("The `bucket` that the manifest gives for the file.", example.TEST_FILE.bucket.value),
    "files/{bucket}/{digest}": Parameter("The SHA-256 of the body, in lower-case hex.", example.TEST_FILE.digest),
    "rounds/{name}": Parameter("The round's `name`.", example.ROUND),
    "teams/{name}": Parameter("The team's `name`, which the standings show.", example.TEAM),
    "entries/{id}": _named(
        "The entry's `id`.",
        example.ENTRY_ID,
        "There is no such entry, or it is another team's.",
        "your team has no entry",
    ),
    "entries/{id}/instances/{instance}": _named(
        "The `id` of one of the entry's `instances`.",
        "1",
        "The entry has no such instance.",
        f"your team has no entry {example.ENTRY_ID!r} with an instance",
    ),
    "runs/{id}": _named(
        "The run's `id`. Where a run's token is accepted, `current` stands for that token's run.",
        example.RUN_ID,
        "There is no such run, or this token may not see it.",
        "you have no run",
    ),
    "episodes/{id}": _named(
        "The episode's `id`.",
        example.EPISODE_ID,
        "There is no such episode, or this token may not see it.",
        "you have no episode",
    ),
    "leaderboards/models/{format}": _format_of(api.Leaderboard),
    "leaderboards/heat-map/{format}": _format_of(api.HeatMap),
    "leaderboards/comparison/{format}": _format_of(api.Comparison),
    "leaderboards/runs/{format}": _format_of(api.Board),
    "rejudges/{id}": _named(
        "The rejudge's `id`.", example.REJUDGE_ID, "There is no such rejudge.", "there is no rejudge"
    ),
    "tokens/{id}": _named(
        "The token's `id`, not its name or its secret.",
        example.TOKEN_ID,
        "There is no such token.",
        "there is no token with the id",
    ),
    "workers/{id}": Parameter(
        "The worker's `id`.",
        example.WORKER_ID,
        {"No such worker is alive.": NotFound(f"no worker {example.WORKER_ID!r} is alive")},
    ),
}


def template_of(route: Route) -> str:
    """Return a route's path as OpenAPI writes it, with no patterns."""
    return _PARAMETER.sub(r"{\1}", route.path)


def tags_of(route: Route) -> list[str]:
    first_part = _relative(route).partition("/")[0]
    return [tag.name for tag in TAGS if first_part in tag.first_parts]


def parameters_of(route: Route) -> dict[str, Parameter | None]:
    """Return the parameters in a route's path by name. One that is not described is None, and fails a test."""
    path = _relative(route)
    return {found[1]: _PARAMETERS.get(path[: found.end()]) for found in _PARAMETER.finditer(path)}


def _relative(route: Route) -> str:
    return template_of(route).removeprefix("/api/v1").removeprefix("/")
