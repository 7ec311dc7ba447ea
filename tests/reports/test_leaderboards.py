"""A leaderboard row cannot be raised by skipping or cancelling work, or by another token."""

import csv
import io
import json

import pytest

from fjudge import api
from fjudge.client import ApiError, Client
from tests.support.episodes import Player
from tests.support.problems import ADDER, SLEEPER, write_files
from tests.support.tasks import FORGER, solving, write_task

WRONG = "int main() {}"


def first_attempt(client, problem, source):
    (made,) = client.submit_many([api.NewSubmission(problem, source, "m", attempt=0)]).items
    return client.wait(made.id)


def solve_in_an_episode(client, problem, model):
    player = Player(client, problem, model=model, network=False)
    player("write_file", path="a", content=ADDER)
    player("submit", path="a")


def test_row_has_one_owner_unless_an_operator_merges_them(stack, new_problem):
    problem = new_problem()
    with stack.agent("same name") as owner, stack.agent("same name") as namesake, stack.agent("third") as third:
        for client, source in ((owner, WRONG), (third, WRONG), (namesake, ADDER)):
            first_attempt(client, problem, source)
        with pytest.raises(ApiError, match="operator"):
            namesake.leaderboard(problem=problem, merge=["all"])
    rows = stack.admin.leaderboard(problem=problem).items
    assert sorted((row.owners, row.score_at_1.value) for row in rows) == [
        (["same name"], 0),
        (["same name"], 100),
        (["third"], 0),
    ]
    namesakes = [row.owner_ids[0] for row in rows if row.owners == ["same name"]]
    merged = stack.cli("leaderboard", "--problem", problem, "--merge", ",".join(namesakes), "--format", "csv").stdout
    assert [(row["owners"], row["score_at_1"]) for row in csv.DictReader(io.StringIO(merged))] == [
        ("same name", "100.0"),
        ("third", "0.0"),
    ]
    assert len(stack.admin.leaderboard(problem=problem, merge=["all"]).items) == 1
    with pytest.raises(ApiError, match="no token with the id 'third'"):
        stack.admin.leaderboard(merge=["third"])


def test_attempt_that_its_agent_cancels_counts_0_and_one_that_an_operator_cancels_is_left_out(
    stack, agent, slow_problem
):
    for model, canceller in (("gives up", agent), ("is stopped", stack.admin)):
        cancelled = canceller.cancel(agent.submit(slow_problem, SLEEPER, model=model).id)
        assert cancelled.cancelled_by == ("agent" if canceller is agent else "operator")
        agent.wait(agent.submit(slow_problem, ADDER, model=model).id)
    rows = stack.admin.leaderboard(problem=slow_problem).items
    assert [(row.model, row.score_at_1.value, row.cancelled) for row in rows] == [
        ("is stopped", 100, 0),
        ("gives up", 0, 1),
    ]


def test_skipped_problem_counts_0_unless_an_operator_closed_its_episode(stack, new_problem):
    solved, other = new_problem(), new_problem()
    token = stack.admin.create_token(api.NewToken("skipping"))
    with Client(stack.url, token.token) as agent:
        wanted = [(other, "does both"), *((solved, model) for model in ("does both", "skips"))]
        agent.wait_many([agent.submit(problem, ADDER, model=model).id for problem, model in wanted])
        solve_in_an_episode(agent, solved, "is stopped")
        stack.admin.close_episode(agent.start_episode(other, model="is stopped", network=False).id)
    rows = stack.admin.leaderboard(owner=token.id, play="all").items
    assert [(row.model, row.problems, row.score_at_1.value, row.absent) for row in rows] == [
        ("does both", 2, 100, 0),
        ("is stopped", 1, 100, 0),
        ("skips", 2, 50, 1),
    ]


