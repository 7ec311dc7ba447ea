"""Grades a patch with the task's own evaluator, through FrontierCS 2's verifier.

The verifier and the evaluator enforce the patch's scope themselves.
"""

import asyncio
import io
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fjudge.environments import mounting
from fjudge.environments.mounting import JailContents, write_readable
from fjudge.errors import TransientError
from fjudge.kinds.paper import scoring, spec
from fjudge.kinds.paper.jobs import PatchInput
from fjudge.records import CheckResult, Outcome, verdict_for_limit
from fjudge.sandbox import NESTING, Collect, Command, Report, Sink
from fjudge.sandbox.spec import MIB
from fjudge.worker.context import JobContext
from fjudge_gpu_eval import outputs
from fjudge_gpu_eval.paper import task_system, verifier_in_jail
from fjudge_gpu_eval.paper.building import Builder

# The verifier's sandbox hides this folder and the task's from the patch's code. Every hidden file must be in them.
_WORK = "/frontier"
_WORKSPACE = "/workspace"
_PROFILE = replace(NESTING, work_folder=_WORK)
_WORKLOAD_TABLE = "beat_spec_workload_passes"


class _VerifierResult(Struct):
    status: str
    summary: str = ""
    raw_score: float | None = None
    metrics: dict[str, Any] = {}
    private_metrics: dict[str, Any] = {}


class _WorkloadRow(Struct):
    workload: str
    metrics: dict[str, bool]  # whether each check passed


async def verify(
    job: PatchInput,
    system: JailContents,
    files: Mapping[str, Path],
    patch: Path,
    context: JobContext,
    cores: Sequence[int],
) -> Outcome:
    """Run the verifier on the patch, and turn its result into an outcome."""
    report = await _run_verifier(job, system, files, patch, context, cores)
    log = outputs.read_log(context.folder / "log")
    result = _convert_or_none(outputs.read_json_object(context.folder / "result.json"), _VerifierResult)
    if result is None or result.status != "passed" or result.raw_score is None:
        if report.exceeded:
            return scoring.failed_outcome(verdict_for_limit(report.exceeded), detail=log)
        summary = result.summary if result else "the verifier left no valid result.json"
        return Outcome(message="the task's evaluator failed", detail=f"{summary}\n{log}", problem_fault=True)
    if category := result.metrics.get("rejected"):
        # The verifier gives the submitter only a category. If our own check agrees, use its more precise message.
        without_task = await mounting.mount(job.environment, context)
        rejection = await Builder(job.spec, without_task, files, context, cores).validate(patch)
        if not rejection or rejection.progress.get("rejected") != category:
            rejection = scoring.rejected_outcome(str(category))
        return replace(rejection, detail=result.summary, progress=result.metrics)
    evidence = outputs.read_json_object(context.folder / "evidence.json", 4 * MIB) or {}
    metrics = evidence.get("metrics")
    return _outcome(result, result.raw_score, metrics if isinstance(metrics, dict) else {})


