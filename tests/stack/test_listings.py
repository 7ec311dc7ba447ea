"""Paged listings are composed at run time, so only running them shows that their SQL is valid."""

import uuid

import pytest

from fjudge import api
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.http import app

PAGED = [route.path for route in app.API if issubclass(route.query_type or object, PageQuery) and "{" not in route.path]


@pytest.mark.parametrize("path", PAGED)
def test_listing_takes_the_largest_cursor(stack, path):
    answer = stack.http(stack.token).get(path, params={"cursor": "9" * 18, "limit": 1})
    assert answer.status_code == 200, answer.text
    assert len(answer.json()["items"]) <= 1


def test_teams_are_paged_by_name(stack):
    prefix = f"~{uuid.uuid4().hex}"  # after every other test's teams
    for name in ("b", "a"):
        stack.admin.set_team(prefix + name, api.TeamPlan())
    operator = stack.http(stack.token)
    first = operator.get("/api/v1/teams", params={"cursor": prefix, "limit": 1}).json()
    second = operator.get("/api/v1/teams", params={"cursor": first["next"], "limit": 1}).json()
    assert [team["name"] for team in first["items"] + second["items"]] == [f"{prefix}a", f"{prefix}b"]
    assert second["next"] is None
