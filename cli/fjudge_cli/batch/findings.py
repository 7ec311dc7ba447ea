"""Fetches what the problem check has found in the versions that a batch's attempts were judged on."""

from collections.abc import Iterable
from urllib.parse import quote

from fjudge import api
from fjudge.client import ApiError, Client
from fjudge.reports.checks import FindingsByVersion, Version
from fjudge_cli.batch.judging import Row


def fetch_findings(client: Client, rows: Iterable[Row], problems: Iterable[api.Problem]) -> FindingsByVersion:
    """Return the findings of the versions that have been checked. `problems` has those of the current versions."""
    checks: dict[Version, api.Problem | api.VersionCheck] = {(each.id, each.version): each for each in problems}
    submissions = (submission for row in rows for submission in (*row.earlier, row.submission) if submission)
    for problem_id, digest in {(each.problem, each.problem_version) for each in submissions} - checks.keys():
        path = f"problems/{quote(problem_id)}/-/versions/{digest}/check"
        try:
            checks[problem_id, digest] = client.request(api.VersionCheck, "GET", path)
        except ApiError as error:
            if error.status != 404:  # the problem may have been hidden since
                raise
    return {
        version: each.findings for version, each in checks.items() if each.findings or each.check_state == "checked"
    }
