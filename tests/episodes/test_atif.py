"""Transcripts export as ATIF. tests/integrations/real_tools.py gives the same files to Harbor's validator."""

import json

from tests.support.schemas import undescribed_fields
from tests.support.transcripts import ODD_TEXT, save_before_and_after_a_fault


def test_every_call_is_a_step_whatever_its_outcome(stack, http, tmp_path):
    files = save_before_and_after_a_fault(stack, stack.new_token(), tmp_path)
    new, unfinished, faulted = (json.loads(file.read_text()) for file in files)
    episode = stack.admin.episode(new["session_id"])
    assert [(step["source"], step["message"]) for step in new["steps"]] == [("user", episode.prompt)]
    assert (new["agent"]["name"], new["agent"]["model_name"]) == ("unknown", "m")
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in new["agent"]["tool_definitions"]}
    assert schemas == {tool.name: tool.input_schema for tool in episode.tools}
    assert list(undescribed_fields(schemas)) == []

    assert unfinished["steps"][:4] == faulted["steps"][:4] and "observation" not in unfinished["steps"][4]
    assert [step["step_id"] for step in faulted["steps"]] == [1, 2, 3, 4, 5]
    calls = [step["tool_calls"][0] for step in faulted["steps"][1:]]
    results = [step["observation"]["results"][0] for step in faulted["steps"][1:]]
    assert [call["tool_call_id"] for call in calls] == [result["source_call_id"] for result in results]
    assert (calls[2]["function_name"], calls[2]["arguments"]["content"]) == ("write_file", ODD_TEXT)
    outcomes = [(result["extra"]["refusal"], result["extra"]["fault"]) for result in results]
    assert outcomes == [("not_found", False), ("input_validation", False), (None, False), (None, True)]
    facts = {"state": "error", "reward": None, "network_access": "none", "evaluations": 2}
    assert facts.items() <= faulted["extra"].items()
    assert "\u202e" not in files[2].read_text()  # the command escapes what a terminal would obey
    assert http.get(f"/api/v1/episodes/{episode.id}/atif").status_code == 404
