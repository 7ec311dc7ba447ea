"""Formats the findings of problem checks, whether this process or the judge has made them."""

from collections.abc import Mapping, Sequence

from fjudge.api import Finding, Problem


def format_findings(problem_id: str, findings: Sequence[Finding]) -> str:
    if not findings:
        return f"{'ok':<8}{problem_id}"
    return "\n".join(
        f"{'void' if finding.voids_scores else finding.level:<8}{problem_id}: {finding.message}" for finding in findings
    )


def format_check(problem: Problem) -> str:
    """Return a problem's findings on the judge, followed by its check's state unless that has finished."""
    if problem.check_state == "checked":
        return format_findings(problem.id, problem.findings)
    state = f"{problem.check_state:<7} {problem.id}" + (f": {problem.check_message}" if problem.check_message else "")
    return f"{format_findings(problem.id, problem.findings)}\n{state}" if problem.findings else state


def summarise(by_problem: Mapping[str, Sequence[Finding]]) -> str:
    """Count the checked problems, and name those that are broken and those whose scores are void."""
    broken = [key for key, findings in by_problem.items() if any(finding.level == "broken" for finding in findings)]
    void = [key for key, findings in by_problem.items() if any(finding.voids_scores for finding in findings)]
    warned_count = sum(bool(findings) for findings in by_problem.values()) - len(broken)
    summary = f"{len(by_problem)} checked, {warned_count} with warnings, {len(broken)} broken"
    if broken:
        summary += f": {', '.join(broken)}"
    return f"{summary}\nvoid scores, which leaderboards leave out: {', '.join(void)}" if void else summary
