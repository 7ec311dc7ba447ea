"""Prints the result of a submission: its cases or checks, any notes, and a last line with the verdict and score."""

import sys
from collections.abc import Sequence

import click

from fjudge import api
from fjudge_cli.display import escape_controls, print_json, print_table, say

_COLOURS = {"accepted": "green", "partial": "yellow", "queued": "blue", "running": "blue"}
_MAX_LOG_LINES = 12
_MAX_LINE_CHARS = 300


def report_result(result: api.Result, as_json: bool) -> None:
    """Print a result, and exit with status 1 if it ended in an error or was cancelled, and so has no score."""
    if as_json:
        print_json(result)
    else:
        print_result(result)
    if result.state in ("error", "cancelled"):
        sys.exit(1)


def print_result(result: api.Result) -> None:
    """Print a result as text."""
    if result.checks:
        _print_checks(result)
    elif result.cases and result.verdict not in ("rejected", "compile_error"):
        _print_cases(result.cases)
    elif result.message:
        say(result.message)
    if result.cases and result.state == "error":
        say(result.message)
    if result.detail:
        say(result.detail)
    _print_evaluator_output(result)
    _print_notes(result)
    _print_verdict(result)


def _print_checks(result: api.Result) -> None:
    rows = (
        (
            check.workload,
            check.check,
            _format_number(check.candidate),
            _format_number(check.reference),
            _format_number(check.margin),
            "pass" if check.passed else "FAIL",
        )
        for check in result.checks
    )
    print_table(("workload", "check", "candidate", "reference", "margin", ""), rows)


def _print_cases(cases: Sequence[api.Case]) -> None:
    rows = []
    for number, case in enumerate(cases, 1):
        about = "~" if case.rounded else ""
        cpu = f"{about}{case.cpu_ms} ms"
        memory = f"{about}{case.memory_bytes / 2**20:.1f} MiB"
        rows.append((case.name or number, case.verdict, f"{case.ratio:.6g}", cpu, memory, _remark(case)))
    print_table(("case", "verdict", "ratio", "cpu", "memory", ""), rows)
    truncated_hints = [case.hint for case in cases if case.hint and not _remark(case).startswith(case.hint)]
    for hint in dict.fromkeys(truncated_hints):
        say(hint)


def _print_evaluator_output(result: api.Result) -> None:
    """Print what an evaluator reported: the end of its log after a failure, its metrics, progress and flags."""
    if result.cases and result.isolation and result.verdict in ("runtime_error", "checker_failed"):
        details = result.cases[0].details or {}
        log = details.get("solution_stderr") or details.get("stderr") or details.get("stdout") or ""
        for line in log.splitlines()[-_MAX_LOG_LINES:]:
            say(f"  {line[:_MAX_LINE_CHARS]}")
    for name, value in (result.metrics or {}).items():
        if not isinstance(value, dict | list):
            say(f"{name}: {str(value)[:_MAX_LINE_CHARS]}")
    if not result.checks:
        for name, value in result.progress.items():
            say(f"{name}: {value}")
    for flag in result.flags:
        say(f"flag: {flag}")


def _print_notes(result: api.Result) -> None:
    """Print the facts that bear on how far the score can be trusted."""
    if result.verdict == "rule_broken":
        say(result.message)
    if result.score_upstream is not None:
        say(f"note: with no claim checked, the task's own evaluator gives {result.score_upstream:.10g}")
    for note in result.notes:
        say(f"note: {note}")
    if result.isolation == "in_process" and result.cases:
        say("note: the solution ran in its evaluator's process (in_process), so it could have forged this score")
    if isinstance(result, api.Submission) and result.network_access:
        risk = ", so the agent could have fetched the tests" if result.network_access == "open" else ""
        say(f"note: from an episode's `{result.episode_tool}`, with the network access `{result.network_access}`{risk}")
    if result.problem_fault:
        where = " on the cases marked checker_failed" if result.cases else ""
        say(f"note: the problem's own code or setup failed{where}")
    if result.verdict == "time_limit":
        for model, speed in sorted({(cpu.model, cpu.speed) for cpu in result.cpus}):
            say(f"note: judged on {model}, with a CPU speed of {speed:g} (compare with `fjudge doctor`)")
    for limitation in result.limitations:
        say(f"note: sandbox limitation: {limitation}")


def _print_verdict(result: api.Result) -> None:
    verdict = result.verdict or result.state
    line = click.style(escape_controls(verdict), fg=_COLOURS.get(verdict, "red"), bold=True)
    if result.score is not None:
        line += f"  score {result.score:.10g}"
    if result.score_unbounded != result.score:
        line += f"  (unbounded {result.score_unbounded:.10g})"
    if result.passed is not None:
        line += "  passes" if result.passed else "  does not pass"
    click.echo(line)


def _format_number(value: float | None) -> str | None:
    return None if value is None else f"{value:.6g}"


def _remark(case: api.Case) -> str:
    """Return the last column of a case's row: its hint, or else the checker's message, or else how it ended."""
    details = case.details or {}
    ending = details.get("checker_ending" if case.verdict == "checker_failed" else "solution_ending", "")
    remark = case.hint or details.get("checker_message", "").strip() or ending
    first_line, _, _ = remark.partition("\n")
    reruns = f" (run again: {', '.join(case.reruns)})" if case.reruns else ""
    return first_line[:100] + reruns
