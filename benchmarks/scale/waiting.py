"""Measures what 10,000 clients cost while each waits for a submission that does not change."""

import asyncio
import random
from collections.abc import Callable, Coroutine

import aiohttp

from benchmarks.scale import database
from benchmarks.scale.control_plane import ControlPlane
from fjudge import api
from tests.support.memory import resident_bytes

_CLIENTS = 10_000
_WINDOW_S = 20
_ARRIVAL_S = 20  # the clients connect over this time

type _Client = Callable[[aiohttp.ClientSession, str], Coroutine[None, None, None]]


async def _long_poll(session: aiohttp.ClientSession, path: str) -> None:
    wait_s = random.uniform(0.1, api.MAX_WAIT_S)  # so that the clients' later requests are spread evenly
    while True:
        async with session.get(path, params={"wait": wait_s}) as response:
            await response.read()
        wait_s = api.MAX_WAIT_S


async def _follow(session: aiohttp.ClientSession, path: str) -> None:
    async with session.get(f"{path}/events") as response:
        await response.read()
    raise RuntimeError("an event stream ended, although its submission is still queued")


async def long_polls(plane: ControlPlane) -> dict[str, float]:
    """Measure clients that repeat `?wait=60`."""
    return await _measure(plane, _long_poll)


async def streams(plane: ControlPlane) -> dict[str, float]:
    """Measure clients that follow `/events`."""
    return await _measure(plane, _follow)


async def _measure(plane: ControlPlane, client: _Client) -> dict[str, float]:
    """Return what the clients add to the cores and the statements of an idle judge."""
    async with plane.connect() as db:
        ids = await database.add_backlog(plane, db, _CLIENTS)
        while await db.fetchval("SELECT count(*) FROM jobs WHERE state = 'waiting'") < _CLIENTS:
            await asyncio.sleep(1)
        await db.execute("VACUUM ANALYZE")
    idle = await _usage(plane, _WINDOW_S / 2)
    session = aiohttp.ClientSession(
        f"{plane.stack.url}/api/v1/submissions/",
        headers={"Authorization": f"Bearer {plane.stack.token}"},
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    )
    async with session, asyncio.TaskGroup() as group:
        clients = []
        for submission_id in ids:
            clients.append(group.create_task(client(session, submission_id)))
            if len(clients) % 100 == 0:
                await asyncio.sleep(_ARRIVAL_S * 100 / _CLIENTS)
        await asyncio.sleep(5)
        busy = await _usage(plane, _WINDOW_S)
        for task in clients:
            task.cancel()
    return {f"added {name}": busy[name] - idle[name] for name in busy} | {f"idle {name}": idle[name] for name in idle}


async def _usage(plane: ControlPlane, window_s: float) -> dict[str, float]:
    with plane.measuring_cpu() as cpu_s:
        await asyncio.sleep(window_s)
    async with database.counting_statements(plane) as counts:  # apart, because logging takes CPU time
        await asyncio.sleep(5)
    cores = (cpu_s["gateway"] + cpu_s["postgres"]) / window_s
    return {
        "gateway and PostgreSQL cores": cores,
        "statements a second": counts["statements"] / 5,
        "MB in the gateway": resident_bytes(plane.stack.pid("gateway")) / 1e6,
    }
