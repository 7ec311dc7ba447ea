"""The site's place among the gateway's routes, and the bounds on the work that its visitors cause."""

import asyncio
import re

import pytest
from aiohttp.test_utils import make_mocked_request

from fjudge import api
from fjudge.errors import HostError
from fjudge_gateway.challenge import standings
from fjudge_gateway.http import app, console
from fjudge_gateway.http.site import serving
from fjudge_gateway.problems import rendered, statements
from fjudge_gateway.settings import GatewaySettings
from tests.support.challenge import in_hours


async def test_site_and_the_other_routes_take_none_of_each_others_requests():
    router = app.make_app(None).router
    for route in (*app.API, *app.ADAPTERS, *console.routes, *serving.ROUTES):
        path = re.sub(r"\{env:[^}]*\}", "FrontierCSResearch", route.path)
        for value in ("tools", "problems"):  # a route of the Open Reward Standard, and one of the site
            request = make_mocked_request(route.method, re.sub(r"\{[^}]*\}", value, path))
            _, matched = (await router.resolve(request)).handler.args
            assert matched is route
            assert serving.answers_with_a_page(request) == (route in serving.ROUTES)


async def test_statement_is_rendered_once_for_each_version_within_a_bound(monkeypatch):
    def problem(version):
        return api.Problem(
            id="a/b", kind="a", version=version, statement=version, limits={}, feedback="", status="ready"
        )

    calls = []
    monkeypatch.setattr(statements, "render", lambda text: calls.append(text) or text * (12 << 20))
    cache = rendered.RenderedStatements()
    await asyncio.gather(*(cache.html(problem("1")) for _ in range(10)))
    for version in "21312":  # two fit, so 3 displaces 2
        assert (await cache.html(problem(version)))[0] == version
    assert calls == list("1232")


async def test_requests_for_standings_share_only_a_ranking_that_started_after_them(monkeypatch):
    calls = []

    async def rank_teams(*_):
        calls.append(None)
        await asyncio.sleep(0)
        return len(calls)

    monkeypatch.setattr(standings, "rank_teams", rank_teams)
    shared = standings.SharedStandings(None)
    round_ = api.Round(name="r", status="open", problems=["p"], opens_at=in_hours(0))
    assert await asyncio.gather(*(shared.of(round_, "main") for _ in range(50))) == [1] + [2] * 49
    assert await shared.of(round_, "main") == 3


def test_public_kinds_setting(monkeypatch):
    def public_kinds(value):
        monkeypatch.setenv("FJUDGE_PUBLIC_KINDS", value)
        return GatewaySettings.from_environment().public_kinds

    for name in ("DATABASE", "STORE", "BROKER"):
        monkeypatch.setenv(f"FJUDGE_{name}_URL", "unused")
    assert public_kinds("") == {"optimization"}
    assert public_kinds("all") == {"optimization", "algorithmic", "research", "paper"}
    with pytest.raises(HostError, match="not 'papers'"):
        public_kinds("research, papers")
