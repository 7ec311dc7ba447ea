"""The agent names its final version, and a leaderboard row is a model and its harness."""

import datetime
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from fjudge.client import ApiError
from fjudge_cli.run_display import format_run_result
from fjudge_gateway.http import app
from tests.support.papers import RUN, TASK, diff, patch, tarred, write_task
from tests.support.stack import eventually

GOOD, OVERFIT = patch(90), patch(50, secret0=987654)


def test_only_the_final_version_counts_and_the_others_can_be_scored_unofficially(stack, new_task, new_run):
    task, model, owner_token = new_task(calls=2), uuid.uuid4().hex, stack.new_token()
    player = new_run(task, model, by=stack.client(owner_token))
    for source in (GOOD, GOOD, OVERFIT):
        player.add_version(source)
    with pytest.raises(ApiError, match="no train calls left"):
        player.add_version(patch(80))
    first, second, _ = player.run(wait_s=100).versions
    assert second.development.score > first.development.score
    assert first.development.progress["beat_spec_progress"]["latency"]["passed"] == 1
    with pytest.raises(ApiError, match="not ended"):
        stack.admin.score_other_versions(player.run_id)

    assert player.add_version(OVERFIT, "final").number == player.add_version(OVERFIT, "final").number == 2
    with pytest.raises(ApiError, match="has ended"):
        player.add_version(GOOD, "final")
    stack.admin.run(player.run_id, wait_s=100)
    before = (player.run(), stack.client(owner_token).run(player.run_id), stack.admin.run_board(task))
    stack.admin.score_other_versions(player.run_id)
    stack.admin.score_other_versions(player.run_id)
    run = stack.admin.run(player.run_id, wait_s=100)
    assert (run.ending, run.final, run.result.passed) == ("final_named", 2, False)
    assert [version.unofficial and version.unofficial.passed for version in run.versions] == [True, None, True]
    assert [each.model for each in stack.admin.submissions(problem=task)].count(model) == 3
    (row,) = stack.admin.run_board(task).items
    assert (row.passes, row.counted) == (0, 1)
    assert (player.run(), stack.client(owner_token).run(player.run_id), stack.admin.run_board(task)) == before
    shown = stack.cli("runs", "show", run.id, "--checks").stdout
    assert re.search(r"\n1 +- +52.50 pass +52.50 pass +-\n2 +final +62.50 pass +25.00 fail +secret0: latency", shown)
    assert re.search(r"version 3, hidden workloads\nworkload +latency.*\nsecret0 +pass \(80, needs 96\) +pass", shown)

    hidden = [run.result.id, run.versions[0].unofficial.id]
    names = ["current", run.id, task, *hidden, f"verification_{hidden[0][4:]}", "judge/checks.toml", "repo/run.sh"]
    paths = [route.path for route in (*app.API, *app.ADAPTERS) if route.method == "GET"]
    addresses = {re.sub(r"\{[^}]*\}", name, path.replace("{id:.+?}", task)) for path in paths for name in names}
    for token in (player.token, owner_token):
        answers = [answer.text for answer in map(stack.http(token).get, addresses) if answer.is_success]
        assert any(run.id in answer for answer in answers) and RUN in answers
        assert [answer for answer in answers if re.search(f'secret0|{"|".join(hidden)}|"passed":false', answer)] == []


def test_board_counts_each_ending_for_a_model_with_its_harness(stack, new_task, new_run):
    task = new_task()
    named, stored, silent, refused, cancelled, _ = (new_run(task) for _ in range(6))
    other = new_run(task, harness="another")
    named.add_version(GOOD, "final")
    stored.add_version(OVERFIT, "store"), stored.add_version(GOOD, "store")
    silent.add_version(GOOD)  # a train call is never promoted
    cancelled.add_version(GOOD, "store")
    stack.sql("UPDATE runs SET deadline = now() WHERE id = ANY($1)", [stored.run_id, silent.run_id])
    with pytest.raises(ApiError, match="has ended"):
        silent.add_version(GOOD, "final")
    with pytest.raises(ApiError, match="only to its own run"):
        cancelled.cancel_run(cancelled.run_id)
    assert stack.admin.end_run(refused.run_id, "the provider refused").reason == "the provider refused"
    assert stack.admin.cancel_run(cancelled.run_id).result is None
    assert stack.admin.end_run(other.run_id).ending == "no_final"

    board = eventually(lambda: (seen := stack.admin.run_board(task)).items[0].counted == 4 and seen)
    row, other_row = board.items
    assert (row.harness, row.passes, row.pass_rate, row.running, other_row.harness) == ("harness", 2, 0.5, 1, "another")
    assert row.interval == pytest.approx((0.150, 0.850), abs=0.001)
    assert row.endings == dict.fromkeys(("final_named", "stored_final", "no_final", "ended_by_harness", "cancelled"), 1)
    assert abs(board.date - row.date) <= datetime.timedelta(days=1)
    assert "2/4" in stack.cli("runs", "board", "--problem", task).stdout
    results = [format_run_result(stack.admin.run(each.run_id)) for each in (named, silent, cancelled)]
    assert results == ["52.50 pass", "0.00 fail (no final version)", "not counted (cancelled by an operator)"]


