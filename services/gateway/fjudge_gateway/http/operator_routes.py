"""Routes for running the judge: tokens, workers, garbage, health and metrics."""

import asyncio
from collections.abc import Awaitable

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Gauge, generate_latest

from fjudge import api
from fjudge.errors import TransientError
from fjudge.jobs import Queue
from fjudge.messages import Drain
from fjudge.records import Bucket
from fjudge_gateway import database, tokens
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.paging import PageQuery
from fjudge_gateway.refusal import Refusal
from fjudge_gateway.scheduler import workers

routes = Routes()

_CHECK_PATIENCE_S = 3


@routes.add("POST", "/api/v1/tokens", access=Access.OPERATOR, status=201, body=api.NewToken, answer=api.Token)
async def create_token(call: Call) -> api.Token:
    """Create a token; its secret is in this answer only"""
    return await tokens.create(call.gateway.pool, call.body)


@routes.add("GET", "/api/v1/tokens", access=Access.OPERATOR, query=PageQuery, answer=api.Page[api.Token])
async def list_tokens(call: Call) -> api.Page[api.Token]:
    """List the tokens, oldest first"""
    return await tokens.listing(call.gateway.pool, call.query)


@routes.add("POST", "/api/v1/tokens/{id}/revoke", access=Access.OPERATOR, answer=api.Token)
async def revoke_token(call: Call) -> api.Token:
    """Revoke a token; its submissions stay"""
    return await tokens.revoke(call.gateway.pool, call.path("id"))


@routes.add("PUT", "/api/v1/tokens/{id}/quota", access=Access.OPERATOR, body=api.Quota, answer=api.Token)
async def set_quota(call: Call) -> api.Token:
    """Replace a token's quota"""
    return await tokens.set_quota(call.gateway.pool, call.path("id"), call.body)


@routes.add("POST", "/api/v1/gc", access=Access.OPERATOR, answer=api.Collected)
async def collect_garbage(call: Call) -> api.Collected:
    """Apply the retention settings and collect unused files now"""
    if (collected := await call.gateway.collector.collect(list(Bucket))) is None:
        raise Refusal(409, "a collection or a backup is running; try again later")
    return collected


@routes.add("GET", "/api/v1/workers", access=Access.OPERATOR, answer=api.Page[api.Worker])
async def list_workers(call: Call) -> api.Page[api.Worker]:
    """List the workers that are alive"""
    return api.Page(await workers.alive(call.gateway.pool))


@routes.add("POST", "/api/v1/workers/{id}/drain", access=Access.OPERATOR, status=202)
async def drain_worker(call: Call) -> web.Response:
    """Ask a worker to finish its jobs and exit"""
    if call.path("id") not in {worker.id for worker in await workers.alive(call.gateway.pool)}:
        raise Refusal(404, f"no worker {call.path('id')!r} is alive")
    await call.gateway.scheduler.order(Drain(call.path("id")))
    return web.Response(status=202)


@routes.add("GET", "/healthz", access=Access.ANYONE, answer=dict[str, bool])
async def liveness(call: Call) -> dict[str, bool]:
    """Whether this gateway answers"""
    return {"ok": True}


@routes.add("GET", "/readyz", access=Access.ANYONE, answer=dict[str, bool])
async def readiness(call: Call) -> web.Response:
    """Whether this gateway reaches the database, the store and the broker; 503 if not"""
    gateway = call.gateway
    reached = await asyncio.gather(
        _succeeds(gateway.pool.execute("SELECT 1")), _succeeds(gateway.store.check([Bucket.SUBMISSIONS]))
    )
    parts = {"database": reached[0], "store": reached[1], "broker": gateway.scheduler.connected}
    status = 200 if all(parts.values()) else 503
    return web.Response(body=msgspec.json.encode(parts), status=status, content_type="application/json")


@routes.add("GET", "/metrics", access=Access.OPERATOR, answer="text/plain")
async def metrics(call: Call) -> web.Response:
    """The backlog and the workers' slots, for Prometheus"""
    registry = CollectorRegistry()
    backlog = Gauge("fjudge_jobs", "Jobs that have not ended", ["queue", "state"], registry=registry)
    slots = Gauge("fjudge_worker_slots", "Slots of the workers that take jobs", ["queue"], registry=registry)
    count = "SELECT count(*) FROM jobs WHERE queue = $1 AND state = $2"
    alive = await workers.alive(call.gateway.pool)
    with_lanes = [row["queue"] for row in await call.gateway.pool.fetch("SELECT DISTINCT queue FROM lanes")]
    for queue in sorted({*map(str, Queue), *with_lanes, *(name for each in alive for name in each.other_queues)}):
        slots.labels(queue).set(sum(worker.slots for worker in alive if queue in (worker.queue, *worker.other_queues)))
        for state in ("waiting", "sent", "running"):
            backlog.labels(queue, state).set(await call.gateway.pool.fetchval(count, queue, state))
    return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


async def _succeeds(check: Awaitable[object]) -> bool:
    try:
        await asyncio.wait_for(check, _CHECK_PATIENCE_S)
    except (*database.UNAVAILABLE, TransientError):
        return False
    return True
