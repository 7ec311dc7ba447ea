"""The cases of one submission are judged by workers of one CPU speed."""

import contextlib
import os
import signal

import msgspec

from fjudge import broker
from fjudge.kinds.algorithmic.jobs import GRADE
from fjudge.messages import Finished, Heartbeat, Job
from fjudge.records import Cpu, Provenance
from fjudge.worker import cpu_speed
from fjudge_gateway.db import database
from fjudge_gateway.scheduler import speeds, workers
from fjudge_gateway.scheduler.results import finish
from tests.support.problems import ADDER, AWAITS_SIGNAL, SUM
from tests.support.processes import solutions_awaiting_signal
from tests.support.random_history import OWNERS, empty_database
from tests.support.stack import eventually

ONE_SENT_JOB_OF_SPEED_1 = """
    WITH submission AS (INSERT INTO submissions (id, owner, problem) VALUES ('sub', $1, 'p') RETURNING id),
         evaluation AS (INSERT INTO evaluations (submission, owner, version_id, suite, official)
                        SELECT id, $1, 1, 'hidden', true FROM submission RETURNING id),
         job AS (INSERT INTO jobs (id, queue, lane, rank, work, state, attempt, speed)
                 VALUES ('job', 'judge', $1, 1, '{}', 'sent', 2, 1))
    INSERT INTO steps (evaluation, name, job) SELECT id, 'cases-1', 'job' FROM evaluation"""


def problem_with_a_job_per_case(new_problem, count):
    """Create a problem whose time limit is so long that each case is a separate job."""
    cases = {f"testdata/{n}.{kind}": text for n in range(1, count + 1) for kind, text in (("in", "1 2"), ("ans", "3"))}
    return new_problem(f"time: 10min\ntest_count: {count}\n", cases)


def judge_speeds(stack):
    return sorted(worker.speed for worker in stack.admin.workers() if worker.queue == "judge" and worker.slots)


def speeds_of(result):
    return {cpu.speed for cpu in result.cpus if cpu.worker.startswith("judge")}


def test_result_names_the_cpu_and_measured_speed_of_each_worker(stack, agent):
    result = agent.wait(agent.submit(SUM, ADDER).id)
    assert [cpu.worker for cpu in result.cpus] == sorted(result.workers)
    assert {cpu.model for cpu in result.cpus} == {cpu_speed.model()}
    listed = {worker.speed for worker in stack.admin.workers()}
    assert all(1 < speed < 10_000 and speed in listed for speed in speeds_of(result))


def test_cases_of_a_submission_use_one_cpu_speed_and_all_move_if_its_workers_leave(stack, agent, new_problem):
    problem = problem_with_a_job_per_case(new_problem, 4)
    slow, fast = (stack.extra("judge", FJUDGE_CPU_SPEED=speed, FJUDGE_SLOTS="1") for speed in ("1", "2"))
    with stack.without("judge"), slow, fast:
        eventually(lambda: judge_speeds(stack) == [1, 2])
        results = agent.wait_many([agent.submit(problem, ADDER).id for _ in range(4)])
        assert [(result.score, len(speeds_of(result))) for result in results] == [(100, 1)] * 4

        moved = agent.submit(problem_with_a_job_per_case(new_problem, 2), AWAITS_SIGNAL)
        first = eventually(
            lambda: next((each for each in (slow, fast) if solutions_awaiting_signal(each.process.pid)), None)
        )
        other, its_speed = (fast, 2) if first is slow else (slow, 1)
        first.process.send_signal(signal.SIGTERM)  # it finishes its current case, and takes no other
        eventually(lambda: judge_speeds(stack) == [its_speed])

        given_back = "SELECT max(attempt) FROM jobs WHERE submission = $1"
        sent = stack.sql(given_back, moved.id)[0]["max"]
        eventually(lambda: stack.sql(given_back, moved.id)[0]["max"] > sent + 1)
        assert not solutions_awaiting_signal(other.process.pid), "the cases moved, although that speed may soon be back"
        stack.sql("UPDATE workers SET offered_at = now() - interval '2 minutes'")

        def has_ended():
            for pid in solutions_awaiting_signal(first.process.pid) + solutions_awaiting_signal(other.process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGUSR1)
            return agent.get(moved.id).ended

        eventually(has_ended)
    result = agent.get(moved.id)
    assert (result.score, speeds_of(result)) == (100, {its_speed})


def test_late_result_from_a_worker_of_another_speed_is_ignored(stack, agent, new_problem):
    with_a_speed = "UPDATE jobs SET speed = coalesce(speed, 100) WHERE submission = $1 AND queue = 'judge' RETURNING id"
    problem = problem_with_a_job_per_case(new_problem, 2)
    with stack.frozen("judge"):
        submission = agent.submit(problem, ADDER)
        job, _ = eventually(lambda: stack.sql(with_a_speed, submission.id))
        slow = Provenance("slow", None, (), Cpu("slow", 0.001))
        stack.publish(broker.REPORTS, Finished(job=job["id"], provenance=slow, result=msgspec.Raw(b"null")))
        stack.publish(broker.REPORTS, Heartbeat(worker="heard-after-it", queue="judge", slots=0, held={}))
        eventually(lambda: stack.sql("SELECT FROM workers WHERE id = 'heard-after-it'"))
    assert agent.wait(submission.id).score == 100


async def test_result_that_arrives_between_claim_and_assignment_is_not_relabelled_with_another_speed(stack):
    async with empty_database(stack) as pool:
        await pool.execute(ONE_SENT_JOB_OF_SPEED_1, OWNERS[0])
        job = Job(id="job", attempt=2, submission="sub", spec=GRADE.job(None, timed=True))
        first_attempt = Provenance("gone", cpu=Cpu("slow", 1))
        async with database.scheduling(pool, shared=True) as db:
            await workers.record(db, [Heartbeat(worker="fast", queue="judge", slots=1, cpu=Cpu("fast", 2))])
            await finish(db, [Finished(job="job", provenance=first_attempt, result=msgspec.Raw(b"null"))])
        assert await pool.fetchval("SELECT state FROM jobs") == "done"
        async with database.scheduling(pool, shared=True) as db:
            assert await speeds.assign(db, [job], has_been_listening=True) == []
        assert tuple(await pool.fetchrow("SELECT state, speed FROM jobs")) == ("waiting", 2)
