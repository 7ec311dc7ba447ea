"""These tests follow judged work to the site's pages in headless Chromium, with hostile text in every name."""

import uuid
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fjudge import api
from tests.support import challenge, papers
from tests.support.browser import assert_fits, assert_shows, follow_links, in_thread, sign_in
from tests.support.episodes import Player
from tests.support.hostile import HOSTILE, hostile_name
from tests.support.problems import ADDER, SUM
from tests.support.stack import eventually

STATEMENT = f"""{HOSTILE} [link](javascript:alert(3)) ![image](/x.png) {"W" * 200}

Find $\\frac{{a}}{{b}}$, not $\\text{{{HOSTILE}}}$ or $\\href{{javascript:alert(4)}}{{y}}$ or $\\color{{red}}{{z}}$.

$${" + ".join(f"x_{{{n}}}" for n in range(60))}$$

```
{"#." * 120}
```
"""


def check(page, *texts):
    assert_shows(page, *texts)
    assert_fits(page)


def sign_in_at(page, url, token):
    page.goto(url)
    sign_in(page, token)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_challenge_entry_from_the_problem_to_the_standings(stack, page, tmp_path):
    title, team, round_name = hostile_name("title"), hostile_name("team"), hostile_name("round")
    config = {"name": title, "checker": "checker/feasibility_check.py"}
    files = {"description.md": STATEMENT, "instance_schema.txt": f'{{"limit": "<int> {HOSTILE}"}}'}
    problem = stack.load(challenge.write_problem(tmp_path / f"{'W' * 60}{uuid.uuid4().hex[:8]}", config, files))
    contest = challenge.Round(stack, round_name, [problem])
    try:
        stack.admin.set_team(team, api.TeamPlan())
        teammate = stack.agent(hostile_name("token"), team=team)
        entry = teammate.enter(contest.entry(challenge.solver(f"print({HOSTILE!r}); assert limit < 7320")))

        page.goto(stack.url)
        check(page, round_name, "Console")
        follow_links(page, "Problems")
        page.get_by_role("searchbox").fill(title)
        page.keyboard.press("Enter")
        expect(page.locator(".problems li")).to_have_count(1)
        check(page, title, round_name)
        page.locator(".problems a").click()
        check(page, title, "Maximise", "10 s", f'"<int> {HOSTILE}"', "fjudge entries submit")
        assert page.locator("math mfrac").count() == 1
        problem_page = page.url

        follow_links(page, "Sign in")
        sign_in(page, "fj_wrong")
        check(page, "The token is not known")
        sign_in(page, stack.new_token(hostile_name("token"), team=team))
        expect(page).to_have_url(problem_page)
        with page.expect_download() as download:
            follow_links(page, "tiny")
        assert download.value.suggested_filename == "tiny.json"
        assert Path(download.value.path()).read_text() == '{"limit": 10}'

        eventually(lambda: teammate.entry(entry.id, wait_s=60).ended, 200)
        follow_links(page, "My results", "Entries")
        check(page, team, round_name, "0.5000")
        follow_links(page, entry.id[:12])
        check(page, team, round_name, "private_2", "runtime error")
        follow_links(page, "Details")
        page.locator(".cases summary").click()
        check(page, "Solution stdout", HOSTILE)
        assert "AssertionError" not in page.content()  # which the solver printed on a private instance
        page.go_back()
        follow_links(page, "See the standings")
        check(page, team, round_name, "0.5000")
        follow_links(page, "Self-hosted")
        check(page, "No entry on this track")

        page.get_by_role("button", name="Sign out").click()
        follow_links(page, "My results")
        check(page, "This needs a sign-in")
    finally:
        contest.change(opens_at=challenge.in_hours(-2), closes_at=challenge.in_hours(-1))


