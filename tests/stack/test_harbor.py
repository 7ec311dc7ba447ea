"""The routes of FrontierCS's Harbor tasks. A verifier rewards the best `agent` result that `/submissions` lists."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from fjudge import api
from tests.support.problems import ADDER, SLEEPER, SUM
from tests.support.stack import eventually

WRONG = "int main() {}"
BARE = "/frontiercs"


def new_trial(pid="sum"):
    return f"/frontiercs/problem/{pid}/trial/task__{uuid.uuid4().hex[:7]}__env"


def pid_of(problem):
    return problem.removeprefix("algorithmic/")


def evaluate(http, base, code=ADDER, role="agent", pid="sum", **fields):
    body = {"submission_uuid": str(uuid.uuid4()), "submission_role": role, "problem_id": pid, "code": code}
    return http.post(f"{base}/evaluate", json=body | fields).raise_for_status().json()


def listed(http, base):
    return http.get(f"{base}/submissions").raise_for_status().json()["submissions"]


def assert_no_score(reply, cause):
    assert (reply["status"], reply["score"]) == ("error", None)
    assert cause in reply["message"]


@pytest.mark.parametrize("is_named", [False, True])
def test_trial_lists_its_replies_in_order(stack, http, is_named):
    trial = new_trial() if is_named else BARE
    assert stack.http().get(f"{trial}/health").json()["ready"] is True
    sent = [("a", "agent", ADDER), ("b", "agent", "oops"), ("c", "final", WRONG)]
    right, broken, wrong = replies = [
        evaluate(http, trial, code, role, submission_uuid=key) for key, role, code in sent
    ]
    assert right == {
        "status": "done",
        "score": 100,
        "score_unbounded": 100,
        "passed": True,
        "message": "Correct Answer",
        "metrics": {"sid": right["metrics"]["sid"], "total_cases": 2, "perfect_cases": 2},
    }
    assert (broken["status"], broken["score"], broken["message"][:14]) == ("done", 0, "compile failed")
    assert (wrong["score"], wrong["passed"], wrong["metrics"]["perfect_cases"]) == (0, False, 0)
    records = listed(http, trial)
    assert all(record.pop("ts").endswith("Z") for record in records)
    assert records == [
        {"submission_uuid": key, "submission_role": role, "problem_id": "sum"} | reply
        for (key, role, _), reply in zip(sent, replies, strict=True)
    ]


def test_trial_is_not_credited_with_another_trial_token_or_problem(stack, http, new_problem):
    trial, other_pid = new_trial(), pid_of(new_problem())
    assert evaluate(http, new_trial())["score"] == 100
    assert evaluate(stack.http(stack.new_token()), trial)["score"] == 100
    assert evaluate(http, trial.replace("/sum/", f"/{other_pid}/"), pid=other_pid)["score"] == 100
    assert_no_score(evaluate(http, trial, pid=other_pid), "a trial of algorithmic/sum")
    assert listed(http, BARE) == []
    assert evaluate(http, BARE)["score"] == 100
    assert listed(http, trial) == listed(stack.http(stack.new_token()), BARE) == []
    evaluate(http, trial, WRONG, score=100, status="done")
    assert [record["score"] for record in listed(http, trial)] == [0]


@pytest.mark.parametrize("sign", ["another problem", "a submission after the final one"])
def test_token_that_serves_several_unnamed_trials_lists_none_and_says_so(http, new_problem, sign):
    pid, first_role = (pid_of(new_problem()), "agent") if sign == "another problem" else ("sum", "final")
    assert "only the final" not in evaluate(http, BARE, role=first_role, pid=pid)["message"]
    reply = evaluate(http, BARE)
    assert (reply["score"], "only the final solution file counts" in reply["message"]) == (100, True)
    assert http.get(f"{BARE}/submissions").status_code == 409


def test_shared_token_cannot_read_or_cancel_a_trials_submission(stack):
    token = stack.admin.create_token(api.NewToken(f"shared {uuid.uuid4()}"))
    http = stack.http(token.token)
    for base in (BARE, new_trial()):
        sid = evaluate(http, base)["metrics"]["sid"]
        stored = next(each for each in stack.admin.submissions(problem=SUM) if each.number == sid)
        path = f"/api/v1/submissions/{stored.id}"
        answers = [*map(http.get, (path, f"{path}/source", f"/frontiercs/result/{sid}")), http.post(f"{path}/cancel")]
        assert ([answer.status_code for answer in answers], stored.owner) == ([404] * 4, token.name)
    assert http.get("/api/v1/submissions").json()["items"] == []
    assert [each.id for each in stack.admin.tokens() if each.name == token.name] == [token.id]


def test_reused_name_is_refused_and_lists_nothing_to_the_second_verifier(http):
    trial = new_trial()
    first = evaluate(http, trial, submission_uuid="first")
    evaluate(http, trial, WRONG, "final")
    assert evaluate(http, trial, submission_uuid="first") == first
    assert_no_score(evaluate(http, trial), "a name of its own")
    assert evaluate(http, trial, WRONG, "final")["score"] == 0
    assert http.get(f"{trial}/submissions").status_code == 409


def test_ended_trial_lists_nothing_to_a_later_verifier_that_has_no_file_to_submit(stack, http):
    trial = new_trial()
    age = """UPDATE evaluations SET finished_at = now() - interval '61 s'
             FROM submissions s WHERE s.id = submission AND number = $1"""
    for role, status in (("agent", 200), ("final", 409)):
        stack.sql(age, evaluate(http, trial, role=role)["metrics"]["sid"])
        assert http.get(f"{trial}/submissions").status_code == status


@pytest.mark.parametrize("is_named", [False, True])
def test_repeated_uuid_is_judged_and_charged_once(stack, is_named):
    http = stack.http(stack.new_token(quota=api.Quota(per_day=1)))
    base = new_trial() if is_named else BARE
    with ThreadPoolExecutor(4) as threads:
        replies = list(threads.map(lambda _: evaluate(http, base, submission_uuid="same"), range(4)))
    assert (replies, replies[0]["score"], len(listed(http, base))) == ([replies[0]] * 4, 100, 1)
    assert_no_score(evaluate(http, base, WRONG, submission_uuid="same"), "submission_uuid: it was used")
    assert_no_score(evaluate(http, new_trial(), role="final"), "1 submissions a day")
    assert http.post("/api/v1/submissions", json={"problem": SUM, "source": ADDER}).status_code == 429


def test_final_submission_waits_for_a_place_in_flight_and_a_cancelled_one_has_no_score(stack, slow_problem):
    http = stack.http(stack.new_token(quota=api.Quota(in_flight=1)))
    pid = pid_of(slow_problem)
    slow_trial = new_trial(pid)
    with ThreadPoolExecutor(2) as threads:
        slow = threads.submit(evaluate, http, slow_trial, SLEEPER, pid=pid)
        (running,) = eventually(lambda: list(stack.admin.submissions(problem=slow_problem)))
        final = threads.submit(evaluate, http, new_trial(), role="final")
        assert_no_score(evaluate(http, new_trial()), "1 submissions in flight")
        assert (listed(http, slow_trial), final.done()) == ([], False)
        stack.admin.cancel(running.id)
    assert_no_score(slow.result(), "cancelled")
    assert final.result()["score"] == 100


def test_final_submission_that_waits_for_its_quota_is_dropped_when_the_token_is_revoked(stack, slow_problem):
    token = stack.admin.create_token(api.NewToken("revoked", quota=api.Quota(in_flight=1)))
    http, pid = stack.http(token.token), pid_of(slow_problem)
    body = {"problem_id": "sum", "code": ADDER, "submission_role": "final"}
    with ThreadPoolExecutor(2) as threads:
        threads.submit(evaluate, http, new_trial(pid), SLEEPER, pid=pid)
        (running,) = eventually(lambda: list(stack.admin.submissions(problem=slow_problem)))
        final = threads.submit(http.post, f"{new_trial()}/evaluate", json=body)
        assert_no_score(evaluate(http, new_trial()), "in flight")
        stack.admin.revoke_token(token.id)
        assert "revoked" in final.result().text
        stack.admin.cancel(running.id)


def test_broken_problem_gives_no_score(http):
    trial = new_trial("unbuildable")
    for reply in (evaluate(http, trial, pid="unbuildable"), *listed(http, trial)):
        assert_no_score(reply, "the problem's interactor")
        assert reply["metrics"]["problem_fault"] is True


@pytest.mark.parametrize(("level", "score"), [("score", 100), ("none", None)])
def test_feedback_level_applies(http, new_problem, level, score):
    pid = pid_of(new_problem(f"test_count: 1\nfeedback: {level}\n"))
    trial = new_trial(pid)
    reply = evaluate(http, trial, pid=pid)
    (record,) = listed(http, trial)
    assert record.items() >= reply.items()
    assert (reply["score"], reply["status"], list(reply["metrics"])) == (score, "done" if score else "error", ["sid"])


@pytest.mark.parametrize(
    ("base", "change", "cause"),
    [
        (BARE, {"problem_id": "none"}, "no problem 'algorithmic/none'"),
        (BARE, {"problem_id": None}, "problem_id: this field is required"),
        (BARE, {"code": " "}, "code: this field is required"),
        (BARE, {"submission_role": "judge"}, "submission_role"),
        (BARE, {"submission_uuid": "a\0"}, "submission_uuid"),
        ("/frontiercs/problem/sum/trial/$PROJECT_NAME", {}, "the trial's name"),
        ("/frontiercs/problem/sum/trial/1", {}, "the trial's name"),
    ],
)
def test_refusal_names_its_cause_where_the_clients_show_it(http, base, change, cause):
    assert_no_score(evaluate(http, base, **change), cause)


def test_operators_token_is_refused(stack):
    assert_no_score(evaluate(stack.http(stack.token), BARE), "an agent's token")
