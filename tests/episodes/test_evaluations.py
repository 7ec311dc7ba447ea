"""An episode with evaluations is one attempt, whose reward is its best score however it ends."""

import csv
import io
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from fjudge import api
from fjudge.client import ApiError, AsyncClient, Client, JudgeError
from fjudge.integrations.playing import Play, final_submission
from fjudge_gateway.episodes.judging import MAX_REFUNDS
from tests.support.episodes import Player
from tests.support.problems import ADDER, SLEEPER, SUM, write_problem
from tests.support.stack import eventually
from tests.support.tasks import SECRET, solving, write_task

WRONG = "int main() {}"


def judge(player, tool, source):
    player("write_file", path="a", content=source)
    return player(tool, path="a")


def begin(stack, player, tool, source=SLEEPER):
    """Make a call without waiting for it. Return its submission, and a function that waits for its result."""
    key = uuid.uuid4().hex
    known = {each.id for each in player.client.submissions(group=player.id)}
    player("write_file", path="a", content=source)
    with stack.http(stack.token) as http:
        call = {"tool": tool, "input": {"path": "a"}}
        http.post(f"/api/v1/episodes/{player.id}/calls", json=call, headers={"Idempotency-Key": key}).raise_for_status()
    (submission,) = eventually(lambda: {each.id for each in player.client.submissions(group=player.id)} - known)
    return submission, lambda: player.client.call_tool(player.id, tool, {"path": "a"}, idempotency_key=key)


def rewards(player):
    return [call.result.reward for call in player.client.transcript(player.id)[1] if call.result.reward is not None]


def row_of(stack, player):
    (row,) = stack.admin.leaderboard(problem=player.started.problem, play="episode_with_evaluations").items
    return row


def test_default_episode_has_six_tools_and_one_try(agent, play):
    player = play()
    tools = {tool.name: tool.description for tool in player.started.tools}
    assert len(tools) == 6 and "no second try" in tools["submit"] and "`evaluate`" not in player.started.prompt
    assert player("evaluate", path="a").refusal == "not_found"
    for count in (-1, api.MAX_EVALUATIONS + 1):
        with pytest.raises(ApiError, match="evaluations"):
            agent.start_episode(SUM, evaluations=count)


def test_best_score_is_the_reward_and_only_the_last_result_carries_it(stack, agent, play):
    model = uuid.uuid4().hex
    player = play(evaluations=2, model=model)
    tools = {tool.name: tool.description for tool in player.started.tools}
    assert "second try" not in tools["submit"] and "up to 2 times" in tools["evaluate"]
    assert "up to 2 times" in player.started.prompt and "submit once" not in player.started.prompt

    unread = [player("evaluate", path="missing"), judge(player, "evaluate", " ")]
    assert [(each.is_error, each.metadata["evaluations_left"]) for each in unread] == [(True, 2)] * 2
    assert player("evaluate", file="a").refusal == "input_validation"
    broken, right = judge(player, "evaluate", "int main() { oops; }"), judge(player, "evaluate", ADDER)
    assert broken.text.startswith("compile_error: score 0") and "oops" in broken.text
    assert right.text.startswith("accepted: score 100") and right.text.endswith("Evaluations left: 0.")
    assert "case 2: accepted, ratio 1, up to" in right.text and "stdout" not in right.text
    assert (right.finished, right.metadata["network_access"], player.now().reward) == (False, "none", None)
    assert "no evaluations left" in player("evaluate", path="a").text

    def row():
        board = stack.admin.leaderboard(problem=SUM, play="episode_with_evaluations")
        return next(row for row in board.items if row.model == model)

    assert (row().attempts, row().judging, row().score_at_1) == (1, 1, None)
    final = judge(player, "submit", WRONG)
    assert (final.reward, final.finished, final.metadata["score"]) == (1, True, 0)
    assert player("list_files").refusal == "episode_finished"
    assert rewards(player) == [1]
    episode = player.now()
    assert (episode.state, episode.reward, episode.submission) == ("done", 1, final.metadata["submission"])
    assert episode.best_submission == final.metadata["best_submission"] == right.metadata["submission"]
    made = [(each.episode_tool, each.network_access) for each in agent.submissions()]
    assert made == [("submit", "none"), ("evaluate", "none"), ("evaluate", "none")]
    assert (row().attempts, row().score_at_1.value, row().evaluations, row().problem_faults) == (1, 100, 2, 0)
    assert model not in [row.model for row in stack.admin.leaderboard(problem=SUM, play="episode").items]


