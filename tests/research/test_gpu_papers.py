"""A paper task whose verifier runs on a GPU, in the real sandbox but with a fake driver."""

import pytest

from fjudge.gpus import discovery
from fjudge.gpus.settings import GpuSettings
from tests.research.test_environments import write_image
from tests.support.checkouts import ONE_STAGE, UNCOMPRESSED, judge_on, submit_on, write_star_task, write_toml_task
from tests.support.stack import eventually

pytestmark = pytest.mark.skipif(
    bool(discovery.find(GpuSettings.read())), reason="the stack's own GPU worker would take the jobs"
)
EVALUATOR = """
import ctypes, os, subprocess, sys, time
if os.environ["FRONTIER_VERIFICATION_MODE"] == "eval":
    open("/dev/nvidia3", "w").write("broken")
    score = 0
else:
    use_cuda = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    score = 40
    seen = {
        "cuda": subprocess.call([sys.executable, "-c", use_cuda], env={}),
        "listed": b"libcuda.so.1" in subprocess.check_output(["/sbin/ldconfig", "-p"]),
        "landlock": ctypes.CDLL(None).syscall(444, None, 0, 1),
        "gpu": [os.environ[f"FRONTIER_VERIFIER_GPU_{name}"] for name in ("TYPE", "COUNT")],
        "has_time": 0 < float(os.environ["FRONTIER_VERIFIER_LOCAL_DEADLINE"]) - time.monotonic() <= 600,
    }
"""


CONFIG = '{"edit_scope": {"allowed_paths": ["sort.py"]}}'
IN_IMAGE = """
import json, os, subprocess, sys
assert not os.path.exists("/opt/frontier/datasets")
open("/workspace/scratch", "w").close()
score = 70 + subprocess.call([sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"], env={})
seen = json.load(open("/opt/frontier/task/config.yaml"))["edit_scope"]
"""


@pytest.fixture
def gpu_worker(stack, index, driver, node, networking):
    """Yield a worker that serves the GPU queues with the fake driver."""
    index.publish(UNCOMPRESSED, name="zstandard")
    env = {"LD_LIBRARY_PATH": str(driver), "FJUDGE_GPU_NODES": str(node.parent), "FJUDGE_EVAL_QUEUES": "gpu"}
    with stack.extra("gpu-eval", **env) as worker:
        yield worker


def test_verifier_gets_its_gpu_and_a_failed_gpu_gives_no_zero(stack, gpu_worker, tmp_path):
    files = {
        "docker/verifier-gpu.Dockerfile": ONE_STAGE + "ENV FRONTIER_VERIFIER_GPU_TYPE=L4",
        "judge/evaluator.py": EVALUATOR,
    }
    tables = "[gpu.verifier]\n[gpu_parent_resources.verifier]\ncpu_millis = 1000"
    task = stack.load(write_toml_task(tmp_path, "FROM control-machine", files, tables))
    result = judge_on(stack, task)
    assert (result.score, result.environment.get("gpu")) == (40, "NVIDIA L4"), result
    assert result.metrics == {"cuda": 0, "listed": True, "landlock": -1, "gpu": ["L4", "1"], "has_time": True}

    broken = submit_on(stack, task, "hidden")
    eventually(lambda: "CUDA does not work" in gpu_worker.log())
    assert stack.admin.cancel(broken).state == "cancelled"


@pytest.mark.long
def test_task_that_needs_its_image_is_judged_by_the_evaluator_in_it(stack, gpu_worker, tmp_path):
    task = stack.load(write_star_task(tmp_path, "FROM lab/kernels:7", judge='BIG | {"gpu": CARD}'))
    assert "which starts from lab/kernels:7" in judge_on(stack, task).message

    def judge_with(files):
        write_image(tmp_path / "image.tar", "unused", files)
        assert stack.cli("problems", "attach", task, "--image", tmp_path / "image.tar").returncode == 0
        return judge_on(stack, task)

    empty = judge_with({})
    assert empty.state == "error" and "the attached image has no evaluator.py" in empty.detail
    home = {"task/evaluator.py": IN_IMAGE, "task/config.yaml": CONFIG, "datasets/eval.json": "hidden"}
    result = judge_with({f"opt/frontier/{name}": text for name, text in home.items()} | {"workspace/.wh.old": ""})
    assert (result.score, result.metrics.get("allowed_paths")) == (70, ["sort.py"]), result
