"""Serves the routes of the judge proxy in FrontierCS's Harbor tasks, for `submit.sh` and the verifier.

They are under `/frontiercs`, and again under a path that names a trial, for trials that share a token.
"""

import asyncio
import re
import uuid
from collections.abc import AsyncIterator
from typing import Any

from msgspec import Struct

from fjudge import api
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.harbor import trials
from fjudge_gateway.harbor.trials import Offer, Trial
from fjudge_gateway.http import bodies, decoding, parameters
from fjudge_gateway.http.adapters import frontiercs
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.refusal import Invalid, OverQuota, Refusal, Unavailable
from fjudge_gateway.streaming import lazy
from fjudge_gateway.streaming.uploads import Upload

routes = Routes()

_TRIAL = "/frontiercs/problem/{pid}/trial/{trial}"
_TRIAL_NAME = re.compile(r"[A-Za-z0-9_.-]{8,}")  # a variable that was not expanded does not match
_MAX_QUOTA_WAIT_S = 60  # the longest that one refusal by a quota may delay a final submission


class _Evaluation(Struct):
    problem_id: api.Label | int | None = None
    code: str = ""
    submission_uuid: api.Label | None = None
    submission_role: trials.Role = "agent"


routes.add("GET", f"{_TRIAL}/health", access=Access.ANYONE)(frontiercs.health)


@routes.add("POST", "/frontiercs/evaluate")
@routes.add("POST", f"{_TRIAL}/evaluate")
async def evaluate(call: Call) -> dict[str, Any]:
    """Judge a C++ solution, and return its result once it has ended.

    The clients show a response's body only if its status is 200, so a refusal is sent as a result with an error.
    """
    try:
        companion = trials.companion_of(call.caller)
        trial = _trial_in_path(call)
        submission_id = await _submit(call, companion, trial)
        reply = await _describe(await _wait(call, companion, submission_id))
    except Refusal as refusal:
        return _error(refusal.detail.encode(errors="replace").decode(), {})
    if not trial and await trials.is_shared(call.gateway.pool, companion):
        reply["message"] = f"{trials.SHARED_TOKEN}. {reply['message']}"
    return reply


@routes.add("GET", "/frontiercs/submissions")
@routes.add("GET", f"{_TRIAL}/submissions")
async def submissions(call: Call) -> dict[str, Any]:
    """List the results of the trial that the path or else the token names, oldest first."""
    companion = trials.companion_of(call.caller)
    trial = _trial_in_path(call)
    entries = {entry.submission: entry for entry in await trials.entries(call.gateway.pool, companion, trial)}

    async def records() -> AsyncIterator[dict[str, Any]]:
        async for submission in call.gateway.submissions.iterate(companion, list(entries)):
            if submission.ended:
                entry = entries[submission.id]
                pid = entry.problem.removeprefix(frontiercs.ID_PREFIX)
                labels = {"submission_uuid": entry.uuid, "submission_role": entry.role, "problem_id": pid}
                yield {"ts": submission.finished_at} | labels | await _describe(submission)

    return {"status": "ok", "submissions": lazy.series(records)}


def _trial_in_path(call: Call) -> Trial | None:
    if "trial" not in call.request.match_info:
        return None
    if not _TRIAL_NAME.fullmatch(call.path("trial")):
        raise Invalid("expected at least 8 letters, digits, dots, dashes or underscores", field="the trial's name")
    return Trial(frontiercs.ID_PREFIX + call.path("pid"), call.path("trial"))


async def _read_offer(call: Call, trial: Trial | None) -> Offer:
    body = await bodies.read_json(call.request, bodies.max_submission_bytes(call.gateway.settings), _Evaluation)
    if body.problem_id is not None:
        problem = frontiercs.ID_PREFIX + decoding.decode_label(str(body.problem_id), "problem_id")
    elif trial:
        problem = trial.problem
    else:
        raise Invalid("this field is required", field="problem_id")
    if not body.code.strip():
        raise Invalid("this field is required, and must not be empty", field="code")
    source = Upload.of_bytes(body.code.encode())
    return Offer(problem, source, body.submission_uuid or str(uuid.uuid4()), body.submission_role)


async def _submit(call: Call, companion: Caller, trial: Trial | None) -> str:
    """Submit the request's solution. A final one waits for a quota that frees soon, as the verifier never retries."""
    offer = await _read_offer(call, trial)
    while True:
        try:
            return await trials.submit(call.gateway.pool, call.gateway.intake, companion, trial, offer)
        except OverQuota as refusal:
            if offer.role != "final" or refusal.retry_after_s > _MAX_QUOTA_WAIT_S:
                raise
            await asyncio.sleep(max(refusal.retry_after_s, 0.1))
        await _check_still_wanted(call)


async def _wait(call: Call, companion: Caller, submission_id: str) -> api.Submission:
    while not (submission := await call.gateway.submissions.one(companion, submission_id, api.MAX_WAIT_S)).ended:
        await _check_still_wanted(call)
    return submission


async def _check_still_wanted(call: Call) -> None:
    """Stop waiting if the client has gone, its token is no longer valid, or the gateway is stopping."""
    await call.gateway.known_callers.authenticate(parameters.token_secret(call.request))
    if call.request.transport is None or call.gateway.changes.is_closing:
        raise Unavailable("the gateway is stopping; send the same request again", retry_after_s=1)


async def _describe(submission: api.Submission) -> dict[str, Any]:
    """Describe an ended submission. The status `error` always means that it has no score."""
    metrics: dict[str, Any] = {"sid": submission.number}
    if submission.problem_fault:
        metrics["problem_fault"] = True
    if submission.score is None:
        return _error(frontiercs.HIDDEN_SCORE if submission.state == "done" else submission.message, metrics)
    ratios = [case.ratio async for case in lazy.iterate(submission.cases)]
    if ratios:
        metrics |= {"total_cases": len(ratios), "perfect_cases": ratios.count(1)}
    passed = submission.verdict == "accepted"
    message = "Correct Answer" if passed else "Wrong Answer"
    return {
        "status": "done",
        "score": submission.score,
        "score_unbounded": submission.score_unbounded,
        "passed": passed,
        "message": f"compile failed: {submission.message}" if submission.verdict == "compile_error" else message,
        "metrics": metrics,
    }


def _error(message: str, metrics: dict[str, Any]) -> dict[str, Any]:
    return {"status": "error", "score": None, "score_unbounded": None, "message": message, "metrics": metrics}
