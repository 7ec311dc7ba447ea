"""A solution's binary reaches the judge, on the compiler's host or another, whatever happens to its copies."""

import asyncio
import uuid

from fjudge.kinds.algorithmic.jobs import BUILD
from fjudge.store import Store
from tests.support.problems import ADDER, SUM
from tests.support.stack import eventually, log_events


def submit_and_compile(stack, agent):
    """Submit a program whose binary is new. Return the submission's id and the binary's delta, once that is stored."""
    submission = agent.submit(SUM, f'{ADDER}char salt[] = "{uuid.uuid4()}";')
    eventually(lambda: "judge queue" in agent.get(submission.id).message)
    query = "SELECT result::text FROM jobs WHERE submission = $1 AND strpos(result::text, 'artifacts') > 0"
    ((result,),) = stack.sql(query, submission.id)
    return submission.id, BUILD.read(result.encode()).binary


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


def test_judge_on_the_compilers_host_downloads_no_binary_but_trusts_no_local_copy(stack, agent):
    with stack.without("judge"):
        local, local_binary = submit_and_compile(stack, agent)
        delete_from_store(stack, local_binary.changes)
        swapped, swapped_binary = submit_and_compile(stack, agent)
        (stack.data / "work/handoff" / swapped_binary.changes.digest).write_bytes(bytes(swapped_binary.changes.size))
    assert [result.score for result in agent.wait_many([local, swapped])] == [100, 100]
    assert (tries_that_lacked_a_file(stack, local), tries_that_lacked_a_file(stack, swapped)) == (0, 0)


def test_judge_on_another_host_gets_the_binary_and_lost_parts_are_built_again(stack, agent, tmp_path):
    def judge_elsewhere(lost_part, lose=delete_from_store):
        submission_id, binary = submit_and_compile(stack, agent)
        if lost_part:
            lose(stack, getattr(binary, lost_part))
        with stack.extra("judge", FJUDGE_WORK_DIR=str(tmp_path / submission_id)):
            assert agent.wait(submission_id).score == 100
        return tries_that_lacked_a_file(stack, submission_id)

    with stack.without("judge"):
        assert judge_elsewhere(None) == 0
        assert judge_elsewhere("changes") > 0
        assert judge_elsewhere("changes", lose=damage_in_store) > 0
        assert judge_elsewhere("base") > 0