@pytest.mark.long
@pytest.mark.parametrize(
    ("level", "shown"), [("score", (False, False)), ("cases", (True, False)), ("full", (True, True))]
)
def test_evaluation_shows_what_the_feedback_level_allows(play, new_problem, level, shown):
    player = play(new_problem(f"test_count: 1\nfeedback: {level}\n"), evaluations=1)
    text = judge(player, "evaluate", '#include <cstdio>\nint main() { puts("4211"), fputs("4211", stderr); }').text
    assert text.startswith("wrong_answer: score 0") and ("case 1:" in text, "4211" in text) == shown


def test_feedback_level_none_hides_the_scores_and_which_was_best(stack, play, new_problem):
    problem = new_problem("test_count: 1\nfeedback: none\n")
    seen = []
    for sources in ((ADDER, WRONG), (WRONG, ADDER)):
        player = play(problem, evaluations=1)
        results = judge(player, "evaluate", sources[0]), judge(player, "submit", sources[1])
        episode = player.now()
        seen.append([(each.text, each.is_error, each.reward, each.metadata | {"submission": ""}) for each in results])
        assert (episode.state, episode.reward, episode.best_submission, rewards(player)) == ("done", None, None, [])
        best = results[sources.index(ADDER)].metadata["submission"]
        assert (stack.admin.episode(player.id).reward, stack.admin.episode(player.id).best_submission) == (1, best)
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    "ending", ["close", *(pytest.param(timer, marks=pytest.mark.long) for timer in ("seen_at", "created_at"))]
)
def test_best_evaluation_counts_without_submit(agent, play, stack, ending):
    player = play(evaluations=3)
    judge(player, "evaluate", ADDER)
    if ending == "close":
        assert agent.close_episode(player.id).reward == 1
    else:
        stack.sql(f"UPDATE episodes SET {ending} = now() - interval '2 days' WHERE id = $1", player.id)
    eventually(lambda: player.now().state == "done")
    told, later = player("list_files"), player("submit", path="a")
    assert (told.reward, told.finished, told.refusal) == (1, True, None) and player.now().message in told.text
    assert (later.reward, later.refusal, rewards(player)) == (None, "episode_finished", [1])
    assert (player.now().submission, player.now().interrupted) == (None, False)


def test_episode_that_is_closed_during_an_evaluation_waits_for_it(stack, agent, play, new_problem):
    player = play(new_problem(), evaluations=1, model="m")
    with stack.frozen("judge"):
        _, result = begin(stack, player, "evaluate", ADDER)
        assert agent.close_episode(player.id).state == "judging"
    assert (result().reward, result().finished, player.now().state, rewards(player)) == (1, True, "done", [1])
    assert row_of(stack, player).score_at_1.value == 100


def test_judges_failure_spends_no_evaluation_until_it_has_happened_often(stack, play, slow_problem):
    player = play(slow_problem, evaluations=1, model="m")
    left = []
    for _ in range(MAX_REFUNDS + 1):
        submission, result = begin(stack, player, "evaluate")
        stack.admin.cancel(submission)
        failed = result()
        assert (failed.is_error, failed.finished, failed.reward, failed.metadata["score"]) == (True, False, None, None)
        left.append(failed.metadata["evaluations_left"])
    assert left == [1] * MAX_REFUNDS + [0]
    closed = player.client.close_episode(player.id)
    row = row_of(stack, player)
    assert (closed.state, closed.reward, row.attempts, row.errors, row.zeros) == ("error", None, 1, 1, 0)


