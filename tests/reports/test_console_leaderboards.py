"""A really judged batch is followed to its leaderboard, heat map and comparison, with hostile text in every name."""

import json
from xml.etree import ElementTree

from playwright.sync_api import expect

from tests.support.browser import assert_fits, assert_shows, follow_links, go_to
from tests.support.checks import ACCEPTS_ANYTHING, once_checked
from tests.support.hostile import hostile_name
from tests.support.problems import ADDER, write_files

WRONG = "int main() {}"


def download(console, label):
    with console.expect_download() as started:
        console.get_by_role("button", name=label).first.click()
    return started.value.path().read_text()


def test_batch_is_followed_to_its_table_heat_map_and_comparison(stack, console, new_problem, tmp_path):
    easy, hard, void = new_problem(), new_problem(), new_problem(files={"chk.cc": ACCEPTS_ANYTHING})
    stack.admin.check_problem(void)
    once_checked(stack, void)
    stem = hostile_name("model").replace("/", "")  # it becomes a file's name
    high, low = f"{stem} high", f"{stem} low"
    files = {f"{easy}/{high}.cpp": ADDER, f"{easy}/{high}_1.cpp": WRONG, f"{hard}/{high}.cpp": ADDER}
    files |= {f"{easy}/{low}.cpp": ADDER, f"{hard}/{low}.cpp": WRONG, f"{void}/{low}.cpp": WRONG}
    folder, out = write_files(tmp_path / "solutions", files), tmp_path / "out"
    token = stack.new_token(hostile_name("token"))
    done = stack.cli("batch", folder, "--out", out, "--k", "2", "--harness", hostile_name("harness"), token=token)
    assert f"warning: Problems left out, as their scores mean nothing: {void}" in done.stdout
    assert void not in (out / "heat-map.csv").read_text().splitlines()[0]
    batch = json.loads((out / "batch.json").read_text())["name"]
    board = stack.admin.leaderboard(batch=batch, k=2)
    assert [(row.model, row.avg_at_k.value, row.avg_at_k.attempts) for row in board.items] == [
        (high, 50, 3),
        (low, 25, 2),
    ]
    assert [warning.code for warning in board.warnings] == ["few_attempts", "void_left_out", "unchecked"]
    warnings = [warning.text for warning in board.warnings]

    go_to(console, f"leaderboards?batch={batch}")
    assert_shows(console, high, "avg@5", "n=3/10")
    console.get_by_label("k", exact=True).fill("2")
    console.keyboard.press("Enter")
    assert_shows(console, "n=3/4", "avg@2: The mean score of the first 2 attempts.", board.summary, *warnings)
    console.get_by_text("What the problem check found").first.click()
    expect(console.get_by_text(board.findings[void][0].message)).to_be_visible()
    console.wait_for_selector("img.figure").evaluate("image => image.decode()")
    assert_fits(console)
    assert (
        download(console, "LaTeX") == stack.cli("leaderboard", "--batch", batch, "--k", "2", "--format", "tex").stdout
    )

    follow_links(console, "Heat map")
    expect(console.locator(".heat-map td")).to_have_text(["100", "100", "100", "0"])
    assert_shows(console, low, *warnings)
    assert_fits(console)
    assert board.items[1].label in "".join(ElementTree.fromstring(download(console, "SVG")).itertext())
    follow_links(console, "Include them")
    expect(console.locator(".heat-map td")).to_have_count(6)
    expect(console.locator(".heat-map tr", has_text=void).locator("td")).to_have_text(["•", "100"])
    follow_links(console, "Leave them out")
    expect(console.locator(".heat-map td")).to_have_count(4)

    follow_links(console, "Compare two")
    assert_shows(console, "+50.00 on average over 2 problems", "Wins 1, ties 1, losses 0", *warnings)
    assert_fits(console)
    console.get_by_label("first row").select_option(board.items[1].id)
    assert_shows(console, "-50.00 on average")
    expect(console.locator("table.rows").first.locator("td:first-child")).to_have_text([hard])
