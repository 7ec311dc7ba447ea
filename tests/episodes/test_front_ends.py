"""The official ORS and MCP clients each play an episode, over a connection that breaks in the middle of a call."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import mcp
import pytest

from fjudge import __version__, api
from fjudge.workspaces.mcp_tools import EARLIER_CALL
from fjudge_gateway.episodes import deferred
from tests.support.episodes import SLOW_AND_COUNTED
from tests.support.mcp_http import give_up_on_an_evaluation
from tests.support.problems import ADDER, EXAMPLES, ROOT, SUM
from tests.support.schemas import undescribed_fields
from tests.support.stack import FJUDGE, clean_env, eventually

TOOLS = ["bash", "read_file", "write_file", "list_files", "todo_write", "submit"]
# Environment variables can override the problem folder, the solution and its expected reward.
FOLDER = Path(os.environ.get("EPISODE_PROBLEM", EXAMPLES / "problems/example-tour"))
SOLUTION = Path(os.environ.get("EPISODE_SOLUTION", EXAMPLES / "solutions/example-tour/two_opt.cpp"))
REWARD = pytest.approx(float(os.environ.get("EPISODE_REWARD", 0.9448)), abs=1e-4)


@pytest.fixture(params=["ors-sdk", "openreward"])
def library(request):
    if request.param == "openreward" and not os.environ.get("OPENREWARD_PYTHON"):
        pytest.skip("set OPENREWARD_PYTHON to a Python that has openreward")
    return request.param


def run_with_ors_client(program, library, *arguments):
    """Run one of the programs beside this file, and return what it prints last, as JSON."""
    python = sys.executable if library == "ors-sdk" else os.environ["OPENREWARD_PYTHON"]
    done = subprocess.run(
        [python, Path(__file__).with_name(program), library, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"no_proxy": "127.0.0.1"},
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_ors_client_plays_an_episode_over_a_broken_connection(stack, cutter, library):
    arguments = (cutter.url, stack.new_token(), stack.load(FOLDER), SOLUTION, SLOW_AND_COUNTED)
    seen = run_with_ors_client("ors_player.py", library, *arguments)
    assert "Limits and scoring" in seen.pop("prompt") and "solution" in seen.pop("files")
    assert seen == {
        "splits": ["test"],
        "tools": TOOLS,
        "spaces": " " * 20_000 + "é\n",
        "counted": "ran\n\n(exit 0)",
        "refused": "ToolCallError",
        "reward": REWARD,
        "finished": True,
    }
    assert (cutter.cuts, cutter.seen) == (1, 2)


def test_ors_client_gets_the_environment_that_it_asks_for(stack, library):
    token = stack.new_token()
    seen = run_with_ors_client("ors_chooser.py", library, stack.url, token)
    episodes = list(stack.client(token).episodes())[::-1]
    assert [episode.problem for episode in episodes[:4]] == [*["research/example-cache"] * 3, SUM]
    assert {episode.state for episode in episodes} == {"closed"}
    assert seen["prompt"] == [stack.admin.episode(episodes[0].id).prompt]
    assert "there is no tool" in seen["call"]
    assert (list(seen["tools"][0]), list(seen["spec"][0])) == (TOOLS, [*TOOLS, "evaluate"])
    assert list(undescribed_fields(seen["spec"])) == []
    assert f"plays {SUM}, which is not a task of frontiercsresearch" in seen["other's spec"]
    if library == "openreward":
        assert "there is no toolset 'codex'" in seen["toolset"]
        assert seen["version"] == [{"version": __version__, "build_sha": None}]


def test_ors_session_with_only_an_index_waits_to_learn_its_environment(stack, http):
    def send(session, method, path, **body):
        return http.request(method, path, headers={"X-Session-ID": session}, json=body or None).status_code

    def problems():
        return [episode["problem"] for episode in http.get("/api/v1/episodes").json()["items"]]

    ids = [task["id"] for task in http.post("/tasks", json={"split": "test"}).json()["tasks"]]
    place = {"split": "test", "index": ids.index(SUM)}
    for _ in range(2):
        assert [send("a", "POST", "/create", **place), send("a", "POST", "/ping")] == [200, 200]
    others = (place | {"index": place["index"] - 1}, {"task_spec": {"id": SUM, "model": "m"}})
    assert [send("a", "POST", "/create", **body) for body in others] == [409, 409]
    assert problems() == []
    assert send("a", "GET", "/prompt") == 200 and problems() == [SUM]  # the default, as no request has named one
    assert [send("a", "POST", "/create", **body) for body in (place, *others)] == [200, 409, 409]
    assert [send("a", "GET", f"/frontiercsresearch/{path}") for path in ("prompt", "task_tools")] == [409, 409]
    assert send("a", "POST", "/frontiercsresearch/call", name="list_files") == 409

    assert send("b", "POST", "/create", **place) == send("b", "POST", "/delete") == send("a", "POST", "/delete") == 200
    assert send("b", "GET", "/frontiercsresearch/prompt") == 404 and problems() == [SUM]


def test_ors_sessions_that_wait_are_limited_and_expire(stack):
    token = stack.admin.create_token(api.NewToken("hoarder"))
    create = {"url": "/create", "headers": {"X-Session-ID": "a"}, "json": {"split": "test", "index": 0}}
    stack.sql(
        """INSERT INTO deferred_sessions (owner, session_hash, split, index)
           SELECT $1, int4send(n), 'test', 0 FROM generate_series(1, $2) n""",
        *(token.id, deferred.MAX_SESSIONS),
    )
    assert stack.http(token.token).post(**create).status_code == 429
    stack.sql("UPDATE deferred_sessions SET created_at = now() - interval '25 hours' WHERE owner = $1", token.id)
    assert stack.http(token.token).post(**create).status_code == 200


def test_ors_sessions_validate_requests_and_belong_to_one_token(stack, http):
    session, listed = {"X-Session-ID": "mine"}, {"split": "test", "index": 0}
    assert http.post("/ping").status_code == 400
    assert http.post("/ping", headers=session).status_code == 404
    bodies = [listed | {"split": "other"}, listed | {"index": 9999}, listed | {"env_name": "Other"}, {"task_spec": {}}]
    bodies += [listed | {"toolset_name": "codex"}, {"task_spec": {"id": SUM, "evaluations": -1}}]
    statuses = [http.post("/create", headers=session, json=body).status_code for body in bodies]
    assert statuses == [400, 400, 404, 422, 400, 422]
    assert stack.http().get("/version").json() == {"version": __version__, "build_sha": None}
    for _ in range(2):
        http.post("/create", headers=session, json={"task_spec": {"id": SUM, "network": False}}).raise_for_status()
    assert "no network" in http.get("/prompt", headers=session).json()[0]["text"]
    assert stack.http(stack.new_token()).get("/prompt", headers=session).status_code == 404
    for odd in ({"name": ""}, {"name": "bash", "input": [1]}, {"name": "bash", "input": None}):
        assert '"reason":"input_validation"' in http.post("/call", headers=session, json=odd).text
    half_a_pair = json.dumps({"name": "bash", "input": {"command": "echo '\ud83d'"}})
    assert '"ok":true' in http.post("/call", headers=session, content=half_a_pair).text
    unknown = {"name": "list_files", "input": {}, "task_id": "made-up"}
    assert http.post("/call", headers=session, json=unknown).text.startswith("event: error\n")
    assert [http.post(path, headers=session).json() for path in ("/delete", "/delete_session")] == [{"sid": "mine"}] * 2
    assert [episode["state"] for episode in http.get("/api/v1/episodes").json()["items"]] == ["closed"]


def mcp_client(url, token, *arguments):
    env = clean_env(FJUDGE_URL=url, FJUDGE_TOKEN=token)
    return mcp.Client(mcp.StdioServerParameters(command=FJUDGE[0], args=[*FJUDGE[1:], "mcp", *arguments], env=env))


async def test_mcp_client_plays_an_episode_over_a_broken_connection(stack, cutter):
    async with mcp_client(cutter.url, stack.new_token(), stack.load(FOLDER)) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["read_problem", *TOOLS]
        assert "Limits and scoring" in (await client.call_tool("read_problem")).content[0].text
        await client.call_tool("write_file", {"path": "solution", "content": SOLUTION.read_text()})
        assert (await client.call_tool("bash", {"command": SLOW_AND_COUNTED})).content[0].text == "ran\n\n(exit 0)"
        assert (await client.call_tool("bash")).is_error
        assert (await client.call_tool("submit", {"path": "solution"})).meta["reward"] == REWARD
    assert (cutter.cuts, cutter.seen) == (1, 2)


async def test_mcp_client_gets_evaluations_and_closes_its_episode_by_leaving(stack):
    async with mcp_client(stack.url, stack.new_token(), SUM, "--evaluations", "2") as client:
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        episode = (await client.call_tool("read_problem")).meta["episode"]
    assert list(tools) == ["read_problem", *TOOLS, "evaluate"] and stack.admin.episode(episode).evaluations == 2
    assert list(undescribed_fields(tools)) == []
    eventually(lambda: stack.admin.episode(episode).state == "closed")


@pytest.mark.long
async def test_evaluation_that_the_mcp_client_gave_up_on_is_spent_once(stack):
    async with mcp_client(stack.url, stack.new_token(), SUM, "--evaluations", "4") as client:
        episode = (await client.call_tool("read_problem")).meta["episode"]
        await client.call_tool("write_file", {"path": "a", "content": ADDER})
        await give_up_on_an_evaluation(stack, client, episode)
        repeated = await client.call_tool("evaluate", {"path": "a"})
        await client.call_tool("list_files")
        await give_up_on_an_evaluation(stack, client, episode)
        await client.call_tool("write_file", {"path": "a", "content": "int main() {}"})
        changed = await client.call_tool("evaluate", {"path": "a"})
    assert repeated.content[0].text.startswith(f"{EARLIER_CALL}accepted") and repeated.meta["evaluations_left"] == 3
    assert (changed.meta["score"], changed.meta["evaluations_left"]) == (0, 1)


@pytest.fixture
def operators_home(stack, tmp_path):
    """Return a home folder from which commands find the stack and its operator's token."""
    (tmp_path / ".local/share").mkdir(parents=True)
    (tmp_path / ".local/share/fjudge").symlink_to(stack.data)
    return str(tmp_path)


async def test_documented_mcp_configuration_uses_the_agents_token(stack, operators_home, monkeypatch):
    monkeypatch.setenv("HOME", operators_home)
    written = re.findall(r"```json\n(.*?)```", (ROOT / "docs/using/mcp.md").read_text(), re.DOTALL)[-1]
    written = written.replace("http://127.0.0.1:8470", stack.url).replace("AGENTS_TOKEN", stack.new_token("coder"))
    entry = json.loads(written)["mcpServers"]["judge"]
    async with mcp.Client(mcp.StdioServerParameters(**entry)) as client:
        episode = (await client.call_tool("read_problem")).meta["episode"]
    assert stack.admin.episode(episode).owner == "coder"


def test_mcp_server_with_no_token_does_not_fall_back_to_the_operators_token(operators_home):
    env = {"HOME": operators_home}
    done = subprocess.run([*FJUDGE, "mcp", SUM], env=env, input="", capture_output=True, text=True)
    assert done.returncode == 1
    assert "FJUDGE_TOKEN is not set" in done.stderr
