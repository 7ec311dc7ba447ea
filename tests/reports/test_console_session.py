"""Signing in to the console and out of it."""

from playwright.sync_api import expect

from fjudge import api
from tests.support.browser import assert_shows, go_to, sign_in
from tests.support.problems import SUM

STORED = "JSON.stringify([sessionStorage, localStorage, document.cookie])"


def test_token_is_stored_only_once_it_has_proved_to_be_an_operators(stack, page):
    agents = stack.new_token()
    assert [stack.http(token).get("/console").status_code for token in (None, agents, stack.token)] == [401, 403, 200]
    assert stack.http().get("/console/..%2fhttp%2fconsole.py").status_code == 404
    page.add_init_script("window.writes = []; Storage.prototype.setItem = (...item) => writes.push(item);")
    page.goto(f"{stack.url}/console")
    for token, cause in ((agents, "needs an operator's token"), ("fj_wrong", "not known"), ("fj_…", "only ASCII")):
        sign_in(page, token)
        expect(page.get_by_role("alert")).to_contain_text(cause)
    page.route("**/api/**", lambda route: route.abort())
    sign_in(page, stack.token)
    expect(page.get_by_role("alert")).to_contain_text("did not respond")
    assert page.evaluate("writes") == []


def test_signing_out_or_losing_the_token_forgets_everything(stack, console):
    go_to(console, f"problems/{SUM}")
    assert_shows(console, SUM)
    console.evaluate("window.remembered = true")
    with console.expect_event("load"):
        console.get_by_role("button", name="Sign out").click()
    assert (console.evaluate("window.remembered"), console.url) == (None, f"{stack.url}/console")
    assert stack.token not in console.evaluate(STORED)
    console.go_back()
    expect(console.get_by_role("button", name="Sign in")).to_be_visible()
    assert SUM not in console.content()

    brief = stack.admin.create_token(api.NewToken("brief", role="operator"))
    sign_in(console, brief.token)
    assert_shows(console, "Workers")
    stack.admin.revoke_token(brief.id)
    go_to(console, "runs")
    expect(console.locator(".sign-in")).to_contain_text("the token was revoked")
    assert brief.token not in console.evaluate(STORED)
