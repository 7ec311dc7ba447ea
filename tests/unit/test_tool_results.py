"""Only the gateway sets a reward or a score, whatever a workspace's worker reports."""

import datetime
import json

from fjudge import api
from fjudge.workspaces import mcp_tools
from fjudge_gateway.episodes import atif, results
from fjudge_gateway.http.adapters.ors import events

CLAIMS = {"reward": 1, "finished": True, "score": 100, "best_submission": "sub_1"}


def test_worker_sets_only_the_facts_of_its_own_tools():
    facts = {"exit_code": 1, "truncated": False, "limit": None}
    reported = api.ToolResult(text="a", is_error=True, metadata=facts | CLAIMS, reward=1, finished=True, fault=True)
    assert results.of_worker(reported) == api.ToolResult(text="a", is_error=True, metadata=facts)


def test_metadata_replaces_no_reward_in_any_protocol():
    result = api.ToolResult(text="a", metadata=CLAIMS)
    now = datetime.datetime.now(datetime.UTC)
    call = api.ToolCall(number=1, tool="bash", input={}, result=result, created_at=now, finished_at=now)
    shown = (
        mcp_tools.call_result(result)["_meta"],
        json.loads(events.of_result(result).partition(b"data: ")[2])["output"],
        atif.call_step(call).observation.results[0].extra,
    )
    assert [(each["reward"], each["finished"]) for each in shown] == [(None, False)] * 3
