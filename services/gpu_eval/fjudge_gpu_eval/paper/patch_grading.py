"""Grades a patch to a paper task, by a comparison with the reference or with the task's own evaluator."""

import contextlib
import re
import time
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from fjudge.errors import ProblemError, TransientError
from fjudge.gpus.pool import GpuPool, check_cuda
from fjudge.kinds.paper.jobs import PatchInput
from fjudge.kinds.paper.scoring import EMPTY_REFERENCE
from fjudge.kinds.paper.spec import REFERENCE_PATCH, REPO_PREFIX
from fjudge.records import FEWER_CORES, CaseResult, Outcome, Verdict
from fjudge.text import source_as_utf8
from fjudge.worker.context import JobContext
from fjudge_gpu_eval.paper import reference_comparison, task_system, task_verifier, verifier_home


async def grade(job: PatchInput, context: JobContext, gpus: GpuPool | None = None) -> Outcome:
    """Grade a patch. The outcome has a single case, which records how long that took."""
    needs = job.spec.needs
    if absent := sorted(set(needs.cpu_features) - set(Path("/proc/cpuinfo").read_text().split())):
        raise TransientError(f"the task needs a processor with {', '.join(absent)}, and this worker's has not")
    if needs.gpu and not gpus:
        raise TransientError("this worker has no GPU")
    files = {name: await context.files.fetch(blob) for name, blob in job.files.items()}
    patch = _normalized_copy(await context.files.fetch(job.patch), files, context.folder / "patch")
    is_empty_reference = job.is_reference and not re.search(rb"(?m)^(diff |@@ )", patch.read_bytes())
    if is_empty_reference:  # it may have a remark or a blank line, which the verifier would call malformed
        patch.write_bytes(b"")
    if REFERENCE_PATCH in files:
        files[REFERENCE_PATCH] = _normalized_copy(files[REFERENCE_PATCH], files, context.folder / "reference.patch")
    method = reference_comparison.compare if job.spec.comparison else task_verifier.verify
    gpu_lease = gpus.lease() if gpus and needs.gpu else contextlib.nullcontext()
    async with gpu_lease as gpu, context.lease(up_to=job.spec.cores) as cores:
        try:
            system = await task_system.assemble(job, gpu, context, cores)
            if not job.spec.comparison:
                system = await verifier_home.add_to(system, job, files, context, cores)
        except ProblemError as error:
            return Outcome(message="the task's judge cannot be set up", detail=str(error), problem_fault=True)
        started = time.monotonic()
        outcome = await method(job, system, files, patch, context, cores)
        wall_ms = round(1000 * (time.monotonic() - started))
        if gpu and not outcome.score:  # if the GPU has failed, the job is retried and the patch does not get a zero
            await check_cuda(gpu, context.sandbox, cores, context.folder)
    # Even an error gets a case, because the time that a run has used is the sum over its cases.
    case = CaseResult(
        verdict=outcome.verdict or Verdict.CHECKER_FAILED,
        wall_ms=wall_ms,
        ratio=(outcome.score or 0) / 100,
        ratio_unbounded=(outcome.score_unbounded or 0) / 100,
    )
    notes = (FEWER_CORES,) * (len(cores) < job.spec.cores) + (EMPTY_REFERENCE,) * is_empty_reference
    hardware = {"cores": str(len(cores))} | (gpu.describe() if gpu else {})
    return replace(outcome, cases=(case,), notes=notes, environment=hardware)


def _normalized_copy(patch: Path, files: Mapping[str, Path], copy: Path) -> Path:
    """Copy a patch, and repair what editors and shells do to one: its encoding, line endings and final newline."""
    content = source_as_utf8(patch.read_bytes())
    # git ends a patch's header lines with a plain newline. So if every line ends in CRLF, something converted them.
    if content.count(b"\r\n") == content.count(b"\n"):
        starter = {
            name.removeprefix(REPO_PREFIX).encode(): path
            for name, path in files.items()
            if name.startswith(REPO_PREFIX)
        }
        names_crlf_file = any(name in content and b"\r\n" in path.read_bytes() for name, path in starter.items())
        if not names_crlf_file:
            content = content.replace(b"\r\n", b"\n")
    if content and not content.endswith(b"\n"):
        content += b"\n"
    copy.write_bytes(content)
    copy.chmod(0o644)
    return copy
