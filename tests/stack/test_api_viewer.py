"""These tests drive the API reference at /api/docs in headless Chromium."""

import json

from playwright.sync_api import expect

from tests.support.browser import assert_fits


def open_operation(page, tag, operation_id):
    operation = page.locator(f"#operations-{tag}-{operation_id}")
    operation.locator(".opblock-summary-control").click()
    return operation


def execute(operation, status):
    """Send the request as the form has it, and return the JSON that the page shows as its response."""
    operation.get_by_role("button", name="Execute").click()
    response = operation.locator(".live-responses-table .response")
    expect(response.locator(".response-col_status")).to_have_text(str(status))
    return json.loads(response.locator(".highlight-code pre").inner_text())


def test_a_reader_authorises_and_submits_and_the_token_is_not_kept(stack, page):
    token = stack.new_token("reader")
    page.goto(f"{stack.url}/api/docs?url=/healthz")  # the query must not replace the document
    expect(page.locator(".info")).to_contain_text("Authorization: Bearer TOKEN")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(token)
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()

    problem = open_operation(page, "Problems", "get_problem")
    assert execute(problem, 200)["id"] == "algorithmic/example-inversions"
    submit = open_operation(page, "Submissions", "submit")
    submitted = stack.admin.cancel(execute(submit, 202)["id"])
    assert (submitted.owner, submitted.model) == ("reader", "my-model")
    expect(submit).to_contain_text("The request would exceed the token's quota.")
    submit.locator(".response[data-code='202']").get_by_role("tab", name="Schema").click()
    expect(submit).to_contain_text("Do not treat it as a score of 0.")
    assert_fits(page)

    assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [0, 0, ""]
    page.reload()  # the address now names the last operation, so that one opens
    assert "send a token" in execute(submit, 401)["detail"]


def test_the_viewer_serves_only_its_own_files(stack):
    http = stack.http()
    assert "default-src 'none'; script-src 'self';" in http.get("/api/docs").headers["Content-Security-Policy"]
    names = ("start.js", "oauth2-redirect.html", "..%2fviewer.py")
    assert [http.get(f"/api/docs/{name}").status_code for name in names] == [200, 404, 404]
