"""Stand-in workers: they speak the broker protocol as real workers do, but answer each job after a set delay."""

import asyncio
import collections
import contextlib
import itertools
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import msgspec
from aio_pika.abc import AbstractChannel
from msgspec import Struct

from benchmarks.scale.control_plane import ControlPlane
from fjudge import broker
from fjudge.errors import TransientError
from fjudge.jobs import Queue
from fjudge.kinds.algorithmic.jobs import BuildResult, GradeResult
from fjudge.messages import LIST_JOBS_EVERY, QUICK_JOB_S, Finished, Heartbeat, Started
from fjudge.records import Blob, Bucket, CaseResult, Cpu, Provenance, Verdict
from fjudge.worker.taking import JobTaker

_USERS = {Queue.COMPILE: "compiler", Queue.JUDGE: "judge"}
_CPU = Cpu("stand-in", 1000)
_CASE = CaseResult(
    verdict=Verdict.ACCEPTED, ratio=1, ratio_unbounded=1, cpu_ms=1, wall_ms=2, details={"checker": "ok 1 number: 3"}
)


class _Job(Struct):
    """The fields of a job's message that every release has."""

    id: str
    attempt: int


@dataclass(kw_only=True)
class Fleet:
    """The stand-in workers of one queue, and what they have seen. Their jobs must come from a problem of one case."""

    queue: Queue
    workers: int
    slots: int
    job_s: float
    heartbeat_s: float = 2
    deliveries: collections.Counter[str] = field(default_factory=collections.Counter)  # by job id
    heartbeats: int = 0
    busy_slots: int = 0
    _busy_slot_s: float = 0
    _counted_at: float = 0

    def busy_slot_s(self) -> float:
        """Return the time for which slots have held jobs so far, summed over the slots."""
        now = time.monotonic()
        self._busy_slot_s += self.busy_slots * (now - self._counted_at)
        self._counted_at = now
        return self._busy_slot_s

    def add_busy_slots(self, count: int) -> None:
        self.busy_slot_s()
        self.busy_slots += count


@contextlib.asynccontextmanager
async def running(plane: ControlPlane, *fleets: Fleet) -> AsyncIterator[None]:
    """Run the fleets' workers during the block. It begins once the gateway has heard from them all."""
    workers = [_Worker(plane, fleet) for fleet in fleets for _ in range(fleet.workers)]
    async with asyncio.TaskGroup() as group, plane.connect() as db:
        tasks = [group.create_task(worker.run()) for worker in workers]
        ids = [worker.id for worker in workers]
        while await db.fetchval("SELECT count(*) FROM workers WHERE id = ANY($1)", ids) < len(ids):
            await asyncio.sleep(0.1)
        yield
        for task in tasks:
            task.cancel()


class _Worker:
    def __init__(self, plane: ControlPlane, fleet: Fleet) -> None:
        self.id = f"stand-in-{secrets.token_hex(4)}"
        self._fleet = fleet
        self._leases_by_worker = plane.has_due_table
        url = plane.stack.settings(_USERS[fleet.queue])["FJUDGE_BROKER_URL"]
        self._link = broker.Link(url, None, self.id, self._take_jobs)
        self._held: dict[str, int] = {}
        self._slot_freed = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            self._tasks.create_task(self._link.run())
            for number in itertools.count():
                await asyncio.sleep(self._fleet.heartbeat_s)
                with contextlib.suppress(TransientError):
                    await self._send_heartbeat(list_jobs=number % LIST_JOBS_EVERY == 0)

    async def _take_jobs(self, channel: AbstractChannel) -> None:
        await channel.set_qos(prefetch_count=1)
        taker = JobTaker(
            has_room=self._has_room,
            wait_for_room=self._wait_for_room,
            take=self._start,
            on_subscribed=lambda: self._send_heartbeat(list_jobs=False),
        )
        await taker.run(channel, [self._fleet.queue])

    def _has_room(self) -> bool:
        return len(self._held) < self._fleet.slots

    async def _wait_for_room(self) -> None:
        while not self._has_room():
            self._slot_freed.clear()
            await self._slot_freed.wait()

    async def _start(self, message: broker.Delivery) -> None:
        job = msgspec.json.decode(message.body, type=_Job)
        self._fleet.deliveries[job.id] += 1
        if job.id not in self._held:
            self._fleet.add_busy_slots(1)
            self._tasks.create_task(self._finish(job.id))
        self._held[job.id] = job.attempt
        if self._leases_by_worker:
            started = Started(job=job.id, attempt=job.attempt, worker=self.id)
            await self._link.publish(broker.REPORTS, "", started, expires_s=60)
        else:
            await self._send_heartbeat(list_jobs=True)

    async def _finish(self, job_id: str) -> None:
        await asyncio.sleep(self._fleet.job_s)
        binary = Blob(Bucket.ARTIFACTS, secrets.token_hex(32), 1_500_000)
        result = BuildResult(binary, "") if self._fleet.queue == Queue.COMPILE else GradeResult((_CASE,))
        encoded = msgspec.Raw(msgspec.json.encode(result))
        report = Finished(job=job_id, provenance=Provenance(self.id, cpu=_CPU), result=encoded)
        on_disk = self._fleet.job_s > QUICK_JOB_S or not self._leases_by_worker
        await self._link.publish(broker.REPORTS, "", report, on_disk=on_disk)
        del self._held[job_id]
        self._fleet.add_busy_slots(-1)
        self._slot_freed.set()

    async def _send_heartbeat(self, *, list_jobs: bool) -> None:
        held = dict(self._held) if list_jobs or not self._leases_by_worker else None
        heartbeat = Heartbeat(
            worker=self.id, queue=self._fleet.queue, slots=self._fleet.slots, jobs=len(self._held), held=held, cpu=_CPU
        )
        await self._link.publish(broker.REPORTS, "", heartbeat, expires_s=60)
        self._fleet.heartbeats += 1
