import base64
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.problems import ADDER
from tests.support.stack import eventually


@pytest.fixture
def judge(stack):
    """Yield an HTTP client that, like the official client, is configured with nothing but a URL."""
    url = f"http://{stack.new_token()}:@127.0.0.1:{stack.port}/frontiercs"
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        yield client


def result_of(judge, sid):
    eventually(lambda: judge.get(f"/result/{sid}").json() != {"status": "queued"})
    return judge.get(f"/result/{sid}").json()


@pytest.mark.parametrize(
    "request_options",
    [
        {"data": {"pid": "sum", "lang": "cpp"}, "files": {"code": ("solution.cpp", ADDER)}},
        {"data": {"pid": "sum", "lang": "C++", "code": ADDER}},
        {"json": {"pid": "sum", "lang": "cpp17", "code": ADDER}},
        {"json": {"pid": "sum", "lang": "cpp", "codeBase64": base64.b64encode(ADDER.encode()).decode()}},
        {"params": {"pid": "sum", "lang": "cpp"}, "content": ADDER, "headers": {"Content-Type": "text/plain"}},
    ],
)
def test_submission_is_accepted_in_each_request_format(judge, request_options):
    sid = judge.post("/submit", **request_options).json()["sid"]
    result = result_of(judge, sid)
    expected = {"status": "done", "passed": True, "result": "Correct Answer", "score": 100, "scoreUnbounded": 100}
    assert isinstance(sid, int)
    assert result.items() >= expected.items()
    assert [(c["ok"], c["status"], c["scoreRatio"], c["msg"]) for c in result["cases"]] == [
        (True, "Correct", 1, "")
    ] * 2
    assert judge.get(f"/result/{sid}?short=1").json() == {"status": "done", "passed": True}


@pytest.mark.parametrize(
    ("pid", "code", "cause"), [("sum", "oops", "compile failed"), ("unbuildable", ADDER, "the problem's interactor")]
)
def test_failure_has_the_error_status_and_no_score(judge, pid, code, cause):
    result = result_of(judge, judge.post("/submit", json={"pid": pid, "lang": "cpp", "code": code}).json()["sid"])
    assert result.keys() == {"status", "error"}
    assert result["error"].startswith(cause)


def test_concurrent_submits_get_distinct_ids(judge):
    with ThreadPoolExecutor(20) as threads:
        answers = threads.map(
            lambda _: judge.post("/submit", json={"pid": "sum", "lang": "cpp", "code": "?"}), range(20)
        )
        assert len({answer.json()["sid"] for answer in answers}) == 20


def test_problems_and_statements_are_served(judge):
    statement = "Read two numbers and print their sum.\n"
    assert judge.get("/health").json() == {"ok": True, "status": "ok", "ready": True}
    assert {"id": "sum"} in judge.get("/problems").json()["problems"]
    assert {"id": "sum", "statement": statement} in judge.get("/problems?statement=true").json()["problems"]
    assert judge.get("/problem/sum/statement").text == statement
    assert judge.get("/problem/none/statement").status_code == 404


@pytest.mark.parametrize(
    ("change", "status", "field"),
    [({"pid": 99999}, 404, "problem"), ({"lang": "java"}, 422, "lang"), ({"code": ""}, 400, "code")],
)
def test_refused_submission_names_the_bad_field(judge, change, status, field):
    response = judge.post("/submit", json={"pid": "sum", "lang": "cpp", "code": ADDER} | change)
    assert (response.status_code, response.json()["field"]) == (status, field)


def test_unknown_or_malformed_result_id_is_refused(judge):
    assert judge.get("/result/999999999").status_code == 404
    assert judge.get("/result/abc").status_code == 400
