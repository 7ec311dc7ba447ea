"""Serves the FrontierOR challenge's protocol to its `frontieror` toolkit.

Point the toolkit here with FRONTIEROR_API_URL=http://HOST:PORT/frontieror. The protocol's submission is an entry here.
The protocol knows only one round at a time, so it enters the current round. It is shown every released problem.
"""

import json
from collections.abc import AsyncIterator
from importlib.util import decode_source
from typing import Any

from aiohttp import web
from msgspec import Struct

from fjudge import api
from fjudge.kinds.optimization import archives, packages, spec
from fjudge.kinds.optimization.spec import slug_of
from fjudge_gateway.auth import tokens
from fjudge_gateway.challenge import entry_intake, progress, rounds, teams
from fjudge_gateway.http import anonymous, bodies, decoding, responses
from fjudge_gateway.http.routes import challenge
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.refusal import Invalid, NotFound, UnsupportedFormat
from fjudge_gateway.streaming import lazy

routes = Routes()

PREFIX = "/frontieror/api/v1"
_ID_PREFIX = "optimization/"
_IMAGE = f"python-{spec.SOLVER_PYTHON}"
_CHECKER = spec.CHECKER_FOLDER + spec.CHECKER
_SELF_HOSTED_INSTANCE = f"{PREFIX}/self-hosted/submissions/{{id}}/instances/{{instance}}"
_STAGE_STATUSES = {"scheduled": "upcoming", "open": "active", "closed": "ended"}
_ENTRY_STATUSES = {"queued": "pending", "done": "completed", "error": "failed", "cancelled": "failed"}
_MAX_INLINE_CHECKER_BYTES = 4 << 20
_CHECKER_PLACEHOLDER = "raise SystemExit('this checker is too long to quote; get its archive')\n"
_UNLIMITED = 999_999  # the protocol cannot express an unlimited quota


class _SubmitQuery(Struct):
    acknowledge_missing: str = ""


@routes.add("POST", f"{PREFIX}/device/code", access=Access.ANYONE)
async def sign_in(call: Call) -> web.Response:
    """Refuse the toolkit's browser sign-in, in the form of an OAuth error that it will display."""
    cause = "this judge has no browser sign-in; get a token from its operator, and run `frontieror init --token TOKEN`"
    return web.json_response({"error": "unauthorized_client", "error_description": cause}, status=400)


@routes.add("GET", f"{PREFIX}/me")
async def me(call: Call) -> dict[str, Any]:
    """Describe the caller, their team and the current round."""
    team = await teams.of_caller(call.gateway.pool, call.caller)
    all_rounds = rounds.of_challenge(await rounds.listing(call.gateway.pool, call.caller))
    name = await tokens.name_of(call.gateway.pool, call.caller)
    identity: dict[str, Any] = {"user": {"name": name, "email": ""}, "team": {"name": team.name, "track": team.track}}
    current_round = rounds.current(all_rounds)
    if not current_round:
        return identity | {"stage": None, "round": None, "submissions_left_today": 0}
    entries_left = current_round.entries_left_today
    return identity | {
        "stage": {"name": current_round.name, "status": _STAGE_STATUSES[current_round.status]},
        "round": {
            "status": current_round.status,
            "number": all_rounds.index(current_round) + 1,
            "of": len(all_rounds),
            "self_hosted_window_s": current_round.self_hosted_window_s,
        },
        "submissions_left_today": _UNLIMITED if entries_left is None else entries_left,
    }


@routes.add("GET", f"{PREFIX}/problems")
async def problems(call: Call) -> list[dict[str, Any]]:
    """List the problems of every round that has opened. The toolkit deletes its copy of any that is not listed."""
    opened = rounds.of_challenge(await rounds.opened(call.gateway.pool))
    problem_ids = list(dict.fromkeys(problem_id for round_ in opened for problem_id in round_.problems))

    async def descriptions() -> AsyncIterator[dict[str, Any]]:
        async for problem in call.gateway.catalog.iterate(call.caller, problem_ids):
            yield await _describe_problem(call, problem)

    return lazy.series(descriptions)


@routes.add("GET", f"{PREFIX}/problems/{{slug}}", access=Access.TOKEN_IF_ANY)
async def problem(call: Call) -> dict[str, Any]:
    """Describe a released problem. Without a token, its checker is left out."""
    async with anonymous.turn(call):
        return await _describe_problem(call, await _requested_problem(call))


@routes.add("GET", f"{PREFIX}/problems/{{slug}}/instances")
async def instances(call: Call) -> list[dict[str, Any]]:
    """List a problem's public instances."""
    problem = await _requested_problem(call)
    return [
        {"id": instance["name"], "name": instance["name"], "time_limit_s": instance["time_limit_s"]}
        for instance in problem.about["instances"]
    ]


@routes.add("GET", f"{PREFIX}/problems/{{slug}}/instances/{{name}}")
async def instance(call: Call) -> web.StreamResponse:
    """Send one of a problem's public instances."""
    name = f"instances/{call.path('name')}.json"
    blob = await call.gateway.catalog.public_file(call.caller, _ID_PREFIX + call.path("slug"), name)
    return await responses.send_blob(call.request, call.gateway.store, blob, "application/json")


