"""The part of the Inspect adapter that plays an episode and needs no Inspect."""

import pytest

from fjudge.client import AsyncClient
from fjudge.integrations.playing import Play, final_submission
from tests.support.problems import ADDER, BROKEN, SUM


@pytest.fixture
async def client(stack):
    async with AsyncClient(stack.url, stack.new_token()) as client:
        yield client


async def test_an_agent_goes_on_after_its_own_mistake_and_is_scored(client):
    play = Play(client)
    await play.start(SUM, network=False)
    assert (await play.call("write_file", {"path": "a.cpp", "content": "\ud83d"})).is_error
    assert not play.ended
    await play.call("write_file", {"path": "a.cpp", "content": ADDER})
    await play.call("submit", {"path": "a.cpp"})
    await play.close()
    assert (play.ended, play.gave_up, play.fault) == (True, False, "")
    assert (await final_submission(client, play.episode_id)).reward == 1


@pytest.mark.parametrize("closed_by_operator", [False, True])
async def test_only_an_agent_that_could_have_submitted_has_given_up(stack, client, closed_by_operator):
    play = Play(client)
    await play.start(SUM, network=False)
    if closed_by_operator:
        stack.admin.close_episode(play.episode_id)
    await play.close()
    assert play.gave_up is not closed_by_operator
    assert (await client.episode(play.episode_id)).state == "closed"


async def test_a_broken_problem_is_a_fault(stack, client):
    stack.admin.wait(stack.admin.submit(BROKEN, ADDER).id)
    play = Play(client)
    assert await play.start(BROKEN) is None
    await play.close()
    assert "cannot be scored" in play.fault and not play.gave_up
