"""Leasing cores. Pools that share a lock folder simulate workers on the same host."""

import asyncio
import fcntl
import os
import time

import pytest

from fjudge.errors import HostError
from fjudge.worker.context import JobContext
from fjudge.worker.core_queue import Ticket
from fjudge.worker.cores import CorePool, CoreRequester


async def test_no_core_is_ever_leased_twice(tmp_path):
    pools, in_use, most = [CorePool([0, 1, 2], tmp_path) for _ in range(2)], set(), 0

    async def job(number):
        nonlocal most
        async with pools[number % 2].lease(1 + number % 3) as cores:
            assert in_use.isdisjoint(cores)
            in_use.update(cores)
            most = max(most, len(in_use))
            await asyncio.sleep(0.003)
            in_use.difference_update(cores)

    await asyncio.gather(*map(job, range(60)))
    assert most == 3


async def test_waiting_worker_gets_the_core_before_its_holder_leases_it_again(tmp_path):
    busy, waiting, order = CorePool([0], tmp_path), CorePool([0], tmp_path), []

    async def take(pool, name):
        async with pool.lease(1):
            order.append(name)

    async with busy.lease(1):
        other = asyncio.create_task(take(waiting, "waiting"))
        await asyncio.sleep(0)
    await take(busy, "busy")
    await other
    assert order == ["waiting", "busy"]


async def test_job_spreads_to_an_idle_core_and_releases_it_for_a_new_job(tmp_path):
    pool, done = CorePool([0, 1], tmp_path), {}
    context = JobContext(settings=None, files=None, sandbox=None, folder=tmp_path, pool=pool, max_cores=2)
    both_work, newcomer_done = asyncio.Event(), asyncio.Event()

    async def work(core, share):
        for item in share:
            done[item] = core
            if len(set(done.values())) == 2:
                both_work.set()
            await (newcomer_done.wait() if item == 0 else asyncio.sleep(0.01))

    spreading = asyncio.create_task(context.distribute(range(100), work))
    await both_work.wait()
    async with CorePool([0, 1], tmp_path).lease(1) as cores:
        assert cores != [done[0]]
        assert len(done) < 100
    newcomer_done.set()
    await spreading
    assert sorted(done) == list(range(100))


def test_pool_size_is_capped_by_the_cpu_quota(tmp_path):
    assert len(CorePool.within_quota([0, 1], tmp_path, 1.9)) == 1
    with pytest.raises(HostError, match="at least one whole core"):
        CorePool.within_quota([0, 1], tmp_path, 0.5)


class Host:
    """A simulated host on which each named job has its own worker and holds its cores until `end` is called."""

    def __init__(self, folder, cores):
        self._folder, self._cores, self._tasks = folder, cores, {}
        self.started = []

    async def request_cores(self, name, count, among=(), **options):
        async def job():
            async with CorePool(among or range(self._cores), self._folder).lease(count, **options):
                self.started.append(name)
                await asyncio.Event().wait()

        self._tasks[name] = asyncio.create_task(job())
        await self._settle()

    async def end(self, name):
        self._tasks[name].cancel()
        await self._settle()

    async def _settle(self):
        for _ in range(5):  # each sleep lets every waiter see a wake-up, even on a busy host
            await asyncio.sleep(0.006)


async def test_cores_are_leased_in_request_order_across_workers(tmp_path):
    host, names = Host(tmp_path, 1), list("abcdef")
    for name in names:
        await host.request_cores(name, 1, short=name in "df")
    for name in names:
        await host.end(name)
    assert host.started == names


async def test_short_job_uses_a_core_reserved_for_a_multi_core_job_without_starving_it(tmp_path):
    host = Host(tmp_path, 2)
    await host.request_cores("long", 1)
    await host.request_cores("wide", 2)
    await host.request_cores("second long", 1)
    await host.request_cores("short", 1, short=True)
    assert host.started == ["long", "short"]

    await host.end("long")
    await host.request_cores("second short", 1, short=True)
    assert host.started == ["long", "short"]
    await host.end("short")
    assert host.started == ["long", "short", "wide"]


