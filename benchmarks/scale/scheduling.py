"""Measures the scheduler with 2,048 slots and a long backlog, and how its rounds and heartbeats grow."""

import asyncio
import statistics
from collections.abc import Callable

from benchmarks.scale import database, stand_ins
from benchmarks.scale.control_plane import ControlPlane
from benchmarks.scale.stand_ins import Fleet
from fjudge.jobs import Queue
from tests.support.stack import log_events

_LEASE_S = 15
_JOB_S = 30
_TRAINING_S = 300
_PLANNED = 1000
_COUNT_PLANNED = "SELECT count(*) FROM jobs WHERE state = 'waiting'"


async def training(plane: ControlPlane) -> dict[str, float]:
    """Run 64 judges of 32 slots on a backlog of 50,000. Then stop the gateway for two leases, and continue it."""
    compilers = Fleet(queue=Queue.COMPILE, workers=4, slots=32, job_s=1)
    judges = Fleet(queue=Queue.JUDGE, workers=64, slots=32, job_s=_JOB_S)

    def count_resent() -> int:
        lines = log_events(plane.stack.log("gateway"))
        return sum(line["event"] == "job sent" and line["attempt"] > 1 for line in lines)

    def count_redelivered() -> int:
        return sum(fleet.deliveries.total() - len(fleet.deliveries) for fleet in (compilers, judges))

    async with plane.connect() as db, stand_ins.running(plane, compilers, judges):
        await database.add_backlog(plane, db, 50_000)
        await asyncio.sleep(_JOB_S)  # meanwhile the first solutions are compiled
        busy_before_s = judges.busy_slot_s()
        with plane.measuring_cpu() as cpu_s:
            await asyncio.sleep(_TRAINING_S)
        figures = {
            "% of the judges' slots busy": (judges.busy_slot_s() - busy_before_s) / (64 * 32 * _TRAINING_S) * 100,
            "jobs sent again": count_resent(),
            "submissions ended": await db.fetchval("SELECT count(*) FROM evaluations WHERE state = 'done'"),
            **{f"{name} cores": seconds / _TRAINING_S for name, seconds in cpu_s.items()},
        }

        redelivered_before = count_redelivered()
        with plane.stack.frozen("gateway"):
            await asyncio.sleep(2 * _LEASE_S)
        await asyncio.sleep(2 * _JOB_S)
        return figures | {
            "after the stop: started jobs sent again": count_redelivered() - redelivered_before,
            "after the stop: % of the judges' slots busy": judges.busy_slots / (64 * 32) * 100,
        }


async def rounds(plane: ControlPlane) -> dict[str, float]:
    """Measure the CPU time of planning an evaluation while 1,000 are due, and while 100,000 are."""
    async with plane.connect() as db:

        async def planning_ms(due: int) -> float:
            await database.remove_backlog(db)
            await database.add_backlog(plane, db, due)
            with plane.measuring_cpu() as cpu_s:
                while (planned := await db.fetchval(_COUNT_PLANNED)) < _PLANNED:
                    await asyncio.sleep(0.1)
            return float((cpu_s["gateway"] + cpu_s["postgres"]) * 1000 / planned)

        few = statistics.median([await planning_ms(_PLANNED) for _ in range(5)])
        many = await planning_ms(100_000)
    return {"CPU ms with 1,000 due": few, "CPU ms with 100,000 due": many, "growth": many / few}


async def heartbeats(plane: ControlPlane) -> dict[str, float]:
    """Measure the gateway's and PostgreSQL's CPU time for a heartbeat of a worker with 1 job, and with 256."""
    window_s = 10

    async def cpu_s_in_window() -> float:
        with plane.measuring_cpu() as cpu_s:
            await asyncio.sleep(window_s)
        return cpu_s["gateway"] + cpu_s["postgres"]

    async def heartbeat_ms(jobs: int) -> float:
        fleet = Fleet(queue=Queue.COMPILE, workers=4, slots=jobs, job_s=3600, heartbeat_s=0.125)
        async with plane.connect() as db, stand_ins.running(plane, fleet):
            await database.add_backlog(plane, db, 4 * jobs)
            await _until(lambda: fleet.busy_slots == 4 * jobs)
            while await db.fetchval("SELECT count(*) FROM jobs WHERE state = 'running'") < 4 * jobs:
                await asyncio.sleep(0.5)
            before = fleet.heartbeats
            busy_s = await cpu_s_in_window()
            count = fleet.heartbeats - before
            await database.remove_backlog(db)
        async with plane.connect() as db:
            await asyncio.sleep(1)
            await db.execute("DELETE FROM workers")
        return (busy_s - idle_s) * 1000 / count

    idle_s = await cpu_s_in_window()
    one, many = await heartbeat_ms(1), await heartbeat_ms(256)
    return {"CPU ms with 1 job": one, "CPU ms with 256 jobs": many, "growth": many / one}


async def _until(condition: Callable[[], bool]) -> None:
    while not condition():
        await asyncio.sleep(0.1)
