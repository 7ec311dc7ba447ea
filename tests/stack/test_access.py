"""Nothing hidden reaches an agent, and no service has rights that it does not need."""

import re

import aio_pika
import pytest

from fjudge import api, broker
from fjudge.client import ApiError, Client
from fjudge.errors import TransientError
from fjudge.records import Blob, Bucket
from fjudge.store import Store
from fjudge_gateway.http import app
from fjudge_gateway.http.adapters import ors
from fjudge_gateway.http.routing import Access
from tests.support.problems import ADDER, CHECKER, SUM, TEST_PROBLEMS
from tests.support.stack import eventually

ROUTES = [*app.API, *app.ADAPTERS]
HIDDEN_INPUT = Blob.of_file(Bucket.HIDDEN, TEST_PROBLEMS / "sum/testdata/1.in")
ECHO_INPUT = "#include <cstdio>\nint main() { for (int c; (c = getchar()) > 0;) putchar(c), fputc(c, stderr); }"


def addresses(route, candidates):
    path = re.sub(r"\{env:[^}]*\}", "FrontierCSResearch", route.path).replace("{bucket}", "hidden")
    for candidate in candidates if "{" in path else [""]:
        yield re.sub(r"\{[^}]*\}", candidate, path)


def test_no_route_gives_an_agent_anything_hidden(stack, agent, http):
    rivals = agent.wait(agent.submit(SUM, f"// rival's idea\n{ADDER}", model="rival's model").id)
    own = [
        http.post("/api/v1/submissions", json={"problem": problem, "source": ECHO_INPUT}).json()
        for problem in (SUM, "algorithmic/unbuildable")
    ]
    seen_by_operator = str(stack.admin.wait_many([submission["id"] for submission in own]))
    hidden = ["700000001", "731415927", "the_secret_strategy"]
    assert all(text in seen_by_operator for text in hidden)

    files = ["testdata/1.in", "testdata/1.ans", "chk.cc", "../sum/chk.cc"]
    candidates = [
        *(rivals.id, str(rivals.number), rivals.group or "x", HIDDEN_INPUT.digest, "tok_admin"),
        *(str(submission[key]) for submission in own for key in ("id", "number")),
        *(SUM, "sum", "algorithmic/unbuildable", *(f"{SUM}/{name}" for name in files)),
    ]
    queries = [{}, {"cases": "true"}, {"statement": "true"}, {"problem": SUM}]
    bodies = [None, *({"ids": [wanted], "wait": 0} for wanted in (rivals.id, own[0]["id"]))]
    answers = [
        http.request(route.method, address, params=query, json=body).text
        for route in ROUTES
        for address in addresses(route, candidates)
        for query in (queries if route.method == "GET" else [{}])
        for body in (bodies if route.documented_body else [None])
    ]
    assert any(own[0]["id"] in answer for answer in answers)
    for text in [*hidden, "rival's", CHECKER.splitlines()[0], "fscanf"]:
        assert [answer for answer in answers if text in answer] == []


def test_another_tokens_submission_is_not_found(stack, agent):
    theirs = stack.admin.submit(SUM, ADDER)
    for reach in (agent.get, agent.wait, agent.source, agent.cancel):
        with pytest.raises(ApiError) as refusal:
            reach(theirs.id)
        assert refusal.value.status == 404
    assert stack.admin.wait(theirs.id).state == "done"
    assert list(agent.submissions()) == []


def test_tokens_with_the_same_name_share_no_submissions(stack):
    with stack.agent("twin") as first, stack.agent("twin") as second:
        submission = first.submit(SUM, "?")
        assert list(second.submissions()) == []
    assert next(stack.admin.submissions()).id == submission.id


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.method} {route.path}")
def test_route_asks_for_the_right_token(stack, http, route):
    address = next(addresses(route, ["x"]))
    open_to_all = route.path in ("/healthz", "/readyz", "/frontiercs/health", "/frontieror/api/v1/device/code")
    open_to_all |= route.path in ("/health", "/version", "/list_environments")
    open_to_all |= route.path == "/frontiercs/problem/{pid}/trial/{trial}/health"
    for_agents = re.match(
        r"\w+ /(api/v1/(submissions(?!.*(history|timeline|retry))|webhooks|"
        r"entries|episodes|runs(?!.*score-others))|frontier)"
        r"|GET /api/v1/(problems|rounds|team$)",
        f"{route.method} {address}",
    )
    for_agents = for_agents or route in ors.routes
    assert (route.access == Access.ANYONE) == open_to_all
    needs_no_token = open_to_all or route.path == "/frontieror/api/v1/problems/{slug}"
    assert (stack.http().request(route.method, address).status_code == 401) != needs_no_token
    assert (stack.http("fj_wrong").request(route.method, address).status_code == 401) != open_to_all
    assert (http.request(route.method, address).status_code == 403) == (not for_agents and not open_to_all)


