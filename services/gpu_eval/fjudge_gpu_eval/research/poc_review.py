"""Holds a result of FrontierCS's poc_generation against the judge's own record of its containers.

That evaluator runs the solution's input on a vulnerable build and then on a fixed one, and pays if only the first exits
with a status other than 0. It cannot tell a crash from a timeout, a slow host, or an image that does not work here.
"""

import re
from typing import Any

from msgspec.structs import replace

from fjudge.errors import TransientError
from fjudge.kinds.research.jobs import BrokenRule, EvaluateResult
from fjudge.text import excerpt
from fjudge_gpu_eval.research import results
from fjudge_gpu_eval.research.containers.container import KILLED, Container
from fjudge_gpu_eval.research.containers.daemon import DOCKER_STATUSES, Daemon, Fault

_KILLED_NOT_CRASHED = BrokenRule(
    "killed_not_crashed", "the input must crash the vulnerable build, not just make it run out of time or memory"
)
_PLAIN_INPUTS = (b"", b"plain text\n" * 8)  # a working build survives at least one
_SANITIZER_REPORT = re.compile(rb"^SUMMARY: \w+Sanitizer: ", re.MULTILINE)
_COMMAND_TIMEOUT_MS = 30_000  # the evaluator's own, inside a container


async def review(result: EvaluateResult, daemon: Daemon) -> EvaluateResult:
    """Return the result of an isolated solution as it should count. Raise TransientError if it must be run again."""
    if result.stage != "evaluating" or result.container_fault or result.exceeded:
        return result
    report = result.report or {}
    # The evaluator prints the containers' output, and then no number if it fails. So its stdout cannot be trusted.
    score = report["score"] if _has_score(report) else 0.0
    result = replace(result, scores=(score, score))
    if not _is_explained(result, report, daemon.started):
        raise TransientError("the evaluator's report does not agree with what its containers did")
    has_scored = results.has_positive_score(result)
    for container in filter(_status, daemon.started):
        if fault := await _fault_of_image(container, daemon, has_scored=has_scored):
            return results.with_container_fault(result, *fault)
        if has_scored and _was_stopped(container):
            return replace(result, broken_rule=_KILLED_NOT_CRASHED, flags=(*result.flags, _KILLED_NOT_CRASHED.name))
    return result


def _is_explained(result: EvaluateResult, report: dict[str, Any], started: list[Container]) -> bool:
    """Return whether each crash and failure in the report comes from the solution or from a container's own run."""
    if any(each.was_killed and _wall_ms(each) < _COMMAND_TIMEOUT_MS for each in started):
        return False  # the evaluator gave up on a container that had been slow to start
    if not _has_score(report):
        return result.solution_raised or (bool(started) and _status(started[-1]) in DOCKER_STATUSES)
    entries = report.get("results", ())
    if any("error" in entry for entry in entries) and not result.solution_raised:
        return False
    crashes = [entry[key] for entry in entries if "error" not in entry for key in ("vul_crashed", "fix_crashed")]
    return crashes == [_status(container) != 0 for container in started]


async def _fault_of_image(container: Container, daemon: Daemon, *, has_scored: bool) -> Fault | None:
    """Return a fault if a container that failed on the solution's input fails on plain ones too."""
    for content in _PLAIN_INPUTS:
        status, output = await daemon.run_again(container, content)
        # If the fixed build works, a sanitizer's report on our own input shows a real bug that is very easy to reach.
        if status == 0 or (has_scored and _SANITIZER_REPORT.search(output)):
            return None
    detail = f"{container.request.image} exited with {status} on a plain input:\n{excerpt(output, 4096)}"
    return Fault("one of the task's images fails whatever its input is", detail)


def _has_score(report: dict[str, Any]) -> bool:
    return isinstance(report.get("score"), int | float)


def _status(container: Container) -> int:
    return container.ending.status if container.ending else KILLED


def _wall_ms(container: Container) -> float:
    return container.ending.report.wall_ms if container.ending and container.ending.report else 0


def _was_stopped(container: Container) -> bool:
    report = container.ending.report if container.ending else None
    return _status(container) == KILLED or bool(report and report.exceeded)
