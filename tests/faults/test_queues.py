"""Jobs survive the loss of workers, gateways and the broker."""

import asyncio
import os
import signal
import time

import aio_pika
import pytest

from fjudge import api, broker
from fjudge.client import WaitTimeout
from fjudge_gateway.scheduler.jobs import MAX_LOSSES
from tests.faults.conftest import BROKER_TIMEOUT_MS, LEASE_S, count_job_starts
from tests.support.problems import ADDER, AWAITS_SIGNAL, SUM, fresh
from tests.support.processes import solutions_awaiting_signal
from tests.support.stack import eventually, has_logged, is_alive, log_events


def test_status_says_when_no_worker_serves_the_queue(stack, agent):
    stack.kill("judge")
    with stack.frozen("judge"):
        submission = agent.submit(SUM, ADDER)
        eventually(lambda: agent.get(submission.id).message == "waiting in the judge queue, which no worker serves")
        with pytest.raises(WaitTimeout, match="no worker serves"):
            agent.wait(submission.id, timeout_s=0.1)
    assert agent.wait(submission.id).score == 100


@pytest.mark.parametrize("queue", [broker.RESULTS, broker.job_queue("compile")])
def test_work_resumes_after_a_queue_is_deleted_with_messages_in_it(stack, agent, queue):
    eventually(lambda: any(worker.slots for worker in stack.admin.workers() if worker.queue == "compile"))
    with stack.frozen("compiler"):
        submission = agent.submit(SUM, fresh(ADDER))
        eventually(lambda: has_logged(stack.log("gateway"), "job sent", submission.id))
        stack.delete_queue(queue)
    assert agent.wait(submission.id).score == 100


def test_submission_survives_a_gateway_crash_between_saving_and_publishing(stack, agent):
    stack.kill("rabbitmq")
    with stack.frozen("rabbitmq"):
        eventually(lambda: not stack.http().get("/readyz").json()["broker"])
        assert stack.http().get("/readyz").status_code == 503
        submission = agent.submit(SUM, fresh(ADDER))
        stack.kill("gateway")
    assert agent.wait(submission.id).score == 100
    assert count_job_starts(stack, submission) == 1
    assert stack.is_ready()


@pytest.mark.long
def test_job_survives_the_brokers_consumer_timeout_and_restart(stack, agent, running):
    async def hold_a_message():
        async with await aio_pika.connect(stack.settings("gateway")["FJUDGE_BROKER_URL"]) as connection:
            channel = await connection.channel()
            queue = await channel.declare_queue("fjudge.held", exclusive=True)
            await queue.bind(broker.CONTROL)
            await queue.consume(asyncio.Queue().put)
            await (await channel.get_exchange(broker.CONTROL)).publish(aio_pika.Message(b"{}"), "")
            while not channel.is_closed:
                await asyncio.sleep(0.1)

    submission, finish = running
    worker = stack.pid("judge")
    asyncio.run(asyncio.wait_for(hold_a_message(), 50))  # proves that the short timeout is in force
    time.sleep(BROKER_TIMEOUT_MS / 1000)
    stack.kill("rabbitmq")
    finish()  # while the link is down
    assert agent.wait(submission.id).score == 100
    assert (count_job_starts(stack, submission), stack.pid("judge")) == (1, worker)


def test_sigterm_drains_a_worker(stack, agent, running):
    submission, finish = running
    worker = stack.pid("judge")
    os.kill(worker, signal.SIGTERM)
    eventually(lambda: any(each.jobs and not each.slots for each in stack.admin.workers()))
    later = agent.submit(SUM, ADDER)
    eventually(lambda: "judge queue" in agent.get(later.id).message)
    assert is_alive(worker)

    finish()
    results = agent.wait_many([submission.id, later.id])
    assert [result.score for result in results] == [100, 100]
    assert count_job_starts(stack, submission) == 1
    assert results[0].workers != results[1].workers
    assert "judge stopped with status 0" in stack.output.read_text()


def test_operator_can_drain_a_worker(stack):
    with stack.extra("judge") as extra:
        started = eventually(lambda: [line for line in log_events(extra.log()) if line["event"] == "worker started"])
        address = f"/api/v1/workers/{started[0]['worker']}/drain"
        eventually(lambda: stack.http(stack.token).post(address).status_code == 202)
        assert extra.process.wait(60) == 0


