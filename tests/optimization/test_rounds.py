"""Rounds hide unopened problems and private files, and refuse invalid entries."""

import concurrent.futures
import re

import pytest

from fjudge import api
from fjudge.client import ApiError
from fjudge_gateway.http import app
from tests.support.challenge import CHECKER, PRIVATE_LIMITS, in_hours, solver, write_problem, zipped
from tests.support.problems import SUM

LEAKY = solver("print(limit); sys.exit(str(limit))", private_only=True)


def everything_seen(http, names):
    """Request every GET route with `names` as its path parameters. Return the successful responses as one text."""
    paths = [route.path for route in (*app.API, *app.ADAPTERS) if route.method == "GET"]
    addresses = {
        re.sub(r"\{[^}]*\}", last, re.sub(r"\{[^}]*\}", first, path, count=1))
        for path in paths
        for first in names[0]
        for last in names[1]
    }
    answers = (http.get(address) for address in addresses)
    return "\n".join(answer.text for answer in answers if answer.is_success)


def test_problem_is_hidden_on_every_route_until_its_round_opens(new_round, stack, agent, http, tmp_path):
    contest = new_round(config={"name": "Embargoed"}, opens_at=in_hours(1), daily_quota=None)
    (problem,), (slug,) = contest.problems, contest.slugs
    in_no_round = stack.load(write_problem(tmp_path / f"{slug}-spare"))
    names = ([problem, slug, contest.name, in_no_round], ["tiny", "instances/tiny.json"])
    assert not re.search(f'{slug}|Embargoed|"limit"', everything_seen(http, names))
    for guess in (problem, problem + "x", slug, in_no_round):
        with pytest.raises(ApiError) as refusal:
            agent.submit(guess, solver())
        assert refusal.value.detail == f"problem: there is no problem {guess!r}"
    with pytest.raises(ApiError, match="opens at"):
        agent.enter(contest.entry(solver()))

    contest.change(opens_at=in_hours(0))
    assert all(text in everything_seen(http, names) for text in ("Embargoed", '"limit"'))
    contest.change(opens_at=in_hours(-1), closes_at=in_hours(0))
    with pytest.raises(ApiError, match="has closed"):
        agent.enter(contest.entry(solver()))


def test_private_instances_and_a_private_checker_are_never_served(new_round, stack):
    # Other tests publish the usual checker, and the toolkit's list of problems quotes theirs.
    contest, token = new_round(files={"checker/feasibility_check.py": f"{CHECKER}# unpublished"}), stack.new_token()
    with stack.http(token) as http:
        made = http.post("/frontieror/api/v1/main/submissions", files={"file": contest.entry(LEAKY).archive}).json()
        entry = stack.admin.entry(made["id"], wait_s=100)
        files = ["private/main/limit7310.json", "../private/main/limit7310", "..%2Fprivate%2Fmain%2Flimit7310"]
        files += ["private_1", "1", "references.json", "checker/feasibility_check.py"]
        seen = everything_seen(http, ([*contest.problems, *contest.slugs, entry.id, entry.submissions[0].id], files))
        assert http.post(f"/api/v1/entries/{entry.id}/instances/1").status_code == 404
    secrets = rf"(?<![\w.:])({'|'.join(map(str, PRIVATE_LIMITS))})(?!\w)|limit73|# unpublished"
    assert re.search(secrets, str(entry)) and "runtime_error" in seen
    assert not re.search(secrets, seen)


def test_team_shares_its_daily_quota_and_a_refusal_spends_none(new_round, stack):
    contest = new_round(daily_quota=2, files={"instances/tiny.json": None})
    team = stack.admin.set_team(contest.name, api.TeamPlan()).name
    with stack.agent(team=team) as first, stack.agent(team=team) as second:
        refused = {
            "top level is missing": api.NewEntry(archive=zipped({"solve.py": ""})),
            "not a plain relative path": api.NewEntry(archive=zipped({"../x": ""})),
            "not a zip": api.NewEntry(archive=b"solver"),
            "not an address": contest.entry("", packages=["a @ https://localhost/a"]),
            "not a requirement": contest.entry("", packages=["--index-url x"]),
            "main track": api.NewEntry(),
        }
        for cause, wanted in refused.items():
            with pytest.raises(ApiError, match=cause):
                first.enter(wanted)
        with pytest.raises(ApiError, match="daily quota"):
            first.submit(contest.problems[0], solver())
        with pytest.raises(ApiError, match="daily quota") as refusal:
            first.submit_many([api.NewSubmission(SUM, "?"), api.NewSubmission(contest.problems[0], solver())])
        assert refusal.value.index == 1
        wanted = contest.entry("")
        assert first.enter(wanted, idempotency_key="k").id == second.enter(wanted, idempotency_key="k").id
        with concurrent.futures.ThreadPoolExecutor() as threads:
            tries = [threads.submit(client.enter, wanted) for client in (first, second) * 3]
        assert sorted(getattr(each.exception(), "status", 202) for each in tries) == [202, *[429] * 5]
        assert len(list(second.entries())) == 2
        stack.sql("UPDATE entries SET created_at = created_at - interval '24 hours' WHERE round = $1", contest.name)
        assert first.entry(first.enter(wanted).id, wait_s=100).score == 0
