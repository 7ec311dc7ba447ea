"""An episode whose transcript has a call of every outcome."""

from tests.support.episodes import Player
from tests.support.problems import SUM
from tests.support.stack import eventually

ODD_TEXT = "\0\x1b[2J\u202e\u2028\x85é"


def save_before_and_after_a_fault(stack, token, folder):
    """Play an episode, and save it as ATIF: with no call, with an unfinished one, and after that has met a fault."""
    agent, http = stack.client(token), stack.http(token)
    player = Player(agent, SUM, network=False, evaluations=2, model="m")
    files = [folder / f"{name}.json" for name in ("new", "unfinished", "faulted")]
    agent.save_atif(player.id, files[0])
    player("rm")
    player("bash", cmd="ls")
    player("write_file", path="a", content=ODD_TEXT)
    http.post(f"/api/v1/episodes/{player.id}/calls", json={"tool": "bash", "input": {"command": "sleep 500"}})
    agent.save_atif(player.id, files[1])
    stack.sql("UPDATE episodes SET worker = 'lost' WHERE id = $1", player.id)
    eventually(lambda: player.now().state == "error")
    files[2].write_text(stack.cli("episodes", "transcript", player.id, "--format", "atif", token=token).stdout)
    return files
