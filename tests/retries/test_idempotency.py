"""Requests with the same idempotency key take effect once."""

import asyncio
import contextlib
import uuid

import asyncpg
import httpx
import pytest

from fjudge import api
from fjudge.client import ApiError, Client
from fjudge_gateway.db.idempotency import MAX_UNMETERED_KEYS
from fjudge_gateway.http import app
from fjudge_gateway.http.adapters import harbor, ors
from fjudge_gateway.http.adapters.mcp import routes as mcp
from tests.support import papers
from tests.support.problems import SUM
from tests.support.sample_requests import QUOTA_OF_ONE, SAMPLES, Scene

POSTS = {route.path: route for route in (*app.API, *app.ADAPTERS) if route.method == "POST"}
# The POST routes that need no key, named by the last segment of their paths.
ONLY_READ = {"wait", "missing", "code", "create_session", "tasks", "task_range", "num_tasks", "task"}
SET_A_STATE = {"cancel", "end", "finish", "close", "delete", "delete_session", "revoke", "drain", "apply", "discard"}
SET_A_STATE |= {"ping", "gc", "check", "{instance}"}
KEYED_BY_THEIR_PROTOCOL = {route.path for route in ors.routes if route.path.endswith(("/create", "/call"))}
KEYED_BY_THEIR_PROTOCOL |= {route.path for route in harbor.routes if route.method == "POST"}
KEYED_BY_THEIR_PROTOCOL |= {mcp.PATH}  # tests/episodes/test_mcp_http.py repeats its calls
WAITING = "SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted"


@pytest.fixture(scope="module")
def gateways(stack):
    with stack.extra("gateway") as second, Client(second.url, stack.token) as client:
        client.problem(SUM)
        yield stack.url, second.url


@pytest.fixture
def scene(stack, tmp_path, receiver):
    (began,) = stack.sql("SELECT now()")[0]
    with contextlib.ExitStack() as cleanup:
        yield Scene(stack, tmp_path, receiver.origin, cleanup)
    for table, end in (("runs", stack.admin.cancel_run), ("episodes", stack.admin.close_episode)):
        for row in stack.sql(f"SELECT id FROM {table} WHERE ended_at IS NULL AND created_at > $1", began):
            end(row["id"])
    for row in stack.sql("SELECT id FROM submissions WHERE created_at > $1", began):
        stack.admin.cancel(row["id"])


async def post_concurrently(stack, gateways, headers, request):
    """Send the request to every gateway. Block writes of keys until all the requests are waiting or one has ended."""
    database = await asyncpg.connect(stack.settings("gateway")["FJUDGE_DATABASE_URL"])
    async with contextlib.AsyncExitStack() as opened:
        opened.push_async_callback(database.close)
        clients = [httpx.AsyncClient(base_url=url, headers=headers, timeout=90, trust_env=False) for url in gateways]
        for client in clients:
            await opened.enter_async_context(client)
        async with database.transaction():
            await database.execute("LOCK idempotency_keys IN SHARE MODE")
            sent = [asyncio.create_task(client.post(**request)) for client in clients]
            while await database.fetchval(WAITING) < len(sent) and not any(each.done() for each in sent):
                await asyncio.sleep(0.01)
        return await asyncio.gather(*sent)


def test_every_post_route_takes_a_key_or_is_known_to_need_none():
    harmless = {path for path in POSTS if path.rpartition("/")[2] in ONLY_READ | SET_A_STATE}
    assert set(POSTS) - harmless - KEYED_BY_THEIR_PROTOCOL == set(SAMPLES)
    assert {path for path, route in POSTS.items() if route.idempotent} == set(SAMPLES)


@pytest.mark.parametrize("path", SAMPLES)
def test_same_key_repeats_the_first_response_and_refuses_a_different_request(stack, gateways, scene, path):
    sample = SAMPLES[path](scene)
    headers = {"Authorization": f"Bearer {sample.token}", "Idempotency-Key": uuid.uuid4().hex}
    request, other = ({"url": path} | each for each in (sample.request, sample.other))
    counting = f"SELECT count(*) FROM {sample.table or 'submissions'}"
    (before,) = stack.sql(counting)[0]

    answers = asyncio.run(post_concurrently(stack, gateways, headers, request))
    with stack.http() as http:
        refusal = http.post(**other, headers=headers)
        answers.append(http.post(**request, headers=headers))

    assert [answer.status_code for answer in answers] == [POSTS[path].status] * 3, [each.text for each in answers]
    assert len({answer.json()[sample.identity] for answer in answers}) == 1
    assert (refusal.status_code, refusal.json().get("field")) == (409, "Idempotency-Key")
    assert stack.sql(counting)[0]["count"] - before == bool(sample.table)


