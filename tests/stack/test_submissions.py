import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from openapi_spec_validator import validate

from fjudge import api
from fjudge.client import ApiError, WaitTimeout
from tests.support.problems import ADDER, SLEEPER, SUM, fresh
from tests.support.processes import descendants
from tests.support.stack import eventually

SUBMISSIONS = "/api/v1/submissions"


def test_json_submission_returns_the_documented_fields(http):
    accepted = http.post(SUBMISSIONS, json={"problem": SUM, "source": ADDER, "model": "m", "harness": "h"})
    assert accepted.status_code == 202
    result = http.get(f"{SUBMISSIONS}/{accepted.json()['id']}", params={"wait": 60}).json()

    plain = {"problem": SUM, "state": "done", "verdict": "accepted", "score": 100, "score_unbounded": 100, "reward": 1}
    assert result.items() >= (plain | {"model": "m", "harness": "h", "message": "2 accepted"}).items()
    assert [(case["verdict"], case["ratio"]) for case in result["cases"]] == [("accepted", 1)] * 2
    assert all(case["memory_bytes"] > 0 and case["cpu_ms"] >= 0 and case["wall_ms"] >= 0 for case in result["cases"])
    assert result["problem_version"] == http.get(f"/api/v1/problems/{SUM}").json()["version"]
    assert result["toolchain"].startswith("g++ 12.")
    assert {worker.partition("-")[0] for worker in result["workers"]} == {"compiler", "judge"}
    assert result["created_at"] <= result["started_at"] <= result["finished_at"]


def test_multipart_keeps_bytes_that_are_not_utf8(http):
    source = b"\xef\xbb\xbf// caf\xe9\r\n" + ADDER.encode()
    accepted = http.post(SUBMISSIONS, data={"problem": SUM}, files={"source": ("a.cpp", source)}).json()
    assert http.get(f"{SUBMISSIONS}/{accepted['id']}?wait=60").json()["score"] == 100
    assert http.get(f"{SUBMISSIONS}/{accepted['id']}/source").content == source


