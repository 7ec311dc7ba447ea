"""A worker's side of the broker: it takes a job whenever a slot is free, sends heartbeats and obeys control messages.

A job's message is acknowledged as soon as the gateways have been told that the job has started. From then on the job
is protected by the worker's lease in the database, which heartbeats renew. So a job survives the broker's timeouts and
restarts, and a worker never holds a message that another worker could take.
"""

import asyncio
import contextlib
import itertools
import secrets
import signal
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from aio_pika.abc import AbstractChannel

from fjudge import broker, monitoring
from fjudge.errors import TransientError
from fjudge.logs import log
from fjudge.messages import (
    LIST_JOBS_EVERY,
    Abandoned,
    Cancel,
    Control,
    Drain,
    Heartbeat,
    Job,
    Promote,
    Started,
    Superseded,
)
from fjudge.records import Cpu, Provenance
from fjudge.store import Store
from fjudge.worker import cpu_speed, work_folder
from fjudge.worker.cache import Cache
from fjudge.worker.executor import JobExecutor
from fjudge.worker.handoff import Handoff
from fjudge.worker.health import WorkerHealth
from fjudge.worker.held_jobs import HeldJobs
from fjudge.worker.service import Service
from fjudge.worker.settings import WorkerSettings
from fjudge.worker.slots import Slots
from fjudge.worker.taking import JobTaker

_JOB_DECODER = msgspec.json.Decoder(Job)
_CONTROL_DECODER = msgspec.json.Decoder[Control](Control)
_GIVEN_BACK_RETRY_DELAY_S = 0.25
_LAST_REPORTS_TIMEOUT_S = 2


async def serve(settings: WorkerSettings, *services: Service) -> None:
    """Run one worker for each service until all have drained.

    The first SIGTERM or SIGINT drains the workers, and a second one abandons the jobs that they still hold.
    """
    with contextlib.ExitStack() as stack:
        workers = []
        for service in services:
            folder = stack.enter_context(work_folder.claim(settings.work_root, service.name))
            workers.append(WorkerLoop(settings, service, folder))
        for worker in workers:
            await worker.start()
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop_signal, _stop_all, workers)
        async with asyncio.TaskGroup() as group:
            for worker in workers:
                group.create_task(worker.run())


def _stop_all(workers: Sequence["WorkerLoop"]) -> None:
    for worker in workers:
        worker.stop()


