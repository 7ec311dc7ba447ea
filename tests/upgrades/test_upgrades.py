"""Data folders and backups from earlier releases open in this one. `make.py` records a release's data."""

import json
import os
import shutil
import tarfile

import pytest

from fjudge.client import ApiError, Client
from tests.support.problems import ADDER, SUM
from tests.support.stack import Stack
from tests.upgrades.make import RELEASES, content_of


def without_new_fields(now, then):
    """Return `now` without the fields that are missing from `then`, because a release may add fields."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_new_fields(value, then[name]) for name, value in now.items() if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


def without_tool_schemas(then):
    """Keep only the names of an episode's tools. The rest is not stored, and a snapshot test covers it."""
    if isinstance(then, dict) and "tools" in then:
        return then | {"tools": [{"name": tool["name"]} for tool in then["tools"]]}
    if isinstance(then, dict) and "items" in then:
        return then | {"items": list(map(without_tool_schemas, then["items"]))}
    return then


@pytest.mark.parametrize("form", ["data folder", pytest.param("backup", marks=pytest.mark.long)])
@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name.partition(".")[0])
def test_data_stored_by_an_earlier_release_is_intact_and_usable(release, form, tmp_path, index):
    with tarfile.open(release) as tar:
        tar.extractall(tmp_path, filter="tar")
    notes = json.loads((tmp_path / "notes.json").read_text())
    env = dict.fromkeys(("UV_DEFAULT_INDEX", "FJUDGE_NETWORK_ALLOW"), index.url)
    env["FJUDGE_GC_EVERY_S"] = "3600"  # the recorded idempotency keys may have expired
    stack = Stack(tmp_path / ("restored" if form == "backup" else "data"), env=env)
    if form == "backup":
        done = stack.cli("restore", tmp_path / "backup.tar", "--data", stack.data, token="none")
        assert done.returncode == 0, done.stderr
        done = stack.cli("backup", tmp_path / "before-migrating.tar", "--data", stack.data, token="none")
        assert done.returncode == 0, done.stderr
    elif os.geteuid() == 0:  # restore the owner that the release gave these files
        for path in (stack.data / "postgres", *(stack.data / "postgres").rglob("*")):
            shutil.chown(path, "nobody")

    with stack:
        with stack.http(stack.token) as http:
            for address, then in notes["answers"].items():
                stored = without_tool_schemas(then)
                assert without_new_fields(content_of(http.get(address)), stored) == stored, address
        check_tokens(stack, notes["tokens"])
        with stack.http(notes["tokens"]["agent"]) as http:
            for each in notes["keyed"]:
                made = without_tool_schemas(each["made"])
                assert without_new_fields(content_of(http.post(**each["request"])), made) == made
        with Client(stack.url, notes["tokens"]["agent"]) as agent:
            later = agent.submit(SUM, ADDER)
            results = agent.wait_many([notes["open"], later.id], timeout_s=200)
            assert [each.score for each in results] == [100, 100]
            assert later.number > results[0].number


def check_tokens(stack, secrets):
    with Client(stack.url, secrets["operator"]) as operator:
        assert len(list(operator.webhooks())) == 1
        assert [(row.passes, row.running) for row in operator.run_board().items] == [(1, 1)]
    with Client(stack.url, secrets["agent"]) as agent:
        assert (len(list(agent.runs())), len(list(agent.episodes()))) == (3, 2)
    with Client(stack.url, secrets["run"]) as player:
        assert player.add_version("another", "store").number == 2
    with Client(stack.url, secrets["revoked"]) as revoked, pytest.raises(ApiError, match="revoked"):
        revoked.problem(SUM)
