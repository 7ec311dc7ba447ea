"""Runs the code blocks of the README and the tutorial against the real product, as a reader would.

A `text` block shows the output of the `sh` or `python` block before it. Its lines must appear in that output in the
same order, and `...` matches anything. A block is skipped if `<!-- not run: REASON -->` is on the line above it.

The test departs from the pages in two ways, so that it never touches a judge of the user's own. The default data
folder is inside a temporary folder, and the default port is replaced by a free one.
"""

import re
import shlex
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from fjudge.client import Client
from fjudge.settings import DEFAULT_PORT
from tests.support.stack import clean_env, eventually, free_port, stop_process

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
TUTORIAL = ROOT / "docs/tutorial.md"

SKIP_REASONS = {
    "test-suite": "`./run test` would run this test again, without end",
    "frontiercs-checkout": "CI has no FrontierCS checkout; the tutorial runs a batch on the examples instead",
    "frontier-client": "CI has no `frontier` client; tests/stack/test_frontiercs.py covers its protocol",
}
# These parts of the output depend on chance, timing or the host's load. Each maps to the text that replaces it.
VARIABLE_OUTPUT = {
    r"sub_[0-9a-f]+": "sub_ID",
    r"\d+ ms +[\d.]+ MiB": "TIME MEMORY",
    r"\bpreparing\b": "ready",
    r"\(run again: .*\)": "",
}


@dataclass
class Block:
    place: str  # the page and the line
    language: str
    code: str
    skip_reason: str | None
    shown_output: str = ""


def read_blocks(page):
    """Return the page's command blocks, each with the output that the page shows for it."""
    blocks = []
    previous = None
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "fence":
            place = f"{page.relative_to(ROOT)}:{token.map[0] + 1}"
            if token.info == "text":
                assert previous.type == "fence" and previous.info != "text", f"{place} follows no command"
                blocks[-1].shown_output = token.content
            else:
                assert token.info in ("sh", "python"), f"{place} must be marked as sh, python or text"
                marker = re.fullmatch(r"<!-- not run: (.+) -->\n", previous.content)
                blocks.append(Block(place, token.info, token.content, marker[1] if marker else None))
        previous = token
    return blocks


def normalise(output):
    for pattern, replacement in VARIABLE_OUTPUT.items():
        output = re.sub(pattern, replacement, output)
    return [" ".join(line.split()) for line in output.splitlines()]


def assert_shows(block, output):
    """Check that the output has the lines that the page shows, in order. A host may add notes between them."""
    remaining_lines = iter(normalise(output))
    for shown_line in normalise(block.shown_output):
        if shown_line != "...":
            pattern = ".*".join(re.escape(part) for part in shown_line.split("..."))
            is_present = any(re.fullmatch(pattern, line) for line in remaining_lines)
            assert is_present, f"{block.place} does not print {shown_line!r}. It prints:\n{output}"


@dataclass
class Checkout:
    """A stand-in for the reader's checkout, in which `./run up` is running."""

    folder: Path
    env: dict[str, str]
    port: int
    up_command: list[str]

    def up_output(self):
        return (self.folder / "up.out").read_text().replace(f":{self.port}", f":{DEFAULT_PORT}")

    def run(self, block, env):
        """Run a block. Return its output, and the shell variables that the page's next block should see."""
        code = block.code.replace(f":{DEFAULT_PORT}", f":{self.port}")
        if block.language == "python":
            code = f"./run exec python -c {shlex.quote(code)}"
        saved_variables = self.folder / "variables"
        script = f"set -o allexport -o errexit -o nounset -o pipefail\n{code}\nenv -0 > variables"
        process = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert process.returncode == 0, f"{block.place} failed:\n{block.code}\n{process.stdout}"
        entries = saved_variables.read_text().removesuffix("\0").split("\0")
        return process.stdout, dict(entry.split("=", 1) for entry in entries)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory, index):
    """Start the judge with the README's first command, and stop it with Ctrl-C. Both pages share it, to save time."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("run", "examples"):
        (folder / name).symlink_to(ROOT / name)
    # The tests' own index keeps the optimisation examples from downloading packages in the background.
    env = clean_env(XDG_DATA_HOME=str(folder / "share"), UV_DEFAULT_INDEX=index.url, no_proxy="127.0.0.1")
    up_command = shlex.split(read_blocks(README)[0].code, comments=True)
    running = Checkout(folder, env, free_port(), up_command)
    with (folder / "up.out").open("w") as output:
        arguments = [*up_command, "--port", str(running.port)]
        process = subprocess.Popen(arguments, cwd=folder, env=env, stdout=output, stderr=output)
    try:
        eventually(lambda: "\nready " in running.up_output() or process.poll() is not None, 280)
        assert process.poll() is None, running.up_output()
        yield running
    finally:
        exit_status = stop_process(process, signal.SIGINT)
    assert exit_status == 0, running.up_output()


@pytest.mark.parametrize("page", [README, TUTORIAL], ids=lambda page: page.name)
def test_a_pages_commands_work_and_print_what_it_shows(checkout, page):
    if "curl " in page.read_text() and not shutil.which("curl"):
        pytest.skip("the page needs curl")
    up_block, *later_blocks = read_blocks(page)
    assert shlex.split(up_block.code, comments=True) == checkout.up_command
    assert_shows(up_block, checkout.up_output())
    env = checkout.env
    for block in later_blocks:
        if block.skip_reason is None:
            output, env = checkout.run(block, env)
            assert_shows(block, output)


def test_a_new_judge_checks_its_problems_unasked_and_downloads_nothing_large_for_that(checkout):
    (token_file,) = checkout.folder.glob("share/*/admin.token")
    with Client(f"http://127.0.0.1:{checkout.port}", token_file.read_text().strip()) as client:
        eventually(lambda: client.problem("algorithmic/example-tour").check_state == "checked")
        assert client.problem("algorithmic/example-tour").findings == []
        eventually(lambda: "first submission" in client.problem("research/example-rmsnorm").check_message)


def test_each_skipped_block_has_its_own_known_reason():
    blocks = read_blocks(README) + read_blocks(TUTORIAL)
    assert sorted(block.skip_reason for block in blocks if block.skip_reason) == sorted(SKIP_REASONS)
