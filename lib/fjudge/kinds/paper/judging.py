"""Judges a patch in the way that its task asks for."""

import time

from msgspec.structs import replace

from fjudge.bench import Bench
from fjudge.environments import mounting
from fjudge.kinds.paper import comparing, verifying
from fjudge.kinds.paper.tasks import JudgeTask
from fjudge.records import CaseResult, Outcome, Verdict


async def judge(task: JudgeTask, bench: Bench) -> Outcome:
    system = await mounting.mount(task.environment, bench)
    files = {name: await bench.files.fetch(blob) for name, blob in task.files.items()}
    patch, way = await bench.files.fetch(task.patch), comparing.compare if task.spec.comparison else verifying.verify
    async with bench.lease(up_to=task.spec.cores) as cores:
        started = time.monotonic()
        outcome = await way(task, system, files, patch, bench, cores)
        wall_ms = round(1000 * (time.monotonic() - started))
    ratio, unbounded = ((points or 0) / 100 for points in (outcome.score, outcome.score_unbounded))
    # One case, even of an error: a run's budget of time is counted from these.
    case = CaseResult(
        verdict=outcome.verdict or Verdict.CHECKER_FAILED, wall_ms=wall_ms, ratio=ratio, ratio_unbounded=unbounded
    )
    flags = ("fewer_cores",) if len(cores) < task.spec.cores else ()
    return replace(outcome, cases=(case,), flags=flags, environment={"cores": str(len(cores))})
