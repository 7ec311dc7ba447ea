"""Follows the checks of problems on a stack."""

from fjudge import api
from tests.support.stack import eventually

ACCEPTS_ANYTHING = '#include <cstdio>\nint main() { puts("Ratio: 1"); }\n'
SOUND = {("warning", "no_ratio", False)}  # the findings of the a+b problem, whose checker prints no ratio


def once_checked(stack, problem_id):
    """Wait for a problem's check to finish. Return the level, the name and `voids_scores` of each finding."""
    eventually(lambda: stack.admin.problem(problem_id).check_state == "checked", 240, f"the check of {problem_id}")
    return {(each.level, each.check, each.voids_scores) for each in stack.admin.problem(problem_id).findings}


def version_check(stack, problem_id, version):
    return stack.admin.request(api.VersionCheck, "GET", f"problems/{problem_id}/-/versions/{version}/check")


def check_jobs(stack, problem_id):
    """Return the jobs of the unfinished checks of a problem's versions, apart from its builds."""
    return stack.sql(
        """SELECT j.id, state, attempt FROM problem_versions v JOIN check_steps ON version_id = v.id
           JOIN jobs j ON j.id = job WHERE problem = $1 AND shared_key IS NULL""",
        problem_id,
    )
