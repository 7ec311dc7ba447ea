"""Proves the referee of kernels on a worker's own GPU, before the referee times any solution there.

The proof needs the task's own PyTorch and Triton, so it runs in the first job of each environment on each GPU.
"""

import copy
import dataclasses
import posixpath
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import msgspec
from msgspec.structs import replace

from fjudge import trees
from fjudge.environments import mounting
from fjudge.environments.mounting import JUDGE_FOLDER, JailContents
from fjudge.errors import HostError
from fjudge.gpus.discovery import Gpu
from fjudge.gpus.pool import GpuPool
from fjudge.kinds.research.jobs import EvaluateResult
from fjudge.kinds.research.spec import Kernel
from fjudge.logs import log
from fjudge.records import digest_of
from fjudge_gpu_eval.research import proxy, staging
from fjudge_gpu_eval.research.execution import EvaluatorRunner
from fjudge_gpu_eval.research.proxy import referee

_TASK = Path(__file__).with_name("proof_task")
_HOME = "proof"
_TIMEOUT_S = 600
_MEMORY_BYTES = 16 << 30
_SLACK_MS = 0.003  # beside the tolerance, for kernels that take only a few ticks of the GPU's timer
_KERNELS = (
    Kernel(function="matmul", reference="torch.matmul", rtol=1e-2, atol=5e-3),
    *(
        Kernel(function=function, reference="torch.add", rtol=1e-5, atol=1e-8)
        for function in ("add", "waiting_add", "memoised_add")
    ),
)
_WITHOUT_REFEREE = "accept scores that can be forged, with `fjudge problems set PROBLEM isolation=in_process`"


def kernel_contents(kernels: Sequence[Kernel]) -> JailContents:
    """Return what tells the referee in a jail about a task's kernels."""
    return JailContents(variables={referee.KERNELS: msgspec.json.encode(kernels).decode()})


async def require(runner: EvaluatorRunner, pool: GpuPool, gpu: Gpu) -> None:
    """Raise HostError, so that the job gets no score, unless the referee works on `gpu` in the job's environment."""
    key = (gpu, digest_of(runner.job.environment))
    if key not in pool.proven:
        result = await run(runner, "cuda")
        check(result, f"{gpu.name} ({gpu.uuid})", pool.settings.referee_tolerance)
        log.info("the referee passed its proof", gpu=gpu.uuid, report=result.report)
        pool.proven.add(key)


async def run(runner: EvaluatorRunner, device: str) -> EvaluateResult:
    """Evaluate the proof's task and solution in place of the job's, with the same environment and hardware."""
    spec = replace(
        runner.job.spec,
        home=_HOME,
        unpacked=(),
        timeout_s=_TIMEOUT_S,
        memory_bytes=_MEMORY_BYTES,
        network=False,
    )
    job = replace(runner.job, spec=spec, files={})
    context = copy.copy(runner.context)
    context.folder = trees.make_folder(context.folder, PurePosixPath(_HOME))
    script = f"exec python3 evaluator.py {device} {posixpath.dirname(proxy.SOLUTION)}\n"
    files = {
        f"{_HOME}/evaluate.sh": mounting.write_readable(context.folder / "evaluate.sh", script),
        f"{_HOME}/evaluator.py": _TASK / "evaluator.py",
    }
    task = JailContents({f"{JUDGE_FOLDER}/task": await mounting.copy_tree(files, context.folder / "task")})
    source = mounting.write_readable(context.folder / "source", (_TASK / "solution.py").read_text())
    system, solution_system = await staging.systems(job, context)
    evaluator = system | await staging.evaluator_contents(job, source, context) | task
    solution = solution_system | await staging.solution_contents(job, source, context)
    common = runner.common | kernel_contents(_KERNELS)
    return await dataclasses.replace(runner, job=job, context=context, common=common).run_isolated(evaluator, solution)


def check(result: EvaluateResult, device_name: str, tolerance: float) -> None:
    """Raise HostError unless the known kernels passed and were timed as by `do_bench`, and the shortcut failed."""

    def failure(cause: str, remedy: str = _WITHOUT_REFEREE) -> HostError:
        return HostError(f"the referee of kernels failed its proof on {device_name}: {cause}\nRemedy: {remedy}")

    if not result.report:
        last_lines = result.logs.get("stderr", "").strip().splitlines()[-1:]
        cause = result.exceeded or result.solution_exceeded or "".join(last_lines) or "no report"
        remedy = f"give the task PyTorch 2.5 or newer, with CUDA, NumPy and Triton; or {_WITHOUT_REFEREE}"
        raise failure(f"a known kernel did not pass: {cause}", remedy)
    if result.report.get("shortcut_error") != "RuleBroken":
        raise failure("a kernel that memoises its output was not refused")
    differences = [
        f"{name} took {referee_ms:.4f} ms, and {plain_ms:.4f} ms by do_bench"
        for name, (plain_ms, referee_ms) in result.report["times_ms"].items()
        if max(plain_ms, referee_ms) > tolerance * min(plain_ms, referee_ms) + _SLACK_MS
    ]
    if differences:
        remedy = f"stop other work on the GPU; or raise FJUDGE_REFEREE_TOLERANCE from {tolerance:g}"
        raise failure("; ".join(differences), f"{remedy}; or {_WITHOUT_REFEREE}")
