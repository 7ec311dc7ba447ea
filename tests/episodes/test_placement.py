"""Which network and GPU an episode gets, and which worker, given what the workers report."""

import asyncpg
import pytest

from fjudge.messages import Heartbeat
from fjudge.workspaces.messages import QUEUE
from fjudge_gateway.episodes import placement
from fjudge_gateway.refusal import Conflict, Unavailable
from fjudge_gateway.scheduler import workers
from tests.support.boards import warnings_of
from tests.support.tasks import write_task

ALL = ("none", "allowlist", "open")


@pytest.fixture
async def db(stack):
    """A connection that has its own empty tables of workers and episodes."""
    connection = await asyncpg.connect(stack.settings("gateway")["FJUDGE_DATABASE_URL"])
    for table in ("workers", "episodes"):
        await connection.execute(f"CREATE TEMPORARY TABLE {table} (LIKE public.{table} INCLUDING ALL)")
    async with connection.transaction():  # which stops the clock, so the workers stay alive
        yield connection
    await connection.close()


def heartbeat(name, networks, has_gpu=False, slots=10):
    return Heartbeat(worker=name, queue=QUEUE, slots=slots, jobs=0, held={}, networks=networks, has_gpu=has_gpu)


async def choose(db, network, needs_gpu=False, allows_network=True):
    chosen = await placement.choose_equipment(db, network, needs_gpu=needs_gpu, allows_network=allows_network)
    return chosen.network, chosen.gpu


async def place(db, network="none", gpu=False):
    insert = """INSERT INTO episodes (id, owner, problem, version_id, prompt, network, gpu)
                VALUES (gen_random_uuid(), '', '', 0, '""', $1, $2) RETURNING id"""
    return await placement.assign_worker(db, await db.fetchval(insert, network, gpu))


async def test_default_network_is_the_allowlist_or_none_and_never_open(db):
    with pytest.raises(Unavailable):
        await choose(db, None)
    await workers.record(db, [heartbeat("a", ("none",))])
    with pytest.raises(Conflict, match="no network"):
        await choose(db, True)
    await workers.record(db, [heartbeat("a", ("none", "open"))])
    assert [(await choose(db, wanted))[0] for wanted in (None, True, False)] == ["none", "open", "none"]
    await workers.record(db, [heartbeat("b", ("none", "allowlist"))])
    assert [(await choose(db, wanted))[0] for wanted in (None, True, False)] == ["allowlist", "open", "none"]
    assert [await place(db, network) for network in ("allowlist", "allowlist", "open")] == ["b", "b", "a"]

    assert await choose(db, None, allows_network=False) == ("none", False)
    with pytest.raises(Conflict, match="no network"):
        await choose(db, True, allows_network=False)


async def test_gpu_and_network_come_from_one_worker(db):
    await workers.record(db, [heartbeat("cpu", ALL)])
    assert await choose(db, None, needs_gpu=True) == ("allowlist", False)
    await workers.record(db, [heartbeat("gpu", ("none",), has_gpu=True)])
    assert await choose(db, None, needs_gpu=True) == ("none", True)
    assert await choose(db, True, needs_gpu=True) == ("open", False)
    assert await choose(db, False) == ("none", False)


async def test_gpu_worker_keeps_room_for_episodes_that_need_it(db):
    await workers.record(db, [heartbeat("cpu", ALL, slots=2), heartbeat("gpu", ALL, has_gpu=True, slots=4)])
    assert [await place(db) for _ in range(6)] == ["cpu", "cpu", "gpu", "gpu", "gpu", None]
    await workers.record(db, [heartbeat("cpu", ALL, slots=9)])
    assert [await place(db, gpu=True) for _ in range(2)] == ["gpu", None]


def test_episode_prompt_and_leaderboard_say_whether_there_is_a_gpu(stack, agent, play, tmp_path):
    task = stack.load(write_task(tmp_path / "kernel", "runtime:\n  requires_gpu: true\n"))
    add_worker = """INSERT INTO workers (id, queue, slots, jobs, limitations, seen_at, networks, has_gpu)
                    VALUES ('pretended ' || $1, $1, $2, 0, '[]', now() + interval '1 hour', '{none}',
                            $1 = 'workspace')"""
    try:
        stack.sql(add_worker, "eval.gpu", 1)
        has_real_gpu = bool(stack.sql("SELECT FROM workers WHERE has_gpu"))
        before = play(task, model="m").started
        stack.sql(add_worker, "workspace", 0)
        equipped, plain = play(task, model="m").started, play(model="m").started
    finally:
        stack.sql("DELETE FROM workers WHERE id LIKE 'pretended %'")
    assert (before.gpu, "workspace has no GPU" not in before.prompt) == (has_real_gpu, has_real_gpu)
    assert equipped.gpu and "one GPU to itself" in equipped.prompt and "outlives" not in equipped.prompt
    assert not plain.gpu and "GPU" not in plain.prompt and "outlives its command" in plain.prompt

    ids = [episode.id for episode in (before, equipped, plain)]
    for episode_id in ids:
        agent.close_episode(episode_id)
    stack.sql("UPDATE episodes SET opened = true WHERE id = ANY($1)", ids)  # so that each counts, as having given up
    ((owner,),) = stack.sql("SELECT owner FROM episodes WHERE id = $1", plain.id)
    board = stack.admin.leaderboard(owner=owner, kind="all")
    assert [(row.attempts, row.without_gpu) for row in board.items] == [(3, not has_real_gpu)]
    assert ("without_gpu" in warnings_of(board)) is not has_real_gpu
