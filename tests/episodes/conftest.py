import pytest

from tests.support.episodes import CuttingProxy, Player
from tests.support.problems import SUM


@pytest.fixture
def cutter(stack):
    with CuttingProxy(stack.port) as proxy:
        yield proxy


@pytest.fixture
def play(agent):
    """Yield a function that starts an episode, with no egress by default."""
    players = []

    def start(problem=SUM, network=False, **options):
        players.append(Player(agent, problem, network=network, **options))
        return players[-1]

    yield start
    for player in players:
        agent.close_episode(player.id)