def test_batch_from_its_list_to_a_case_and_its_problem(stack, page, new_problem):
    problem = new_problem("test_count: 1\nfeedback: full\n", {"statement.txt": STATEMENT})
    owner, batch_name, model, harness = map(hostile_name, ("token", "batch", "model", "harness"))
    token = stack.new_token(owner)
    agent = stack.client(token)
    noisy = f'#include <cstdio>\nint main() {{ fputs("{HOSTILE}", stderr); puts("3"); }}'
    sources = [api.NewSubmission(problem, source, model, harness) for source in (noisy, HOSTILE)]
    right, broken = agent.wait_many([each.id for each in agent.submit_many(sources, name=batch_name).items])

    sign_in_at(page, f"{stack.url}/submissions", token)
    follow_links(page, f"Batch {batch_name}")
    check(page, batch_name, model, "accepted", "compile error")
    follow_links(page, broken.id[:12])
    check(page, "compile error", HOSTILE)
    page.go_back()
    follow_links(page, right.id[:12])
    page.locator(".cases summary").click()
    check(page, owner, batch_name, model, harness, "Solution stderr")
    follow_links(page, problem)
    check(page, HOSTILE, f"fjudge submit {problem} solution.cpp")
    follow_links(page, "Text as written")
    assert page.locator("body").text_content() == STATEMENT


def test_run_shows_its_versions_and_only_an_operator_its_hidden_result(stack, page, tmp_path):
    model, harness, file = hostile_name("model"), hostile_name("harness"), "<img src=x onerror=alert(1)>.txt"
    task = stack.load(papers.write_task(tmp_path / f"t{uuid.uuid4().hex[:8]}", files={f"repo/{file}": HOSTILE}))
    token = stack.new_token(hostile_name("token"))
    agent = stack.client(token)
    run = agent.start_run(task, model=model, harness=harness)
    for purpose in ("train", "final"):
        agent.add_version(papers.patch(90, secret0=97), purpose, run_id=run.id)
        stack.admin.run(run.id, wait_s=60)

    sign_in_at(page, f"{stack.url}/runs", token)
    check(page, model, harness, "final named")
    follow_links(page, run.id[:12])
    check(page, model, harness, "On the development workloads", "partial", "52.5", "Only operators see its result")
    assert "secret0" not in page.content()
    follow_links(page, task)
    check(page, file, "table.json, run.sh", "fjudge runs start")
    page.get_by_role("button", name="Sign out").click()
    sign_in_at(page, f"{stack.url}/runs/{run.id}", stack.token)
    check(page, "secret0", "fail")


@pytest.mark.long
def test_episode_with_evaluations_leads_to_its_best_submission(stack, page):
    token = stack.new_token()
    player = Player(stack.client(token), SUM, network=False, evaluations=3)
    for tool, source in (("evaluate", ADDER), ("submit", "int main() {}")):
        player("write_file", path="a.cpp", content=source)
        player(tool, path="a.cpp")
    in_thread(stack.sql, "UPDATE episodes SET network = 'open' WHERE id = $1", player.id)

    sign_in_at(page, f"{stack.url}/episodes", token)
    check(page, "open network")
    follow_links(page, player.id[:12])
    check(page, "open network", "1 of 3", "Evaluations left: 2", "Its best score counts: 100")
    follow_links(page, "See its best submission")
    check(page, "accepted", "evaluate", "open network")
    page.go_back()
    follow_links(page, "See all of its submissions")
    check(page, "accepted", "wrong answer", "open network")


def test_episode_shows_its_calls_and_leads_to_its_submission(stack, page):
    model, token = hostile_name("model"), stack.new_token(hostile_name("token"))
    player = Player(stack.client(token), SUM, model=model, harness=hostile_name("harness"), network=False)
    file = "<img src=x onerror=alert(1)>.cpp"
    player.bash(f"echo '{HOSTILE}' | tr a-z A-Z")
    player(HOSTILE, **{HOSTILE: [HOSTILE]})
    player("write_file", path="long.txt", content="long " * 40_000)
    player("write_file", path=file, content=ADDER)
    assert player("submit", path=file).reward == 1

    sign_in_at(page, f"{stack.url}/episodes", token)
    check(page, model, "done")
    follow_links(page, player.id[:12])
    check(page, model, HOSTILE.upper(), f"2. {HOSTILE}", file, "Only the first 20,000 characters")
    follow_links(page, "See its submission")
    check(page, model, "accepted", "output is not shown")
    follow_links(page, "Problems")
    page.locator(".problems a", has_text="example-cache").click()
    check(page, "fjudge submit research/example-cache solution.py")