def test_ors_session_creates_only_one_episode(stack, gateways, scene):
    headers = {"Authorization": f"Bearer {scene.limited_token()}", "X-Session-ID": "one"}
    task = {"id": SUM, "network": False}
    answers = asyncio.run(post_concurrently(stack, gateways, headers, {"url": "/create", "json": {"task_spec": task}}))
    with stack.http() as http:
        answers.append(http.post("/create", json={"task_spec": task | {"model": "other"}}, headers=headers))
    assert [answer.status_code for answer in answers] == [200, 200, 409]


def test_key_is_scoped_to_its_token_across_routes_and_a_refusal_leaves_it_unused(stack, scene):
    with stack.agent(quota=QUOTA_OF_ONE) as agent, stack.agent() as other:
        with pytest.raises(ApiError, match="no problem"):
            agent.start_episode("algorithmic/none", idempotency_key="k")
        first = agent.submit(SUM, "?", idempotency_key="k")
        with pytest.raises(ApiError, match="different request"):
            agent.start_episode(SUM, idempotency_key="k")
        assert other.submit(SUM, "?", idempotency_key="k").id != first.id


def test_late_repeat_does_not_undo_what_came_after(stack, scene):
    run = scene.run()
    for latency, key in ((1, "first"), (2, "second"), (1, "first")):
        stack.admin.add_version(papers.patch(latency), "store", run_id=run.id, idempotency_key=f"{run.id} {key}")
    assert stack.admin.run(run.id).stored == 2
    assert stack.admin.cancel_run(run.id) == stack.admin.cancel_run(run.id)


def test_repeat_does_not_bring_back_a_deleted_webhook(agent, receiver):
    agent.delete_webhook(agent.create_webhook(receiver.origin, idempotency_key="k").id)
    with pytest.raises(ApiError, match="has been deleted"):
        agent.create_webhook(receiver.origin, idempotency_key="k")
    assert list(agent.webhooks()) == []


def test_client_that_retries_after_a_lost_response_starts_one_run(stack, scene, agent, monkeypatch):
    task, send, lost = scene.paper(), httpx.HTTPTransport.handle_request, []

    def lose_the_first(transport, request):
        answer = send(transport, request)
        if not lost:
            lost.append(answer.read())
            raise httpx.ReadError("the connection broke")
        return answer

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lose_the_first)
    run = agent.start_run(task, model="m", harness="h")
    assert run.token.encode() in lost[0]
    assert [each.id for each in agent.runs()] == [run.id]
    with Client(stack.url, run.token) as player:
        assert player.run().id == run.id


def test_repeatable_secrets_and_their_keys_are_not_stored(stack, scene):
    key = uuid.uuid4().hex
    secrets = [
        stack.admin.create_token(api.NewToken("kept"), idempotency_key=key).token,
        stack.admin.start_run(scene.paper(), model="m", harness="h").token,
    ]
    tables = ("tokens", "idempotency_keys", "actions", "runs")
    stored = str([stack.sql(f"SELECT string_agg(t::text, '') FROM {table} t")[0][0] for table in tables])
    assert [text for text in (key, *secrets) if text[3:] in stored or text.encode().hex() in stored] == []
    with stack.agent(role="operator") as other:
        assert other.create_token(api.NewToken("kept"), idempotency_key=key).token not in secrets


def test_old_and_surplus_keys_are_deleted(stack, scene, receiver):
    token = stack.admin.create_token(api.NewToken("forgetful"))
    age = "UPDATE idempotency_keys SET created_at = created_at - $2::text::interval WHERE scope = $1"
    with Client(stack.url, token.token) as agent:
        old = agent.submit(SUM, "?", idempotency_key="old")
        episode = agent.start_episode(SUM, network=False, idempotency_key="open")
        stack.sql(age, token.id, "2 days")
        young = agent.submit(SUM, "?", idempotency_key="young")
        stack.sql(age, token.id, "29 days")
        stack.sql(
            """INSERT INTO idempotency_keys (scope, key_hash, kind, request_digest, salt, made)
               SELECT $1, int4send(n), 'webhook', '', '', '{}' FROM generate_series(1, $2) n""",
            *(token.id, 2 * MAX_UNMETERED_KEYS),
        )
        hook = agent.create_webhook(receiver.origin, idempotency_key="latest")
        stack.admin.collect_garbage()

        assert len(stack.sql("SELECT FROM idempotency_keys WHERE scope = $1", token.id)) == MAX_UNMETERED_KEYS + 2
        assert agent.create_webhook(receiver.origin, idempotency_key="latest") == hook
        agent.delete_webhook(hook.id)
        assert agent.start_episode(SUM, network=False, idempotency_key="open").id == episode.id
        assert agent.submit(SUM, "?", idempotency_key="young").id == young.id
        assert agent.submit(SUM, "?", idempotency_key="old").id != old.id