def test_episode_that_gives_up_earns_0_unless_it_had_no_chance(stack, agent, new_problem):
    problem = new_problem()

    def opened():
        (player := Player(agent, problem, model="m", network=False))("list_files")
        return player.id

    with stack.frozen("workspace"):
        agent.close_episode(agent.start_episode(problem, model="m", network=False).id)
    stack.admin.close_episode(opened())
    assert stack.admin.leaderboard(problem=problem).items == []

    agent.close_episode(opened())
    solve_in_an_episode(agent, problem, "m")
    agent.wait(agent.submit(problem, ADDER, model="m").id)
    stack.sql("UPDATE episodes SET state = 'error' WHERE id = $1", agent.close_episode(opened()).id)
    alone, row = stack.admin.leaderboard(problem=problem, play="all").items
    assert (alone.network_access, row.network_access) == (None, "none")
    assert (row.score_at_1.value, row.avg_at_5.value, row.zeros, row.errors) == (0, 25, 1, 1)
    episodes, single = (stack.admin.leaderboard(problem=problem, play=play) for play in (None, "single"))
    assert (episodes.plays, episodes.plays_left_out, episodes.items[0].avg_at_5.value) == (
        ["episode"],
        {"single": 1},
        25,
    )
    assert single.items[0].score_at_1.value == 100


def test_results_from_an_evaluators_process_have_a_board_of_their_own(stack, agent, tmp_path):
    task = stack.load(write_task(tmp_path / "apart"))
    first_attempt(agent, task, solving("return 30"))
    assert stack.cli("problems", "set", task, "isolation=in_process").returncode == 0
    assert first_attempt(agent, task, FORGER).score == 100
    default, in_process = (
        stack.admin.leaderboard(problem=task, **chosen) for chosen in ({}, {"isolation": "in_process"})
    )
    assert ([row.score_at_1.value for row in default.items], default.in_process_left_out) == ([30], 1)
    assert [row.score_at_1.value for row in in_process.items] == [100]
    assert "forged" in stack.cli("leaderboard", "--problem", task, "--isolation", "in_process").stdout

    write_files(tmp_path / "solutions/apart", {"forger.py": FORGER, "silent.FAILED": "{}"})
    assert "2 attempts ran in process" in stack.cli("batch", tmp_path / "solutions", "--out", tmp_path / "out").stdout
    boards = [json.loads((tmp_path / f"out/leaderboard{name}.json").read_text()) for name in ("", "-in-process")]
    assert [[row["model"] for row in board["items"]] for board in boards] == [[], ["forger", "silent"]]


def test_batch_of_two_kinds_has_a_board_for_each(stack, new_problem, tmp_path):
    problem, task = new_problem(), stack.load(write_task(tmp_path / "other-kind"))
    files = {f"{problem}/m.cpp": ADDER, f"{problem}/n.cpp": WRONG, f"{task}/m.FAILED": "{}"}
    folder, out = write_files(tmp_path / "solutions", files), tmp_path / "out"
    assert "Left out: 1 attempt at research problems" in stack.cli("batch", folder, "--out", out).stdout
    boards = [json.loads((out / f"leaderboard{name}.json").read_text()) for name in ("", "-research")]
    assert [list(board["versions"]) for board in boards] == [[problem], [task]]
    batch = json.loads((out / "batch.json").read_text())["name"]
    assert stack.admin.heat_map(batch=batch, kind="research").cells == [[api.HeatMapCell(0, 1)]]
    assert "m against n: +100.00" in stack.cli("leaderboard", "--batch", batch, "--compare", "m", "n").stdout
    with pytest.raises(ApiError, match="second: the leaderboard has no row 'o'; choose one of"):
        stack.admin.compare("m", "o", batch=batch)

    write_files(out, {"leaderboard-notes.md": "mine"})
    assert "mixes kinds" in stack.cli("batch", folder, "--out", out, "--kind", "all").stdout
    assert [path.name for path in out.glob("*-*") if path.stem != "heat-map"] == ["leaderboard-notes.md"]


@pytest.mark.parametrize("query", ["k=0", "k=10001", "k=1.5", "kind=algo", "play=alone", "all_problems=maybe"])
def test_invalid_option_is_refused_by_name(stack, query):
    with stack.http(stack.token) as http:
        response = http.get(f"/api/v1/leaderboards/models/csv?{query}")
    assert (response.status_code, response.json()["field"]) == (422, query.partition("=")[0])
