"""A coding agent plays an episode at its MCP URL, with a token that serves for nothing else."""

import asyncio
import contextlib
import json
import re

import pytest

from fjudge import api
from fjudge.client import Client
from fjudge.workspaces.mcp_tools import EARLIER_CALL
from fjudge_gateway.http import app
from fjudge_gateway.http.routing import Access
from tests.support import mcp_http
from tests.support.episodes import SLOW_AND_COUNTED
from tests.support.mcp_http import ENVELOPE, HANDSHAKE, MODERN, call, last_message, request, streamed_call, text_of
from tests.support.problems import ADDER, SUM
from tests.support.schemas import undescribed_fields
from tests.support.stack import eventually

COUNTED = "echo ran >> count; cat count"
RAN_ONCE = "ran\n\n(exit 0)"
PING = request("ping")


@pytest.fixture
def episode(play):
    return play().started


@pytest.fixture
def coder(stack, episode):
    """A plain HTTP client with the episode's own token."""
    return stack.http(episode.token)


@pytest.mark.parametrize("version", [HANDSHAKE, MODERN])
async def test_official_client_plays_an_episode(play, version):
    player = play(evaluations=1)
    async with mcp_http.connect(player.started.mcp_url, player.started.token, version) as client:
        assert SUM in client.instructions
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        assert list(tools) == ["read_problem", *(tool.name for tool in player.started.tools)] and "evaluate" in tools
        assert list(undescribed_fields(tools)) == []
        assert (await client.call_tool("read_problem")).content[0].text == player.started.prompt
        for name, arguments in (("bash", {}), ("rm", {}), ("é\n", {}), ("submit", {"path": "a"})):
            assert (await client.call_tool(name, arguments)).is_error
        await client.call_tool("write_file", {"path": "a", "content": ADDER})
        results = [await client.call_tool(name, {"path": "a"}) for name in ("evaluate", "submit", "submit")]
    assert [(each.meta["reward"], each.meta["finished"]) for each in results] == [(None, False), (1, True), (1, True)]
    assert (player.now().reward, player.now().calls) == (1, 6)


@pytest.mark.parametrize("version", [HANDSHAKE, pytest.param(MODERN, marks=pytest.mark.long)])
async def test_official_client_resumes_a_broken_stream(stack, cutter, episode, version):
    async with mcp_http.connect(episode.mcp_url.replace(stack.url, cutter.url), episode.token, version) as client:
        result = await client.call_tool("bash", {"command": SLOW_AND_COUNTED})
    assert (result.content[0].text, cutter.cuts, cutter.seen) == (RAN_ONCE, 1, 1)


@pytest.mark.long
async def test_call_outlasts_the_clients_read_timeout(play):
    async def slow_call(episode, version, reports_progress):
        progress = []

        async def on_progress(seconds, total, message):
            progress.append(seconds)

        async with mcp_http.connect(episode.mcp_url, episode.token, version, read_timeout_s=25) as client:
            arguments = {"command": f"sleep 65; {COUNTED}"}
            result = await client.call_tool("bash", arguments, progress_callback=reports_progress and on_progress)
        assert result.content[0].text == RAN_ONCE
        return progress

    first, second = play().started, play().started
    progress, _ = await asyncio.gather(slow_call(first, HANDSHAKE, True), slow_call(second, MODERN, None))
    assert len(progress) >= 2 and progress == sorted(set(progress))


@pytest.fixture
def lose_call(stack, episode, coder):
    """A function that makes a `bash` call, breaks its connection before it can end, and returns its event's id."""

    def lose(command):
        with stack.frozen("workspace"), streamed_call(coder, episode.mcp_url, "bash", command=command) as (event_id, _):
            return event_id

    return lose


