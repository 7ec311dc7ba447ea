"""Each action in the console says how it went, and is logged with its subject."""

import pytest
from playwright.sync_api import expect

from fjudge import api
from tests.support.browser import assert_fits, assert_shows, follow_links, go_to
from tests.support.checks import once_checked
from tests.support.hostile import hostile_name
from tests.support.problems import ADDER, SUM, write_problem

NEEDS_A_GPU = "research/example-rmsnorm"


def click(console, name):
    console.get_by_role("button", name=name, exact=True).click()


def test_waiting_submission_is_found_by_its_queue_and_can_be_cancelled(stack, console, agent):
    revoked = stack.admin.revoke_token(stack.admin.create_token(api.NewToken(hostile_name("token"))).id)
    waiting = agent.submit(NEEDS_A_GPU, "pass")
    console.locator(".notice", has_text="No worker serves eval.gpu").get_by_role("link", name="See what waits").click()
    assert_shows(console, waiting.id[:12])
    expect(console.get_by_label("queue")).to_have_value("eval.gpu")
    console.get_by_label("queue").select_option("judge")
    expect(console.locator("main")).not_to_contain_text(waiting.id[:12])
    console.go_back()
    follow_links(console, waiting.id[:12])
    assert_shows(console, "queue, which no worker serves")
    click(console, "Cancel")
    expect(console.get_by_role("status")).to_contain_text("is cancelled")
    expect(console.locator("header .badge")).to_have_text("cancelled")

    follow_links(console, "Operator log")
    subjects = console.locator("td[data-label=Subject]")
    expect(subjects.nth(0)).to_have_text(waiting.id)
    expect(subjects.nth(1)).to_have_text(revoked.name + revoked.id)
    assert [action.subject for action in stack.admin.actions()][:2] == [waiting.id, revoked.id]
    assert_fits(console)


def test_late_cancel_and_failed_export_say_so(stack, console, agent):
    ended = agent.wait(agent.submit(SUM, ADDER).id)
    as_it_was = stack.http(stack.token).get(f"/api/v1/submissions/{ended.id}").json()
    as_it_was |= {"state": "running", "verdict": None, "finished_at": None}
    console.route(f"**/api/v1/submissions/{ended.id}", lambda route: route.fulfill(json=as_it_was))
    go_to(console, f"submissions/{ended.id}")
    click(console, "Cancel")
    expect(console.get_by_role("status")).to_contain_text(
        "Too late to cancel: the submission had already ended (accepted)"
    )

    go_to(console, f"leaderboards?problem={SUM}")
    export = console.get_by_role("button", name="csv").first
    with console.expect_download() as download:
        export.click()
    assert "model" in download.value.path().read_text().lower()
    console.route("**/csv*", lambda route: route.fulfill(status=503, json={"detail": "the database is down"}))
    export.click()
    expect(console.get_by_role("status")).to_contain_text(".csv failed: the database is down")


@pytest.mark.long
def test_error_on_a_mended_problem_offers_the_rejudge_in_place_of_the_retry(stack, console, agent, tmp_path):
    folder = tmp_path / f"mended-{tmp_path.stat().st_ino}"
    problem = stack.load(write_problem(folder, files={"chk.cc": "?"}))
    failed = agent.wait(agent.submit(problem, ADDER).id)
    go_to(console, f"submissions/{failed.id}")
    expect(console.get_by_role("button", name="Retry")).to_be_visible()
    stack.load(write_problem(folder))
    assert_shows(console, "The problem has changed")
    expect(console.get_by_role("button", name="Retry")).to_have_count(0)
    assert_fits(console)
    click(console, "Rejudge on the current version")
    assert_shows(console, "accepted 100")
    assert agent.get(failed.id).state == "error"
    assert_fits(console)
    click(console, "Apply")
    expect(console.get_by_role("status")).to_contain_text("Made 1 new score official")
    assert agent.get(failed.id).score == 100
    follow_links(console, "Rejudges")
    assert_shows(console, problem, "applied")


def test_problem_is_checked_on_request_and_its_findings_stay_text(stack, console, new_problem):
    markup = "<img src=x onerror=alert(1)>"
    fails_on_nothing = f'if (fgetc(fopen(files[2], "r")) < 0) return puts("{markup}"), 3;'
    checker = f'#include <cstdio>\nint main(int, char **files) {{ {fails_on_nothing} puts("Ratio: 1"); }}'
    problem_id = new_problem(files={"chk.cc": checker})
    go_to(console, f"problems/{problem_id}")
    assert_shows(console, "This version has not been checked")
    click(console, "Check now")
    expect(console.get_by_role("status")).to_contain_text("will be checked")
    once_checked(stack, problem_id)
    console.reload()
    assert_shows(console, "garbled output scores 100", markup, "leaderboards leave it out")
    assert_fits(console)
    go_to(console, "problems?health=void")
    expect(console.locator("tr", has_text=problem_id).locator("td[data-label=Check]")).to_have_text("2 findings")
    assert_fits(console)