def test_evaluation_that_its_agent_cancels_is_spent_and_is_no_excuse(stack, agent, play, slow_problem):
    player = play(slow_problem, evaluations=2, model="m")
    submission, result = begin(stack, player, "evaluate")
    agent.cancel(submission)
    assert (result().is_error, result().metadata["evaluations_left"]) == (True, 1)
    assert agent.close_episode(player.id).state == "closed"
    row = row_of(stack, player)
    assert (row.attempts, row.score_at_1.value, row.errors) == (1, 0, 0)


@pytest.mark.long
@pytest.mark.parametrize("by_operator", [False, True])
def test_final_submission_with_no_score_does_not_erase_a_bad_one(stack, agent, play, slow_problem, by_operator):
    player = play(slow_problem, evaluations=1, model="m")
    judge(player, "evaluate", WRONG)
    submission, result = begin(stack, player, "submit")
    (stack.admin if by_operator else agent).cancel(submission)
    assert (result().reward, result().metadata["interrupted"], player.now().interrupted) == (
        0,
        by_operator,
        by_operator,
    )
    row = row_of(stack, player)
    assert (row.attempts, row.score_at_1.value, row.errors, row.problem_faults) == (1, 0, 0, by_operator)


@pytest.mark.long
def test_retry_of_a_failed_final_submission_can_raise_the_reward(stack, agent, play, new_problem):
    player = play(new_problem(), evaluations=1, model="m")
    judge(player, "evaluate", WRONG)
    with stack.frozen("judge"):
        submission, result = begin(stack, player, "submit", ADDER)
        agent.cancel(submission)
    result()
    stack.sql("UPDATE evaluations SET state = 'error', cancelled_by = NULL WHERE submission = $1", submission)
    assert (player.now().reward, player.now().interrupted, row_of(stack, player).problem_faults) == (0, True, 1)
    agent.wait(stack.admin.retry(submission).id)
    assert (player.now().reward, player.now().interrupted, row_of(stack, player).problem_faults) == (1, False, 0)


@pytest.mark.parametrize(("tool", "evaluations"), [("evaluate", 1), pytest.param("submit", 0, marks=pytest.mark.long)])
def test_episode_that_ended_in_an_error_has_a_reward_after_a_retry(stack, agent, play, tool, evaluations):
    model = uuid.uuid4().hex
    player = play(evaluations=evaluations, model=model)
    with stack.frozen("judge"):
        submission, _ = begin(stack, player, tool, ADDER)
        stack.admin.cancel(submission)
    stack.sql("UPDATE evaluations SET state = 'error', cancelled_by = NULL WHERE submission = $1", submission)
    agent.close_episode(player.id)
    eventually(lambda: player.now().state == "error")

    def seen():
        (row,) = [row for row in stack.admin.leaderboard(problem=SUM, play="all").items if row.model == model]
        episode = player.now()
        return (
            episode.state,
            episode.reward,
            episode.best_submission,
            row.errors,
            row.score_at_1 and row.score_at_1.value,
        )

    assert seen() == ("error", None, None, 1, None)
    agent.wait(stack.admin.retry(submission).id)
    assert seen() == ("done", 1, submission, 0, 100)