def test_call_that_is_repeated_after_a_lost_connection_runs_once(agent, episode, coder, lose_call):
    lose_call(COUNTED)
    assert text_of(call(coder, episode.mcp_url, "bash", command=COUNTED)) == EARLIER_CALL + RAN_ONCE

    event_id = lose_call(COUNTED)  # a new call, since the last one was answered
    eventually(lambda: agent.transcript(episode.id)[1][1].result)
    assert text_of(call(coder, episode.mcp_url, "bash", command=COUNTED)) == f"{EARLIER_CALL}ran\n{RAN_ONCE}"
    resumed = coder.get(episode.mcp_url, headers={"Last-Event-ID": event_id})
    assert text_of(last_message(resumed.text.splitlines())["result"]) == f"ran\n{RAN_ONCE}"
    assert agent.episode(episode.id).calls == 2


@pytest.mark.parametrize("version", [HANDSHAKE, pytest.param(MODERN, marks=pytest.mark.long)])
async def test_evaluation_that_the_client_gave_up_on_is_spent_once(stack, play, version):
    player = play(evaluations=3)
    player("write_file", path="a", content=ADDER)
    async with mcp_http.connect(player.started.mcp_url, player.started.token, version) as client:
        await mcp_http.give_up_on_an_evaluation(stack, client, player.id)
        await client.call_tool("list_files")
        repeated, anew = [await client.call_tool("evaluate", {"path": "a"}) for _ in range(2)]
    assert repeated.content[0].text.startswith(f"{EARLIER_CALL}accepted") and repeated.meta["evaluations_left"] == 2
    assert anew.content[0].text.startswith("accepted") and player.now().evaluations_left == 1


def test_cancellation_that_crosses_the_result_keeps_it_for_a_repeat(episode, coder):
    def run_and_cancel(request_id, **arguments):
        result = call(coder, episode.mcp_url, "bash", **arguments)
        assert coder.post(episode.mcp_url, json=mcp_http.cancellation(request_id)).status_code == 202
        return text_of(result)

    assert run_and_cancel(1, command=COUNTED, timeout=60) == RAN_ONCE
    assert run_and_cancel("1", timeout=60, command=COUNTED) == EARLIER_CALL + RAN_ONCE  # "1" is another request's id
    assert run_and_cancel(["\0"], command=COUNTED, timeout=60) == f"ran\n{RAN_ONCE}"


@pytest.mark.parametrize("through_two_gateways", [False, pytest.param(True, marks=pytest.mark.long)])
def test_equal_calls_each_run_unless_the_first_is_cancelled(stack, agent, episode, coder, through_two_gateways):
    with contextlib.ExitStack() as held:
        urls = [episode.mcp_url] * 2
        if through_two_gateways:
            other = held.enter_context(stack.extra("gateway"))
            held.enter_context(Client(other.url, stack.token)).problem(SUM)  # which waits until that gateway is up
            urls[1] = urls[1].replace(stack.url, other.url)
        with stack.frozen("workspace"):
            streams = [held.enter_context(streamed_call(coder, url, "bash", command=COUNTED))[1] for url in urls]
            coder.post(urls[0], json=mcp_http.cancellation(1)).raise_for_status()  # the latest request with that id
            streams.append(held.enter_context(streamed_call(coder, urls[0], "bash", command=COUNTED))[1])
        texts = [text_of(last_message(lines)["result"]) for lines in streams]
    assert texts == [RAN_ONCE, f"ran\n{RAN_ONCE}", f"{EARLIER_CALL}ran\n{RAN_ONCE}"]
    assert agent.episode(episode.id).calls == 2


def test_lost_call_is_not_joined_once_the_workspace_may_have_changed(agent, episode, coder, lose_call):
    lose_call("cat note")
    agent.call_tool(episode.id, "write_file", {"path": "note", "content": "new"})
    assert text_of(call(coder, episode.mcp_url, "bash", command="cat note")).startswith("new")


def test_reward_outlives_a_cancelled_submit(agent, episode, coder):
    call(coder, episode.mcp_url, "write_file", path="a", content=ADDER)
    with streamed_call(coder, episode.mcp_url, "submit", path="a"):
        assert coder.post(episode.mcp_url, json=mcp_http.cancellation(1)).status_code == 202
    eventually(lambda: agent.episode(episode.id).reward == 1)
    assert call(coder, episode.mcp_url, "submit", path="a")["_meta"]["reward"] == 1
    assert "has ended" in text_of(call(coder, episode.mcp_url, "submit", path="b"))
    assert len(list(agent.submissions())) == 1


