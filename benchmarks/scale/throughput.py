"""Measures what a one-case submission costs from intake to result, through HTTP and stand-in workers."""

import asyncio
import contextlib
import itertools
import statistics
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

import aiohttp

from benchmarks.scale import database, stand_ins
from benchmarks.scale.control_plane import PROBLEM, ControlPlane
from benchmarks.scale.stand_ins import Fleet
from fjudge.jobs import Queue
from tests.support.problems import ROOT, fresh
from tests.support.stack import eventually

# Real code, of a real solution's mean size, so that it compresses no better than one. Stand-ins do not compile it.
_SOURCE = (ROOT / "lib/fjudge/sandbox/init/run.c").read_text()[:4000]
_BATCH_SIZE = 64
_IN_FLIGHT = 512
_JOB_S = 1.5  # so the slots are full, and the load is about that of 2,000 cores on jobs of 30 s
_STORED_BYTES = """
    SELECT sum(pg_total_relation_size(to_regclass(name)))::float8 / (SELECT count(*) FROM submissions)
    FROM unnest('{submissions,small_sources,evaluations,cases}'::text[]) name"""


class _Trainer:
    """Submits fresh sources, and waits until each has its score."""

    def __init__(self, session: aiohttp.ClientSession, urls: Sequence[str]) -> None:
        self._session = session
        self._urls = itertools.cycle(urls)

    async def judge(self, count: int, batch_size: int) -> None:
        """Judge `count` submissions, in batches or one to a request, keeping _IN_FLIGHT of them open."""
        remaining = iter(range(count // batch_size))

        async def keep_judging() -> None:
            for _ in remaining:
                await (self.judge_one() if batch_size == 1 else self._judge_batch(batch_size))

        await asyncio.gather(*(keep_judging() for _ in range(_IN_FLIGHT // batch_size)))

    async def judge_one(self) -> None:
        result = await self._request("POST", "", {"problem": PROBLEM, "source": fresh(_SOURCE)})
        while not result["finished_at"]:
            result = await self._request("GET", f"/{result['id']}?wait=60")
        _require_full_scores([result])

    async def _judge_batch(self, size: int) -> None:
        submissions = [{"problem": PROBLEM, "source": fresh(_SOURCE)} for _ in range(size)]
        results = (await self._request("POST", "/batch", {"submissions": submissions}))["items"]
        while not all(result["finished_at"] for result in results):
            wait = {"ids": [result["id"] for result in results], "wait": 60}
            results = (await self._request("POST", "/wait", wait))["items"]
        _require_full_scores(results)

    async def _request(self, method: str, path: str, body: object = None) -> Any:
        async with self._session.request(method, f"{next(self._urls)}/api/v1/submissions{path}", json=body) as response:
            return await response.json()


def _require_full_scores(results: Sequence[dict[str, Any]]) -> None:
    if wrong := [result for result in results if result["score"] != 100]:
        raise RuntimeError(f"a stand-in's perfect result did not score 100: {wrong[0]}")


@contextlib.asynccontextmanager
async def _trainer(plane: ControlPlane, urls: Sequence[str], job_s: float) -> AsyncIterator[_Trainer]:
    """Yield a trainer with a new token, while four compilers and four judges of 32 slots take its jobs."""
    fleets = [Fleet(queue=queue, workers=4, slots=32, job_s=job_s) for queue in (Queue.COMPILE, Queue.JUDGE)]
    headers = {"Authorization": f"Bearer {plane.stack.new_token()}"}
    connector = aiohttp.TCPConnector(limit=0)
    async with (
        stand_ins.running(plane, *fleets),
        aiohttp.ClientSession(headers=headers, connector=connector, raise_for_status=True) as session,
    ):
        trainer = _Trainer(session, urls)
        await trainer.judge(2 * _BATCH_SIZE, _BATCH_SIZE)  # opens connections, and prepares statements
        yield trainer


async def cost(plane: ControlPlane) -> dict[str, float]:
    """Measure the CPU time and the statements for each submission, with one gateway at full load."""
    figures = {}
    async with _trainer(plane, [plane.stack.url], _JOB_S) as trainer:
        for way, batch_size, count in (("in batches", _BATCH_SIZE, 1536), ("one to a request", 1, 768)):
            started = time.monotonic()
            with plane.measuring_cpu() as cpu_s:
                await trainer.judge(count, batch_size)
            figures[f"{way}: submissions a second"] = count / (time.monotonic() - started)
            figures[f"{way}: gateway and PostgreSQL CPU ms"] = (cpu_s["gateway"] + cpu_s["postgres"]) * 1000 / count
            figures |= {f"{way}: {name} CPU ms": seconds * 1000 / count for name, seconds in cpu_s.items()}
        async with database.counting_statements(plane) as counts:
            await trainer.judge(_IN_FLIGHT, _BATCH_SIZE)
    async with plane.connect() as db:
        figures["KB of lasting rows and indexes"] = await db.fetchval(_STORED_BYTES) / 1000
    return figures | {"in batches: statements": counts["statements"] / _IN_FLIGHT}


async def two_gateways(plane: ControlPlane) -> dict[str, float]:
    """Measure for how long each submission keeps a second gateway from scheduling, while both are busy."""
    count = 1024
    with plane.stack.extra("gateway") as second:
        await asyncio.to_thread(eventually, lambda: "broker link is up" in second.log())
        async with (
            _trainer(plane, [plane.stack.url, second.url], job_s=0.25) as trainer,
            database.sampling_locks(plane) as seconds,
        ):
            await trainer.judge(count, _BATCH_SIZE)
    return {
        "ms under the exclusive lock": seconds["exclusive"] * 1000 / count,
        "ms while any session waits for a lock": seconds["waiting"] * 1000 / count,
    }


async def lone(plane: ControlPlane) -> dict[str, float]:
    """Measure one submission at a time on an idle judge, with workers that answer at once."""
    times_s = []
    async with _trainer(plane, [plane.stack.url], job_s=0) as trainer:
        with plane.measuring_cpu() as cpu_s:
            for _ in range(60):
                await asyncio.sleep(0.1)
                started = time.monotonic()
                await trainer.judge_one()
                times_s.append(time.monotonic() - started)
    return {
        "median ms from submission to result": statistics.median(times_s) * 1000,
        **{f"{name} CPU ms": seconds * 1000 / len(times_s) for name, seconds in cpu_s.items()},
    }
