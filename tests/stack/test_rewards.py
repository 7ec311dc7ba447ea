"""Rewards from raw completions, and the adapters that need no other package, against the real judge."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import uuid

import pytest

from fjudge import api
from fjudge.client import ApiError, JudgeError
from fjudge.integrations import search, trl, verl
from fjudge.rewards import Rewarder, Status, count, prompt_for, select_problems
from tests.support.problems import ADDER, BROKEN, SLEEPER, SUM
from tests.support.stack import clean_env, eventually

ABORTS_THE_CHECKER = '#include <cstdio>\nint main() { puts("abort"); }\n'


def answer(source):
    return f"<think>```cpp\nint main() {{}}\n```</think>Here it is.\n```cpp\n{source}```"


@pytest.fixture
def judge(stack):
    """The options that point a Rewarder at the stack, with a new token."""
    return {"url": stack.url, "token": stack.new_token()}


def submissions(stack, judge):
    return list(stack.client(judge["token"]).submissions())


def test_one_step_has_every_outcome_and_judges_equal_sources_once(stack, judge):
    step = [
        (SUM, answer(ADDER), 1.0, Status.JUDGED),
        (SUM, "", 0.0, Status.EMPTY),
        (SUM, answer(ADDER + "/" * (2 << 20) + "\n"), 0.0, Status.TOO_LARGE),
        (SUM, [{"role": "assistant", "content": ADDER}], 1.0, Status.JUDGED),
        (SUM, answer(ADDER)[:-9], 0.0, Status.TRUNCATED),
        (SUM, answer(f"{ADDER}// \ud83d\n"), 0.0, Status.UNENCODABLE),
        (SUM, "I cannot solve this.", 0.0, Status.JUDGED),
        (BROKEN, answer(ADDER), None, Status.FAULT),
        ("algorithmic/puppet", answer(ABORTS_THE_CHECKER), 0.0, Status.JUDGED),
    ]
    problems, completions, *expected = zip(*step, strict=True)
    outcomes = Rewarder(**judge, retries=1).judge(problems, completions)
    assert [(outcome.reward, outcome.status) for outcome in outcomes] == list(zip(*expected, strict=True))
    assert (count(outcomes)["unscored"], count(outcomes)["problem_fault"]) == (1, 2)
    sent = submissions(stack, judge)
    assert sorted(each.problem for each in sent) == sorted([SUM, SUM, BROKEN, BROKEN, "algorithmic/puppet"])
    assert {each.model for each in sent} == {None}


def test_a_callers_mistake_raises(stack, judge, new_problem):
    with pytest.raises(ApiError, match="algorithmic/nothing"):
        Rewarder(**judge).score("algorithmic/nothing", [""])
    with pytest.raises(ApiError) as raised:
        Rewarder(url=stack.url, token="wrong").score(SUM, [""])
    assert raised.value.status == 401
    hidden = new_problem("test_count: 1\nfeedback: none\n")
    with pytest.raises(JudgeError, match="hides its scores"):
        Rewarder(**judge).score(hidden, ["no code"])
    with pytest.raises(JudgeError, match="`problem` column"):
        trl.reward(prompts=["a"], completions=[ADDER])


def test_a_step_fits_into_the_tokens_quota(stack):
    token = stack.new_token(quota=api.Quota(in_flight=2, per_day=3))
    outcomes = Rewarder(url=stack.url, token=token, deadline_s=90).judge(SUM, [f"prose {n}" for n in range(5)])
    assert [outcome.reward for outcome in outcomes] == [0.0, 0.0, 0.0, None, None]
    assert "3 submissions a day" in outcomes[-1].message


def test_a_named_model_has_every_completion_counted(stack, judge):
    model = uuid.uuid4().hex
    assert Rewarder(**judge, model=model, batch=model).score(SUM, [ADDER, ADDER, ""]) == [1.0, 1.0, 0.0]
    stack.admin.wait_many([each.id for each in submissions(stack, judge)])
    (row,) = stack.admin.leaderboard(batch=model).items
    assert (row.model, row.attempts, row.not_generated) == (model, 3, 1)


def test_the_deadline_cancels_what_is_open(stack, judge, slow_problem):
    outcomes = Rewarder(**judge, deadline_s=1).judge(slow_problem, [SLEEPER, ""])
    assert [(outcome.reward, outcome.status) for outcome in outcomes] == [(None, Status.DEADLINE), (0.0, Status.EMPTY)]
    assert {each.state for each in submissions(stack, judge)} <= {"cancelled"}


def test_the_deadline_leaves_an_attempt_open_and_makes_it_no_zero(stack, judge, slow_problem):
    model = uuid.uuid4().hex
    (outcome,) = Rewarder(**judge, model=model, batch=model, deadline_s=2).judge(slow_problem, [SLEEPER])
    assert (outcome.reward, outcome.status) == (None, Status.DEADLINE)
    assert not any(each.ended for each in submissions(stack, judge))
    (row,) = stack.admin.leaderboard(batch=model).items
    assert (row.judging, row.cancelled, row.zeros) == (1, 0, 0)


def test_ctrl_c_cancels_what_is_open(stack, judge, slow_problem):
    program = f"from fjudge.rewards import score; score({slow_problem!r}, [{SLEEPER!r}])"
    env = clean_env(FJUDGE_URL=judge["url"], FJUDGE_TOKEN=judge["token"])
    with subprocess.Popen([sys.executable, "-c", program], env=env, stderr=subprocess.PIPE, text=True) as trainer:
        eventually(lambda: submissions(stack, judge))
        os.kill(trainer.pid, signal.SIGINT)
        assert trainer.communicate()[1].endswith("KeyboardInterrupt\n")
    assert [each.state for each in submissions(stack, judge)] == ["cancelled"]


async def test_cancelling_verls_call_cancels_its_submission(stack, judge, slow_problem):
    call = asyncio.ensure_future(verl.compute_score("any", SLEEPER, slow_problem, **judge))
    await asyncio.to_thread(eventually, lambda: submissions(stack, judge))
    call.cancel()
    await asyncio.wait([call])
    assert call.cancelled() and [each.state for each in submissions(stack, judge)] == ["cancelled"]


async def test_verls_calls_form_one_step_and_a_fault_is_no_silent_zero(stack, judge):
    calls = [verl.compute_score("any", text, SUM, {}, **judge) for text in (answer(ADDER), ADDER, "")]
    results = await asyncio.gather(*calls)
    assert [(result["score"], result["fjudge_empty"]) for result in results] == [(1, 0), (1, 0), (0, 1)]
    assert len(submissions(stack, judge)) == 1
    with pytest.raises(JudgeError, match="unscored_reward"):
        await verl.compute_score("any", ADDER, BROKEN, retries=0, **judge)
    flagged = await verl.compute_score("any", ADDER, BROKEN, retries=0, unscored_reward=0.25, **judge)
    assert (flagged["score"], flagged["fjudge_unscored"], flagged.keys()) == (0.25, 1, results[0].keys())


async def test_trls_function_survives_pickling_and_works_inside_a_loop(judge):
    reward = pickle.loads(pickle.dumps(trl.Reward(**judge, retries=0)))
    metrics = {}
    rewards = reward(
        prompts=["Add.", "Add.", "Add. <think>\n"],
        completions=[ADDER] * 3,
        problem=[SUM, BROKEN, SUM],
        model=["a column of the data set"] * 3,
        log_metric=metrics.__setitem__,
    )
    assert rewards == [1.0, None, 0.0]
    assert (metrics["fjudge/unscored"], metrics["fjudge/truncated"], metrics["fjudge/deadline"]) == (1, 1, 0)
    assert judge["token"] not in repr(reward)


def test_search_tools_get_feedback_and_no_score_for_a_fault(judge, tmp_path):
    (tmp_path / "a.cpp").write_text("int main() { return missing; }\n")
    metrics, artifacts = search.evaluate_file(tmp_path / "a.cpp", SUM, **judge)
    assert metrics == {"combined_score": 0.0}
    assert artifacts["feedback"].startswith("compile_error") and "missing" in artifacts["feedback"]
    (tmp_path / "a.cpp").write_text(ADDER)
    assert search.evaluate_file(tmp_path / "a.cpp", BROKEN, retries=0, **judge)[0] == {"error": 0.0}


def test_data_sets_and_the_training_split_leave_out_broken_problems(stack, judge, http):
    stack.admin.wait(stack.admin.submit(BROKEN, ADDER).id)
    problems = {problem.id: problem for problem in select_problems(["algorithmic", "paper"], **judge)}
    assert BROKEN not in problems
    assert "```cpp block" in prompt_for(problems[SUM]) and "```diff block" in prompt_for(
        problems["paper/example-queue"]
    )
    with pytest.raises(JudgeError, match="selects no problem"):
        select_problems("algorithmic/su", **judge)
    train, test = (http.post("/env/tasks", json={"split": split}).json()["tasks"] for split in ("train", "test"))
    assert {SUM, BROKEN} & {task["id"] for task in train} == {SUM}
    assert {SUM, BROKEN} <= {task["id"] for task in test}