@routes.add("GET", f"{PREFIX}/problems/{{slug}}/checker")
async def checker(call: Call) -> web.StreamResponse:
    """Send a problem's checker as a zip archive, if the checker is public."""
    public_files = await call.gateway.catalog.public_files(call.caller, _ID_PREFIX + call.path("slug"))
    if _CHECKER not in public_files:
        raise NotFound("this problem's checker is private")
    folder = spec.CHECKER_FOLDER
    files = {name.removeprefix(folder): blob for name, blob in public_files.items() if name.startswith(folder)}
    return await responses.send_zip(call.request, call.gateway.store, files, "application/zip")


@routes.add("GET", f"{PREFIX}/images")
async def images(call: Call) -> dict[str, Any]:
    """Describe the solvers' environment as the protocol's only Docker image.

    It has the current round's packages or, until that round opens, those of the round before.
    """
    latest = await rounds.latest_opened(call.gateway.pool)
    latest_problems = call.gateway.catalog.iterate(call.caller, latest.problems if latest else ())
    package_lists = [problem.about["packages"] async for problem in latest_problems]
    pins = sorted(set().union(*package_lists)) if package_lists else packages.image_packages()
    image = {
        "id": _IMAGE,
        "python_version": spec.SOLVER_PYTHON,
        "pull": None,
        "packages": pins,
        "lock": "\n".join(pins),
    }
    return {
        "images": [image],
        "requirements": {"max_packages": packages.MAX_EXTRA, "max_bytes": packages.MAX_EXTRA_BYTES},
    }


@routes.add("POST", f"{PREFIX}/main/submissions", status=201, idempotent=True)
async def submit(call: Call, query: _SubmitQuery) -> dict[str, Any]:
    """Enter the Main track with an archive of solvers."""
    if call.request.content_type != bodies.MULTIPART:
        raise UnsupportedFormat("send a multipart form, with the archive as `file`")
    fields = await bodies.read_multipart(call.request, archives.MAX_BYTES + packages.MAX_EXTRA_BYTES + (1 << 16))
    if "file" not in fields:
        raise Invalid("this field is required", field="file")
    if fields.get("docker_image", _IMAGE.encode()) != _IMAGE.encode():
        raise Invalid(f"the only image is {_IMAGE}", field="docker_image")
    requirements = fields.get("requirements", b"")
    if len(requirements) > 4 * (packages.MAX_EXTRA_BYTES + 2):  # over the limit in any encoding, so do not decode it
        raise Invalid(packages.TOO_MANY_MESSAGE, field="requirements")
    new_entry = api.NewEntry(
        archive=fields["file"],
        packages=decoding.decode_text(requirements, "requirements").splitlines(),
        allow_missing=query.acknowledge_missing in ("1", "true"),
    )
    return await _describe_entry(call, await call.gateway.entry_intake.enter(call.caller, new_entry, call.key))


@routes.add("GET", f"{PREFIX}/submissions/{{id}}")
async def result(call: Call) -> dict[str, Any]:
    """Return an entry's status and results."""
    return await _describe_entry(call, await call.gateway.entries.get(call.caller, call.path("id")))


@routes.add("POST", f"{PREFIX}/self-hosted/submissions", status=201, idempotent=True)
async def start(call: Call) -> dict[str, Any]:
    """Open a Self-hosted entry."""
    return _describe_self_hosted_entry(await call.gateway.entry_intake.enter(call.caller, api.NewEntry(), call.key))


@routes.add("GET", f"{PREFIX}/self-hosted/submissions/current")
async def current(call: Call) -> dict[str, Any]:
    """Return the team's open Self-hosted entry."""
    team = await teams.of_caller(call.gateway.pool, call.caller)
    entry_id = await entry_intake.open_entry_id(call.gateway.pool, team)
    if not entry_id:
        raise NotFound("your team has no open submission")
    return _describe_self_hosted_entry(await call.gateway.entries.get(call.caller, entry_id))


routes.add("POST", _SELF_HOSTED_INSTANCE)(challenge.download_instance)


@routes.add("PUT", f"{_SELF_HOSTED_INSTANCE}/solution")
async def upload(call: Call) -> dict[str, bool]:
    """Upload an instance's solution. Return whether that closed the entry."""
    entry = await challenge.upload_solution(call)
    return {"submission_closed": entry.state != "open"}


@routes.add("POST", f"{PREFIX}/self-hosted/submissions/{{id}}/finish")
async def finish(call: Call) -> dict[str, bool]:
    """Close a Self-hosted entry. Return whether it has any solution to check."""
    entry = await call.gateway.self_hosted_entries.finish(call.caller, call.path("id"))
    first_submission = await anext(lazy.iterate(entry.submissions), None)
    return {"queued": first_submission is not None}


async def _requested_problem(call: Call) -> api.Problem:
    return await call.gateway.catalog.get(call.caller, _ID_PREFIX + call.path("slug"))


