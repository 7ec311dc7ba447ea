"""A GPU task's episode gets a device for each command, in the real sandbox but with a fake driver."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from fjudge.gpus import discovery
from fjudge.gpus.settings import GpuSettings
from fjudge.worker.lock_files import open_lock, try_lock
from tests.support.episodes import Player
from tests.support.stack import eventually, stop_process

pytestmark = pytest.mark.skipif(
    bool(discovery.find(GpuSettings.read())), reason="the stack's own workspace worker has a GPU"
)
UUID = "GPU-ab000000-0000-0000-0000-000000000000"
START_CUDA = """python -c 'import ctypes; exit(ctypes.CDLL("libcuda.so.1").cuInit(0))'"""
MARK = "printf '(' >>/dev/nvidia3; sleep 0.3; printf ')' >>/dev/nvidia3"


def test_each_command_has_the_gpu_to_itself_and_leaves_nothing_on_it(stack, agent, new_task, driver, node, tmp_path):
    task = new_task("runtime: {requires_gpu: true}\n")
    env = {"LD_LIBRARY_PATH": driver, "FJUDGE_GPU_NODES": node.parent, "FJUDGE_CORE_LOCKS": tmp_path / "locks"}
    evaluator = stack.extra("gpu-eval", FJUDGE_EVAL_QUEUES="gpu", **env)
    evaluations_lock = open_lock(tmp_path / "locks" / UUID)

    def start_with_gpu():
        player = Player(agent, task, network=False)
        if player.started.gpu:
            return player
        agent.close_episode(player.id)
        return None

    with evaluator, stack.extra("workspace", **env) as worker, ThreadPoolExecutor() as threads:
        eventually(lambda: agent.problem(task).status == "ready")
        first, second = eventually(start_with_gpu), start_with_gpu()
        assert first.bash(f"{START_CUDA} && echo $CUDA_VISIBLE_DEVICES") == f"{UUID}\n\n(exit 0)"
        assert list(threads.map(lambda player: player.bash(MARK), [first, second] * 2)) == ["(exit 0)"] * 4
        assert node.read_text() == "ok()()()()"

        assert "killed, because the GPU is yours only while" in first.bash("sleep 999 </dev/nvidia3 &")
        assert first.bash("grep -lsx sleep /proc/*/comm") == "(exit 1)"

        assert try_lock(evaluations_lock)  # so an idle episode does not hold it
        waiting = threads.submit(first.bash, "cat /dev/nvidia3", timeout=30)
        eventually(lambda: first.now().calls == 6)
        assert not second("write_file", path="a", content="needs no GPU").is_error
        node.write_text("the evaluation has ended")
        fcntl.flock(evaluations_lock, fcntl.LOCK_UN)
        assert waiting.result() == "the evaluation has ended\n\n(exit 0)"

        for player in (first, second):
            agent.close_episode(player.id)
        for service in (worker, evaluator):  # stop them gently, so that later tests do not count on their GPU
            assert stop_process(service.process) == 0
    os.close(evaluations_lock)
