"""Starts the evaluation workers: one for CPU tasks, and one for each model of GPU that the host has."""

import itertools

from fjudge.errors import HostError
from fjudge.gpus import discovery
from fjudge.gpus.pool import GpuPool
from fjudge.jobs import Queue, gpu_queue
from fjudge.kinds.gpu_models import matching_models
from fjudge.logs import log
from fjudge.records import Bucket
from fjudge.worker import loop
from fjudge.worker.service import Service
from fjudge_gpu_eval.handlers import make_handlers
from fjudge_gpu_eval.settings import GpuEvalSettings

_NAME = "gpu-eval"
_READS = (Bucket.PUBLIC, Bucket.HIDDEN, Bucket.SUBMISSIONS, Bucket.ENVIRONMENTS)


async def serve() -> None:
    """Take jobs from the evaluation queues until the workers are stopped."""
    settings = GpuEvalSettings.read()
    survey = discovery.survey(settings.gpus) if settings.takes_gpu_jobs else discovery.Survey()
    for fault in survey.faults:
        log.warning("a GPU cannot be used", cause=fault)
    gpus = sorted(survey.gpus, key=lambda gpu: gpu.name)
    services = [
        _gpu_service(GpuPool(list(same_model), settings.worker.executor.lock_folder, settings.gpus))
        for _, same_model in itertools.groupby(gpus, lambda gpu: gpu.name)
    ]
    if settings.takes_cpu_jobs:
        services.append(Service(name=_NAME, queue=Queue.EVAL_CPU, handlers=make_handlers(None), reads=_READS))
    elif not gpus:
        raise HostError(
            "; ".join(["FJUDGE_EVAL_QUEUES is gpu, but NVML finds no usable GPU", *survey.faults]) + "\n"
            "Remedy: check `nvidia-smi`, CUDA_VISIBLE_DEVICES, and that LD_LIBRARY_PATH leads to libnvidia-ml.so.1"
        )
    await loop.serve(settings.worker, *services)


def _gpu_service(pool: GpuPool) -> Service:
    models = matching_models(pool.gpus[0].name)
    return Service(
        name=f"{_NAME}-{models[-1]}",
        queue=Queue.EVAL_GPU,
        other_queues=tuple(map(gpu_queue, models)),
        slots=len(pool.gpus),
        handlers=make_handlers(pool),
        reads=_READS,
        prepare=pool.self_test,
        retries_prepare=True,
    )