@pytest.mark.long
def test_job_that_kills_its_worker_every_time_ends_as_an_error_and_blocks_nobody(stack, agent, slow_problem):
    poison, bystanders, kills = agent.submit(slow_problem, AWAITS_SIGNAL), [], 0
    while not agent.get(poison.id).ended:
        if jailed := solutions_awaiting_signal(stack.pid("judge")):
            bystanders.append(agent.submit(SUM, fresh(ADDER)).id)
            stack.kill("judge")
            eventually(lambda: not any(map(is_alive, jailed)), what="the jail to die with its worker")
            kills += 1
        time.sleep(0.05)
    result = agent.get(poison.id)
    assert (result.state, result.score, result.problem_fault, kills) == ("error", None, False, MAX_LOSSES)
    assert "lost 5 times" in result.message
    assert agent.get(bystanders[0]).ended
    assert {result.score for result in agent.wait_many(bystanders)} == {100}

    assert poison.id in stack.cli("dead-letters", "list").stdout
    assert "lost its worker" in stack.cli("dead-letters", "show", poison.id).stdout
    assert stack.cli("dead-letters", "retry", "--all").returncode == 0
    os.kill(eventually(lambda: solutions_awaiting_signal(stack.pid("judge")))[0], signal.SIGUSR1)
    assert agent.wait(poison.id).score == 100
    assert ([each.state for each in stack.admin.history(poison.id)], list(stack.admin.dead_letters())) == (
        ["error", "done"],
        [],
    )


def test_one_agent_is_not_stuck_behind_5000_submissions_of_another(stack, agent):
    with stack.agent("flood") as flood:
        for _ in range(5):
            flood.submit_many([api.NewSubmission(SUM, ADDER)] * 1000)
        eventually(lambda: next(flood.submissions(state="done"), None))
        result = agent.wait(agent.submit(SUM, fresh(ADDER)).id)
        passed_it = [
            s for s in flood.submissions(state="done") if result.created_at < s.finished_at < result.finished_at
        ]
        stack.sql("DELETE FROM submissions WHERE owner = (SELECT id FROM tokens WHERE name = 'flood')")
        stack.sql("DELETE FROM jobs WHERE shared_key IS NULL")
    assert result.score == 100
    assert len(passed_it) < 100


def test_agent_keeps_its_turn_behind_jobs_that_outlast_a_lease(stack, agent, slow_problem):
    with stack.without("judge"), stack.extra("judge", FJUDGE_SLOTS="1") as judge, stack.agent("slow") as slow:
        eventually(lambda: [each.slots for each in stack.admin.workers() if each.queue == "judge"] == [1])
        backlog = [slow.submit(slow_problem, AWAITS_SIGNAL).id]
        (first,) = eventually(lambda: solutions_awaiting_signal(judge.process.pid))
        waiting = agent.submit(SUM, ADDER)
        sent = "SELECT FROM jobs WHERE submission = $1 AND queue = 'judge' AND state = 'sent' AND attempt >= $2"
        eventually(lambda: stack.sql(sent, waiting.id, 1))
        backlog += [slow.submit(slow_problem, AWAITS_SIGNAL).id for _ in range(3)]
        time.sleep(1.5 * LEASE_S)
        assert not stack.sql(sent, waiting.id, 2), "its job was sent again while it only waited for a slot"
        stack.delete_queue(broker.job_queue("judge"))  # as if its message had expired there, long after it was sent
        stack.sql("UPDATE jobs SET sent_at = now() - interval '1 hour' WHERE submission = $1", waiting.id)
        eventually(lambda: stack.sql(sent, waiting.id, 2), what="its job to expire in the queue and be sent again")
        os.kill(first, signal.SIGUSR1)
        assert agent.wait(waiting.id, timeout_s=120).score == 100
        assert sum(slow.cancel(each).state == "cancelled" for each in backlog) == 3
        # A cancelled job that was already in the broker runs until its first heartbeat. Leave none for the next test.
        assert agent.wait(agent.submit(SUM, ADDER).id).score == 100


def test_second_sigterm_requeues_the_job_without_counting_a_failure(stack, agent, running):
    submission, _ = running
    worker = stack.pid("judge")
    os.kill(worker, signal.SIGTERM)
    eventually(lambda: log_events(stack.log("judge"))[-1]["event"] == "draining")
    os.kill(worker, signal.SIGTERM)
    eventually(lambda: count_job_starts(stack, submission) == 2)
    tries = stack.sql("SELECT losses + failures FROM jobs WHERE submission = $1 AND queue = 'judge'", submission.id)
    assert [tuple(row) for row in tries] == [(0,)]


def test_judge_that_cannot_read_the_tests_takes_no_job(stack):
    with stack.extra("judge", FJUDGE_STORE_URL=stack.settings("compiler")["FJUDGE_STORE_URL"]) as judge:
        eventually(lambda: any(line["event"] == "not taking jobs" for line in log_events(judge.log())))
        assert "AccessDenied" in judge.log()