def test_each_gpus_board_has_an_episodes_best_score_on_that_gpu(stack, play, new_problem):
    problem = new_problem()

    def played(model, *results):
        player = play(problem, evaluations=2, model=model)
        for number, (gpu, score) in enumerate(results, 1):
            tool = "submit" if number == len(results) else "evaluate"
            submission = judge(player, tool, WRONG).metadata["submission"]
            stack.sql(
                "UPDATE evaluations SET score = $2, score_unbounded = $2 WHERE submission = $1", submission, score
            )
            if gpu:
                stack.record_gpu(submission, gpu)

    def rows(gpu):
        board = stack.admin.leaderboard(problem=problem, gpu=gpu)
        return {row.model: (row.score_at_1.value, row.attempts, row.on_other_gpus) for row in board.items}

    played("split", ("NVIDIA H100", 60), ("NVIDIA L4", 65), ("NVIDIA H100", 50))
    played("best off a GPU", ("NVIDIA L4", 0), (None, 10))
    assert rows("h100") == {"split": (60, 1, 0)}
    assert rows("l4") == {"split": (65, 1, 0), "best off a GPU": (10, 1, 0)}
    assert stack.admin.leaderboard(problem=problem, play="single").plays_left_out == {"episode_with_evaluations": 2}


@pytest.mark.long
def test_broken_evaluator_spends_no_evaluation_and_gives_no_reward(stack, play, tmp_path):
    player = play(stack.load(write_task(tmp_path / "mute", files={"evaluator.py": "pass"})), evaluations=1, model="m")
    failed = judge(player, "evaluate", solving("return 1"))
    assert stack.admin.get(failed.metadata["submission"]).state == "error"
    assert (failed.is_error, failed.fault, failed.metadata["evaluations_left"]) == (True, False, 1)
    with pytest.raises(JudgeError, match="no reward"):
        player("submit", path="a")
    row = row_of(stack, player)
    assert (player.now().state, row.attempts, row.errors, row.score_at_1) == ("error", 1, 1, None)


@pytest.mark.long
def test_evaluation_of_a_research_task_shows_nothing_that_its_evaluator_printed(stack, play, tmp_path):
    player = play(stack.load(write_task(tmp_path / "talkative")), evaluations=2)
    seen = [judge(player, "evaluate", solving(f"return {score}")) for score in (40, 20)]
    assert [each.metadata["score"] for each in seen] == [40, 20] and SECRET not in repr(seen)
    assert judge(player, "submit", solving("return 30")).reward == 0.4


@pytest.mark.long
def test_operator_who_closes_an_episode_discards_its_scores(stack, play, new_problem):
    player = play(new_problem(), evaluations=1, model="m")
    judge(player, "evaluate", WRONG)
    closed = stack.admin.close_episode(player.id)
    assert (closed.state, closed.reward, player("list_files").reward) == ("closed", None, None)
    assert stack.admin.leaderboard(problem=player.started.problem).items == []


def test_quota_is_spent_at_the_start_so_that_no_call_is_refused(stack, slow_problem):
    def limited_to(**limits):
        return Client(stack.url, stack.new_token(quota=api.Quota(**limits)), retry_s=0)

    with limited_to(per_minute=1, in_flight=1, per_day=3) as limited:
        with pytest.raises(ApiError, match="3 submissions a day, and the episode takes 4"):
            limited.start_episode(SUM, evaluations=3)
        player = Player(limited, SUM, network=False, evaluations=2)
        with pytest.raises(ApiError, match="3 submissions a day"):
            limited.submit(SUM, ADDER)
        assert [judge(player, tool, ADDER).metadata["score"] for tool in ("evaluate", "submit")] == [100, 100]
    with limited_to(in_flight=2) as limited:
        player = Player(limited, slow_problem, network=False, evaluations=1)
        begin(stack, player, "evaluate")
        limited.submit(slow_problem, SLEEPER)  # the episode and its evaluation count as one
        with pytest.raises(ApiError, match="in flight"):
            limited.submit(slow_problem, SLEEPER)
        limited.close_episode(player.id)


def test_number_of_evaluations_is_part_of_an_idempotent_request(agent):
    def start(count):
        return agent.start_episode(SUM, network=False, evaluations=count, idempotency_key="key").id

    assert start(1) == start(1)
    for other in (0, 2):
        with pytest.raises(ApiError, match="different request"):
            start(other)
    agent.close_episode(start(1))


