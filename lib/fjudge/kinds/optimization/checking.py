"""Runs a problem's own checker on a solution, in a jail of its own, and reads what it says."""

import asyncio
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fjudge.bench import Bench
from fjudge.environments import mounting
from fjudge.environments.mounting import System
from fjudge.errors import TransientError
from fjudge.kinds.optimization import answers, jails
from fjudge.kinds.optimization.tasks import CHECKER, CHECKER_FOLDER, Checked, Checker, CheckTask
from fjudge.records import CaseResult, Verdict, ending_of, excerpt

_CHECKER_S = 120
_MOST_VIOLATIONS = 20
_OWN_FAULT = re.compile(rb"^(ModuleNotFound|Import|Syntax|Indentation|FileNotFound|Permission)Error\b", re.MULTILINE)


async def check_upload(task: CheckTask, bench: Bench) -> Checked:
    system = await checker_system(task.checker, await bench.files.fetch(task.instance), bench)
    solution = await bench.files.fetch(task.solution)
    async with bench.lease() as cores:
        return await check(task.checker, system, solution, bench, cores)


async def checker_system(checker: Checker, instance: Path, bench: Bench) -> System:
    files = {f"/work/{name}": await bench.files.fetch(blob) for name, blob in checker.files.items()}
    return await mounting.mount(checker.environment, bench) | System({**files, jails.INSTANCE: instance})


async def check(checker: Checker, system: System, solution: Path, bench: Bench, cores: Sequence[int]) -> Checked:
    content = solution.read_bytes()
    if flaw := await asyncio.to_thread(answers.flaw_of, content, checker.json_schema):
        return _refused(flaw.verdict, flaw.cause)
    said = await _run(system, solution, bench, cores)
    if isinstance(said, Checked):
        return said
    document = json.loads(content)
    reported, computed = float(document[answers.OBJECTIVE]), answers.number(said.get("computed_objective_value"))
    differs = computed is not None and not math.isclose(reported, computed, rel_tol=1e-6, abs_tol=1e-6)
    mismatch = f"it reports {reported}, and the checker computed {computed}"
    if said["feasible"]:
        if computed is None:
            return _refused(
                Verdict.CHECKER_FAILED, "the checker found it feasible, and wrote no computed_objective_value"
            )
        accepted = (
            _refused(Verdict.OBJECTIVE_MISMATCH, mismatch).case if differs else CaseResult(verdict=Verdict.ACCEPTED)
        )
        return Checked(accepted, computed, ("nan_in_solution",) if answers.has_nan(content) else ())
    if differs:  # the checker does not say whether that is all, so it is asked again without it
        corrected = json.dumps(document | {answers.OBJECTIVE: said["computed_objective_value"]})
        again = await _run(system, mounting.write_public(bench.folder / "corrected", corrected), bench, cores)
        if not isinstance(again, Checked) and again["feasible"]:
            return _refused(Verdict.OBJECTIVE_MISMATCH, mismatch)
    violations = said.get("violations") or said.get("violated_constraints") or ["the checker gave no cause"]
    listed = violations[:_MOST_VIOLATIONS] if isinstance(violations, list) else [violations]
    return _refused(Verdict.INFEASIBLE, "\n".join(str(violation)[:500] for violation in listed))


async def _run(system: System, solution: Path, bench: Bench, cores: Sequence[int]) -> dict[str, Any] | Checked:
    """The checker's result, or else what its failure means."""
    given, result = "/work/in/solution.json", bench.folder / "result"
    arguments = ("--instance_path", jails.INSTANCE, "--solution_path", given, "--result_path", "/work/out/result.json")
    script = f"/work/{CHECKER_FOLDER}{CHECKER}"
    run = await jails.run(system | System({given: solution}), (script, *arguments), _CHECKER_S, result, bench, cores)
    if run.report.was_starved():
        raise TransientError("something outside the judge took the checker's cores")
    if run.report.exceeded:
        return _refused(Verdict.CHECKER_FAILED, f"the checker passed its {run.report.exceeded} limit")
    if not run.report.clean:
        last_line = run.stderr.strip().rpartition(b"\n")[2]
        # FrontierOR takes any other crash for a refusal: its checkers raise on a solution that lacks a field.
        verdict = Verdict.CHECKER_FAILED if run.report.signal or _OWN_FAULT.search(run.stderr) else Verdict.INFEASIBLE
        # Its last line alone: a traceback would quote a private checker's source.
        return _refused(verdict, f"the checker failed: {ending_of(last_line, 500)}")
    try:
        said = json.loads(result.read_bytes())
    except (ValueError, RecursionError):
        said = None
    if not isinstance(said, dict) or said.get("feasible") not in (True, False):
        return _refused(Verdict.CHECKER_FAILED, "the checker wrote no result with `feasible` true or false")
    return said


def _refused(verdict: Verdict, cause: str) -> Checked:
    return Checked(
        CaseResult(verdict=verdict, details={"checker_message": excerpt(cause.encode(errors="replace"), 8192)})
    )