def test_run_can_be_played_through_the_frontiercs2_protocol(stack, new_task, new_run):
    player = new_run(new_task())
    with stack.http(player.token) as http:

        def upload(text):
            return http.post("/v1/payloads", content=tarred(text)).json()

        bad = (b"no tar", tarred(GOOD, "solution.patch"), tarred("x" * 30_000))
        assert [http.post("/v1/payloads", content=content).status_code for content in bad] == [422, 422, 413]
        made = http.post("/v1/verifier-train", json=upload(GOOD)).json()
        assert re.fullmatch(r"verification_[A-Za-z0-9]{1,64}", made["verification_id"])
        place = f"/v1/verifications/{made['verification_id']}"
        done = eventually(lambda: (seen := http.get(place).json())["state"] == "passed" and seen)
        assert (done["mode"], done["raw_score"], done["remaining_train_calls"]) == ("train", 52.5, 4)
        assert http.post("/v1/verifier-train", json=upload(GOOD)).json() == done

        http.post("/v1/verifier-train", json=upload(diff("run.sh", RUN, "sleep 60\n"))).raise_for_status()
        assert http.post("/v1/verifier-train", json=upload(OVERFIT)).status_code == 429
        stored = http.post("/v1/submissions/checkpoint", json=upload(OVERFIT)).json()
        assert 0 < stored["remaining_runtime_s"] <= 3600 and stored["remaining_checkpoint_submissions"] is None
        final = http.post("/v1/submissions", json=upload(GOOD)).json()
        assert http.get(f"/v1/verifications/{final['verification_id']}").status_code == 404
    run = stack.admin.run(player.run_id)
    stack.admin.cancel(run.versions[1].development.id)
    assert (run.train_calls_left, stack.admin.wait(run.result.id).passed) == (3, True)


def test_train_calls_share_a_budget_of_time(stack, new_task, new_run):
    player = new_run(new_task())
    player.add_version(GOOD)
    assert 0 < player.run(wait_s=100).train_seconds_left < 600
    stack.sql("UPDATE runs SET train_budget_s = 0 WHERE id = $1", player.run_id)
    with pytest.raises(ApiError, match="no train time left"):
        player.add_version(OVERFIT)


@pytest.mark.quiet
@pytest.mark.long
def test_train_call_may_use_all_the_train_time_that_is_left_and_no_more(stack, tmp_path, new_run):
    files = {"task.toml": TASK.format(name="slow-training", calls=5).replace("= 120", "= 5")}
    player = new_run(stack.load(write_task(tmp_path / "slow-training", files=files)))
    slow = diff("run.sh", RUN, "sleep 6\n" + RUN)
    player.add_version(GOOD + slow)
    run = player.run(wait_s=100)
    assert run.versions[0].development.score == 52.5
    stack.sql("UPDATE runs SET train_budget_s = $2 WHERE id = $1", run.id, round(603 - run.train_seconds_left))
    player.add_version(OVERFIT + slow)
    assert player.run(wait_s=100).versions[1].development.verdict == "time_limit"
    player.add_version(GOOD + slow, "final")
    assert stack.admin.run(run.id, wait_s=100).result.verdict == "time_limit"


