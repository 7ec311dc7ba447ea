"""Prints a run on a paper task: what each version scored or would have scored, and which checks it failed."""

from collections.abc import Sequence

from fjudge import api
from fjudge_cli.display import print_table, say
from fjudge_cli.result_display import print_result

_MAX_NAMED_FAILURES = 3


def print_run(run: api.Run, *, with_checks: bool) -> None:
    """Print a run's versions, its ending and its result. Only an operator's view of it has hidden results or checks."""
    roles = {run.stored: "stored", run.final: "final"}
    rows = (
        (
            version.number,
            roles.get(version.number),
            _format_result(version.development),
            _format_result(_hidden_result(run, version)),
            _failed_checks(_hidden_result(run, version)),
        )
        for version in run.versions
    )
    print_table(("version", "is", "development", "if named final", "failed hidden checks"), rows)
    if with_checks:
        for version in run.versions:
            _print_checks(f"version {version.number}, development workloads", version.development)
            _print_checks(f"version {version.number}, hidden workloads", _hidden_result(run, version))
        say("")
    status = run.ending or f"open until {run.deadline:%F %T %Z}"
    say(f"{run.id}: {status}: {run.reason}" if run.reason else f"{run.id}: {status}")
    if run.result:
        print_result(run.result)
    elif result := format_run_result(run):
        say(result)


def format_run_result(run: api.Run) -> str | None:
    """Return what a run counts as on the leaderboard, or None if that is not known to the viewer."""
    if run.final or not run.ended_at:
        return _format_result(run.result)
    if run.cancelled_by == "operator":
        return "not counted (cancelled by an operator)"
    return "0.00 fail (no final version)"


def _hidden_result(run: api.Run, version: api.Version) -> api.Result | None:
    return run.result if version.number == run.final else version.unofficial


def _format_result(result: api.Result | None) -> str | None:
    if result is None:
        return None
    if result.score is None:
        return result.state
    if result.passed is None:
        return f"{result.score:.2f}"
    return f"{result.score:.2f} {'pass' if result.passed else 'fail'}"


def _failed_checks(result: api.Result | None) -> str | None:
    """Name the first few checks that failed, or the verdict of a patch that failed before any check."""
    if result is None or result.passed is not False:
        return None
    failed = [f"{check.workload}: {check.check}" for check in result.checks if not check.passed]
    if len(failed) > _MAX_NAMED_FAILURES:
        failed[_MAX_NAMED_FAILURES:] = [f"and {len(failed) - _MAX_NAMED_FAILURES} more"]
    return "; ".join(failed) or result.verdict


def _print_checks(title: str, result: api.Result | None) -> None:
    """Print a table with a row for each workload and a column for each check."""
    if not (result and result.checks):
        return
    names = list(dict.fromkeys(check.check for check in result.checks))
    cells: dict[str, dict[str, list[api.Check]]] = {}
    for check in result.checks:
        cells.setdefault(check.workload, {name: [] for name in names})[check.check].append(check)
    say(f"\n{title}")
    print_table(("workload", *names), ((workload, *map(_cell, row.values())) for workload, row in cells.items()))


def _cell(checks: Sequence[api.Check]) -> str | None:
    return ", ".join(map(_format_check, checks)) or None


def _format_check(check: api.Check) -> str:
    outcome = "pass" if check.passed else "FAIL"
    if check.candidate is None or check.bound is None:
        return outcome
    return f"{outcome} ({check.candidate:.6g}, needs {check.bound:.6g})"
