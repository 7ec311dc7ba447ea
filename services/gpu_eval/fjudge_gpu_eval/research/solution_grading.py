"""Grades a solution to a research task. `fjudge.kinds.research.scoring` turns the result into a score."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from msgspec.structs import replace

from fjudge.environments import index, mounting
from fjudge.environments.mounting import JailContents
from fjudge.errors import ProblemError, TransientError
from fjudge.gpus.discovery import Gpu
from fjudge.gpus.pool import GpuPool, check_cuda
from fjudge.kinds.research.jobs import Empty, EvaluateInput, EvaluateResult
from fjudge.records import FEWER_CORES
from fjudge.sandbox import Command
from fjudge.text import excerpt, utf8_copy
from fjudge.worker import cpu_speed
from fjudge.worker.context import JobContext
from fjudge_gpu_eval.research import referee_proof, results, staging, tracebacks
from fjudge_gpu_eval.research.containers import images
from fjudge_gpu_eval.research.execution import EvaluatorRunner

_SYNTAX_TIMEOUT_S = 120
_SYNTAX_ERROR_STATUS = 3
_PARSERS = {"py": 'compile(source, "solution.py", "exec", dont_inherit=True)', "json": "json.loads(source)"}
_CHECK_SYNTAX = f"""import json, sys, traceback
source = open("{staging.SOLUTION_MOUNT}", "rb").read()
try:
    {{parse}}
except Exception as error:
    print(*traceback.format_exception_only(type(error), error), sep="", end="")
    sys.exit({_SYNTAX_ERROR_STATUS})
"""


async def find_gpu(job: Empty, context: JobContext) -> Empty:
    """Do nothing. That this job finishes shows that a worker serves its GPU queue."""
    return job


async def evaluate(job: EvaluateInput, context: JobContext, gpus: GpuPool | None = None) -> EvaluateResult:
    """Run the task's evaluator on the solution, and report what happened."""
    common = await staging.common_contents(job, context)
    if job.spec.network:
        common |= index.certificates(context.settings.package_index, context.folder)
    if job.spec.kernels:
        common |= referee_proof.kernel_contents(job.spec.kernels)
    source = utf8_copy(await context.files.fetch(job.solution), context.folder / "source")
    system, solution_system = await staging.systems(job, context)
    # The submitter sees what is learnt about the solution with this, so it never holds a hidden image.
    public_system = solution_system | common
    if syntax_error := await _syntax_error(public_system, source, job, context):
        return EvaluateResult(stage="syntax", logs={"syntax": syntax_error})
    evaluator = system | await staging.evaluator_contents(job, source, context)
    solution = None
    if staging.runs_apart(job.spec):
        solution = solution_system | await staging.solution_contents(job, source, context)
    try:
        container_images = await images.fetch_all(job.images, context)
    except ProblemError as error:
        unusable = "one of the task's images cannot be unpacked"
        return results.with_container_fault(EvaluateResult(stage="set_up"), unusable, str(error))
    async with _lease_gpu_if_needed(job, gpus) as gpu, context.lease(up_to=job.spec.cores) as cores:
        if gpu:
            common |= gpu.jail_contents()
        max_workers = JailContents(variables={"EVALUATOR_MAX_WORKERS": str(len(cores))})
        runner = EvaluatorRunner(job, context, cores, common | max_workers, container_images)
        if solution and gpus and gpu and job.spec.proxy == "kernel":
            await referee_proof.require(runner, gpus, gpu)
        if solution:
            result = await runner.run_isolated(evaluator, solution)
        else:
            result = await runner.run_in_process(evaluator)
        scored = results.has_positive_score(result)
        if gpu and not scored:  # if the GPU has failed, the job is retried and the solution does not get a zero
            await check_cuda(gpu, context.sandbox, cores, context.folder)
    if not scored:
        result = replace(result, exception=await asyncio.to_thread(_describe_exception, result, source, public_system))
    hardware = {"cpu": cpu_speed.model(), "cores": str(len(cores))}
    if gpu:
        hardware |= gpu.describe()
    core_notes = (FEWER_CORES,) if len(cores) < job.spec.cores else ()
    return replace(result, hardware=hardware, notes=(*result.notes, *core_notes))


async def _syntax_error(common: JailContents, source: Path, job: EvaluateInput, context: JobContext) -> str | None:
    """Return the solution's syntax error, if any. The submitter may see it, since the jail has no task files."""
    if job.spec.extension not in _PARSERS:
        return None
    system = common | JailContents({staging.SOLUTION_MOUNT: source})
    limits = mounting.limits(_SYNTAX_TIMEOUT_S, job.spec.memory_bytes, 1)
    argv = (f"{mounting.MOUNT}/bin/python", "-c", _CHECK_SYNTAX.format(parse=_PARSERS[job.spec.extension]))
    command = Command(argv=argv, limits=limits, files={}, env=system.variables)
    async with context.lease(short=True) as cores, context.sandbox.open(system.jail_spec(cores)) as jail:
        report = await jail.run(command)
    return excerpt(report.stdout, 4096) if report.exit_code == _SYNTAX_ERROR_STATUS else None


@contextlib.asynccontextmanager
async def _lease_gpu_if_needed(job: EvaluateInput, gpus: GpuPool | None) -> AsyncIterator[Gpu | None]:
    if not job.spec.gpus:
        yield None
    elif gpus is None:
        raise TransientError("this worker has no GPU")
    else:
        async with gpus.lease() as gpu:
            yield gpu


def _describe_exception(result: EvaluateResult, source: Path, system: JailContents) -> str | None:
    report = result.report or {}
    texts = [text for text in (*result.logs.values(), *report.values()) if isinstance(text, str)]
    return tracebacks.describe(result.logs.get("traceback", ""), texts, source.read_bytes(), system.folders.values())
