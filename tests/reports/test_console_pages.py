"""The console's pages show really judged work, with hostile text in every name, on a laptop and on a phone."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from fjudge import api
from tests.support import challenge, papers
from tests.support.browser import assert_fits, assert_shows, follow_links, go_to, in_thread
from tests.support.episodes import Player
from tests.support.hostile import HOSTILE, hostile_name
from tests.support.problems import ADDER, BROKEN, SUM

STATEMENT = f"""# Title
{HOSTILE} [link](javascript:alert(3)) ![image](http://127.0.0.1:9/x.png)

Find $\\frac{{a}}{{b}}$ and \\(x^2\\), not $\\text{{{HOSTILE}}}$ or $\\href{{javascript:alert(4)}}{{y}}$ or $\\frac{{$.
"""


def assert_shows_whole(console, *texts):
    assert_shows(console, *texts)
    assert_fits(console)


def filter_by(console, **texts):
    console.get_by_role("button", name="Clear").click()
    for label, text in texts.items():
        console.get_by_label(label, exact=True).fill(text)
    console.keyboard.press("Enter")


def test_batch_is_found_by_any_of_its_names_and_followed_to_its_cases(stack, console, new_problem):
    problem = new_problem(files={"statement.txt": STATEMENT})
    token, model, harness, batch = map(hostile_name, ("token", "model", "harness", "batch"))
    noisy = f'#include <cstdio>\nint main() {{ fputs("{HOSTILE}", stderr); puts("3"); }}'
    agent = stack.agent(token)
    made = agent.submit_many([api.NewSubmission(problem, noisy, model=model, harness=harness)], name=f"{batch}-5ba8e2")
    judged = agent.wait(made.items[0].id)
    assert_fits(console)

    follow_links(console, "Submissions")
    console.get_by_label("token", exact=True).fill(token[-8:].upper())
    expect(console.locator("#values-of-token option")).to_have_attribute("value", token)
    for texts in ({"token": token.upper(), "model": model.lower()}, {"batch": batch}, {"id": judged.id[:12]}):
        filter_by(console, **texts)
        expect(console.locator("main[aria-busy=false] tbody tr")).to_have_count(1)
        expect(console.locator("tbody")).to_contain_text(judged.id[:12])
    assert_shows_whole(console, token, model)
    follow_links(console, judged.id[:12])
    assert_shows_whole(console, noisy, "cases-1", "accepted", token, model, harness)
    follow_links(console, problem)
    assert_shows_whole(console, HOSTILE, "Find")
    assert (console.locator("math mfrac").count(), console.locator("math msup").count()) == (1, 1)
    follow_links(console, "Leaderboards")
    filter_by(console, owner=token.upper(), batch=batch)
    assert_shows(console, model, "score@1")
    console.wait_for_selector("img.figure").evaluate("image => image.decode()")


def test_episode_is_followed_to_its_transcript_and_reward(stack, console):
    token, model, harness = map(hostile_name, ("token", "model", "harness"))
    player = Player(stack.agent(token), SUM, model=model, harness=harness, network=False)
    player.bash(f"echo '{HOSTILE}' | tr a-z A-Z; cat > a.cpp <<'END'\n{ADDER}END")
    follow_links(console, "Episodes")
    assert_shows_whole(console, model)
    console.get_by_label("waiting").select_option("true")
    expect(console.locator("main")).not_to_contain_text(model)
    console.go_back()
    follow_links(console, player.id[:12])
    assert_shows(console, HOSTILE.upper(), "1. bash")
    console.get_by_text("Prompt", exact=True).click()
    player("submit", path="a.cpp")
    assert_shows_whole(console, "2. submit", "Reward1", token, harness)
    expect(console.locator("details", has_text="Prompt")).to_have_attribute("open", "")


@pytest.mark.long
def test_open_network_and_evaluations_are_shown_from_the_episode_to_the_leaderboard(stack, console, agent, new_problem):
    problem = new_problem()
    for network in ("allowlist", "open"):
        player = Player(agent, problem, model="m", network=False, evaluations=2)
        player("write_file", path="a.cpp", content=ADDER)
        evaluated = player("evaluate", path="a.cpp").metadata["submission"]
        agent.close_episode(player.id)
        in_thread(stack.sql, "UPDATE episodes SET network = $2 WHERE id = $1", player.id, network)
    follow_links(console, "Episodes")
    assert_shows_whole(console, "open network", "allowlist", "evaluations: 2")
    follow_links(console, player.id[:12])
    assert_shows_whole(console, "open network", "1 of 2 spent", "Reward1")
    follow_links(console, evaluated[:12])
    assert_shows_whole(console, "open network", "by evaluate")
    go_to(console, f"leaderboards?problem={problem}")
    assert_shows_whole(console, "episodes with evaluations", "could have fetched the tests", "allowlist")
    console.get_by_label("network").select_option("allowlist")
    expect(console.locator("main")).not_to_contain_text("could have fetched the tests")


def test_failure_is_traced_to_its_broken_problem(console, agent):
    failed = agent.wait(agent.submit(BROKEN, ADDER).id)
    follow_links(console, "Submissions")
    console.get_by_label("state").select_option("error")
    expect(console.locator("tbody")).not_to_contain_text("accepted")
    follow_links(console, failed.id[:12])
    assert_shows_whole(console, "The problem is at fault", "the_secret_strategy")
    follow_links(console, "Problems")
    expect(console.locator("tbody tr").first).to_contain_text("broken")
    assert_shows_whole(console, "interactor does not compile")
    follow_links(console, BROKEN)
    assert_shows(console, "the_secret_strategy")


@pytest.mark.long
def test_run_shows_each_versions_checks_and_what_it_would_have_scored(stack, console, agent, tmp_path):
    task = stack.load(papers.write_task(tmp_path / f"p{uuid.uuid4().hex[:8]}", hidden=2))
    model, harness, reason = map(hostile_name, ("model", "harness", "reason"))
    follow_links(console, "Runs")
    expect(console.locator("h1")).to_have_text("Runs")
    run, abandoned = (agent.start_run(task, model=model, harness=harness) for _ in range(2))
    agent.end_run(abandoned.id, reason)
    agent.add_version(papers.patch(90), run_id=run.id)
    agent.add_version(papers.patch(50, secret1=98), "final", run_id=run.id)
    expect(console.locator("tr", has_text=abandoned.id[:12])).to_contain_text("fail · 0no final version")
    expect(console.locator("tr", has_text=run.id[:12])).to_contain_text("fail · 56.5")
    assert_shows_whole(console, model, harness)
    follow_links(console, abandoned.id[:12])
    assert_shows_whole(console, "counts as a fail, with a score of 0", reason)

    follow_links(console, "Runs", run.id[:12])
    official = console.locator(".card", has_text="Checks on the hidden workloads").locator("table").first
    expect(official.locator("th")).to_have_text(["Workload", re.compile("latency <= 0.96"), re.compile("quality")])
    expect(official.locator("tbody tr")).to_have_text(
        [re.compile("secret0pass50, needs 96pass"), re.compile("secret1fail98, needs 96pass")]
    )
    if_final = console.locator("td[data-label='If named final']")
    expect(if_final).to_have_text(["not judged", re.compile("fail · 56.5secret1: latency")])
    console.get_by_role("button", name="Score the other versions").click()
    expect(if_final.first).to_have_text("pass · 52.5")
    console.get_by_text("Version 1", exact=True).click()
    assert_shows_whole(console, "would have passed by naming version 1 final", "openpass90, needs 96")
    follow_links(console, task)
    assert_shows_whole(console, "repo/run.sh", "Packages", "allowed paths")


@pytest.mark.long
def test_entry_is_followed_to_its_problems_materials_and_the_standings(stack, console, tmp_path):
    schemas = {"instance_schema": f'{{"limit": {HOSTILE}}}', "solution_schema": '{"x": the largest number}'}
    name, team = f"r{uuid.uuid4().hex[:8]}", hostile_name("team")
    problem = stack.load(challenge.write_problem(tmp_path / name, {"name": HOSTILE, **schemas}))
    contest = challenge.Round(stack, name, [problem])
    try:
        agent = stack.agent(hostile_name("token"), team=stack.admin.set_team(team, api.TeamPlan()).name)
        entry = agent.entry(agent.enter(contest.entry(challenge.solver())).id, wait_s=240)
    finally:
        contest.change(opens_at=challenge.in_hours(-2), closes_at=challenge.in_hours(-1))
    follow_links(console, "Submissions")
    filter_by(console, id=entry.id)
    follow_links(console, entry.submissions[0].id[:12])
    assert_shows_whole(console, "limit7310", "accepted")
    follow_links(console, problem)
    assert_shows_whole(console, *schemas.values(), "JSON Schema", "Packages", "maximize")
    with console.expect_download() as download:
        console.locator("tr", has_text="tiny.json").get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == '{"limit": 10}'
    follow_links(console, "Operator log")
    assert_shows_whole(console, team, name)
    follow_links(console, "Leaderboards")
    assert_shows(console, team)


@pytest.mark.long
def test_console_switches_between_the_leaderboards_of_unlike_gpus(stack, console, agent, new_problem):
    problem = new_problem()
    for model, gpu in (("first", "NVIDIA H100"), ("second", "NVIDIA L4")):
        judged = agent.wait(agent.submit(problem, ADDER, model=model).id)
        in_thread(stack.record_gpu, judged.id, gpu)
    go_to(console, f"leaderboards?problem={problem}")
    assert_shows(console, "GPU: NVIDIA H100", "1 result on NVIDIA L4", "judged on other GPUs: second")
    follow_links(console, "NVIDIA L4")
    assert_shows(console, "GPU: NVIDIA L4", "judged on other GPUs: first")