async def _describe_problem(call: Call, problem: api.Problem) -> dict[str, Any]:
    """Describe a problem, with its checker's source if that is public and the caller has a token.

    `checker_archive` tells the toolkit to download the checker, because it is too long to include or has several files.
    """
    description = {
        "slug": slug_of(problem.id),
        "name": problem.about["title"],
        "objective": problem.about["direction"],
        "description": problem.statement,
        "instance_schema": problem.about["instance_schema"],
        "solution_schema": problem.about["solution_schema"],
        "solution_json_schema": json.loads(problem.about["solution_json_schema"]),
    }
    if _CHECKER not in problem.files or call.caller.is_anonymous:
        return description
    blob = await call.gateway.catalog.public_file(call.caller, problem.id, _CHECKER)
    if blob.size > _MAX_INLINE_CHECKER_BYTES:
        return description | {"checker": _CHECKER_PLACEHOLDER, "checker_archive": True}
    source = decode_source(await call.gateway.store.read(blob))
    file_count = sum(name.startswith(spec.CHECKER_FOLDER) for name in problem.files)
    return description | {"checker": source, "checker_archive": file_count > 1}


def _describe_self_hosted_entry(entry: api.Entry) -> dict[str, Any]:
    return {"id": entry.id, "expires_at": entry.expires_at, "instances": lazy.mapped(_describe_clock, entry.instances)}


def _describe_clock(clock: api.Clock) -> dict[str, Any]:
    return {
        "id": clock.id,
        "name": clock.name,
        "problem_slug": slug_of(clock.problem),
        "time_limit_s": clock.time_limit_s,
        "submitted_at": clock.uploaded_at,
        "upload_deadline": clock.due_at,
    }


async def _describe_entry(call: Call, entry: api.Entry) -> dict[str, Any]:
    """Describe an entry's status and results. An entry whose environment could not be built counts as failed."""
    build_log = None
    faults = []
    async for submission in lazy.iterate(entry.submissions):
        if not build_log:
            build_log = submission.message if submission.verdict == "compile_error" else None
        if submission.ended and submission.score is None:
            faults.append(f"{slug_of(submission.problem)}: {submission.message[:2000]}")
    build_error = build_log and build_log.partition(":\n")[0]  # the sentence that introduces the log
    state, entry_progress = await _state_and_progress(call, entry)
    return {
        "id": entry.id,
        "status": "failed" if build_log and entry.ended else _ENTRY_STATUSES.get(state, state),
        "score": entry.score,
        "error": "; ".join(faults) or build_error,
        "environment": {"build_log": build_log} if build_log else None,
        "progress": entry_progress,
        "problems": lazy.series(lambda: _problem_results(entry)),
    }


async def _state_and_progress(call: Call, entry: api.Entry) -> tuple[str, progress.Progress | None]:
    """Return an entry's state and progress. It counts as queued until its first instance starts."""
    if entry.state not in ("queued", "running"):
        return entry.state, None
    so_far = await progress.of_entry(call.gateway.pool, call.gateway.versions, entry)
    if not so_far.is_queued:
        return "running", so_far
    # The toolkit prints "Starting" for a progress with no entry ahead, and "Queued" if there is no progress.
    return "queued", so_far if so_far.ahead else None


async def _problem_results(entry: api.Entry) -> AsyncIterator[dict[str, Any]]:
    """Yield a result for each of an entry's problems. Its submissions are in the same order, but may skip problems."""
    submissions = lazy.iterate(entry.submissions)
    next_submission = await anext(submissions, None)
    for problem_id in entry.problems:
        if next_submission and next_submission.problem == problem_id:
            yield _problem_result(problem_id, next_submission, entry)
            next_submission = await anext(submissions, None)
        else:
            yield _problem_result(problem_id, None, entry)


def _problem_result(problem_id: str, submission: api.Submission | None, entry: api.Entry) -> dict[str, Any]:
    if submission is None:
        return {"slug": slug_of(problem_id), "score": None if entry.state == "open" else 0.0, "instances": []}
    score = None if submission.score_unbounded is None else submission.score_unbounded / 100
    return {"slug": slug_of(problem_id), "score": score, "instances": lazy.mapped(_instance_result, submission.cases)}


def _instance_result(case: api.Case) -> dict[str, Any]:
    return {
        "name": case.name,
        "set": "public" if case.public else "private",
        "score": None if case.public else case.ratio,
        "error": _instance_error(case),
    }


def _instance_error(case: api.Case) -> str | None:
    """Return the verdict and the cause of an instance's failure, or None if the protocol counts it as no error."""
    if case.ratio > 0 or case.verdict in ("accepted", "wrong_answer"):
        return None
    details = case.details or {}
    cause = case.hint or details.get("checker_message")
    if not cause and case.verdict == "runtime_error":
        _, _, cause = details.get("solution_stderr", "").strip().rpartition("\n")  # the last line
    return f"{case.verdict}: {cause}" if cause else case.verdict
