"""Maps each job type of the evaluation queues to the function that handles it."""

import functools

from fjudge.gpus.pool import GpuPool
from fjudge.kinds.paper.jobs import JUDGE_PATCH
from fjudge.kinds.research.jobs import EVALUATE, FIND_GPU
from fjudge.worker.executor import Handlers
from fjudge_gpu_eval.paper import patch_grading
from fjudge_gpu_eval.research import solution_grading


def make_handlers(gpus: GpuPool | None) -> Handlers:
    """Return the handlers of a worker that leases from `gpus`, or of a worker for CPU tasks if that is None."""
    return {
        EVALUATE: functools.partial(solution_grading.evaluate, gpus=gpus),  # grade a solution to a research task
        FIND_GPU: solution_grading.find_gpu,  # confirm that a worker serves a GPU queue
        JUDGE_PATCH: functools.partial(patch_grading.grade, gpus=gpus),  # grade a patch to a paper task
    }
