"""A pytest plugin with the fixtures and checks of the tests that drive pages in headless Chromium.

PAGE_SHOTS names a folder for a screenshot of each page that `assert_shows` sees.
"""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 700}
# What a reader would have to scroll sideways. A table that is meant for that has the class `wide`.
_TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll("main .card, main .scroll:not(.wide)")]
    .filter((box) => box.scrollWidth > box.clientWidth + 1)
    .map((box) => `${box.scrollWidth} px in ${box.clientWidth}: ${box.innerText.slice(0, 80)}`)"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """Chromium. Its event loop has the test's thread, so call `stack.sql` and the like through `in_thread`."""
    if not CHROMIUM:
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])


@pytest.fixture
def page(stack, browser):
    """A blank page that accepts confirmations. Fails on a script error, an injected script or another origin."""
    opened, troubles = browser.new_page(viewport=LAPTOP), []
    opened.set_default_timeout(60_000)
    opened.on("pageerror", lambda error: troubles.append(error))
    opened.on(
        "dialog",
        lambda dialog: dialog.accept() if dialog.type == "confirm" else (troubles.append(dialog), dialog.dismiss()),
    )
    opened.on("console", lambda message: "Content Security Policy" in message.text and troubles.append(message.text))
    opened.on("request", lambda made: stack.url in made.url or troubles.append(made.url))
    yield opened
    opened.close()
    assert troubles == []


@pytest.fixture
def console(stack, page):
    """A page that is signed in to the console."""
    page.goto(f"{stack.url}/console")
    sign_in(page, stack.token)
    expect(page.locator("h1")).to_have_text("Overview")
    return page


def in_thread(function, *arguments):
    with ThreadPoolExecutor() as threads:
        return threads.submit(function, *arguments).result()


def sign_in(page, token):
    page.locator("input[name=token]").fill(token)
    page.get_by_role("button", name="Sign in").click()


def go_to(console, place):
    """Open a place in the console, such as `runs/ID`."""
    console.evaluate("place => { location.hash = `#/${place}`; }", place)


def follow_links(page, *links):
    for name in links:
        page.get_by_role("link", name=name, exact=True).first.click()


def assert_shows(page, *texts):
    """Wait for a page to show the texts, and check that no submitted markup has become an element."""
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)
    assert page.locator("main script, main [onerror], main [href^=javascript], main img:not(.figure)").count() == 0
    _take_screenshot(page)


def assert_fits(page):
    """Check that the page and its tables need no sideways scrolling, on a phone and on a laptop."""
    for viewport in (PHONE, LAPTOP):
        page.set_viewport_size(viewport)
        _take_screenshot(page)
        assert page.evaluate(_TOO_WIDE) == [], viewport


def _take_screenshot(page):
    if folder := os.environ.get("PAGE_SHOTS"):
        name = re.sub(r"\W+", "-", page.url.split("/", 3)[3])[:60]
        page.screenshot(path=f"{folder}/{name}-{page.viewport_size['width']}.png", full_page=True)
