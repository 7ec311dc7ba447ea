"""Builds an evaluation's result from the sandbox's reports, and from the logs and files that its jails left.

A note is a small file in which our own code inside a jail records something for the judge.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fjudge.errors import TransientError
from fjudge.kinds.research import scoring
from fjudge.kinds.research.jobs import BrokenRule, EvaluateInput, EvaluateResult, Stage
from fjudge.sandbox import Limit, Report
from fjudge.sandbox.spec import MIB
from fjudge.text import excerpt
from fjudge_gpu_eval import outputs
from fjudge_gpu_eval.research import proxy, staging
from fjudge_gpu_eval.research.proxy import blame, events

REPORT_PREFIX = "report-"  # of the names under which the evaluator's JSON reports are collected
NOTE_BYTES = 64 * 1024
NOTE_PATHS = {
    "stage": f"{proxy.NOTES}/stage",
    "events": proxy.EVENTS,
    "unavailable": staging.UNAVAILABLE,
    "traceback": proxy.TRACEBACK,
    "bug": proxy.BUG,
    "blame": proxy.BLAME,
    "compiler": proxy.COMPILER_MESSAGE,
}


@dataclass(frozen=True)
class JailOutput:
    """The sandbox's report on one jail, and the files collected from it: notes and the evaluator's JSON reports."""

    report: Report
    files: dict[str, Path]

    def note(self, name: str) -> str:
        """Return a note's text, which is empty if the note was not written."""
        return excerpt(self.files[name].read_bytes(), NOTE_BYTES).strip() if name in self.files else ""


def has_positive_score(result: EvaluateResult) -> bool:
    """Return whether the evaluator printed a score above zero."""
    if not result.scores:
        return False
    score, _ = result.scores
    return score > 0


def with_container_fault(result: EvaluateResult, message: str, detail: str) -> EvaluateResult:
    """Return the result of an evaluation whose containers could not run as they should."""
    return replace(result, container_fault=message, logs={"docker": detail} | result.logs)


def read(
    job: EvaluateInput, folder: Path, evaluator: JailOutput, solution: JailOutput | None, containers: Sequence[Report]
) -> EvaluateResult:
    """Build the result. `folder` has the evaluator's stdout and stderr. Only an isolated job has a `solution`."""
    jails = [evaluator]
    partner_reports = [*containers]
    # Events count only if the solution is isolated. In the evaluator's own jail it could have written any of them.
    recorded: list[list[str]] = []
    solution_exceeded = None
    if solution:
        jails.append(solution)
        partner_reports.append(solution.report)
        recorded = [line.split("\t") for line in evaluator.note("events").splitlines()]
        if solution.report.exceeded != Limit.WALL:  # stopping the solution's jail is reported as its wall limit
            solution_exceeded = solution.report.exceeded
    if evaluator.report.was_starved(*partner_reports):
        raise TransientError("something outside the judge took the evaluator's cores")
    kinds = {kind for kind, *_ in recorded}
    rules = [BrokenRule(*details) for kind, *details in recorded if kind == events.RULE_BROKEN]
    stage = _stage(evaluator.note("stage"))
    if solution and stage == "evaluating" and events.LOADED not in kinds:
        stage = "not_called"
    scores = scoring.read_scores(outputs.read_last_lines(folder / "stdout", 4 * MIB))
    evaluator_failed = evaluator.report.exit_code != 0 or not scores
    extent = evaluator.note("blame") if solution else ""
    return EvaluateResult(
        stage=stage,
        scores=scores,
        exit_code=evaluator.report.exit_code,
        exceeded=evaluator.report.exceeded,
        solution_exceeded=solution_exceeded,
        solution_raised=events.RAISED in kinds,
        solution_died=events.DIED in kinds,
        solution_fell_short=extent == blame.ANY_ZERO or (extent == blame.EVALUATOR_FAILURE and evaluator_failed),
        not_compiled=events.NOT_COMPILED in kinds,
        corrected=events.CORRECTED in kinds,
        broken_rule=rules[0] if rules else None,
        stopped_by_rule=events.STOPPED in kinds,
        bug=evaluator.note("bug") or None,
        unavailable=_unavailable_import(job, jails),
        flags=tuple(details[0] for kind, *details in recorded if kind in (events.FLAG, events.RULE_BROKEN)),
        notes=tuple(details[0] for kind, *details in recorded if kind == events.NOTE),
        report=_first_json_report(evaluator),
        logs=_logs(folder, evaluator, solution),
        cpu_ms=round(sum(report.cpu_ms for report in (evaluator.report, *partner_reports))),
        wall_ms=round(evaluator.report.wall_ms),
        memory_bytes=max(jail.report.memory_bytes for jail in jails),
    )


def _stage(note: str) -> Stage:
    if not note:
        return "set_up"
    if note == "no_data":
        return "no_data"
    if note == "unread":
        return "unread"
    return "evaluating"


def _unavailable_import(job: EvaluateInput, jails: Sequence[JailOutput]) -> str | None:
    """Return a module that a jail tried to import, and that the environment could not provide."""
    for jail in jails:
        module = jail.note("unavailable")
        if module in job.environment.unavailable:
            return module
    return None


def _first_json_report(evaluator: JailOutput) -> dict[str, Any] | None:
    for name, path in evaluator.files.items():
        if name.startswith(REPORT_PREFIX) and (report := outputs.read_json_object(path)):
            return report
    return None


def _logs(folder: Path, evaluator: JailOutput, solution: JailOutput | None) -> dict[str, str]:
    logs = {name: outputs.read_log(folder / name) for name in ("stdout", "stderr")}
    if solution:
        logs["solution_stdout"] = excerpt(solution.report.stdout.removeprefix(proxy.GREETING), outputs.LOG_BYTES)
        logs["solution_stderr"] = excerpt(solution.report.stderr, outputs.LOG_BYTES)
        logs["compiler"] = evaluator.note("compiler")
    logs["traceback"] = (solution or evaluator).note("traceback")
    return {name: text for name, text in logs.items() if text}
