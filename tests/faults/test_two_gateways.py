"""Two gateways schedule at once without losing, repeating or leaving anything. The workers are stand-ins."""

import asyncio
import random

from benchmarks.scale import stand_ins
from benchmarks.scale.control_plane import ControlPlane
from benchmarks.scale.stand_ins import Fleet
from fjudge import api
from fjudge.client import Client
from fjudge.jobs import Queue
from tests.support.problems import ADDER, SUM, fresh
from tests.support.stack import eventually, log_events

LEFT_OVER = "SELECT FROM jobs WHERE submission = ANY($1) AND (state <> 'done' OR shared_key IS NULL)"


def test_two_gateways_end_each_submission_once_with_shared_builds_and_cancellations(stack, agent):
    agent.wait(agent.submit(SUM, ADDER).id)  # so that the real compiler builds the checker
    sources = [fresh(ADDER) for _ in range(120)]
    fleets = [Fleet(queue=q, workers=2, slots=8, job_s=0.01, heartbeat_s=0.5) for q in (Queue.COMPILE, Queue.JUDGE)]

    def play(url, token, seed):
        """Submit sources that the other players submit too, and cancel a few. Return the results, and those ids."""
        choices = random.Random(seed)
        ids, cancelled = [], set()
        with Client(url, token) as client:
            for start in range(0, len(sources), 10):
                batch = [
                    api.NewSubmission(SUM, source) for source in choices.choices(sources[start : start + 10], k=10)
                ]
                ids += [submission.id for submission in client.submit_many(batch).items]
                cancelled.add(client.cancel(choices.choice(ids[-10:])).id)
            return client.wait_many(ids, timeout_s=200), cancelled

    async def play_all(urls):
        async with stand_ins.running(ControlPlane(stack, has_due_table=True), *fleets):
            players = (asyncio.to_thread(play, url, stack.new_token(), seed) for seed, url in enumerate(urls))
            return await asyncio.gather(*players)

    with stack.without("compiler"), stack.without("judge"), stack.extra("gateway") as second:
        eventually(lambda: "broker link is up" in second.log())
        played = asyncio.run(play_all([stack.url, second.url] * 2))
        stack.sql("DELETE FROM workers WHERE starts_with(id, 'stand-in')")

    for results, cancelled in played:
        assert all(
            result.score == 100 or (result.id in cancelled and result.state == "cancelled") for result in results
        )
    ids = [result.id for results, _ in played for result in results]
    assert not stack.sql(LEFT_OVER, ids)
    assert {len(result.cases) for results, _ in played for result in results if result.state == "done"} == {1}
    for log in (stack.log("gateway"), second.log()):  # both took part
        assert any(line["event"] == "job sent" and line["submission"] in ids for line in log_events(log))
    assert {count for fleet in fleets for count in fleet.deliveries.values()} == {1}
