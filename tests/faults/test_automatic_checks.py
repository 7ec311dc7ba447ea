"""Automatic problem checks stay behind submissions, and survive what the rest of the judge survives."""

import asyncio
import os
import uuid

import asyncpg
import pytest

from fjudge.records import Blob, Bucket
from fjudge.store import Store
from fjudge_gateway.problems import check_requests, findings
from tests.support import challenge, papers
from tests.support.checks import ACCEPTS_ANYTHING, SOUND, check_jobs, once_checked, version_check
from tests.support.problems import ADDER, SLEEPER, SUM, TEST_PROBLEMS, fresh, write_problem
from tests.support.random_history import PROBLEMS, add_random_submissions, empty_database
from tests.support.stack import QUICK_LEASES, Stack, eventually, log_events
from tests.support.tasks import LOAD, write_task

pytestmark = pytest.mark.long
VOID = {("broken", "empty_output_scores", True)}
ENV = QUICK_LEASES | {"FJUDGE_CHECK_PROBLEMS": "on", "FJUDGE_GC_GRACE_S": "0.001"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, index):
    """A stack with automatic checks, in which every job needs the same core."""
    env = ENV | {"FJUDGE_CORES": str(min(os.sched_getaffinity(0))), "UV_DEFAULT_INDEX": index.url}
    with Stack(tmp_path_factory.mktemp("checking") / "data", env=env) as running:
        running.import_problems(TEST_PROBLEMS / "sum")
        yield running


@pytest.fixture
def lenient(stack, tmp_path):
    """A function that imports a new version of one problem, whose checker accepts anything."""
    folder = tmp_path / f"p{uuid.uuid4().hex[:8]}"

    def load(test_input=None):
        files = {"chk.cc": ACCEPTS_ANYTHING, "testdata/1.in": test_input or fresh("")}
        return stack.load(write_problem(folder, files=files))

    return load


def delete_test_input(stack, test_input):
    store = Store(stack.settings("gateway")["FJUDGE_STORE_URL"])
    blob = Blob.of_bytes(Bucket.HIDDEN, test_input.encode())
    for _ in range(2):  # first to the trash, and then for good
        (stored,) = (each for each in asyncio.run(store.listing(Bucket.HIDDEN)) if each.blob == blob)
        asyncio.run(store.discard(stored))


def test_each_kind_is_checked_and_a_missing_gpu_holds_up_no_other_check(stack, agent, tmp_path):
    gpu_task = stack.load(write_task(tmp_path / "gpu", "runtime: {resources: {accelerators: H100}}\n"))
    stack.admin.check_problem(gpu_task)
    generous = stack.load(
        write_task(tmp_path / "generous", files={"evaluator.py": f"{LOAD}import solution\nprint(80)"})
    )
    assert once_checked(stack, generous) == VOID
    faulty = {"checker/feasibility_check.py": f"float('1e-6f'){challenge.CHECKER}"}
    optimization = stack.load(challenge.write_problem(tmp_path / "faulty", files=faulty))
    assert once_checked(stack, optimization) == {("broken", "checker_fails", False)}

    paper = stack.load(papers.write_task(tmp_path / "paper"))
    eventually(lambda: "first submission" in stack.admin.problem(paper).check_message)
    agent.wait(agent.submit(paper, papers.patch(5)).id, timeout_s=240)
    assert once_checked(stack, paper) == set()
    assert stack.admin.problem(gpu_task).check_state == "waiting"
    assert not [queue for queue in stack.admin.queues() if "h100" in queue.queue]


def test_check_is_no_backlog_and_is_not_sent_while_a_submission_has_a_job(stack, agent, lenient, slow_problem):
    once_checked(stack, stack.load(write_problem(stack.data.with_name("built"), files={"chk.cc": ACCEPTS_ANYTHING})))
    sleeper = agent.submit(slow_problem, SLEEPER)
    eventually(lambda: stack.sql("SELECT FROM jobs WHERE submission = $1 AND queue = 'judge'", sleeper.id))
    problem_id = lenient()
    eventually(lambda: check_jobs(stack, problem_id))
    eventually(lambda: "running" in {step.state for step in stack.admin.timeline(sleeper.id) if step.queue == "judge"})
    assert [(queue.waiting, queue.running) for queue in stack.admin.queues() if queue.queue == "judge"] == [(0, 1)]
    assert [job["attempt"] for job in check_jobs(stack, problem_id)] == [0]
    agent.cancel(sleeper.id)
    assert once_checked(stack, problem_id) == VOID


def test_running_check_gives_way_to_a_submission(stack, agent, tmp_path):
    endless = {"interactor.cc": SLEEPER, "chk.cc": None}
    problem_id = stack.load(
        write_problem(tmp_path / "endless", "type: interactive\ntime: 1h\ntest_count: 1\n", endless)
    )
    eventually(lambda: [job["state"] for job in check_jobs(stack, problem_id)] == ["running"], 240)
    assert agent.wait(agent.submit(SUM, fresh(ADDER)).id, timeout_s=120).score == 100
    eventually(lambda: check_jobs(stack, problem_id)[0]["attempt"] > 1)

    stack.load(write_problem(tmp_path / "endless"))
    stack.admin.collect_garbage()
    assert once_checked(stack, problem_id) == SOUND


