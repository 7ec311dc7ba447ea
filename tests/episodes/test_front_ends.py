"""The official ORS and MCP clients each play an episode, over a connection that breaks in the middle of a call."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import mcp
import pytest

from tests.support.episodes import SLOW_AND_COUNTED, CuttingProxy
from tests.support.problems import EXAMPLES, ROOT, SUM
from tests.support.stack import FJUDGE, clean_env, eventually

TOOLS = ["bash", "read_file", "write_file", "list_files", "todo_write", "submit"]
# Environment variables can override the problem folder, the solution and its expected reward.
FOLDER = Path(os.environ.get("EPISODE_PROBLEM", EXAMPLES / "problems/example-tour"))
SOLUTION = Path(os.environ.get("EPISODE_SOLUTION", EXAMPLES / "solutions/example-tour/two_opt.cpp"))
REWARD = pytest.approx(float(os.environ.get("EPISODE_REWARD", 0.9448)), abs=1e-4)


@pytest.fixture
def cutter(stack):
    with CuttingProxy(stack.port) as proxy:
        yield proxy


@pytest.mark.parametrize("library", ["ors-sdk", "openreward"])
def test_ors_client_plays_an_episode_over_a_broken_connection(stack, cutter, library):
    if not (python := sys.executable if library == "ors-sdk" else os.environ.get("OPENREWARD_PYTHON")):
        pytest.skip("set OPENREWARD_PYTHON to a Python that has openreward")
    arguments = (library, cutter.url, stack.new_token(), stack.load(FOLDER), SOLUTION, SLOW_AND_COUNTED)
    done = subprocess.run(
        [python, Path(__file__).with_name("ors_player.py"), *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"no_proxy": "127.0.0.1"},
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout.splitlines()[-1])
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


def test_ors_sessions_validate_requests_and_belong_to_one_token(stack, http):
    session, listed = {"X-Session-ID": "mine"}, {"split": "test", "index": 0}
    assert http.post("/ping").status_code == 400
    assert http.post("/ping", headers=session).status_code == 404
    bodies = [listed | {"split": "other"}, listed | {"index": 9999}, listed | {"env_name": "Other"}, {"task_spec": {}}]
    assert [http.post("/create", headers=session, json=body).status_code for body in bodies] == [400, 400, 404, 422]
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


def mcp_client(url, token, problem):
    env = clean_env(FJUDGE_URL=url, FJUDGE_TOKEN=token)
    return mcp.Client(mcp.StdioServerParameters(command=FJUDGE[0], args=[*FJUDGE[1:], "mcp", problem], env=env))


async def test_mcp_client_plays_an_episode_over_a_broken_connection(stack, cutter):
    async with mcp_client(cutter.url, stack.new_token(), stack.load(FOLDER)) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["read_problem", *TOOLS]
        assert "Limits and scoring" in (await client.call_tool("read_problem")).content[0].text
        await client.call_tool("write_file", {"path": "solution", "content": SOLUTION.read_text()})
        assert (await client.call_tool("bash", {"command": SLOW_AND_COUNTED})).content[0].text == "ran\n\n(exit 0)"
        assert (await client.call_tool("bash")).is_error
        assert (await client.call_tool("submit", {"path": "solution"})).meta["reward"] == REWARD
    assert (cutter.cuts, cutter.seen) == (1, 2)


async def test_mcp_client_that_leaves_closes_its_episode(stack):
    async with mcp_client(stack.url, stack.new_token(), SUM) as client:
        episode = (await client.call_tool("read_problem")).meta["episode"]
    eventually(lambda: stack.admin.episode(episode).state == "closed")


@pytest.fixture
def operators_home(stack, tmp_path):
    """Return a home folder from which commands find the stack and its operator's token."""
    (tmp_path / ".local/share").mkdir(parents=True)
    (tmp_path / ".local/share/fjudge").symlink_to(stack.data)
    return str(tmp_path)


async def test_documented_mcp_configuration_uses_the_agents_token(stack, operators_home, monkeypatch):
    monkeypatch.setenv("HOME", operators_home)
    written = re.search(r"```json\n(.*?)```", (ROOT / "docs/using/episodes.md").read_text(), re.DOTALL)[1]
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
