"""A worker's lease covers its jobs. A job is sent again if it is lost, and never because a gateway was behind."""

import asyncio
import time

import aio_pika

from fjudge import broker
from fjudge.messages import Heartbeat
from tests.faults.conftest import LEASE_S, count_job_starts
from tests.support.problems import ADDER, AWAITS_SIGNAL, SUM, fresh
from tests.support.processes import solutions_awaiting_signal
from tests.support.stack import eventually, has_logged

RUNNING_JOB = "SELECT xmin::text, attempt, state FROM jobs WHERE submission = $1 AND queue = 'judge'"


def test_heartbeats_keep_a_job_through_a_frozen_gateway_without_rewriting_it(stack, agent, running):
    submission, finish = running
    before = eventually(lambda: [row for row in stack.sql(RUNNING_JOB, submission.id) if row["state"] == "running"])
    with stack.frozen("gateway"):
        # These are more than a gateway takes at once, so the real heartbeats wait behind them in the broker.
        stack.publish(broker.REPORTS, *[Heartbeat(worker="chatty", queue="compile", slots=0)] * 1200)
        time.sleep(2 * LEASE_S)
    time.sleep(1.5 * LEASE_S)  # leases can expire again after one
    assert stack.sql(RUNNING_JOB, submission.id) == before
    finish()
    assert agent.wait(submission.id).score == 100
    assert count_job_starts(stack, submission) == 1


def test_job_is_not_sent_again_while_a_frozen_gateway_may_hold_its_heartbeats(stack, agent, running):
    async def state_beside_a_silent_gateway():
        """A really frozen gateway would be cut off by this broker's short timeout. This one gets no messages."""
        async with await aio_pika.connect(stack.settings("gateway")["FJUDGE_BROKER_URL"]) as connection:
            queue = await (await connection.channel()).get_queue(broker.RESULTS)
            await queue.consume(asyncio.Queue().put, arguments={"x-priority": -1})
            await asyncio.sleep(2 * LEASE_S)
            return await asyncio.to_thread(stack.sql, RUNNING_JOB, submission.id)

    submission, finish = running
    eventually(lambda: stack.sql(RUNNING_JOB, submission.id)[0]["state"] == "running")
    with stack.frozen("judge"):  # as if all of its heartbeats went to the frozen gateway
        (job,) = asyncio.run(state_beside_a_silent_gateway())
        eventually(lambda: stack.sql(RUNNING_JOB, submission.id)[0]["state"] != "running")
    assert (job["attempt"], job["state"]) == (1, "running")
    finish()
    assert agent.wait(submission.id).score == 100


def test_copy_of_a_job_whose_lease_expired_in_the_broker_is_dropped(stack, agent, slow_problem):
    with stack.frozen("judge"):
        submission = agent.submit(slow_problem, AWAITS_SIGNAL)
        # The copy in the broker is of attempt 1. Attempt 2 is never published, and its lease does not expire.
        resend = """UPDATE jobs SET attempt = attempt + 1, lease_until = now() + interval '1 hour'
                    WHERE submission = $1 AND queue = 'judge' AND state = 'sent' RETURNING id"""
        eventually(lambda: stack.sql(resend, submission.id))
    eventually(lambda: has_logged(stack.log("judge"), "job cancelled", submission.id))
    assert not agent.get(submission.id).ended


def test_job_that_its_live_worker_does_not_hold_is_sent_again(stack, agent):
    """This is what a lost result leaves behind."""
    lose_result = """UPDATE jobs SET state = 'running', result = NULL, attempt = 1, losses = 0
                     WHERE submission = $1 AND id NOT IN (SELECT job FROM preparations) RETURNING id"""
    source = fresh(ADDER)
    first = agent.wait(agent.submit(SUM, source).id)
    (job,) = stack.sql(lose_result, first.id)
    assert agent.wait(agent.submit(SUM, source).id).score == 100
    assert [tuple(row) for row in stack.sql("SELECT attempt, losses FROM jobs WHERE id = $1", job["id"])] == [(2, 1)]


def test_heartbeats_make_up_for_a_lost_start_and_a_lost_cancellation(stack, agent, running):
    submission, _ = running
    of_submission = "submission = $1 AND queue = 'judge'"
    eventually(
        lambda: stack.sql(
            f"UPDATE jobs SET state = 'sent', worker = NULL WHERE {of_submission} AND state = 'running' RETURNING id",
            submission.id,
        )
    )
    stack.sql(f"UPDATE jobs SET lease_until = now() + interval '1 hour' WHERE {of_submission}", submission.id)
    eventually(lambda: stack.sql(RUNNING_JOB, submission.id)[0]["state"] == "running")
    stack.sql(f"DELETE FROM jobs WHERE {of_submission}", submission.id)
    eventually(lambda: not solutions_awaiting_signal(stack.pid("judge")))
    assert count_job_starts(stack, submission) == 1
