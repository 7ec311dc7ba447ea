"""Tasks with an evaluator of their own, through a stand-in for FrontierCS 2's shared helpers."""

from pathlib import Path

from tests.support.papers import write_task
from tests.support.problems import write_files

UNCOMPRESSED = "class ZstdDecompressor:\n    def stream_reader(self, file): return file"


def test_verifier_decides_and_the_agent_sees_only_what_it_passes_on(
    stack, index, tmp_path, new_run, official, networking
):
    index.publish(UNCOMPRESSED, name="zstandard")
    verifier = (Path(__file__).parent / "verifier/verify.py").read_text()
    write_files(tmp_path / "tasks/shared", {"verifier/verify.py": verifier, "lib/sandbox.py": ""})
    write_task(tmp_path / "tasks/problems/Some Field/own", files={"judge/checks.toml": None, "judge/evaluator.py": ""})
    task = stack.load(tmp_path)
    player = new_run(task)
    player.add_version("any")
    seen = player.run(wait_s=200).versions[0].development
    assert (seen.score, seen.progress) == (61.5, {"score_unbounded": 61.5}), stack.admin.get(seen.id).detail
    assert "n25m" not in str(seen)

    judged, broken = official(task, "any", "raises")
    assert (judged.passed, [(row.workload, row.check, row.passed) for row in judged.checks]) == (
        False,
        [("n25m", "time", False), ("n25m", "size", True)],
    )
    assert (broken.state, broken.score, broken.problem_fault) == ("error", None, True)
