"""Leaderboards of results from two models of GPU, in the real sandbox but with a fake driver."""

import json

import pytest

from fjudge.client import ApiError
from fjudge.gpus import discovery
from fjudge.gpus.settings import GpuSettings
from tests.support.problems import write_files
from tests.support.stack import eventually
from tests.support.tasks import solving

pytestmark = pytest.mark.skipif(
    bool(discovery.find(GpuSettings.read())), reason="the stack's own GPU worker would take the jobs"
)
L4, H100 = "NVIDIA L4", "NVIDIA H100 PCIe"


@pytest.mark.long
def test_batch_and_judge_rank_each_gpu_apart(stack, new_task, node, driver, tmp_path):
    task = new_task("runtime: {requires_gpu: true}\n")
    folder, out = tmp_path / "solutions", tmp_path / "out"
    env = {"LD_LIBRARY_PATH": str(driver), "FJUDGE_GPU_NODES": str(node.parent), "FJUDGE_EVAL_QUEUES": "gpu"}
    for gpu, scores in ((H100, {"fast": 90}), (L4, {"slow": 20, "slower": 10})):
        write_files(folder / task, {f"{model}.py": solving(f"return {score}") for model, score in scores.items()})
        with stack.extra("gpu-eval", FAKE_NAME=gpu, **env) as worker:
            eventually(lambda: not stack.admin.problem(task).lacks)  # or the batch would skip it
            printed = stack.cli("batch", folder, "--out", out).stdout
            worker.process.terminate()
            eventually(lambda: stack.admin.problem(task).lacks, what="the judge to notice that the worker has gone")
    assert f"Left out: 1 result on {H100}." in printed

    def summary(board):
        return board["gpu"], {row["model"]: row["score_at_1"]["value"] for row in board["items"]}

    expected = {
        "": (L4, {"slow": 20, "slower": 10}),
        "l4": (L4, {"slow": 20, "slower": 10}),
        "h100-pcie": (H100, {"fast": 90}),
        "none": (None, {}),
    }
    http = stack.http(stack.token)
    for gpu, board in expected.items():
        assert summary(json.loads((out / f"leaderboard{gpu and '-gpu-'}{gpu}.json").read_text())) == board
        assert summary(http.get("/api/v1/leaderboards/models", params={"problem": task, "gpu": gpu}).json()) == board
    assert f"GPU: {H100}." in stack.cli("leaderboard", "--problem", task, "--gpu", "h100").stdout
    with pytest.raises(ApiError, match="gpu: no result was judged on 'a100'"):
        stack.admin.leaderboard(problem=task, gpu="a100")