class WorkerLoop:
    """One worker, with its own id, broker connection and cache. Await `start`, then `run`."""

    def __init__(self, settings: WorkerSettings, service: Service, folder: Path) -> None:
        self._service = service
        self._id = f"{service.name}-{socket.gethostname()}-{secrets.token_hex(3)}"
        self._heartbeat_s = settings.heartbeat_s
        self._report_ttl_s = 30 * settings.heartbeat_s  # for reports that a later heartbeat makes up for
        self._link = broker.Link(settings.broker_url, settings.ca_file, self._id, self._session)
        store = Store(settings.store_url, settings.ca_file)
        self._handoff = Handoff(settings.work_root / "handoff", settings.cache_bytes // 10)
        cache = Cache(store, folder / "cache", settings.cache_bytes, self._handoff)
        self._executor = JobExecutor.create(settings.executor, service.handlers, folder / "scratch", service.slots)
        self._health = WorkerHealth(service, self._executor, store, cache, on_change=self._notify)
        self._jobs = HeldJobs(
            executor=self._executor,
            cache=cache,
            link=self._link,
            health=self._health,
            provenance=self._provenance,
            on_job_ended=self._notify,
        )
        self._slots = Slots(self._executor.slots, self._jobs, self._executor.pool, on_extra_slot=self._notify)
        self._cpu: Cpu | None = None
        self._subscribed = False
        self._draining = False
        self._changed = asyncio.Event()
        monitoring.ready_when(lambda: self._link.is_up and self._takes_jobs())

    async def start(self) -> None:
        """Measure the CPU and test the sandbox. Raise HostError if this host cannot do the service's jobs."""
        for limitation in self._executor.sandbox.limitation_details:
            log.warning(limitation.what, why=limitation.why, remedy=limitation.remedy)
        self._cpu = await cpu_speed.measure(self._executor)
        await self._health.check_at_start()

    async def run(self) -> None:
        """Take jobs until the worker has been told to stop and holds none."""
        log.info("worker started", worker=self._id, slots=self._executor.slots)
        async with asyncio.TaskGroup() as self._tasks:
            endless_tasks = [
                self._tasks.create_task(self._link.run()),
                self._tasks.create_task(self._keep_sending_heartbeats()),
                self._tasks.create_task(self._health.keep_recovering(retry_delay_s=self._heartbeat_s)),
                self._tasks.create_task(self._slots.keep_rebalancing()),
            ]
            await self._wait_until(lambda: self._draining and not self._jobs)
            with contextlib.suppress(TransientError, TimeoutError):  # the leases will expire instead
                await asyncio.wait_for(self._send_last_reports(), _LAST_REPORTS_TIMEOUT_S)
            for task in endless_tasks:
                task.cancel()
        log.info("worker stopped", worker=self._id)

    def stop(self) -> None:
        """Drain the worker. If it is already draining, abandon its jobs."""
        log.info("abandoning jobs" if self._draining else "draining", jobs=len(self._jobs))
        if self._draining:
            for held in self._jobs:
                self._jobs.abandon(held)
        self._draining = True
        self._notify()

    async def _session(self, channel: AbstractChannel) -> None:
        """Consume control messages and jobs for as long as this channel lasts."""
        await channel.set_qos(prefetch_count=1)
        control_queue = broker.control_queue(self._service.queue, self._id)
        async with (
            broker.Inbox.private(channel, control_queue, {broker.CONTROL: ""}) as control_inbox,
            asyncio.TaskGroup() as group,
        ):
            group.create_task(self._handle_control_messages(control_inbox))
            await self._serve_queues(channel)

    async def _serve_queues(self, channel: AbstractChannel) -> None:
        if self._service.other_queues:
            await self._send_heartbeat()  # so that a gateway declares those queues
        taker = JobTaker(
            has_room=self._has_room,
            wait_for_room=lambda: self._wait_until(self._has_room),
            take=self._take_job,
            on_subscribed=self._offer_slots,
        )
        try:
            await taker.run(channel, (self._service.queue, *self._service.other_queues))
        finally:
            self._subscribed = False

    async def _offer_slots(self) -> None:
        self._subscribed = True
        await self._send_heartbeat()

    async def _take_job(self, message: broker.Delivery) -> None:
        job = broker.decode(message, _JOB_DECODER)
        if not job:
            return
        held = self._jobs.get(job.id)
        is_still_stopping = held and held.task.cancelling()
        if is_still_stopping or (job.speed and self._cpu and not self._cpu.has_similar_speed(job.speed)):
            await self._link.publish(broker.REPORTS, "", Abandoned(job.id, job.attempt, _GIVEN_BACK_RETRY_DELAY_S))
            return
        # A redelivered job may be one that kills its worker at once. It starts only after it has been reported, so
        # that the gateways count this attempt even then.
        may_start = asyncio.Event()
        if not message.raw.redelivered:
            may_start.set()
        if held:
            held.job = max(held.job, job, key=lambda sent: sent.attempt)  # it was sent again while it still runs here
        else:
            self._jobs.add(job, may_start, self._tasks)
        try:
            started = Started(job=job.id, attempt=job.attempt, worker=self._id)
            await self._link.publish(broker.REPORTS, "", started, expires_s=self._report_ttl_s)
        finally:
            may_start.set()

    async def _handle_control_messages(self, inbox: broker.Inbox) -> None:
        while True:
            message = await inbox.receive()
            if not message:
                continue
            control = broker.decode(message, _CONTROL_DECODER)
            if isinstance(control, Cancel):
                self._jobs.cancel(control.jobs)
            elif isinstance(control, Superseded):
                attempts = control.attempts
                self._jobs.cancel([held.job.id for held in self._jobs if attempts.get(held.job.id) == held.job.attempt])
            elif isinstance(control, Promote):
                self._jobs.promote(control.jobs)
            elif isinstance(control, Drain) and control.worker == self._id and not self._draining:
                self.stop()
            await message.ack()

    async def _keep_sending_heartbeats(self) -> None:
        for number in itertools.count():
            await asyncio.sleep(self._heartbeat_s)
            with contextlib.suppress(TransientError):  # the broker connection logs why it is down
                await self._send_heartbeat(list_jobs=number % LIST_JOBS_EVERY == 0)

    async def _send_heartbeat(self, *, list_jobs: bool = False) -> None:
        heartbeat = Heartbeat(
            worker=self._id,
            queue=self._service.queue,
            slots=self._executor.slots if self._takes_jobs() else 0,
            jobs=len(self._jobs),
            held={held.job.id: held.job.attempt for held in self._jobs} if list_jobs else None,
            limitations=self._executor.sandbox.limitations,
            other_queues=self._service.other_queues,
            waiting_for_cores=tuple(held.job.id for held in self._slots.jobs_waiting_for_cores()),
            background=tuple(held.job.id for held in self._jobs if held.requester.background),
            cpu=self._cpu,
            handoff=self._handoff.identity(),
        )
        self._handoff.remove_expired()
        await self._link.publish(broker.REPORTS, "", heartbeat, expires_s=self._report_ttl_s)

    async def _send_last_reports(self) -> None:
        await self._send_heartbeat()
        await self._jobs.report_abandoned()

    def _provenance(self) -> Provenance:
        return Provenance(self._id, self._service.toolchain, self._executor.sandbox.limitations, self._cpu)

    def _takes_jobs(self) -> bool:
        return self._subscribed and self._health.is_healthy and not self._draining

    def _has_room(self) -> bool:
        return self._health.is_healthy and not self._draining and self._slots.has_free_slot()

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()

    def _notify(self) -> None:
        """Make every `_wait_until` test its condition again."""
        self._changed.set()
        self._changed.clear()
