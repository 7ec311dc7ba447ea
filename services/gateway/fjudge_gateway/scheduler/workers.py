"""Records workers' heartbeats, and finds the workers that are alive."""

import datetime
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from fjudge import api
from fjudge.messages import Heartbeat
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection, Pool, to_json

# SQL fragments about the row `w` of `workers`.
ALIVE = "w.seen_at > now() - interval '10 s'"
TAKES_JOBS = f"w.slots > 0 AND {ALIVE}"
QUEUES = "(w.queue || w.other_queues)"
# Whether a worker that serves the queue of the job `j` has a free slot.
IDLE_FOR_JOB = f"EXISTS (SELECT FROM workers w WHERE j.queue = ANY{QUEUES} AND {TAKES_JOBS} AND w.jobs < w.slots)"
SERVED_QUEUES = f"SELECT DISTINCT unnest({QUEUES}) FROM workers w WHERE {TAKES_JOBS}"

_REPORTED = "id, queue, other_queues, slots, jobs, limitations, cpu, speed, handoff, networks, has_gpu"
_RECORD = f"""
    INSERT INTO workers ({_REPORTED}, seen_at, offered_at)
    SELECT {_REPORTED}, now(), CASE WHEN slots > 0 THEN now() END FROM json_populate_recordset(NULL::workers, $1)
    ON CONFLICT (id) DO UPDATE SET
        slots = excluded.slots, jobs = excluded.jobs, limitations = excluded.limitations, handoff = excluded.handoff,
        networks = excluded.networks, has_gpu = excluded.has_gpu, seen_at = now(),
        offered_at = coalesce(excluded.offered_at, workers.offered_at)"""


class _WorkerRow(Struct, frozen=True):
    id: str
    queue: str
    other_queues: list[str]
    slots: int
    jobs: int
    limitations: str
    seen_at: datetime.datetime
    cpu: str | None
    speed: float | None

    def view(self) -> api.Worker:
        return api.Worker(
            id=self.id,
            queue=self.queue,
            other_queues=self.other_queues,
            slots=self.slots,
            jobs=self.jobs,
            limitations=msgspec.json.decode(self.limitations, type=list[str]),
            seen_at=self.seen_at,
            cpu=self.cpu,
            speed=self.speed,
        )


async def record(db: Connection, heartbeats: Sequence[Heartbeat]) -> None:
    """Store each worker's latest heartbeat. A shared transaction will do, if it has locked no job yet."""
    latest = {heartbeat.worker: heartbeat for heartbeat in heartbeats}
    rows = [
        {
            "id": worker,
            "queue": heartbeat.queue,
            "other_queues": heartbeat.other_queues,
            "slots": heartbeat.slots,
            "jobs": heartbeat.jobs,
            "limitations": heartbeat.limitations,
            "cpu": heartbeat.cpu and heartbeat.cpu.model,
            "speed": heartbeat.cpu and heartbeat.cpu.speed,
            "handoff": heartbeat.handoff,
            "networks": heartbeat.networks,
            "has_gpu": heartbeat.has_gpu,
        }
        for worker, heartbeat in sorted(latest.items())
    ]
    if rows:
        await db.execute(_RECORD, to_json(rows))


async def served_queues(pool: Pool) -> set[str]:
    return set(await fetch.values(pool, str, SERVED_QUEUES))


async def alive(pool: Pool) -> list[api.Worker]:
    rows = await fetch.rows(
        pool,
        _WorkerRow,
        f"""SELECT id, queue, other_queues, slots, jobs, limitations, seen_at, cpu, speed
            FROM workers w WHERE {ALIVE} ORDER BY id""",
    )
    return [row.view() for row in rows]
