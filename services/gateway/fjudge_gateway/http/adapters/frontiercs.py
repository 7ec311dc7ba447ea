"""Serves the protocol of FrontierCS's judge to its `frontier` client.

Point the client here with `--judge-url http://TOKEN:@HOST:PORT/frontiercs`. A `pid` is an algorithmic problem's id
without its prefix, and a `sid` is a submission's number.
"""

import asyncio
from typing import Any

from aiohttp import web
from msgspec import Struct

from fjudge import api
from fjudge_gateway.db.paging import is_number
from fjudge_gateway.http import bodies, decoding
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.refusal import Invalid, Malformed
from fjudge_gateway.streaming import lazy
from fjudge_gateway.streaming.uploads import Upload, chunks_of, from_base64
from fjudge_gateway.submissions.intake import IncomingSubmission

routes = Routes()

ID_PREFIX = "algorithmic/"
HIDDEN_SCORE = "the problem's feedback level hides the score"
_CPP_NAMES = ("cpp", "c++", "cxx", "g++", "cpp17", "c++17", "gnu++17")


class _JsonSubmission(Struct, rename="camel"):
    pid: str | int | None = None
    lang: str | None = None
    code: str | None = None
    code_base64: str | None = None


class _ProblemsQuery(Struct):
    statement: str = ""


class _ResultQuery(Struct):
    short: str = ""


@routes.add("GET", "/frontiercs/health", access=Access.ANYONE)
async def health(call: Call) -> web.Response:
    """Say whether a submission can be accepted. Harbor's clients wait until the status is 200."""
    works = await call.gateway.health.check_dependencies()
    ready = works["database"]  # without the broker or the store, submissions wait there
    document = {"ok": ready, "status": "ok" if ready else "error", "ready": ready}
    return web.json_response(document, status=200 if ready else 503)


@routes.add("GET", "/frontiercs/problems")
async def problems(call: Call, query: _ProblemsQuery) -> dict[str, Any]:
    """List the algorithmic problems, with their statements if the query has `statement=true`."""
    catalog = call.gateway.catalog
    ids = sorted(problem_id for problem_id in await catalog.ids(call.caller) if problem_id.startswith(ID_PREFIX))
    if query.statement != "true":
        return {"problems": [{"id": problem_id.removeprefix(ID_PREFIX)} for problem_id in ids]}
    full_problems = lazy.series(lambda: catalog.iterate(call.caller, ids))
    return {"problems": lazy.mapped(_describe_problem, full_problems)}


@routes.add("GET", "/frontiercs/problem/{pid}/statement")
async def statement(call: Call) -> web.Response:
    """Return a problem's statement as plain text."""
    problem = await call.gateway.catalog.get(call.caller, ID_PREFIX + call.path("pid"))
    return web.Response(text=problem.statement)


@routes.add("POST", "/frontiercs/submit", idempotent=True)
async def submit(call: Call) -> dict[str, int]:
    """Submit a C++ solution. Return the submission's number."""
    fields = await _read_fields(call)
    pid = _required_label(call, fields, "pid")
    lang = _required_label(call, fields, "lang")
    if lang.lower() not in _CPP_NAMES:
        raise Invalid(f"only C++ is judged; use one of {', '.join(_CPP_NAMES)}", field="lang")
    source = fields.get("code") or b"".join(from_base64(chunks_of(fields.get("codeBase64", b"")), "codeBase64"))
    if not source.strip():
        raise Malformed("this field is required, and must not be empty", field="code")
    incoming = IncomingSubmission(ID_PREFIX + pid, Upload.of_bytes(source))
    submission = await call.gateway.intake.submit(call.caller, incoming, call.key)
    return {"sid": submission.number}


@routes.add("GET", "/frontiercs/result/{sid}")
async def result(call: Call, query: _ResultQuery) -> dict[str, Any]:
    """Return a submission's result. With `short` in the query, return only its status and whether it passed."""
    if not is_number(call.path("sid")):
        raise Malformed("expected a number", field="sid")
    document = _describe_result(await call.gateway.submissions.by_number(call.caller, int(call.path("sid"))))
    if query.short:
        return {name: document[name] for name in ("status", "passed") if name in document}
    return document


async def _read_fields(call: Call) -> dict[str, bytes]:
    """Return a submission's fields from a multipart form, a URL-encoded form, plain source code or JSON."""
    request = call.request
    max_bytes = bodies.max_submission_bytes(call.gateway.settings)
    if request.content_type == bodies.MULTIPART:
        return await bodies.read_multipart(request, max_bytes)
    content = await bodies.read_bytes(request, max_bytes)
    if request.content_type == bodies.URLENCODED:
        return await asyncio.to_thread(bodies.parse_urlencoded, content)
    if request.content_type.startswith("text/"):
        return {"code": content}
    body = await decoding.decode_json(content, _JsonSubmission)
    values = {"pid": body.pid, "lang": body.lang, "code": body.code, "codeBase64": body.code_base64}
    return {name: str(value).encode() for name, value in values.items() if value is not None}


def _required_label(call: Call, fields: dict[str, bytes], name: str) -> str:
    """Return a required field from the body, or else from the URL's query."""
    value = fields.get(name) or call.request.query.get(name)
    if not value:
        raise Malformed("this field is required", field=name)
    return decoding.decode_label(value, name)


def _describe_problem(problem: api.Problem) -> dict[str, str]:
    return {"id": problem.id.removeprefix(ID_PREFIX), "statement": problem.statement}


def _describe_result(submission: api.Submission) -> dict[str, Any]:
    if not submission.ended:
        return {"status": "queued"}
    if submission.verdict == "compile_error":
        return {"status": "error", "error": f"compile failed: {submission.message}"}
    if submission.score is None:  # the client would read a missing score as 0
        return {"status": "error", "error": submission.message or HIDDEN_SCORE}
    passed = submission.verdict == "accepted"
    return {
        "status": "done",
        "passed": passed,
        "result": "Correct Answer" if passed else "Wrong Answer",
        "score": submission.score,
        "scoreUnbounded": submission.score_unbounded,
        "cases": lazy.mapped(_describe_case, submission.cases),
    }


def _describe_case(case: api.Case) -> dict[str, Any]:
    return {
        "ok": case.verdict == "accepted",
        "status": "Correct" if case.verdict == "accepted" else "Wrong Answer",
        "verdict": case.verdict,
        "time": case.wall_ms * 10**6,  # nanoseconds
        "memory": case.memory_bytes,
        "msg": (case.details or {}).get("checker_message") or case.hint or "",
        "scoreRatio": case.ratio,
        "scoreRatioUnbounded": case.ratio_unbounded,
    }
