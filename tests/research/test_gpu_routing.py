"""Queues, leases and self-tests of GPU workers, in the real sandbox but with a fake driver."""

import pytest

from fjudge.gpus import discovery
from fjudge.gpus.settings import GpuSettings
from fjudge.kinds.gpu_models import matching_models, model_name
from tests.support.checks import check_jobs
from tests.support.stack import eventually
from tests.support.tasks import IN_PROCESS, LOAD, solving, write_task

pytestmark = pytest.mark.skipif(
    bool(discovery.find(GpuSettings.read())), reason="the stack's own GPU worker would take the jobs"
)
ANY, L4, H100 = (
    f"runtime: {{{text}}}\n"
    for text in ("requires_gpu: true", "resources: {accelerators: 'L4:1'}", "resources: {accelerators: H100}")
)


@pytest.fixture
def gpu_worker(stack, node, driver):
    env = {"LD_LIBRARY_PATH": str(driver), "FJUDGE_GPU_NODES": str(node.parent), "FJUDGE_EVAL_QUEUES": "gpu"}
    return lambda: stack.extra("gpu-eval", **env)


def test_jobs_wait_for_their_gpu_model_and_use_a_gpu_one_at_a_time(
    stack, agent, new_task, gpu_worker, node, tmp_path, networking
):
    occupy = solving("""
        import os, time
        assert not os.path.exists(os.environ["TRITON_CACHE_DIR"])
        assert os.path.exists(os.environ["TRITON_LIBCUDA_PATH"] + "/libcuda.so")
        os.mkdir(os.environ["TRITON_CACHE_DIR"])
        for mark in "()":
            print(mark, end="", file=open("/dev/nvidia3", "a"))
            time.sleep(0.4)
        return 10
    """)
    tasks = [new_task(config) for config in (ANY, L4, H100)]
    *served, unserved = [agent.submit(task, occupy).id for task in (*tasks[:2], *tasks)]
    waiting = "waiting in the eval.gpu.h100 queue, which no worker serves; it needs a GPU of the model H100"
    eventually(lambda: agent.get(unserved).message == waiting)
    assert agent.problem(tasks[2]).lacks == ["a GPU of the model H100"]
    cpu_task = new_task(requires=["not-there-either"])

    broken = write_task(tmp_path / "unbuildable", ANY, requires=["not-in-the-index"])
    eventually(lambda: agent.problem(cpu_task).status == "broken", what="a build in the background meanwhile")

    with gpu_worker(), gpu_worker():
        results = agent.wait_many(served, timeout_s=120)
        assert agent.wait(agent.submit(stack.load(broken), occupy).id).state == "error"
        stack.load(broken)  # the other tasks share its GPU probe job, and must keep that job's result
        assert agent.problem(tasks[0]).status == "ready"
        assert agent.problem(tasks[1]).status == "ready"
    assert [result.score for result in results] == [10] * 4
    assert node.read_text() == "ok()()()()"
    assert results[0].environment.items() >= {"gpu": "NVIDIA L4", "gpu_driver": "535.0", "cuda_driver": "12.2"}.items()
    assert agent.cancel(unserved).state == "cancelled"
    assert not [queue for queue in stack.admin.queues() if queue.queue == "eval.gpu.h100" and queue.waiting]


def test_gpu_failure_before_or_during_an_evaluation_is_retried_and_not_scored(stack, agent, new_task, gpu_worker, node):
    falls_off_once = solving("""
        with open("/dev/nvidia3", "r+") as device:
            if device.read() == "ok again":
                return 77
            device.seek(0), device.write("no")
        raise RuntimeError("CUDA error")
    """)
    node.write_text("no")
    with gpu_worker() as worker:
        submission = agent.submit(new_task(ANY), falls_off_once)
        eventually(lambda: "cuInit gave CUDA error 100" in worker.log())
        assert agent.get(submission.id).state == "queued"
        node.write_text("ok")
        eventually(lambda: '"job failed"' in worker.log())
        assert not agent.get(submission.id).ended
        node.write_text("ok again")
        assert agent.wait(submission.id, timeout_s=120).score == 77


def test_worker_that_is_told_to_serve_gpus_and_has_none_says_so(stack):
    with stack.extra("gpu-eval", FJUDGE_EVAL_QUEUES="gpu") as worker:
        assert worker.process.wait(60) == 1
        assert "NVML finds no usable GPU" in worker.log()


@pytest.mark.parametrize(
    ("device", "wanted", "fits"),
    [
        ("NVIDIA L4", "l4", True),
        ("NVIDIA L40S", "L4", False),
        ("Tesla T4", "T4", True),
        ("NVIDIA A100-SXM4-80GB", "A100-80GB", True),
        ("NVIDIA A100-PCIE-40GB", "A100-80GB", False),
        ("NVIDIA A100-PCIE-40GB", "A10", False),
        ("NVIDIA H100 80GB HBM3", "H100", True),
        ("NVIDIA GeForce RTX 4090", "RTX4090", True),
    ],
)
def test_models_are_matched_by_name(device, wanted, fits):
    assert (model_name(wanted) in matching_models(device)) == fits


@pytest.mark.long
def test_check_gives_up_its_gpu_to_a_submission(stack, agent, new_task, gpu_worker):
    hangs_on_nothing = f"{LOAD}import solution, time\nhasattr(solution, 'solve') or time.sleep(3000)\nprint(10)\n"
    task = new_task(ANY + IN_PROCESS, {"evaluator.py": hangs_on_nothing})
    stack.admin.check_problem(task)
    with gpu_worker():
        eventually(lambda: [job["state"] for job in check_jobs(stack, task)] == ["running"], 240)
        assert agent.wait(agent.submit(task, solving("pass")).id, timeout_s=120).score == 10
        eventually(lambda: check_jobs(stack, task)[0]["attempt"] > 1)
        (job,) = check_jobs(stack, task)  # it would never end
        stack.sql(
            "DELETE FROM problem_checks WHERE version_id = (SELECT version_id FROM check_steps WHERE job = $1)",
            job["id"],
        )
        stack.sql("DELETE FROM jobs WHERE id = $1", job["id"])
