"""A solution's binary reaches the judge, on the compiler's host or another, whatever happens to its copies."""

import asyncio

from fjudge.records import Delta
from fjudge.store import Store
from tests.support.binaries import build_of, submit_and_store, with_new_binary
from tests.support.problems import SUM
from tests.support.stack import eventually, log_events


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


def restart_judge(stack):
    """Leave a new judge, which has missed no offer, as the only one that the gateway knows."""
    stack.kill("judge")
    old_ids = [worker_id for (worker_id,) in stack.sql("SELECT id FROM workers WHERE queue = 'judge'")]
    eventually(lambda: stack.sql("SELECT FROM workers WHERE queue = 'judge' AND slots > 0 AND id <> ALL($1)", old_ids))
    stack.sql("DELETE FROM workers WHERE id = ANY($1)", old_ids)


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
