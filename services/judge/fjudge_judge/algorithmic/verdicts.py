"""Turns the sandbox's reports on a case into its result: which program failed, and which verdict that gives."""

import re
import signal

from msgspec.structs import replace

from fjudge.kinds.algorithmic import scoring
from fjudge.records import CaseResult, Verdict
from fjudge.sandbox import Limit, Report
from fjudge.sandbox.spec import MIB
from fjudge.text import excerpt

_EXCERPT_BYTES = 2000
_VERDICT_BY_LIMIT = {
    Limit.MEMORY: Verdict.MEMORY_LIMIT,
    Limit.OUTPUT: Verdict.OUTPUT_LIMIT,
    Limit.CPU: Verdict.TIME_LIMIT,
    Limit.WALL: Verdict.TIME_LIMIT,
}
_IDLE_HINT = "the solution was idle until the wall limit: is it waiting for input, or is its output not flushed?"
WALL_HINT = "the solution exceeded the wall limit, which is twice the time limit"
_ALLOCATION_HINT = "the solution asked for more memory than the limit allows"
_THREAD_HINT = (
    "the solution could not start a thread. By default a thread's stack is as large as the memory limit, which is more "
    "than a standard problem leaves room for: set a smaller one with pthread_attr_setstacksize and "
    "pthread_setattr_default_np, or use no threads"
)
_THREAD_REFUSED = re.compile(rb"std::system_error'\s+what\(\):\s+Resource temporarily unavailable")


def apply_cpu_grace(solution: Report) -> Report:
    """Clear `exceeded` if the solution ran over its CPU limit, but ended normally within the grace period."""
    ended_normally = solution.exit_code == 0 or solution.signal == signal.SIGPIPE
    if solution.exceeded == Limit.CPU and ended_normally:
        return replace(solution, exceeded=None)
    return solution


def failed_solution_result(solution: Report, memory_bytes: int, binary_fits: bool) -> CaseResult:
    """Return the result of a solution that did not end cleanly. Its ratio is 0, whatever the verdict and its output.

    `binary_fits` says whether the binary, with its static arrays, is small enough to load within `memory_bytes`.
    """
    if solution.exceeded == Limit.WALL:
        idle = solution.cpu_ms < solution.wall_ms / 10
        return CaseResult(verdict=Verdict.TIME_LIMIT, hint=_IDLE_HINT if idle else WALL_HINT)
    if solution.exceeded:
        return CaseResult(verdict=_VERDICT_BY_LIMIT[solution.exceeded])
    # With a limit on the address space, an allocation fails and the program crashes before the cgroup can kill it.
    allocation_failed = solution.signal == signal.SIGABRT and b"std::bad_alloc" in solution.stderr
    nearly_full = solution.signal is not None and solution.memory_bytes > memory_bytes * 0.9 - 2 * MIB
    if allocation_failed or nearly_full or not binary_fits:
        return CaseResult(verdict=Verdict.MEMORY_LIMIT, hint=_ALLOCATION_HINT)
    thread_failed = solution.signal == signal.SIGABRT and _THREAD_REFUSED.search(solution.stderr)
    return CaseResult(verdict=Verdict.RUNTIME_ERROR, hint=_THREAD_HINT if thread_failed else None)


def helper_result(helper: Report) -> CaseResult:
    """Return the result that a helper gives through its exit status and its message."""
    return scoring.score_case(_exit_code_within_limits(helper), _message(helper))


def interaction_result(solution: Report, interactor: Report, memory_bytes: int) -> CaseResult:
    """Return the result of an interactive case.

    The rules apply in a fixed order, whichever program ended first, so that no race can change a score.
    """
    if _exit_code_within_limits(interactor) == scoring.CHECKER_FAILURE:
        return CaseResult(verdict=Verdict.CHECKER_FAILED)
    if not solution.clean and not _died_of_broken_pipe(solution):
        return failed_solution_result(solution, memory_bytes, binary_fits=True)
    if _died_of_broken_pipe(interactor):
        return CaseResult(verdict=Verdict.WRONG_ANSWER)
    return helper_result(interactor)


def with_details(result: CaseResult, solution: Report, helper: Report | None) -> CaseResult:
    """Add the solution's time and memory to a result, with how each program ended and what it printed."""
    details = {
        "solution_ending": _describe_ending(solution),
        "solution_stderr": excerpt(solution.stderr, _EXCERPT_BYTES),
    }
    if helper:
        details |= {
            "checker_ending": _describe_ending(helper),
            "checker_message": excerpt(_message(helper), _EXCERPT_BYTES),
        }
    return replace(
        result,
        cpu_ms=round(solution.cpu_ms),
        wall_ms=round(solution.wall_ms),
        memory_bytes=solution.memory_bytes,
        details=details,
    )


def describe_helper_ending(helper: Report) -> str:
    """Return how a helper ended, followed by its message."""
    return f"{_describe_ending(helper)}: {excerpt(_message(helper), _EXCERPT_BYTES)}".strip().removesuffix(":")


def _exit_code_within_limits(helper: Report) -> int | None:
    return None if helper.exceeded else helper.exit_code


def _message(helper: Report) -> bytes:
    return helper.stdout or helper.stderr


def _died_of_broken_pipe(report: Report) -> bool:
    return report.signal == signal.SIGPIPE and not report.exceeded


def _describe_ending(report: Report) -> str:
    if report.exceeded:
        return f"exceeded its {report.exceeded} limit"
    if report.signal:
        return f"killed by signal {report.signal} ({signal.strsignal(report.signal)})"
    assert report.exit_code is not None
    return scoring.describe_exit_code(report.exit_code)
