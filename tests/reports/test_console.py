"""These tests drive the console in headless Chromium."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support import papers
from tests.support.browser import assert_shows, follow_links, sign_in
from tests.support.episodes import Player
from tests.support.hostile import HOSTILE
from tests.support.problems import ADDER, SUM

STATEMENT = f"""# Title
{HOSTILE} [link](javascript:alert(3)) ![image](http://127.0.0.1:9/x.png)

Find $\\frac{{a}}{{b}}$ and \\(x^2\\), not $\\text{{{HOSTILE}}}$ or $\\href{{javascript:alert(4)}}{{y}}$ or $\\frac{{$.
"""


def test_only_an_operator_can_sign_in(stack, console):
    agents = stack.new_token()
    assert [stack.http(token).get("/console").status_code for token in (None, agents, stack.token)] == [401, 403, 200]
    assert stack.http().get("/console/..%2fhttp%2fconsole.py").status_code == 404
    console.get_by_role("button", name="Sign out").click()
    sign_in(console, agents)
    expect(console.locator(".notice")).to_have_text("this needs an operator's token")


def test_console_shows_why_a_submission_waits_and_can_cancel_it(console, agent):
    waiting = agent.submit("research/example-rmsnorm", "pass")
    assert_shows(console, "No worker serves eval.gpu")
    follow_links(console, "See the queued submissions", waiting.id[:12])
    assert_shows(console, "queue, which no worker serves")
    console.get_by_role("button", name="Cancel").click()
    expect(console.locator("header .badge")).to_have_text("cancelled")
    follow_links(console, "Operator log")
    assert_shows(console, f"{waiting.id}/cancel")


def test_console_shows_why_a_submission_failed_and_which_problem_is_broken(console, agent):
    failed = agent.wait(agent.submit("algorithmic/unbuildable", ADDER).id)
    follow_links(console, "Submissions")
    console.get_by_label("state").select_option("error")
    expect(console.locator("tbody")).not_to_contain_text("accepted")
    follow_links(console, failed.id[:12])
    assert_shows(console, "The problem is at fault", "the_secret_strategy")
    follow_links(console, "Problems")
    expect(console.locator("tbody tr").first).to_contain_text("broken")
    assert_shows(console, "interactor does not compile")
    follow_links(console, "algorithmic/unbuildable")
    assert_shows(console, "the_secret_strategy")


def test_submitted_html_is_shown_as_text(stack, console, new_problem):
    problem = new_problem(files={"statement.txt": STATEMENT})
    noisy = f'#include <cstdio>\nint main() {{ fputs("{HOSTILE}", stderr); puts("3"); }}'
    with stack.agent(HOSTILE) as agent:
        submission = agent.wait(agent.submit(problem, noisy, model=HOSTILE, harness=HOSTILE).id)
        player = Player(agent, SUM, model=HOSTILE, network=False)
        player.bash(f"echo '{HOSTILE}' | tr a-z A-Z")
        agent.close_episode(player.id)
    follow_links(console, "Submissions", submission.id[:12])
    assert_shows(console, noisy, "cases-1", "accepted")
    follow_links(console, problem)
    assert_shows(console, HOSTILE, "Find")
    assert (console.locator("math mfrac").count(), console.locator("math msup").count()) == (1, 1)
    follow_links(console, "Leaderboards")
    assert_shows(console, HOSTILE, "score@1")
    console.wait_for_selector("img.figure").evaluate("image => image.decode()")
    follow_links(console, "Episodes", player.id[:12])
    assert_shows(console, HOSTILE.upper(), "1. bash")
    console.goto(f"{stack.url}/console#/submissions/{HOSTILE}")
    expect(console.get_by_role("alert")).to_contain_text("no submission")


@pytest.mark.long
def test_console_switches_between_the_leaderboards_of_unlike_gpus(stack, console, agent, new_problem):
    problem = new_problem()
    for model, gpu in (("first", "NVIDIA H100"), ("second", "NVIDIA L4")):
        judged = agent.wait(agent.submit(problem, ADDER, model=model).id)
        with ThreadPoolExecutor() as threads:  # the browser's event loop has this thread
            threads.submit(stack.record_gpu, judged.id, gpu).result()
    console.goto(f"{stack.url}/console#/leaderboards?problem={problem}")
    assert_shows(console, "GPU: NVIDIA H100", "1 on NVIDIA L4", "Judged only on those: second")
    follow_links(console, "NVIDIA L4")
    assert_shows(console, "GPU: NVIDIA L4", "Judged only on those: first")


@pytest.mark.long
def test_console_shows_runs_their_checks_and_the_api_reference(stack, console, tmp_path):
    run = stack.admin.start_run(stack.load(papers.write_task(tmp_path / "shown")), model="m", harness="h")
    stack.admin.add_version(papers.patch(97), "final", run_id=run.id)
    follow_links(console, "Runs", run.id[:12])
    assert_shows(console, "Checks on the hidden workloads")
    expect(console.locator("tr", has_text="latency <= 0.96")).to_have_text(re.compile("secret0.*97100-1fail"))
