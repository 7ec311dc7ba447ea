"""A worker's lease covers its jobs. A job is sent again if it is lost, and never because a gateway was behind."""

import signal
import time

from fjudge import broker
from fjudge.messages import Heartbeat
from tests.faults.conftest import LEASE_S, count_job_starts
from tests.support.problems import ADDER, SUM, fresh
from tests.support.processes import solutions_awaiting_signal
from tests.support.stack import eventually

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
    submission, finish = running
    with stack.extra("gateway") as second:
        eventually(lambda: "broker link is up" in second.log())
        # With the worker frozen too, the first gateway sees what it would if every heartbeat went to the second.
        second.process.send_signal(signal.SIGSTOP)
        with stack.frozen("judge"):
            time.sleep(2 * LEASE_S)
            jobs = [(row["attempt"], row["state"]) for row in stack.sql(RUNNING_JOB, submission.id)]
            second.kill()
            eventually(lambda: stack.sql(RUNNING_JOB, submission.id)[0]["state"] != "running")
    assert jobs == [(1, "running")]
    finish()
    assert agent.wait(submission.id).score == 100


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