def test_episodes_token_serves_for_nothing_else(stack, agent, play, episode, coder):
    assert coder.post(play().started.mcp_url, json=PING).json()["error"]["message"] == "the token is not this episode's"
    guarded = [route for route in (*app.API, *app.ADAPTERS) if route.access != Access.ANYONE]
    accepted = {
        route.path
        for route in guarded
        for path in [re.sub(r"\{env:[^}]*\}", "env", route.path).replace("{bucket}", "public")]
        if coder.request(route.method, re.sub(r"\{[^}]*\}", episode.id, path)).status_code != 401
    }
    assert accepted == {"/api/v1/episodes/{id}/mcp"}
    assert coder.get(f"/episodes/{episode.id}").status_code == 401
    assert coder.post("/sign-in", data={"token": episode.token}).status_code == 401

    call(coder, episode.mcp_url, "list_files")
    with stack.http(stack.token) as operator:
        paths = ["tokens", "actions", "episodes", *(f"episodes/{episode.id}{x}" for x in ("", "/transcript", "/atif"))]
        shown = [operator.get(f"/api/v1/{path}").raise_for_status().text for path in paths]
    tables = ("tokens", "idempotency_keys", "episodes", "episode_calls")
    stored = [stack.sql(f"SELECT string_agg(t::text, '') FROM {table} t")[0][0] for table in tables]
    assert [text for text in (*shown, *stored, stack.log("gateway")) if episode.token[4:] in text] == []


def test_only_the_owner_and_operators_may_use_their_own_tokens(stack, http):
    episode = http.post("/api/v1/episodes", json={"problem": SUM, "network": False}).json()
    clients = (http, stack.http(stack.token), stack.http(stack.new_token()), stack.http(), stack.http(episode["token"]))
    assert [each.post(episode["mcp_url"], json=PING).status_code for each in clients] == [200, 200, 404, 401, 200]
    stack.admin.close_episode(episode["id"])


def test_retried_start_gives_a_token_that_dies_with_its_owners(stack):
    owner = stack.admin.create_token(api.NewToken("owner"))
    first, again = (stack.client(owner.token).start_episode(SUM, network=False, idempotency_key="k") for _ in range(2))
    assert (again.mcp_url, again.token) == (first.mcp_url, first.token)
    coder = stack.http(again.token)
    assert coder.post(again.mcp_url, json=PING).json()["result"] == {}
    stack.admin.revoke_token(owner.id)
    refused = coder.post(again.mcp_url, json=PING)
    assert refused.status_code == 401 and "was revoked" in refused.json()["error"]["message"]
    stack.admin.close_episode(first.id)


@pytest.mark.long
@pytest.mark.parametrize("resumes", [True, False])
def test_call_is_resumed_or_repeated_at_another_gateway_after_its_own_is_killed(stack, episode, coder, resumes):
    command = f"sleep 2; {COUNTED}"
    with stack.extra("gateway") as other:
        with Client(other.url, stack.token) as client:
            client.problem(SUM)  # which waits until that gateway is up
        url = episode.mcp_url.replace(stack.url, other.url)
        with streamed_call(coder, url, "bash", command=command) as (event_id, _):
            other.kill()
    if resumes:
        resumed = coder.get(episode.mcp_url, headers={"Last-Event-ID": event_id})
        assert text_of(last_message(resumed.text.splitlines())["result"]) == RAN_ONCE
    else:
        assert text_of(call(coder, episode.mcp_url, "bash", command=command)) == EARLIER_CALL + RAN_ONCE