@pytest.mark.parametrize(
    ("request_options", "status", "field"),
    [
        ({"json": {"problem": SUM, "source": ""}}, 422, "source"),
        ({"json": {"problem": SUM, "source": " \n"}}, 422, "source"),
        ({"data": {"problem": SUM}, "files": {"source": ("a.cpp", b"")}}, 422, "source"),
        ({"files": {"source": ("a.cpp", b"x")}}, 422, "problem"),
        ({"json": {"problem": SUM}}, 422, "source"),
        ({"json": {"problem": SUM, "source": 7}}, 422, "source"),
        ({"json": {"problem": SUM, "source": "x", "modle": "m"}}, 422, "modle"),
        ({"json": {"problem": SUM, "source": "x", "model": "a\0b"}}, 422, "model"),
        ({"json": {"problem": SUM, "source": "é", "encoding": "base64"}}, 422, "source"),
        ({"json": {"problem": "algorithmic/none", "source": "x"}}, 404, "problem"),
        ({"json": {"problem": SUM, "source": "x" * (2**21 + 1)}}, 413, "source"),
        ({"content": b"{not json"}, 400, None),
        ({"content": b'{"problem": "\xff"}'}, 400, None),
        ({"content": b"--x\r\nbroken", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, 400, None),
    ],
)
def test_bad_request_names_its_cause_and_stores_nothing(http, request_options, status, field):
    response = http.post(SUBMISSIONS, **request_options)
    assert (response.status_code, response.json().get("field")) == (status, field)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert response.json()["detail"].startswith(field or "the body")
    assert http.get(SUBMISSIONS).json() == {"items": [], "next": None}


def test_problem_without_its_kind_gets_a_suggestion(agent):
    with pytest.raises(ApiError, match=f"did you mean {SUM}"):
        agent.submit("sum", ADDER)


@pytest.mark.parametrize("query", ["limit=0", "cursor=abc", "state=lost", "stat=done"])
def test_bad_query_is_refused(http, query):
    response = http.get(f"{SUBMISSIONS}?{query}")
    assert (response.status_code, response.json()["field"]) == (422, query.partition("=")[0])


def test_idempotency_key_makes_one_submission_even_in_a_race(stack, agent):
    with ThreadPoolExecutor(8) as threads:
        ids = set(threads.map(lambda _: agent.submit(SUM, ADDER, idempotency_key="k").id, range(8)))
    assert ids == {submission.id for submission in agent.submissions()}
    assert len(ids) == 1
    with pytest.raises(ApiError, match="different request"):
        agent.submit(SUM, fresh(ADDER), idempotency_key="k")
    with stack.agent() as other:
        assert other.submit(SUM, ADDER, idempotency_key="k").id not in ids


def test_batch_is_judged_and_answered_in_order(agent):
    sources = [ADDER, "int main() {}", "not C++"] * 4
    batch = agent.submit_many([api.NewSubmission(SUM, source) for source in sources])
    results = agent.wait_many([submission.id for submission in batch.items])
    assert [result.verdict for result in results] == ["accepted", "wrong_answer", "compile_error"] * 4
    assert {s.id for s in agent.submissions(group=batch.group)} == {result.id for result in results}


BAD_ITEMS = {
    "empty": ({"source": ""}, 422, "source"),
    "blank": ({"source": " \n"}, 422, "source"),
    "too large": ({"source": "x" * ((2 << 20) + 1)}, 413, "source"),
    "unknown problem": ({"problem": "algorithmic/none"}, 404, "problem"),
    "bad base64": ({"source": "a!", "encoding": "base64"}, 422, "source"),
    "long bad base64": ({"source": "a!" * (1 << 20), "encoding": "base64"}, 422, "source"),
    "unknown encoding": ({"encoding": "hex"}, 422, "encoding"),
    "long label": ({"model": "m" * 201}, 422, "model"),
    "operators' field": ({"suite": "hidden"}, 403, "suite"),
    "unencodable source": ({"source": "int \udc80;"}, 422, "source"),
    "unencodable label": ({"harness": "\ud83d"}, 422, "harness"),
    "bytes": ({"source": ADDER.encode()}, 422, "source"),
}


@pytest.mark.parametrize("cause", BAD_ITEMS)
def test_batch_with_one_bad_submission_is_refused_whole_and_the_error_names_it(agent, cause):
    changes, status, field = BAD_ITEMS[cause]
    good = api.NewSubmission(SUM, ADDER)
    with pytest.raises(ApiError) as refusal:
        agent.submit_many([*[good] * 12, replace(good, **changes), good])
    assert (refusal.value.status, refusal.value.index, refusal.value.field) == (status, 12, f"submissions[12].{field}")
    assert list(agent.submissions()) == []


def test_listing_pages_through_hundreds_with_no_gap_or_repeat(stack, new_problem):
    token, problem = stack.new_token(), new_problem()
    with stack.http(token) as http:
        batch = http.post(f"{SUBMISSIONS}/batch", json={"submissions": [{"problem": problem, "source": "?"}] * 230})
        ids = [item["id"] for item in batch.json()["items"]]
        first = http.get(SUBMISSIONS).json()
        http.post(SUBMISSIONS, json={"problem": SUM, "source": "?"})
        rest = http.get(SUBMISSIONS, params={"cursor": first["next"], "limit": 130}).json()
    assert [item["id"] for item in first["items"] + rest["items"]] == ids[::-1]
    assert rest["next"] is None
    assert {result.verdict for result in stack.admin.wait_many(ids)} == {"compile_error"}
    assert len(list(stack.admin.submissions(problem=problem, state="done"))) == 230


def test_problem_document_has_the_index_of_a_batchs_item_and_no_other(http):
    empty = {"problem": SUM, "source": ""}
    assert http.post(f"{SUBMISSIONS}/batch", json={"submissions": [empty]}).json()["index"] == 0
    assert "index" not in http.post(SUBMISSIONS, json=empty).json()


def test_cancelling_a_running_submission_frees_its_slot(stack, agent, slow_problem):
    sleeper = agent.submit(slow_problem, SLEEPER)
    eventually(lambda: "a" in descendants(stack.pid("judge")).values() and agent.get(sleeper.id).state == "running")

    cancelled = agent.cancel(sleeper.id)
    assert (cancelled.state, cancelled.score, cancelled.reward) == ("cancelled", None, None)
    eventually(lambda: not descendants(stack.pid("judge")))
    assert agent.get(sleeper.id) == cancelled


def test_cancelling_many_stops_the_open_ones_and_keeps_the_ended(stack, agent, slow_problem):
    done = agent.wait(agent.submit(SUM, ADDER).id)
    ids = [each.id for each in agent.submit_many([api.NewSubmission(slow_problem, SLEEPER, model="m")] * 20).items]
    eventually(lambda: "a" in descendants(stack.pid("judge")).values())

    with pytest.raises(ApiError) as refusal:
        agent.cancel_many([*ids, stack.admin.submit(SUM, "?").id])
    assert refusal.value.status == 404 and not any(each.ended for each in agent.submissions(problem=slow_problem))

    wanted = [ids[0], done.id, *ids]
    results = agent.cancel_many(wanted)
    assert [result.id for result in results] == wanted and results[1] == done
    assert {(each.state, each.reward, each.cancelled_by) for each in results[2:]} == {("cancelled", None, "agent")}
    eventually(lambda: not descendants(stack.pid("judge")))
    assert stack.admin.cancel_many(wanted)[0].cancelled_by == "agent"
    assert (agent.cancel_many(wanted), agent.cancel_many([])) == (results, [])
    (row,) = stack.admin.leaderboard(problem=slow_problem).items
    assert (row.score_at_1.value, row.cancelled) == (0, 20)


def test_one_request_cancels_at_most_1000_and_the_client_any_number(agent, http, slow_problem):
    assert http.post(f"{SUBMISSIONS}/cancel", json={"ids": ["sub_1"] * 1001}).json()["field"] == "ids"
    ids = [agent.submit(slow_problem, SLEEPER).id] * 1000 + [agent.submit(slow_problem, SLEEPER).id]
    assert [(each.id, each.state) for each in agent.cancel_many(ids)] == [(each, "cancelled") for each in ids]


def test_cancelling_an_ended_submission_changes_nothing(agent):
    done = agent.wait(agent.submit(SUM, ADDER).id)
    assert agent.cancel(done.id) == done


def test_waiting_times_out_and_can_return_at_the_first_result(agent, slow_problem):
    ids = [agent.submit(slow_problem, SLEEPER).id, agent.submit(SUM, "?").id]
    try:
        assert [result.ended for result in agent.wait_many(ids, until="any")] == [False, True]
        with pytest.raises(WaitTimeout) as late:
            agent.wait_many(ids, timeout_s=0.2)
        assert [submission.id for submission in late.value.submissions] == ids
    finally:
        agent.cancel(ids[0])


def test_every_service_logs_the_submissions_id(stack, agent):
    result = agent.wait(agent.submit(SUM, fresh(ADDER)).id)
    for service in ("gateway", "compiler", "judge"):
        lines = [json.loads(line) for line in stack.log(service).splitlines()]
        assert {line["service"] for line in lines if line.get("submission") == result.id} == {service}


def test_openapi_document_is_valid_and_describes_real_responses(stack, agent, http):
    document = stack.http().get("/api/v1/openapi.json").json()
    validate(document)
    answer = http.post(SUBMISSIONS, json={"problem": SUM, "source": "?"}).json()
    assert answer.keys() == document["components"]["schemas"]["Submission"]["properties"].keys()


def test_unknown_route_or_method_gets_a_json_error(http):
    assert http.get("/api/v1/nothing").json()["status"] == 404
    assert http.delete(SUBMISSIONS).json()["status"] == 405