async def _run_verifier(
    job: PatchInput,
    system: JailContents,
    files: Mapping[str, Path],
    patch: Path,
    context: JobContext,
    cores: Sequence[int],
) -> Report:
    """Run the verifier in a jail. Its output goes to `log`, `result.json` and `evidence.json` in the job's folder."""
    mode = spec.MODES[job.suite]
    usual = (name for name in (f"datasets/{mode}.json", f"datasets/{mode}.tar") if name in files)
    dataset = job.spec.needs.datasets.get(job.suite) or next(usual, "")
    is_in_image = dataset.startswith("/")
    dataset_name = f"input/dataset{Path(dataset or 'none.json').suffix}"
    inputs = {
        "input/payload.tar": _write_payload(patch, job.spec.scope.entrypoint, context.folder),
        dataset_name: files[dataset] if dataset in files else write_readable(context.folder / "dataset", "{}"),
    }
    variables = {
        "FRONTIER_PAYLOAD_PATH": f"{_WORK}/input/payload.tar",
        "FRONTIER_DATASET_PATH": dataset if is_in_image else f"{_WORK}/{dataset_name}",
        "FRONTIER_RESULT_PATH": f"{_WORK}/result.json",
        "FRONTIER_EVIDENCE_PATH": f"{_WORK}/evidence.tar.zst",
        "FRONTIER_VERIFICATION_MODE": mode,
        "HOME": _WORK,
        "PYTHONUNBUFFERED": "1",
    }
    verifier = _with_workspace(system) | JailContents(variables=variables)
    script = Path(verifier_in_jail.__file__).read_text()
    gpu_seconds = (str(job.wall_s),) if job.spec.needs.gpu else ()
    # The verifier copies the task's files and unpacks its data set. FrontierCS 2 has a disk for those; a jail has not.
    copied_bytes = await asyncio.to_thread(_size_of, [verifier.folders[spec.TASK_HOME], inputs[dataset_name]])
    command = Command(
        argv=(task_system.python_of(job), "-c", script, f"{spec.VERIFIER_HOME}/verify.py", *gpu_seconds),
        limits=mounting.limits(job.wall_s, job.spec.memory_bytes + copied_bytes, len(cores)),
        files=inputs,
        env=verifier.variables,
        stdout=Sink(1024 * MIB, keep_bytes=1),
        stderr=Sink(1024 * MIB, context.folder / "log"),
        collect=tuple(Collect(name, 16 * MIB, context.folder / name) for name in ("result.json", "evidence.json")),
    )
    async with context.sandbox.open(verifier.jail_spec(cores, list(inputs.values()), profile=_PROFILE)) as jail:
        report = await jail.run(command)
    if report.was_starved():
        raise TransientError("something outside the judge took the evaluator's cores")
    return report


def _with_workspace(system: JailContents) -> JailContents:
    """Make an image's empty /workspace writable. Some evaluators keep their scratch files there."""
    folders = dict(system.folders)
    if _WORKSPACE not in folders or any(folders.pop(_WORKSPACE).iterdir()):
        return system
    links = {**system.links, _WORKSPACE: f"{_WORK}/{verifier_in_jail.WORKSPACE}"}
    return JailContents(folders, system.variables, links, system.devices)


def _outcome(result: _VerifierResult, raw_score: float, metrics: dict[str, Any]) -> Outcome:
    rows = _convert_or_none(metrics.pop(_WORKLOAD_TABLE, []), list[_WorkloadRow]) or []
    score = min(max(0.0, raw_score), 100.0)
    beats_reference = None
    if "beats_reference" in result.private_metrics:
        beats_reference = result.private_metrics["beats_reference"] == 1
    return Outcome(
        verdict=scoring.verdict_for_score(score),
        score=score,
        score_unbounded=_convert_or_none(result.metrics.get("score_unbounded"), float) or raw_score,
        detail=result.summary,
        metrics=metrics,
        progress=result.metrics,  # the verifier has already filtered these for the submitter
        passed=beats_reference,
        checks=tuple(
            CheckResult(workload=row.workload, check=name, passed=passed)
            for row in rows
            for name, passed in row.metrics.items()
        ),
    )


def _convert_or_none(value: Any, target_type: Any) -> Any:
    try:
        return msgspec.convert(value, target_type)
    except msgspec.ValidationError:
        return None


def _write_payload(patch: Path, name: str, scratch: Path) -> Path:
    """Write the tar archive that the verifier takes as a submission. Its only file is the patch, called `name`."""
    content = patch.read_bytes()
    member = tarfile.TarInfo(name)
    member.size = len(content)
    path = scratch / "payload.tar"
    with tarfile.open(path, "w") as tar:
        tar.addfile(member, io.BytesIO(content))
    path.chmod(0o644)
    return path


def _size_of(paths: Sequence[Path]) -> int:
    """Return the total size of some files and folders."""
    return sum(file.lstat().st_size for path in paths for file in (path, *path.rglob("*")))