def test_board_averages_by_task_and_counts_what_an_agent_abandons_as_failed(stack, agent, new_task, new_run):
    tasks = easy, hard = new_task(), new_task()
    for model in ("cancels", "skips", "leaves it open", "is cancelled"):
        for _ in range(2):
            (player := new_run(easy, model, by=agent)).add_version(GOOD, "final")
            stack.admin.run(player.run_id, wait_s=200)
    agent.cancel_run(new_run(hard, "cancels", by=agent).run_id)
    stack.admin.cancel_run(new_run(hard, "is cancelled", by=agent).run_id)
    new_run(hard, "leaves it open", by=agent)

    board = stack.admin.run_board(tasks=tasks)
    assert board.tasks == sorted(tasks)
    assert {row.model: (row.pass_rate, row.tasks, row.absent) for row in board.items} == {
        "cancels": (0.5, 2, 0),
        "skips": (0.5, 2, 1),
        "leaves it open": (0.5, 2, 1),
        "is cancelled": (1, 1, 0),
    }
    assert stack.admin.run_board(owner=board.items[0].owners[0]) == board
    assert {row.pass_rate for row in stack.admin.run_board(easy).items} == {1}
    on_hard = stack.admin.leaderboard(problem=hard).items
    assert [(row.model, row.pass_at_1.value) for row in on_hard] == [("cancels", 0)]
    with pytest.raises(ApiError, match="no paper task 'paper/none'"):
        stack.admin.run_board(tasks=["paper/none"])


def test_board_ranks_the_runs_of_each_gpu_apart(stack, new_task, new_run):
    tasks = both, only_l4 = new_task(), new_task()
    runs = [(both, "split", GOOD, "H100"), (both, "split", OVERFIT, "L4"), (only_l4, "small", GOOD, "L4")]
    for task, model, source, gpu in runs:
        (player := new_run(task, model)).add_version(source, "final")
        stack.record_gpu(stack.admin.run(player.run_id, wait_s=200).result.id, gpu)
    default, on_h100 = (stack.admin.run_board(tasks=tasks, gpu=gpu) for gpu in (None, "h100"))
    assert (default.gpu, default.gpus_left_out, default.tasks) == ("L4", {"H100": 1}, sorted(tasks))
    assert {row.model: (row.pass_rate, row.on_other_gpus) for row in default.items} == {
        "split": (0, 1),
        "small": (0.5, 0),
    }
    assert (on_h100.tasks, on_h100.models_left_out) == ([both], ["small"])
    assert [(row.model, row.pass_rate, row.counted) for row in on_h100.items] == [("split", 1, 1)]
    assert stack.admin.run_board(tasks=tasks, gpu="none").items == []
    assert "GPU: L4." in stack.cli("runs", "board", "--problem", both, "--gpu", "l4").stdout


def test_run_belongs_to_the_token_that_started_it(stack, new_task, new_run, agent):
    task = new_task()
    player, _ = new_run(task, by=agent), new_run(task)
    (owner,) = next(row.owners for row in stack.admin.run_board(task).items if row.owners != ["tok_admin"])
    assert [row.running for row in stack.admin.run_board(task, owner=owner).items] == [1]
    assert [row.running for row in stack.admin.run_board(task, merge=[owner, "tok_admin"]).items] == [2]
    stack.admin.revoke_token(owner)
    with pytest.raises(ApiError, match="started this run was revoked"):
        player.run()


def test_run_can_be_cancelled_while_the_store_holds_up_its_patch(stack, new_task, new_run):
    player = new_run(new_task())
    with ThreadPoolExecutor() as threads:
        with stack.frozen("minio"):
            adding = threads.submit(player.add_version, f"{GOOD}{uuid.uuid4()}", "store")
            eventually(lambda: has_unread_bytes(urlsplit(stack.settings("gateway")["FJUDGE_STORE_URL"]).port))
            cancelled = stack.http(stack.token).post(f"/api/v1/runs/{player.run_id}/cancel", timeout=10)
        with pytest.raises(ApiError, match="has ended"):
            adding.result()
    assert (cancelled.json()["ending"], stack.admin.run(player.run_id).versions) == ("cancelled", [])


def has_unread_bytes(port):
    """Return whether a server on this host has yet to read something from one of its connections."""
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return any(local.endswith(f":{port:04X}") and int(queues[-8:], 16) for _, local, _, _, queues, *_ in sockets)
