"""Routes for runs on paper tasks. With a run's token, `current` can stand for that run's id."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fjudge import api
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.http import large_bodies
from fjudge_gateway.http.openapi import errors
from fjudge_gateway.http.parameters import WaitQuery
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.leaderboards import runs
from fjudge_gateway.refusal import Conflict, OverQuota, TooLarge

routes = Routes()

_RUN = "/api/v1/runs/{id}"
_RUN_ENDED = {"The run has ended.": Conflict("the run has ended: final_named")}


class _NewVersion(Struct, frozen=True, forbid_unknown_fields=True):
    """An `api.NewVersion` whose patch is still in base64."""

    patch: str
    purpose: Literal["train", "store", "final"] = "train"


@routes.add(
    "POST",
    "/api/v1/runs",
    status=201,
    idempotent=True,
    refuses={
        **errors.UNKNOWN_PROBLEM,
        **errors.OVER_QUOTA,
        "The problem is not a paper task, or it `lacks` something.": Conflict(
            "only paper tasks have runs", field="problem"
        ),
    },
)
async def start_run(call: Call, body: api.NewRun) -> api.Run:
    """Start a run. Only this response contains the run's token."""
    run_id, secret = await call.gateway.run_lifecycle.start(call.caller, body, call.key)
    return replace(await call.gateway.runs.get(call.caller, run_id), token=secret)


@routes.add("GET", "/api/v1/runs")
async def list_runs(call: Call, query: PageQuery) -> api.Page[api.Run]:
    """List the runs that you started, newest first. An operator sees everyone's."""
    return await call.gateway.runs.listing(call.caller, query)


@routes.add("GET", "/api/v1/leaderboards/runs", access=Access.OPERATOR)
async def get_board(call: Call, query: runs.BoardQuery) -> api.Board:
    """Get the pass rate of each combination of model, harness and owner, averaged over tasks."""
    return await runs.board(call.gateway.pool, query)


@routes.add("GET", _RUN, access=Access.TOKEN_OR_RUN)
async def get_run(call: Call, query: WaitQuery) -> api.Run:
    """Get a run with its versions. Wait up to `wait` seconds for their results."""
    return await call.gateway.runs.get(call.caller, call.path("id"), query.wait)


@routes.add(
    "POST",
    f"{_RUN}/versions",
    access=Access.TOKEN_OR_RUN,
    status=202,
    raw_json_body=api.NewVersion,
    idempotent=True,
    refuses={
        **_RUN_ENDED,
        "The run has no train calls or train time left.": Conflict("quota_exhausted: the run has no train calls left"),
        "The run has as many versions as it may.": Conflict("a run may have 2000 versions; name one of them final"),
        "The patch is over the task's size limit.": TooLarge(
            "it has 70000 bytes, and the task's limit is 65536", field="patch"
        ),
        "Another train call is still being judged. The version is kept.": OverQuota(
            "quota_exhausted: one train call runs at a time", retry_after_s=2
        ),
    },
)
async def add_version(call: Call) -> api.Version:
    """Add a patch to be scored on the development workloads (train), kept as the fallback (store), or made final."""
    run_id = call.path("id")
    max_patch_bytes = await call.gateway.run_lifecycle.max_patch_bytes(call.caller, run_id)
    max_body_bytes = 2 * max_patch_bytes + 1024  # leaves room for base64 and the other fields
    body = await large_bodies.read_json_with_files(call, max_body_bytes, _NewVersion)
    patch = await body.file_from(body.record.patch, "patch", base64=True)
    number = await call.gateway.run_lifecycle.add_version(call.caller, run_id, patch, body.record.purpose, call.key)
    return await call.gateway.runs.version(call.caller, run_id, number)


@routes.add("POST", f"{_RUN}/end", logged=True)
async def end_run(call: Call, body: api.RunEnd) -> api.Run:
    """End a run on behalf of its harness. Its stored version, if it has one, becomes its final version."""
    await call.gateway.run_lifecycle.end(call.caller, call.path("id"), body.reason)
    return await call.gateway.runs.get(call.caller, call.path("id"))


@routes.add("POST", f"{_RUN}/cancel", logged=True, refuses=_RUN_ENDED)
async def cancel_run(call: Call) -> api.Run:
    """End a run without a final version. The run counts as a fail unless an operator cancels it."""
    await call.gateway.run_lifecycle.cancel(call.caller, call.path("id"))
    return await call.gateway.runs.get(call.caller, call.path("id"))


@routes.add(
    "POST",
    f"{_RUN}/score-others",
    access=Access.OPERATOR,
    status=202,
    idempotent=True,
    refuses={"The run is still open.": Conflict("the run has not ended")},
)
async def score_other_versions(call: Call) -> api.Run:
    """Score an ended run's other versions on the hidden workloads. Its official result does not change."""
    await call.gateway.run_lifecycle.score_others(call.caller, call.path("id"), call.key)
    return await call.gateway.runs.get(call.caller, call.path("id"))
