"""The jobs that an evaluator does, on a worker or in `fjudge judge`."""

import functools

from fjudge.bench import Handlers
from fjudge.gpus.pool import GpuPool
from fjudge.kinds.research import evaluating
from fjudge.kinds.research.tasks import EVALUATE, FIND_GPU


def handlers_with(gpus: GpuPool | None) -> Handlers:
    return {EVALUATE: functools.partial(evaluating.evaluate, gpus=gpus), FIND_GPU: evaluating.find_gpu}
