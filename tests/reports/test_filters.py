"""Typed text finds submissions by their names and ids."""

import uuid

import pytest

from fjudge import api
from tests.support.problems import SUM


def test_text_stands_for_the_closest_values(stack):
    tag, operator = uuid.uuid4().hex[:8], stack.http(stack.token)
    models = [f"{tag}-Élan", f"{tag}-élan", f"{tag}-élan-mini", f"{tag}-100%"]
    ids = []
    for model in models:  # each from another token of the same name
        unwritten = api.NewSubmission(SUM, "refused", model=model, generated=False)
        ids.append(stack.agent(f"Twin {tag}").submit_many([unwritten], name=f"night-{model}").items[0].id)

    def found(**query):
        listed = operator.get("/api/v1/submissions", params=query).raise_for_status().json()["items"]
        return sorted(ids.index(submission["id"]) for submission in listed)

    def offered(name, **query):
        return operator.get(f"/api/v1/filter-values/{name}", params=query).raise_for_status().json()["items"]

    by_text = {models[1]: [1], models[1].upper(): [0, 1], f"{tag}-ÉL": [0, 1, 2], f"{tag}%": [], f"{tag}_": []}
    for typed, expected in by_text.items():
        assert found(model=typed, problem="SUM", match="closest") == expected, typed
        assert found(batch=f"night-{typed}", match="closest") == expected, typed
    assert found(model=models[1].upper()) == found(token=f"twin {tag}") == []
    assert found(token=f"Twin {tag}") == found(token=f"twin {tag}", match="closest") == [0, 1, 2, 3]
    assert found(token=offered("token", text=tag)[0]["value"]) == [3]
    assert found(id=ids[2]) == found(id=ids[2][4:16].upper()) == found(id=stack.admin.get(ids[2]).group[:16]) == [2]
    assert [each["value"] for each in offered("model", text=models[1])] == [models[1], models[0], models[2]]
    assert len(offered("model", text=tag, limit=2)) == 2
    assert "expected one of" in operator.get("/api/v1/filter-values/colour").json()["detail"]


@pytest.mark.parametrize("query", ["token=admin", "queue=judge", "match=closest"])
def test_only_an_operator_may_search_across_tokens(http, query):
    assert http.get(f"/api/v1/submissions?{query}").status_code == 403


def test_agent_finds_only_its_own_submissions_by_id(stack, http):
    others = stack.agent().submit_many([api.NewSubmission(SUM, "refused", generated=False)])
    for start in (others.items[0].id, others.group, "sub_"):
        assert http.get("/api/v1/submissions", params={"id": start}).json()["items"] == []