def test_check_waits_for_a_worker_survives_restarts_and_is_done_once_by_two_gateways(stack, lenient):
    with stack.extra("gateway") as second:
        eventually(lambda: "gateway started" in second.log())
        with stack.without("judge"):
            problem_id = lenient()
            eventually(lambda: check_jobs(stack, problem_id), 240)
            stack.kill("gateway")
            stack.kill("postgres")
            eventually(stack.is_ready)
            assert len(check_jobs(stack, problem_id)) == 1
        assert once_checked(stack, problem_id) == VOID
        ((version_id,),) = stack.sql("SELECT version_id FROM problems WHERE id = $1", problem_id)

        def endings():
            events = log_events(stack.log("gateway") + second.log())
            return [
                event
                for event in events
                if (event["event"], event.get("version_id")) == ("problem checked", version_id)
            ]

        assert len(eventually(endings)) == 1
    assert not check_jobs(stack, problem_id)


def test_fault_of_the_judge_is_no_finding_and_the_check_is_tried_again(stack, lenient):
    test_input = fresh("")
    with stack.without("judge"):
        problem_id = lenient(test_input)
        delete_test_input(stack, test_input)
    eventually(lambda: "tried again" in stack.admin.problem(problem_id).check_message, 240)
    assert (stack.admin.problem(problem_id).check_state, stack.admin.problem(problem_id).findings) == ("waiting", [])
    lenient(test_input)
    stack.sql("UPDATE problem_checks SET not_before = now() + interval '1 s' WHERE not_before IS NOT NULL")
    assert once_checked(stack, problem_id) == VOID


def test_superseded_version_is_still_checked_only_if_it_has_submissions(stack, agent, lenient):
    states = """SELECT state FROM problem_versions LEFT JOIN problem_checks ON version_id = id
                WHERE problem = $1 ORDER BY id"""
    with stack.without("judge"):
        problem_id = lenient()
        lenient()
        submission = agent.submit(problem_id, ADDER)
        lenient()
        eventually(lambda: len(check_jobs(stack, problem_id)) == 3, 240)
        stack.admin.collect_garbage()
        assert len(check_jobs(stack, problem_id)) == 2
    assert agent.wait(submission.id).score == 100
    eventually(lambda: [row["state"] for row in stack.sql(states, problem_id)] == [None, "checked", "checked"])


def test_start_checks_superseded_versions_that_have_results_or_says_that_it_cannot(stack, agent, lenient):
    test_inputs = [fresh(""), fresh("")]
    problem_id = lenient()
    unused = stack.admin.problem(problem_id).version
    kept, deleted = (
        agent.wait(agent.submit(lenient(test_input), ADDER, model=f"m{n}").id, timeout_s=240).problem_version
        for n, test_input in enumerate(test_inputs)
    )
    once_checked(stack, lenient())
    stack.sql(
        "DELETE FROM problem_checks USING problem_versions WHERE id = version_id AND problem = $1", problem_id
    )  # as a release without checks left them
    delete_test_input(stack, test_inputs[1])
    stack.kill("gateway")
    eventually(stack.is_ready)
    eventually(lambda: not stack.admin.leaderboard(problem=problem_id).unchecked, 240)
    board = stack.admin.leaderboard(problem=problem_id)
    assert board.void_left_out == {problem_id: [kept]}
    assert {row.model: row.score_at_1 and row.score_at_1.value for row in board.items} == {"m0": None, "m1": 100}
    assert "cannot_be_checked" in [warning.code for warning in board.warnings]
    assert [finding.check for finding in version_check(stack, problem_id, deleted).findings] == ["cannot_be_checked"]
    assert version_check(stack, problem_id, unused).check_state == "unchecked"
    assert once_checked(stack, lenient(test_inputs[1])) == VOID


async def test_unfinished_check_is_given_up_once_its_versions_results_are_past_retention(stack):
    versions = [(PROBLEMS[0], "v1"), (PROBLEMS[0], "v2")]  # the current one, and a superseded one

    async def checks_after_keeping(retention_s):
        await check_requests.drop_superseded(pool, retention_s)
        checks = await findings.of_versions(pool, versions)
        return [(checks[each].check_state, [finding.check for finding in checks[each].findings]) for each in versions]

    async with empty_database(stack) as pool:
        await add_random_submissions(pool, 200)
        await pool.execute("DELETE FROM evaluations WHERE finished_at IS NULL")
        await pool.execute("UPDATE evaluations SET finished_at = now() - interval '1 h'")
        await check_requests.apply_setting(pool, automatic=True)
        assert await checks_after_keeping(None) == await checks_after_keeping(7200) == [("waiting", [])] * 2
        assert await checks_after_keeping(60) == [("waiting", []), ("checked", ["cannot_be_checked"])]


def test_waiting_checks_cost_no_query(stack):
    async def nobody_reads_checks():
        connection = await asyncpg.connect(stack.settings("gateway")["FJUDGE_DATABASE_URL"])
        try:
            async with connection.transaction():
                await connection.execute("LOCK problem_checks; SELECT pg_sleep(6)")
                waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'problem_checks'::regclass AND NOT granted"
                return not await connection.fetchval(waiting)
        finally:
            await connection.close()

    assert stack.admin.problem("research/example-rmsnorm").check_state == "waiting"
    eventually(lambda: asyncio.run(nobody_reads_checks()), 240)


def test_backup_keeps_unfinished_checks_and_a_start_adds_missing_ones(stack, lenient, tmp_path):
    once_checked(stack, SUM)
    with stack.without("judge"):
        problem_id = lenient()
        eventually(lambda: check_jobs(stack, problem_id), 240)
        stack.sql("DELETE FROM problem_checks WHERE version_id = (SELECT version_id FROM problems WHERE id = $1)", SUM)
        assert stack.cli("backup", tmp_path / "backup", "--data", stack.data).returncode == 0
    assert stack.cli("restore", tmp_path / "backup", "--data", tmp_path / "restored").returncode == 0
    with Stack(tmp_path / "restored", env=ENV) as restored:
        assert once_checked(restored, problem_id) == VOID
        assert once_checked(restored, SUM) == SOUND
