"""Episodes behave correctly when a gateway, the broker or a worker is killed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fjudge.client import Client, JudgeError
from tests.support.episodes import Player
from tests.support.problems import ADDER, SUM
from tests.support.processes import descendants
from tests.support.stack import eventually, is_alive


def workspace_pids(stack, name):
    return [pid for pid, found in descendants(stack.pid("workspace")).items() if found == name]


def test_tool_call_executes_once_despite_gateway_and_broker_restarts(stack):
    token = stack.new_token()
    with (
        stack.extra("gateway") as second,
        ThreadPoolExecutor() as threads,
        Client(second.url, token, retry_s=90) as far,
    ):
        player = Player(far, SUM, network=False)
        calling = threads.submit(player.bash, "echo ran >> count; sleep 2; cat count")
        eventually(lambda: workspace_pids(stack, "sleep"))
        stack.kill("rabbitmq")
        second.kill()
        second.start()
        assert calling.result() == "ran\n\n(exit 0)"
    with Client(stack.url, token) as player.client:
        player("write_file", path="a", content=ADDER)
        assert player("submit", path="a").reward == 1


@pytest.mark.long
def test_scores_count_although_the_worker_is_lost(stack, agent):
    working, waiting = (Player(agent, SUM, network=False, evaluations=1) for _ in range(2))
    for player in (working, waiting):
        player("write_file", path="a", content=ADDER)
    working("evaluate", path="a")
    with ThreadPoolExecutor() as threads:
        with stack.without("judge"):
            calls = threads.submit(working, "bash", command="sleep 99"), threads.submit(waiting, "evaluate", path="a")
            eventually(lambda: workspace_pids(stack, "sleep") and waiting.now().evaluations_left == 0)
            stack.kill("workspace")
            eventually(lambda: waiting.now().state == "judging")
        results = [call.result() for call in calls]
    assert [(each.reward, each.finished, each.metadata["interrupted"]) for each in results] == [(1, True, True)] * 2
    assert [(each.now().state, each.now().interrupted) for each in (working, waiting)] == [("done", True)] * 2


def test_idle_episode_is_closed_and_a_lost_worker_gives_an_error(stack, agent):
    idle, busy = (Player(agent, SUM, network=False) for _ in range(2))
    idle.bash("true")
    with ThreadPoolExecutor() as threads:
        calling = threads.submit(busy.bash, "sleep 99")
        (sleeper,) = eventually(lambda: workspace_pids(stack, "sleep"))
        stack.sql("UPDATE episodes SET seen_at = now() - interval '1 hour'")
        eventually(lambda: idle.now().message == "the episode was idle for 900 s")
        eventually(lambda: len(workspace_pids(stack, "nsjail")) == 1)
        frozen = Player(agent, SUM, network=False)
        frozen.bash("tail -f /dev/null & until grep -qsx tail /proc/*/comm; do :; done")
        background = workspace_pids(stack, "tail")
        assert background or "cannot keep them" in agent.transcript(frozen.id)[1][-1].result.text
        stack.kill("workspace")
        with pytest.raises(JudgeError, match="worker was lost"):
            calling.result()
    assert (busy.now().state, busy.now().reward, is_alive(sleeper)) == ("error", None, False)
    assert not any(map(is_alive, background))
    assert Player(agent, SUM, network=False).bash("echo next").startswith("next")
