"""Routes for submissions, and for the webhooks that report their results."""

import contextlib

from aiohttp import web

from fjudge import api
from fjudge.kinds.registry import kind_of
from fjudge.records import NO_SOLUTION
from fjudge_gateway.db import database, small_sources
from fjudge_gateway.http import bodies, decoding, large_bodies, parameters, responses
from fjudge_gateway.http.openapi import errors
from fjudge_gateway.http.parameters import WaitQuery
from fjudge_gateway.http.routing import Call, Routes
from fjudge_gateway.refusal import Conflict, Forbidden, Gone, Invalid, NotFound, Refusal, TooLarge
from fjudge_gateway.streaming import lazy
from fjudge_gateway.streaming.uploads import Upload
from fjudge_gateway.submissions import cancelling
from fjudge_gateway.submissions.intake import IncomingSubmission
from fjudge_gateway.submissions.queries import SubmissionQuery

routes = Routes()

_KEEP_ALIVE_S = 25  # under the 30 or 60 s after which proxies usually close an idle connection
_LABEL_FIELDS = ("problem", "model", "harness")
_FORM_SCHEMA = {
    "type": "object",
    "required": ["problem", "source"],
    "properties": {
        "problem": {"type": "string", "description": "The problem's id, such as `algorithmic/43`."},
        "source": {
            "type": "string",
            "format": "binary",
            "description": "The solution's file. The part may also be named `file`.",
        },
        "model": {"type": "string", "description": "The model that wrote the solution. Leaderboards require it."},
        "harness": {"type": "string", "description": "The agent framework that ran the model."},
    },
}
_UNKNOWN_AMONG = {
    "One of the submissions does not exist, or this token may not see it.": NotFound("you have no submission 'sub_0'")
}
_INTAKE_REFUSES = {
    **errors.UNKNOWN_PROBLEM,
    **errors.OVER_QUOTA,
    "An agent chose a `suite`.": Forbidden("only an operator may choose the suite", field="suite"),
    "The problem is in a round with a daily quota, so an agent must enter that round.": Conflict(
        "optimization/example-cargo is in a round with a daily quota; enter that with `fjudge entries submit`",
        field="problem",
    ),
    "A source is over the size limit.": TooLarge("it has 3000000 bytes, and the limit is 2097152", field="source"),
    "A source is blank or invalid base64, or the suite does not take files.": Invalid("it is empty", field="source"),
}


@routes.add(
    "POST",
    "/api/v1/submissions",
    status=202,
    raw_json_body=api.NewSubmission,
    other_bodies={bodies.MULTIPART: _FORM_SCHEMA},
    idempotent=True,
    refuses=_INTAKE_REFUSES,
)
async def submit(call: Call) -> api.Submission:
    """Submit one solution."""
    if call.request.content_type == bodies.MULTIPART:
        incoming = await _submission_from_form(call)
    else:
        max_bytes = bodies.max_submission_bytes(call.gateway.settings)
        body = await large_bodies.read_json_with_files(call, max_bytes, api.NewSubmission)
        incoming = await _submission_from_json(body, body.record, "")
    return await call.gateway.intake.submit(call.caller, incoming, call.key)


@routes.add(
    "POST",
    "/api/v1/submissions/batch",
    status=202,
    raw_json_body=api.NewBatch,
    idempotent=True,
    refuses=_INTAKE_REFUSES,
)
async def submit_many(call: Call) -> api.Batch:
    """Submit many solutions as one group. Either all of them are accepted for judging, or none is."""
    body = await large_bodies.read_json_with_files(call, call.gateway.settings.max_batch_bytes, api.NewBatch)
    incoming = [
        await _submission_from_json(body, submission, f"submissions[{index}].")
        for index, submission in enumerate(body.record.submissions)
    ]
    return await call.gateway.intake.submit_batch(call.caller, incoming, call.key, body.record.name)


@routes.add("POST", "/api/v1/submissions/wait", long_poll=True, refuses=_UNKNOWN_AMONG)
async def wait_many(call: Call, body: api.WaitRequest) -> api.Page[api.Submission]:
    """Wait until all, or any, of the given submissions have ended. Return them in the order given."""
    await call.gateway.submissions.until_ended(call.caller, body.ids, body.wait, body.until)
    return api.Page(call.gateway.submissions.many(call.caller, body.ids, awaited=body.wait > 0))


@routes.add("POST", "/api/v1/submissions/cancel", logged=True, refuses=_UNKNOWN_AMONG)
async def cancel_many(call: Call, body: api.CancelRequest) -> api.Page[api.Submission]:
    """Cancel the given submissions, and return them in that order. Those that have already ended are not changed."""
    await cancelling.cancel(call.gateway.submissions, call.gateway.scheduler, call.caller, body.ids)
    return api.Page(call.gateway.submissions.many(call.caller, body.ids))


@routes.add(
    "GET",
    "/api/v1/submissions",
    refuses={
        "An agent used a filter that is for operators.": Forbidden(
            "only an operator may filter by verdict or by problem_fault"
        )
    },
)
async def list_submissions(call: Call, query: SubmissionQuery) -> api.Page[api.Submission]:
    """List your submissions, newest first. An operator sees everyone's."""
    return await call.gateway.submissions.listing(call.caller, query)


@routes.add("GET", "/api/v1/submissions/{id}", long_poll=True)
async def get_submission(call: Call, query: WaitQuery) -> api.Submission:
    """Get a submission. Wait up to `wait` seconds for it to end."""
    return await call.gateway.submissions.one(call.caller, call.path("id"), query.wait)


