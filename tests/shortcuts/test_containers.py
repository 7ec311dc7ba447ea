"""The `docker` of an evaluator that is in no known group."""

import asyncio
import textwrap

import pytest

from fjudge.environments import images
from fjudge.records import Blob, Bucket
from fjudge_cli.local import _LocalFiles
from tests.support.tasks import LOAD, solving, write_task
from tests.support.toy_images import write_toy_image

CONFIG = "runtime: {docker: {dind: true}}\njudge: {containers: [toy]}\n"
START = f"""{LOAD}import json, solution, subprocess, time
def docker(*arguments):
    ended = subprocess.run(["docker", *arguments], capture_output=True, text=True)
    return ended.returncode, ended.stdout + ended.stderr
def shell(script, *options):
    return docker("run", "--rm", *options, "--entrypoint", "bash", "toy", "-c", script)
def expect(actual, expected):
    assert actual == expected, actual
solution.solve()
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    entries = {"out/up": "../../../../tmp", "loop": "loop"}
    path = tmp_path_factory.mktemp("image") / "toy.tar"
    return write_toy_image(path, entries=entries, Entrypoint=["cat"], Cmd=["notes"])


@pytest.fixture
def evaluate(judge, image, tmp_path):
    """Return a function that runs an evaluator's lines, after which it prints 100."""

    def run(lines, archive=image, **settings):
        files = {"evaluator.py": f"{START}{textwrap.dedent(lines)}\nprint(100)\n"}
        return judge(write_task(tmp_path / "own", CONFIG, files), solving("pass"), {":image:toy": archive}, **settings)

    return run


def assert_passed(outcome):
    assert outcome.score == 100, outcome.cases[0].details if outcome.cases else outcome


def test_container_has_its_images_defaults_and_its_own_changes_and_dockers_statuses(evaluate):
    outcome = evaluate("""
        expect(docker("run", "docker.io/library/toy:latest"), (0, "notes\\n"))
        changes = "echo more >>notes; cat notes; rm -r /out; mkdir /out /new; echo $A $PWD /out/* >&2; exit 3"
        expect(shell(changes, "-e", "A=b"), (3, "notes\\nmore\\nb /src/toy /out/*\\n"))
        afterwards = "cat /src/toy/notes /out/log; echo $PWD; kill -SEGV $$"
        expect(shell(afterwards, "-w", "/a/b"), (139, "notes\\nlog\\n/a/b\\n"))
        docker("create", "--name", "c", "toy", "--", "/tmp/hidden.txt", "/usr/bin/x")
        expect([docker("cp", "hidden.txt", path) for path in ("c:/out/up", "c:/bin/x")], [(0, "")] * 2)
        expect(docker("start", "-a", "c"), (0, open("hidden.txt").read() * 2))
        expect([docker(*words)[0] for words in (["rm", "c"], ["rm", "c"], ["rm", "-f", "c"])], [0, 1, 0])
    """)
    assert_passed(outcome)


def test_container_can_be_killed_and_does_not_outlive_its_evaluator(evaluate):
    outcome = evaluate("""
        def start(name):
            docker("create", "--name", name, "--entrypoint", "sleep", "toy", "1000")
            attached = subprocess.Popen(["docker", "start", "-a", name])
            while not json.loads(docker("inspect", name)[1])[0]["State"]["Running"]:
                time.sleep(0.01)
            return attached
        attached = start("killed")
        expect([docker("rm", "killed")[0], docker("kill", "killed")[0], attached.wait()], [1, 0, 137])
        start("left")
    """)
    assert_passed(outcome)


@pytest.mark.parametrize(
    ("call", "status", "message", "detail"),
    [
        ('docker("run", "--privileged", "toy")', 125, "does not support", "--privileged"),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ('docker("pull", "lab/other")', 125, "does not declare", "lab/other"),
                ('docker("build", ".")', 125, "does not support", "build"),
                ('docker("run", "--network", "host", "toy")', 125, "does not support", "host"),
                ('docker("cp", "c:/tmp/poc", "here")', 125, "does not support", "into a container"),
                ('docker("cp", "readme", docker("create", "toy")[1][:12] + ":/loop/a")', 125, "copy", "levels"),
                ('docker("cp", "readme", docker("create", "toy")[1][:12] + ":/no/a")', 125, "copy", "/no/a"),
                ('docker("run", "--entrypoint", "absent", "toy")', 127, "is missing", "absent"),
                ('docker("run", "--entrypoint", "/out/log", "toy")', 126, "not executable", "/out/log"),
            ]
        ),
    ],
)
def test_what_the_judge_cannot_do_is_an_error_whatever_the_evaluator_prints(evaluate, call, status, message, detail):
    outcome = evaluate(f"print('status', {call}[0])")
    assert (outcome.score, outcome.problem_fault) == (None, True)
    assert message in outcome.message and detail in outcome.detail and f"status {status}" in outcome.detail


def test_archive_that_is_no_image_is_an_error(evaluate, tmp_path):
    (tmp_path / "text").write_text("no archive")
    outcome = evaluate("", tmp_path / "text")
    assert (outcome.score, outcome.message) == (None, "one of the task's images cannot be unpacked")
    assert "toy: not an image archive" in outcome.detail


@pytest.mark.long
def test_what_a_container_writes_counts_as_its_memory(evaluate):
    lines = 'assert shell("head -c 300000000 /dev/zero >/out/big")[0] in (1, 137, 153)'  # full, killed, or too large
    assert_passed(evaluate(lines, memory="200m"))


@pytest.mark.long
def test_containers_run_in_process_too(evaluate):
    assert_passed(evaluate('expect(docker("run", "toy"), (0, "notes\\n"))', isolation="in_process"))


@pytest.mark.long
async def test_image_that_is_cached_for_an_environment_is_still_writable(evaluate, tmp_path):
    archive = write_toy_image(tmp_path / "shared.tar", Labels={"use": "environment"})
    blob = Blob.of_file(Bucket.ENVIRONMENTS, archive)
    await _LocalFiles(tmp_path, {blob.digest: archive}).fetch_unpacked(blob, images.unpack)
    assert_passed(await asyncio.to_thread(evaluate, 'expect(shell("echo more >>notes"), (0, ""))', archive))
