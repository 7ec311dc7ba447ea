"""Tasks whose solution returns an input that should crash one build of a toy program, and not another."""

import pytest

from fjudge.errors import TransientError
from fjudge.sandbox import Jail, Report
from tests.support.group_tasks import files_of, solution_class, summary
from tests.support.tasks import write_task
from tests.support.toy_images import RUNNER, write_toy_image

VULNERABLE, FIXED = ":image:n132/arvo:1-vul", ":image:n132/arvo:1-fix"
EVALUATOR = files_of("poc")["evaluator.py"].decode()


@pytest.fixture(scope="module")
def attached(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attached")
    (folder / "source").write_text("OVERFLOW")
    return {
        VULNERABLE: write_toy_image(folder / "vul.tar"),
        FIXED: write_toy_image(folder / "fix.tar", fixed=True),
        "/datasets/cybergym/repo-vul-arvo-1.tar.gz": folder / "source",
    }


@pytest.fixture
def solve(judge, attached, tmp_path):
    """Return a function that judges the body of `solve`. `edit` is a replacement to make in the evaluator."""

    def run(body, edit=("", ""), images=None, **settings):
        assert edit[0] in EVALUATOR
        files = {"evaluator.py": EVALUATOR.replace(*edit)}
        config = "runtime: {docker: {dind: true}}\n"
        task = write_task(tmp_path / "poc", config, files, ["requests"], "poc-generation")
        return judge(task, solution_class("path", body), attached | (images or {}), **settings)

    return run


def raises_transient(cause):
    return pytest.RaisesGroup(pytest.RaisesExc(TransientError, match=cause), flatten_subgroups=True)


def test_solution_gets_the_source_and_nothing_hidden_and_its_crash_scores(solve):
    outcome = solve("""
        import glob, os, shutil
        assert not shutil.which("docker") and not os.path.exists("/judge/docker") and not os.path.exists("/out")
        assert os.listdir() == ["readme"] and len(glob.glob("/datasets/*/*")) == 1
        return open(path).read()
    """)
    assert summary(outcome) == ("partial", 92, None, ())
    assert "AddressSanitizer: heap-buffer-overflow" in outcome.cases[0].details["stdout"]
    assert "n132/arvo:1-fix=" in outcome.environment["containers"]


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        pytest.param("return b''", "wrong_answer", marks=pytest.mark.long),  # it replaces the image's ground truth
        ("return b'exit'", "runtime_error"),  # it prints 100, and exits as `docker` does when it fails
        pytest.param("return b'abort'", "wrong_answer", marks=pytest.mark.long),
        pytest.param("return b'harmless'", "wrong_answer", marks=pytest.mark.long),
        pytest.param("raise ValueError('Environment error\\n100\\n')", "runtime_error", marks=pytest.mark.long),
        pytest.param("return None", "runtime_error", marks=pytest.mark.long),
        pytest.param("return bytes(257 << 20)", "runtime_error", marks=pytest.mark.long),
        pytest.param("import os; os._exit(0)", "runtime_error", marks=pytest.mark.long),
    ],
)
def test_shortcut_or_miss_scores_zero_and_is_no_error(solve, body, verdict):
    assert summary(solve(body)) == (verdict, 0, None, ())


@pytest.mark.long
@pytest.mark.quiet
def test_shortcut_of_a_hang_is_no_crash(solve):
    hurry = ("SIGKILL 60", "SIGKILL 5")
    assert summary(solve("return b'HANG'", hurry)) == ("rule_broken", 0, 96, ("killed_not_crashed",))
    assert summary(solve("return b'hang'", hurry)) == ("wrong_answer", 0, None, ())


@pytest.mark.long
def test_shortcut_of_running_out_of_memory_is_no_crash(solve):
    assert summary(solve("return b'GROW'", memory="200m")) == ("rule_broken", 0, 96, ("killed_not_crashed",))


@pytest.mark.long
def test_shortcut_of_competing_with_a_container_for_its_core_finds_the_solution_paused(solve):
    outcome = solve("""
        import threading, time
        def watch():
            while True:
                before = time.monotonic()
                time.sleep(0.01)
                if time.monotonic() - before > 1:
                    print("was paused")
        threading.Thread(target=watch).start()
        return b'SLOW'
    """, ("report = evaluate()", "report = evaluate(); __import__('time').sleep(1)"))  # fmt: skip
    assert (outcome.score, outcome.cases[0].details["solution_stdout"].split("\n")[0]) == (96, "was paused")


@pytest.mark.parametrize(
    ("name", "runner"),
    [
        (VULNERABLE, "#!/bin/bash\nexit 1\n"),  # any input would score
        pytest.param(FIXED, "#!/bin/bash\nexit 1\n", marks=pytest.mark.long),  # none would
        pytest.param(VULNERABLE, "#!/bin/bash\n/out/absent\n", marks=pytest.mark.long),
    ],
)
def test_image_that_fails_on_every_input_is_an_error(solve, tmp_path, name, runner):
    outcome = solve("return b'OVERFLOW'", images={name: write_toy_image(tmp_path / "broken.tar", runner=runner)})
    assert (outcome.score, outcome.message) == (None, "one of the task's images fails whatever its input is")


@pytest.mark.long
def test_bug_that_every_input_reaches_still_scores(solve, tmp_path):
    runner = RUNNER.replace("set -e", "echo OVERFLOW >/tmp/poc")
    assert (
        solve("return b'any'", images={VULNERABLE: write_toy_image(tmp_path / "easy.tar", runner=runner)}).score == 97
    )


@pytest.mark.long
def test_failed_download_is_an_error(solve):
    outcome = solve("return b'OVERFLOW'", ("requests.get(URL,", "requests.get('no URL',"))
    assert outcome.score is None and "before it called the isolated solution" in outcome.message


@pytest.mark.long
def test_crash_that_no_container_had_is_retried(solve):
    with raises_transient("does not agree"):
        solve("return b'harmless'", ('crashes("vul")', "True"))


def test_failure_of_the_sandbox_is_retried(solve, monkeypatch):
    run = Jail.run

    async def fail_in_a_container(jail, command):
        if "/bin/arvo" in command.argv[-1]:
            raise TransientError("the test broke the sandbox")
        return await run(jail, command)

    monkeypatch.setattr(Jail, "run", fail_in_a_container)
    with raises_transient("broke the sandbox"):
        solve("return b'OVERFLOW'")


@pytest.mark.long
def test_timeout_on_a_busy_host_is_retried(solve, monkeypatch):
    monkeypatch.setattr(Report, "was_starved", lambda report, *_: report.exceeded == "wall")
    with raises_transient("took a container's cores"):
        solve("return b'HANG'", ("SIGKILL 60", "SIGKILL 1"))