@pytest.mark.long
def test_call_that_is_repeated_through_two_gateways_submits_once(stack):
    token = stack.new_token()
    with stack.extra("gateway") as second, Client(second.url, token) as far, stack.client(token) as near:
        player = Player(near, SUM, network=False, evaluations=5)
        player("write_file", path="a", content=ADDER)

        def evaluate(client, key):
            return client.call_tool(player.id, "evaluate", {"path": "a"}, idempotency_key=key).metadata

        with ThreadPoolExecutor(28) as threads:
            keys = [f"call {number}" for number in range(7) for _ in range(4)]
            answers = list(threads.map(evaluate, [near, far] * 14, keys))
        assert all(answer == answers[keys.index(key)] for key, answer in zip(keys, answers, strict=True))
        assert sorted(answer["evaluations_left"] for answer in answers[::4]) == [0, 0, 0, 1, 2, 3, 4]
        assert len(list(near.submissions())) == 5
        near.close_episode(player.id)


@pytest.mark.long
def test_reward_and_leaderboard_follow_a_rejudge(stack, play, tmp_path):
    problem = stack.load(write_problem(tmp_path / "misanswered", files={"testdata/1.ans": "4\n"}))
    player = play(problem, evaluations=1, model="m")
    evaluated = judge(player, "evaluate", ADDER)
    assert judge(player, "submit", WRONG).reward == 0
    stack.load(write_problem(tmp_path / "misanswered"))
    rejudge = stack.admin.start_rejudge(api.NewRejudge(problem=problem))
    eventually(lambda: stack.admin.rejudge(rejudge.id).state == "ready")
    assert player.now().reward == 0
    stack.admin.apply_rejudge(rejudge.id)
    assert (player.now().reward, player.now().best_submission) == (1, evaluated.metadata["submission"])
    assert (row_of(stack, player).attempts, row_of(stack, player).score_at_1.value) == (1, 100)


def test_rows_never_mix_networks_or_numbers_of_evaluations(stack, agent, play, new_problem):
    problem = new_problem()
    terms = [("none", 0), ("allowlist", 0), ("open", 0), ("none", 1), ("none", 2), ("none", 2)]
    for network, evaluations in terms:
        player = play(problem, evaluations=evaluations, model="m")
        player("list_files")
        agent.close_episode(player.id)
        stack.sql("UPDATE episodes SET network = $2 WHERE id = $1", player.id, network)  # any host can run this test

    def rows(**filters):
        board = stack.admin.leaderboard(problem=problem, **filters)
        return {row.label: row.attempts for row in board.items}, {warning.code for warning in board.warnings}

    plain, warnings = rows(play="episode")
    assert plain == {"m [no network]": 1, "m [allowlist]": 1, "m [OPEN NETWORK]": 1} and "open_network" in warnings
    best_of, warnings = rows(play="episode_with_evaluations")
    assert best_of == {"m [no network, 1 evaluation]": 1, "m [no network, 2 evaluations]": 2}
    assert "unequal_evaluations" in warnings and "open_network" not in warnings
    assert rows(play="all")[0] == plain | best_of
    printed = stack.cli("leaderboard", "--problem", problem, "--network", "open", "--format", "csv").stdout
    (record,) = csv.DictReader(io.StringIO(printed))
    assert (record["network_access"], record["evaluations"]) == ("open", "0") and "fetched" in record["warnings"]


async def test_harness_scores_an_agent_that_only_evaluated(stack):
    async with AsyncClient(stack.url, stack.new_token()) as client:
        play = Play(client)
        await play.start(SUM, network=False, evaluations=1)
        await play.call("write_file", {"path": "a", "content": ADDER})
        await play.call("evaluate", {"path": "a"})
        assert not play.ended
        await play.close()
        assert not play.gave_up and (await final_submission(client, play.episode_id)).reward == 1