@routes.add("GET", "/api/v1/submissions/{id}/events", raw_response=responses.EVENT_STREAM)
async def follow_submission(call: Call) -> web.StreamResponse:
    """Follow a submission as server-sent events until it ends. Each event is named after the submission's state."""
    secret = parameters.token_secret(call.request)
    following = call.gateway.submissions.follow(call.caller, call.path("id"), _KEEP_ALIVE_S)
    async with contextlib.aclosing(following) as updates:
        last_sent = await anext(updates)
        stream = responses.new_event_stream()
        # After the stream has started, an error can only end it. The client then reconnects, and gets the error.
        with contextlib.suppress(Refusal, *database.UNAVAILABLE):
            await stream.prepare(call.request)
            await _write_event(call, stream, last_sent)
            async for submission in updates:
                await call.gateway.known_callers.authenticate(secret)  # which ends the stream if the token is revoked
                if submission is last_sent or submission == last_sent:
                    await stream.write(b":\n\n")  # a comment, which keeps the connection alive
                else:
                    await _write_event(call, stream, submission)
                last_sent = submission
    return stream


@routes.add(
    "GET",
    "/api/v1/submissions/{id}/source",
    raw_response=responses.BINARY,
    refuses={
        "The file's retention period is over.": Gone(
            "the submission's files were deleted at the end of this judge's retention period"
        )
    },
)
async def get_source(call: Call) -> web.StreamResponse:
    """Download the submitted file, byte for byte. The uploads of a Self-hosted entry come as a zip archive."""
    submission = await call.gateway.submissions.one(call.caller, call.path("id"))
    files = await call.gateway.submissions.files(call.caller, submission.id)
    source = files.get(kind_of(submission.problem).submission_file) or files.get(NO_SOLUTION)
    if not source:
        return await responses.send_zip(call.request, call.gateway.store, files)
    if content := (await small_sources.read(call.gateway.pool, [source])).get(source):
        return web.Response(body=content, content_type=responses.BINARY)
    return await responses.send_blob(call.request, call.gateway.store, source)


@routes.add("POST", "/api/v1/submissions/{id}/cancel", logged=True)
async def cancel_submission(call: Call) -> api.Submission:
    """Cancel a submission. A submission that has already ended is not changed."""
    await cancelling.cancel(call.gateway.submissions, call.gateway.scheduler, call.caller, [call.path("id")])
    return await call.gateway.submissions.one(call.caller, call.path("id"))


@routes.add(
    "POST",
    "/api/v1/webhooks",
    status=201,
    idempotent=True,
    refuses={
        "The URL's origin is not allowed.": Forbidden(
            "the operator has not listed this origin in FJUDGE_WEBHOOK_ALLOW", field="url"
        ),
        "The token already has as many webhooks as it may.": Conflict("a token may have 10 webhooks"),
        "The key created a webhook that has since been deleted.": Gone(
            "this key made the webhook hook_0, which has been deleted", field="Idempotency-Key"
        ),
        "The URL is not of the required form.": Invalid("expected an http or https URL with no user part", field="url"),
    },
)
async def create_webhook(call: Call, body: api.NewWebhook) -> api.Webhook:
    """Create a webhook, which posts each of your submissions to a URL when the submission ends."""
    return await call.gateway.webhooks.create(call.caller, body.url, call.key)


@routes.add("GET", "/api/v1/webhooks")
async def list_webhooks(call: Call) -> api.Page[api.Webhook]:
    """List your webhooks."""
    return api.Page(await call.gateway.webhooks.listing(call.caller))


@routes.add("DELETE", "/api/v1/webhooks/{id}", status=204)
async def delete_webhook(call: Call) -> web.Response:
    """Delete a webhook and its pending deliveries."""
    await call.gateway.webhooks.delete(call.caller, call.path("id"))
    return web.Response(status=204)


async def _write_event(call: Call, stream: web.StreamResponse, submission: api.Submission) -> None:
    prefix = b"event: %s\ndata: " % submission.state.encode()
    await responses.write_pieces(call.request, stream, lazy.encode(submission, prefix, b"\n\n"))


async def _submission_from_json[T](
    body: large_bodies.JsonWithFiles[T], submission: api.NewSubmission, field_prefix: str
) -> IncomingSubmission:
    """Return one submission of a JSON body with its source file. `field_prefix` locates it in a refusal."""
    source = await body.file_from(submission.source, f"{field_prefix}source", base64=submission.encoding == "base64")
    return IncomingSubmission.of(submission, source, field_prefix)


async def _submission_from_form(call: Call) -> IncomingSubmission:
    """Read a submission from a multipart form. The source's field may be named `source` or `file`."""
    fields = await bodies.read_multipart(call.request, bodies.max_submission_bytes(call.gateway.settings))
    if "file" in fields and "source" not in fields:
        fields["source"] = fields.pop("file")
    if unknown := sorted(fields.keys() - {"source", *_LABEL_FIELDS}):
        raise Invalid("there is no such field", field=unknown[0])
    if missing := [name for name in ("problem", "source") if name not in fields]:
        raise Invalid("this field is required", field=missing[0])
    labels = {name: decoding.decode_label(fields[name], name) for name in _LABEL_FIELDS if name in fields}
    return IncomingSubmission(
        labels["problem"], Upload.of_bytes(fields["source"]), labels.get("model"), labels.get("harness")
    )
