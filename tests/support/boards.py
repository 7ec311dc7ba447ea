"""Makes attempts and leaderboards with no judge."""

from fjudge.reports.attempts import Attempt
from fjudge.reports.leaderboard import rank
from fjudge.reports.scope import Options

ERROR = {"state": "error", "score": None, "score_unbounded": None}


def attempt(problem, number, score=0, model="m", **more):
    fields = {"score": score, "score_unbounded": score, "problem_version": "v1"} | more
    return Attempt(
        model=model, problem=problem if "/" in problem else f"algorithmic/{problem}", attempt=number, **fields
    )


def ranking_of(attempts, convention="by_model", findings=None, **options):
    """Rank attempts. Unless `findings` is given, every version has been checked and has none."""
    if findings is None:
        findings = {(each.problem, each.problem_version): [] for each in attempts}
    return rank(attempts, Options(convention=convention, **options), findings)


def build(attempts, convention="by_model", **options):
    return ranking_of(attempts, convention, **options).board


def warnings_of(board):
    return {warning.code: warning.text for warning in board.warnings}