@pytest.mark.long
def test_revoking_the_owners_token_ends_a_waiting_call(stack):
    owner = stack.admin.create_token(api.NewToken("owner"))
    episode = stack.client(owner.token).start_episode(SUM, network=False)
    with streamed_call(stack.http(episode.token), episode.mcp_url, "bash", command="sleep 100") as (_, lines):
        stack.admin.revoke_token(owner.id)
        assert "was revoked" in last_message(lines)["error"]["message"]
    stack.admin.close_episode(episode.id)


def test_episode_that_is_played_over_mcp_may_be_idle_for_longer(stack, agent, play, episode, coder):
    plain, forgotten = play().started, play().started
    for each in (episode, forgotten):
        stack.http(each.token).post(each.mcp_url, json=PING).raise_for_status()
    stack.sql(
        """UPDATE episodes SET seen_at = now() - make_interval(mins => CASE id WHEN $3 THEN 121 ELSE 119 END)
           WHERE id IN ($1, $2, $3)""",
        *(episode.id, plain.id, forgotten.id),
    )
    eventually(lambda: agent.episode(plain.id).state == agent.episode(forgotten.id).state == "closed")
    assert agent.episode(forgotten.id).message == "the episode was idle for 7200 s"
    assert not call(coder, episode.mcp_url, "list_files")["isError"]


def test_requests_that_break_the_protocol_get_its_errors(stack, episode, coder):
    def outcome(body, headers=None):
        reply = coder.post(
            episode.mcp_url, content=body if isinstance(body, str) else json.dumps(body), headers=headers
        )
        return reply.status_code, reply.json().get("error", {}).get("code")

    def modern(method, **params):
        return request(method, _meta=ENVELOPE, **params), {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}

    listing, headers = modern("tools/list")
    assert outcome(listing, headers) == (200, None)
    assert outcome(listing, headers | {"Mcp-Method": "tools/call"}) == outcome(listing) == (400, -32020)
    assert outcome(*modern("tools/call", name="list_files")) == (400, -32020)  # it lacks Mcp-Name
    assert outcome(request("tools/list"), headers) == (400, -32602)
    assert outcome(*modern("ping")) == (404, -32601)
    assert outcome(PING, {"MCP-Protocol-Version": "2099-01-01"}) == (400, -32022)
    assert outcome(request("prompts/list")) == (200, -32601)
    assert outcome(request("tools/call")) == (200, -32602)
    assert outcome("{") == (400, -32700)
    assert {outcome(body) for body in ([PING], PING | {"id": None}, PING | {"jsonrpc": "1.0"})} == {(400, -32600)}
    assert outcome(request("tools/call", name="bash", arguments={"command": "echo '\ud83d'"})) == (200, None)

    offered = ("2024-11-05", "2025-06-18", MODERN, ["?"])
    agreed = [coder.post(episode.mcp_url, json=request("initialize", protocolVersion=each)).json() for each in offered]
    assert [each["result"]["protocolVersion"] for each in agreed] == ["2024-11-05", "2025-06-18", HANDSHAKE, HANDSHAKE]
    assert coder.get(episode.mcp_url).status_code == coder.delete(episode.mcp_url).status_code == 405
    assert coder.get(episode.mcp_url, headers={"Last-Event-ID": "made up"}).status_code == 400

    rebound = {"Origin": "http://rebound.example", "Host": "rebound.example"}
    origins = ({"Origin": stack.url}, {"Origin": "https://other.example"}, {"Origin": "null"}, rebound)
    assert [outcome(PING, each)[0] for each in origins] == [200, 403, 403, 403]


def test_command_line_shows_the_url_and_the_token(stack):
    started = stack.cli("episodes", "start", SUM, "--no-network", token=stack.new_token())
    shown = dict(re.findall(r"export (\w+)=(\S+)", started.stderr))
    assert shown["FJUDGE_MCP_URL"] == f"{stack.url}/api/v1/episodes/{started.stdout.strip()}/mcp"
    assert stack.http(shown["FJUDGE_MCP_TOKEN"]).post(shown["FJUDGE_MCP_URL"], json=PING).is_success
    stack.admin.close_episode(started.stdout.strip())
