"""A solution's binary reaches the judge, on the compiler's host or another, whatever happens to its copies."""

import asyncio

import pytest

from fjudge.records import Delta
from fjudge.store import Store
from fjudge_gateway.scheduler.results import MAX_FAILURES
from tests.support.binaries import build_of, submit_and_store, with_new_binary
from tests.support.problems import SUM
from tests.support.stack import eventually, has_logged, log_events


def delete_from_store(stack, blob):
    store = Store(stack.settings("gateway")["FJUDGE_STORE_URL"])
    for _ in range(2):  # first into the trash, and then out of it
        for stored in asyncio.run(store.listing(blob.bucket)):
            if stored.blob == blob:
                asyncio.run(store.discard(stored))


def damage_in_store(stack, blob):
    asyncio.run(Store(stack.settings("gateway")["FJUDGE_STORE_URL"]).put(blob, bytes(blob.size)))


def tries_that_lacked_a_file(stack, submission_id):
    """Count them alone, because on a busy host a try can also fail by losing its core."""
    failures = [event for event in log_events(stack.log("gateway")) if event["event"] == "job failed"]
    return sum(
        event["submission"] == submission_id and "missing from the store" in event["cause"] for event in failures
    )


def started_judges(stack):
    return [line["worker"] for line in log_events(stack.log("judge")) if line["event"] == "worker started"]


def restart_judge(stack):
    """Leave a new judge, which has missed no offer, as the only one that the gateway knows."""
    old_starts = len(started_judges(stack))
    stack.kill("judge")
    (new_id,) = eventually(lambda: started_judges(stack)[old_starts:])
    eventually(lambda: stack.sql("SELECT FROM workers WHERE id = $1 AND slots > 0", new_id))
    stack.sql("DELETE FROM workers WHERE queue = 'judge' AND id <> $1", new_id)


def judge_from_offer(stack, agent, source_of):
    """Judge a new program whose binary is not stored. Return the submission's id, its source and the offer."""

    def attempt():
        source = source_of()
        result = agent.wait(agent.submit(SUM, source).id)
        assert result.score == 100
        attempts, binary = build_of(stack, result.id)
        assert attempts > 1 or isinstance(binary, str)
        return (result.id, source, binary) if attempts == 1 else None  # on a busy host, a build can lose its core

    return eventually(attempt)


def test_binary_on_one_host_is_not_stored_until_a_judge_lacks_it(stack, agent, tmp_path):
    restart_judge(stack)
    damaged, damaged_source, offer = judge_from_offer(stack, agent, with_new_binary)
    # This one's binary differs each time that it is built.
    far, far_source, _ = judge_from_offer(stack, agent, lambda: with_new_binary() + "char at[] = __TIME__;")
    assert agent.wait(agent.submit(SUM, damaged_source).id).score == 100
    assert build_of(stack, damaged) == (1, offer)

    def assert_built_again(first_id, source):
        repeats = agent.wait_many([agent.submit(SUM, source).id for _ in range(3)])
        assert [result.score for result in repeats] == [100] * 3
        assert isinstance(build_of(stack, first_id)[1], Delta)
        assert not any("offer-" in line.get("cause", "") for line in log_events(stack.log("gateway")))  # no try is used

    offered = stack.data / "work/handoff" / offer
    offered.write_bytes(bytes(offered.stat().st_size))
    assert_built_again(damaged, damaged_source)
    with stack.without("judge"), stack.extra("judge", FJUDGE_WORK_DIR=str(tmp_path)):
        assert_built_again(far, far_source)


@pytest.mark.long
def test_lost_binary_is_built_again_for_all_of_a_submissions_jobs(stack, agent, new_problem):
    restart_judge(stack)
    _, source, offer = judge_from_offer(stack, agent, with_new_binary)
    (stack.data / "work/handoff" / offer).unlink()
    cases = {f"testdata/{n}.{extension}": text for n in (1, 2, 3) for extension, text in (("in", "2 3"), ("ans", "5"))}
    result = agent.wait(agent.submit(new_problem("time: 20s\ntest_count: 3\n", cases), source).id)
    assert (result.score, len(result.cases)) == (100, 3)
    started = [line for line in log_events(stack.log("judge")) if line["event"] == "job started"]
    assert len({line["job"] for line in started if line["submission"] == result.id}) > 3  # some were replaced


def test_source_that_fails_to_compile_again_is_no_compile_error(stack, agent):
    restart_judge(stack)
    first, source, offer = judge_from_offer(stack, agent, with_new_binary)
    (stack.data / "work/handoff" / offer).unlink()
    # Make the next build fail, as one near its time limit might, and leave it only one try.
    broken = agent.wait(agent.submit(SUM, f"{source} no C++").id)
    assert broken.verdict == "compile_error"
    build_of_submission = "queue = 'compile' AND work->'task'->>'helper' = 'false' AND submission ="
    stack.sql(
        f"""UPDATE jobs SET failures = {MAX_FAILURES - 1}, work = (SELECT work FROM jobs WHERE {build_of_submission} $2)
            WHERE {build_of_submission} $1""",
        *(first, broken.id),
    )
    result = agent.wait(agent.submit(SUM, source).id)
    assert (result.state, result.score) == ("error", None)


@pytest.mark.long
@pytest.mark.parametrize(
    ("add", "remove"),
    [
        (
            """INSERT INTO workers (id, queue, slots, jobs, limitations, handoff, seen_at)
               VALUES ('far', 'judge', 0, 0, '[]', 'elsewhere', now() + interval '1 hour')""",
            "DELETE FROM workers WHERE id = 'far'",
        ),
        (
            """INSERT INTO jobs (id, queue, lane, rank, work, not_before)
               SELECT 'later-' || n, 'judge', 'later', n, '{}', now() + interval '1 hour'
               FROM generate_series(0, 16 * (SELECT sum(slots) FROM workers WHERE queue = 'judge')) n""",
            "DELETE FROM jobs WHERE lane = 'later'",
        ),
    ],
    ids=["a judge on another host", "a backlog"],
)
def test_binary_is_stored_at_once_if_it_may_not_be_taken_here_and_soon(stack, agent, add, remove):
    restart_judge(stack)
    stack.sql(add)
    try:
        result = agent.wait(agent.submit(SUM, with_new_binary()).id)
    finally:
        stack.sql(remove)
    assert result.score == 100
    assert isinstance(build_of(stack, result.id)[1], Delta)
    assert not has_logged(stack.log("judge"), "job lacks an offered file", result.id)


def test_judge_on_another_host_gets_the_binary_and_lost_parts_are_built_again(stack, agent, tmp_path):
    def judge_elsewhere(lost_part, lose=delete_from_store):
        submission, _, binary = submit_and_store(stack, agent)
        if lost_part:
            lose(stack, getattr(binary, lost_part))
        with stack.extra("judge", FJUDGE_WORK_DIR=str(tmp_path / submission.id)):
            assert agent.wait(submission.id).score == 100
        return tries_that_lacked_a_file(stack, submission.id)

    with stack.without("judge"):
        assert judge_elsewhere(None) == 0
        assert judge_elsewhere("changes") > 0
        assert judge_elsewhere("changes", lose=damage_in_store) > 0
        assert judge_elsewhere("base") > 0
