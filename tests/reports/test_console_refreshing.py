"""The console refreshes a page without disturbing its reader, and says when it could not."""

import uuid

from playwright.sync_api import expect

from fjudge import api
from tests.support.browser import assert_shows, go_to
from tests.support.hostile import HOSTILE
from tests.support.problems import SUM


def add_rows(agent, count, **labels):
    """Add submissions that end without being judged, and return their ids."""
    unwritten = api.NewSubmission(SUM, "refused", generated=False, **labels)
    ids = [submission.id for submission in agent.submit_many([unwritten] * count).items]
    agent.wait_many(ids)
    return ids


def test_typing_focus_and_scroll_survive_refreshes(console, agent):
    model = f"gpt-5.1-{uuid.uuid4().hex[:6]}"
    oldest, *_ = add_rows(agent, 30, model=model)
    go_to(console, "submissions")
    console.get_by_label("problem", exact=True).press_sequentially("SUM")
    console.keyboard.press("Tab")  # which applies the first filter
    console.keyboard.type(model[0])
    (newer,) = add_rows(agent, 1, model=model)
    assert_shows(console, newer[:12])
    console.keyboard.type(model[1:])
    expect(console.get_by_label("model", exact=True)).to_have_value(model)
    assert console.url.endswith("?problem=SUM")
    console.keyboard.press("Enter")
    expect(console.locator("tbody tr")).to_have_count(31)

    watched = console.get_by_role("link", name=oldest[:12])
    watched.focus()
    top = watched.bounding_box()["y"]
    assert console.evaluate("scrollY") > 0
    add_rows(agent, 2, model=model)
    expect(console.locator("tbody tr")).to_have_count(33)
    expect(watched).to_be_focused()
    assert abs(watched.bounding_box()["y"] - top) < 2

    console.go_back()
    expect(console.get_by_label("model", exact=True)).to_have_value("")


def test_page_is_live_only_while_the_gateway_answers(stack, console):
    freshness, held = console.locator(".freshness"), []
    expect(freshness).to_have_text("live")
    console.clock.install()
    console.route("**/api/v1/queues", lambda route: route.abort())
    expect(freshness).to_contain_text("stale")
    expect(console.get_by_role("alert")).to_contain_text("could not be refreshed: the gateway did not respond")
    assert_shows(console, "Workers")
    console.unroute("**/api/v1/queues")
    console.clock.fast_forward(2000)
    expect(freshness).to_have_text("live")
    expect(console.get_by_role("alert")).to_be_empty()

    console.route("**/api/v1/queues", lambda route: held.append(route))  # a gateway that hangs
    with console.expect_request("**/api/v1/queues"):
        console.clock.fast_forward(2000)
    console.clock.fast_forward(5000)
    expect(freshness).to_contain_text("stale")
    held[0].continue_()
    expect(freshness).to_have_text("live")

    go_to(console, f"submissions/{HOSTILE}")
    expect(console.get_by_role("alert")).to_contain_text("no submission")
    expect(freshness).to_have_text("not loaded")


def test_failed_filter_keeps_its_form_and_hides_the_earlier_rows(console, agent):
    add_rows(agent, 1)
    go_to(console, "submissions")
    expect(console.locator("table")).to_be_visible()
    go_to(console, "submissions?state=asleep")
    expect(console.get_by_role("alert")).to_contain_text("state")
    expect(console.locator("table")).to_be_hidden()
    console.get_by_role("button", name="Clear").click()
    expect(console.locator("table")).to_be_visible()