async def test_job_waiting_in_a_small_pool_does_not_block_other_cores(tmp_path):
    host = Host(tmp_path, 4)
    await host.request_cores("holds", 1, among=[0], short=True)
    await host.request_cores("waits", 1, among=[0])
    await host.request_cores("elsewhere", 3)
    assert host.started == ["holds", "elsewhere"]


async def test_multi_core_job_is_not_starved_by_a_pool_that_shares_some_of_its_cores(tmp_path):
    host = Host(tmp_path, 3)
    await host.request_cores("long", 1, among=[0])
    await host.request_cores("wide", 3)
    await host.request_cores("second long", 1, among=[1, 2])
    await host.request_cores("short", 1, among=[1, 2], short=True)
    await host.end("long")
    await host.request_cores("second short", 1, among=[1, 2], short=True)
    await host.end("short")
    assert host.started == ["long", "short", "wide"]


async def test_pools_that_overlap_in_a_chain_leave_no_core_idle(tmp_path):
    host = Host(tmp_path, 3)
    await host.request_cores("long", 1, among=[0])
    await host.request_cores("wide", 2, among=[0, 1])
    await host.request_cores("second wide", 2, among=[1, 2])
    await host.request_cores("short", 1, among=[2], short=True)
    assert host.started == ["long", "short"]


async def test_promoted_background_waiter_keeps_its_place_and_counts_in_the_longest_wait(tmp_path):
    pool, requester, host = CorePool([0], tmp_path), CoreRequester(background=True), Host(tmp_path, 1)

    async def build():
        async with pool.lease(1, requester=requester):
            host.started.append("build")

    await host.request_cores("holds", 1)
    building = asyncio.create_task(build())
    await asyncio.sleep(0)
    assert pool.longest_wait_s() == 0
    pool.promote(requester)
    assert pool.longest_wait_s() > 0
    await host.request_cores("later", 1)
    await host.end("holds")
    await building
    assert host.started[:2] == ["holds", "build"]


async def test_overdue_short_job_does_not_block_other_short_jobs(tmp_path, monkeypatch):
    host = Host(tmp_path, 2)
    with monkeypatch.context() as overdue:
        overdue.setattr("fjudge.worker.core_locks._MAX_SHORT_S", -1)
        await host.request_cores("frozen", 1, short=True)
    await host.request_cores("wide", 2)
    await host.request_cores("short", 1, short=True)
    assert host.started == ["frozen", "short"]


async def test_dead_waiter_does_not_block_the_queue(tmp_path):
    pool = CorePool([0], tmp_path)
    dead = tmp_path / "line" / Ticket(1, 1, 0b1, False, False, "dead").name
    dead.touch()
    assert pool.has_waiters()
    os.utime(dead, (time.time() - 10,) * 2)
    async with asyncio.timeout(60), pool.lease(1) as cores:
        assert cores == [0]


async def test_waiters_need_no_polling_to_see_a_returned_core_or_a_cancelled_job(tmp_path, monkeypatch):
    monkeypatch.setattr("fjudge.worker.cores._POLL_S", 3600)
    host = Host(tmp_path, 2)
    await host.request_cores("holds", 1, short=True)
    with CorePool([0, 1], tmp_path).borrow(short=True):
        await host.request_cores("first", 1, short=True)
    await host.request_cores("wide", 2)
    await host.request_cores("last", 1)
    await host.end("first")
    assert host.started == ["holds", "first"]
    await host.end("wide")
    assert host.started == ["holds", "first", "last"]
    assert os.listdir(tmp_path / "line") == []


async def test_core_of_a_dead_worker_is_found_and_its_pipe_is_removed(tmp_path):
    pool = CorePool([0], tmp_path)
    os.mkfifo(tmp_path / "line/wake-dead")
    dead_workers_lock = os.open(tmp_path / "core-0", os.O_RDONLY)
    fcntl.flock(dead_workers_lock, fcntl.LOCK_EX)
    asyncio.get_running_loop().call_soon(os.close, dead_workers_lock)
    async with asyncio.timeout(60), pool.lease(1) as cores:
        assert cores == [0]
    assert os.listdir(tmp_path / "line") == []