def test_revoked_or_expired_token_is_refused(stack):
    revoked = stack.admin.create_token(api.NewToken("revoked"))
    with Client(stack.url, revoked.token) as client:
        assert client.problem(SUM).id == SUM
        stack.admin.revoke_token(revoked.id)
        with pytest.raises(ApiError, match="revoked"):
            client.problem(SUM)
    with stack.http(stack.new_token(expires_in_s=1)) as brief:
        eventually(lambda: brief.get("/api/v1/problems").json().get("detail") == "the token has expired")
    assert {token.token for token in stack.admin.tokens()} == {None}


@pytest.mark.parametrize(
    ("level", "score", "cases", "details"),
    [("full", 0, 1, True), ("cases", 0, 1, False), ("score", 0, 0, False), ("none", None, 0, False)],
)
def test_feedback_level_limits_what_the_submitter_sees(stack, agent, new_problem, level, score, cases, details):
    problem = new_problem(f"test_count: 1\nfeedback: {level}\n")
    result, broken = agent.wait_many([agent.submit(problem, ECHO_INPUT).id, agent.submit(problem, "oops").id])
    assert (result.state, result.score, len(result.cases)) == ("done", score, cases)
    assert (result.verdict is None) == (score is None)
    assert bool(result.message) == bool(cases)
    assert ("expected 3" in str(result)) == details
    assert "oops" in broken.message
    assert "expected 3" in str(stack.admin.get(result.id))


async def test_compilers_store_user_cannot_read_a_hidden_test(stack):
    judges, compilers = (Store(stack.settings(service)["FJUDGE_STORE_URL"]) for service in ("judge", "compiler"))
    assert await judges.read(HIDDEN_INPUT) == b"700000001 31415926\n"
    assert await compilers.read(Blob.of_bytes(Bucket.CHECKERS, CHECKER.encode())) == CHECKER.encode()
    with pytest.raises(TransientError, match="AccessDenied"):
        await compilers.read(HIDDEN_INPUT)
    for store in (judges, compilers):
        with pytest.raises(TransientError, match="AccessDenied"):
            await store.put(Blob.of_bytes(Bucket.HIDDEN, b"x"), b"x")


async def test_workspaces_store_user_reads_neither_tests_nor_checkers(stack):
    store = Store(stack.settings("workspace")["FJUDGE_STORE_URL"])
    assert await store.read(Blob.of_file(Bucket.PUBLIC, TEST_PROBLEMS / "sum/statement.txt"))
    for blob in (HIDDEN_INPUT, Blob.of_bytes(Bucket.CHECKERS, CHECKER.encode())):
        with pytest.raises(TransientError, match="AccessDenied"):
            await store.read(blob)


@pytest.mark.parametrize("service", ["compiler", "workspace"])
@pytest.mark.parametrize("overreach", ["read the judge's jobs", "read results", "send a job", "send an order"])
async def test_broker_user_can_use_only_its_own_queue(stack, service, overreach):
    async with await aio_pika.connect(stack.settings(service)["FJUDGE_BROKER_URL"]) as connection:
        channel = await connection.channel()
        with pytest.raises(aio_pika.exceptions.ChannelClosed, match="ACCESS_REFUSED"):
            if overreach.startswith("read"):
                name = broker.RESULTS if "results" in overreach else broker.job_queue("judge")
                await (await channel.get_queue(name, ensure=False)).get(fail=False)
            else:
                name = broker.JOBS if "job" in overreach else broker.CONTROL
                await (await channel.get_exchange(name, ensure=False)).publish(aio_pika.Message(b"{}"), "judge")


@pytest.mark.parametrize("service", ["compiler", "judge", "workspace"])
def test_worker_is_given_no_other_services_secret(stack, service):
    with open(f"/proc/{stack.pid(service)}/environ") as file:
        environment = file.read()
    assert stack.settings(service)["FJUDGE_STORE_URL"] in environment
    for name in ("FJUDGE_DATABASE_URL", "FJUDGE_STORE_URL", "FJUDGE_BROKER_URL", "FJUDGE_ADMIN_TOKEN"):
        assert stack.settings("gateway")[name] not in environment
