"""Routes for operating the judge: tokens, workers, queues, faults, garbage, health and metrics."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from fjudge import api
from fjudge.api.basics import doc
from fjudge.messages import Drain
from fjudge.records import Bucket
from fjudge_gateway.auth import tokens
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.operating import actions, backlog, faults
from fjudge_gateway.refusal import Conflict, NotFound
from fjudge_gateway.scheduler import workers
from fjudge_gateway.submissions import filter_values

routes = Routes()


class Liveness(Struct, frozen=True):
    """The sign that a gateway responds."""

    ok: Annotated[bool, doc("Always true.")]


class Readiness(Struct, frozen=True):
    """Whether each of the services that a gateway needs works."""

    database: Annotated[bool, doc("Whether PostgreSQL answered a query in time.")]
    store: Annotated[bool, doc("Whether the object store answered in time.")]
    broker: Annotated[bool, doc("Whether the gateway is connected to the broker, and no queue is stalled.")]


@routes.add(
    "POST",
    "/api/v1/tokens",
    access=Access.OPERATOR,
    status=201,
    idempotent=True,
    refuses={"There is no such `team`.": NotFound("there is no team 'night-owls'", field="team")},
)
async def create_token(call: Call, body: api.NewToken) -> api.Token:
    """Create a token. Only this response contains its secret."""
    return await tokens.create(call.gateway.pool, body, call.key)


@routes.add("GET", "/api/v1/tokens", access=Access.OPERATOR)
async def list_tokens(call: Call, query: PageQuery) -> api.Page[api.Token]:
    """List the tokens, oldest first."""
    return await tokens.listing(call.gateway.pool, query)


@routes.add(
    "POST",
    "/api/v1/tokens/{id}/revoke",
    access=Access.OPERATOR,
    refuses={
        "The token is the admin token.": Conflict(
            "the admin token cannot be revoked; give the gateways a new FJUDGE_ADMIN_TOKEN instead"
        )
    },
)
async def revoke_token(call: Call) -> api.Token:
    """Revoke a token. Its submissions are kept."""
    return await tokens.revoke(call.gateway.pool, call.path("id"))


@routes.add("PUT", "/api/v1/tokens/{id}/quota", access=Access.OPERATOR)
async def set_quota(call: Call, body: api.Quota) -> api.Token:
    """Replace a token's quota."""
    return await tokens.set_quota(call.gateway.pool, call.path("id"), body)


@routes.add(
    "POST",
    "/api/v1/gc",
    access=Access.OPERATOR,
    refuses={
        "Another collection or a backup is running.": Conflict("a collection or a backup is running; try again later")
    },
)
async def collect_garbage(call: Call) -> api.Collected:
    """Apply the retention settings and delete unused files now."""
    collected = await call.gateway.garbage_collector.collect(list(Bucket))
    if collected is None:
        raise Conflict("a collection or a backup is running; try again later")
    return collected


@routes.add("GET", "/api/v1/workers", access=Access.OPERATOR)
async def list_workers(call: Call) -> api.Page[api.Worker]:
    """List the workers that are alive."""
    return api.Page(await workers.alive(call.gateway.pool))


@routes.add("POST", "/api/v1/workers/{id}/drain", access=Access.OPERATOR, status=202)
async def drain_worker(call: Call) -> web.Response:
    """Ask a worker to finish its jobs and exit."""
    if call.path("id") not in {worker.id for worker in await workers.alive(call.gateway.pool)}:
        raise NotFound(f"no worker {call.path('id')!r} is alive")
    await call.gateway.scheduler.broadcast(Drain(call.path("id")))
    return web.Response(status=202)


@routes.add("GET", "/api/v1/queues", access=Access.OPERATOR)
async def list_queues(call: Call) -> api.Page[api.Backlog]:
    """List each queue's backlog, with its age and its workers."""
    return api.Page(await backlog.queues(call.gateway.pool))


@routes.add("GET", "/api/v1/activity", access=Access.OPERATOR)
async def get_activity(call: Call) -> api.Page[api.Minute]:
    """Count the results in each of the last 60 minutes."""
    return api.Page(await call.gateway.activity.last_hour())


@routes.add("GET", "/api/v1/submissions/{id}/timeline", access=Access.OPERATOR)
async def get_timeline(call: Call) -> api.Page[api.Step]:
    """List a submission's jobs."""
    return api.Page(await backlog.timeline(call.gateway.pool, call.path("id")))


@routes.add("GET", "/api/v1/dead-letters", access=Access.OPERATOR)
async def list_dead_letters(call: Call, query: PageQuery) -> api.Page[api.Submission]:
    """List the submissions that got no score because of a fault in the judge, newest first."""
    return await faults.dead_letters(call.gateway.submissions, call.caller, query)


@routes.add(
    "POST",
    "/api/v1/submissions/{id}/retry",
    access=Access.OPERATOR,
    status=202,
    idempotent=True,
    refuses={
        "The submission did not end in `error`, or its files have been deleted.": Conflict(
            "only a submission that ended in `error`, and still has its files, can be tried again"
        )
    },
)
async def retry_submission(call: Call) -> api.Submission:
    """Retry a submission that ended in an error, on the same version of its problem."""
    submission = await call.gateway.submissions.one(call.caller, call.path("id"))
    await faults.retry(call.gateway.pool, submission, call.key)
    call.gateway.scheduler.wake()
    return await call.gateway.submissions.one(call.caller, submission.id)


@routes.add("GET", "/api/v1/problem-faults", access=Access.OPERATOR)
async def list_problem_faults(call: Call) -> api.Page[api.ProblemFaults]:
    """List the problems whose current version has caused a fault in judging."""
    return api.Page(await faults.count_by_problem(call.gateway.pool))


@routes.add("GET", "/api/v1/filter-values/{filter}", access=Access.OPERATOR)
async def list_filter_values(call: Call, query: filter_values.ValuesQuery) -> api.Page[api.FilterValue]:
    """List the values of the filter `problem`, `model`, `token` or `batch`, with the closest to `text` first."""
    if call.path("filter") not in filter_values.VALUES:
        raise NotFound(f"expected one of {', '.join(filter_values.VALUES)}", field="filter")
    values = await filter_values.matching(call.gateway.pool, call.path("filter"), query.text, closest=query.closest)
    return api.Page(values[: query.limit])


@routes.add("GET", "/api/v1/actions", access=Access.OPERATOR)
async def list_actions(call: Call, query: PageQuery) -> api.Page[api.Action]:
    """List the changes that operators have made, newest first."""
    return await actions.listing(call.gateway.pool, query)


@routes.add("GET", "/healthz", access=Access.ANYONE)
async def liveness(call: Call) -> Liveness:
    """Check that this gateway responds."""
    return Liveness(ok=True)


@routes.add(
    "GET",
    "/readyz",
    access=Access.ANYONE,
    raw_response=Readiness,
    other_responses={503: ("One of them does not work.", Readiness(database=True, store=False, broker=True))},
)
async def readiness(call: Call) -> web.Response:
    """Check that this gateway can reach the database, the store and the broker. The status is 503 if it cannot."""
    reachable = await call.gateway.health.check_dependencies()
    status = 200 if all(reachable.values()) else 503
    return web.Response(
        body=msgspec.json.encode(Readiness(**reachable)), status=status, content_type="application/json"
    )


@routes.add("GET", "/metrics", access=Access.OPERATOR, raw_response="text/plain")
async def metrics(call: Call) -> web.Response:
    """Get the metrics of the judge and of this gateway, in Prometheus's text format."""
    await call.gateway.health.refresh()
    return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
