"""Reads what the problem check has found in problem versions, and decides what of that anyone may see."""

from collections.abc import Collection, Sequence

import msgspec
from msgspec import Struct

from fjudge import api
from fjudge.reports.checks import CANNOT_BE_CHECKED
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection, Pool

# These add the columns of a `CheckRow` to a query of the problem versions `v`.
JOIN = "LEFT JOIN problem_checks c ON c.version_id = v.id"
COLUMNS = """coalesce(c.state, 'unchecked') AS check_state, c.findings, coalesce(c.cause, '') AS check_message"""

_OF_VERSIONS = f"""
    SELECT v.problem, v.version, {COLUMNS}
    FROM unnest($1::text[], $2::text[]) wanted (problem, version) JOIN problem_versions v USING (problem, version)
    {JOIN}"""
_DECODER = msgspec.json.Decoder(list[api.Finding])
_VOID = api.Finding("broken", "scores_void", "a fault makes this problem's scores meaningless", voids_scores=True)
_FAULTY = api.Finding("broken", "scores_affected", "a fault can affect this problem's scores")


class CheckRow(Struct, frozen=True):
    check_state: api.CheckState
    findings: str | None
    check_message: str

    def decode(self) -> api.VersionCheck:
        """Return the check as operators see it."""
        if self.findings is not None:
            found = _DECODER.decode(self.findings)
        else:  # only a check that was given up ends without storing any
            found = [CANNOT_BE_CHECKED] if self.check_state == "checked" else []
        return api.VersionCheck(check_state=self.check_state, check_message=self.check_message, findings=found)


class _VersionRow(CheckRow, frozen=True):
    problem: str
    version: str


async def of_versions(
    db: Connection | Pool, versions: Collection[tuple[str, str]]
) -> dict[tuple[str, str], api.VersionCheck]:
    """Return the checks of versions, each given as its problem's id and its digest. Leave out unknown versions."""
    rows = await fetch.rows(db, _VersionRow, _OF_VERSIONS, *fetch.columns(list(versions), 2))
    return {(row.problem, row.version): row.decode() for row in rows}


def public_summary(findings: Sequence[api.Finding]) -> list[api.Finding]:
    """Return what anyone but an operator may see of a version's findings.

    A message can quote hidden data, and even a check's name, such as `empty_output_scores`, can tell an agent how to
    cheat. So the summary says only how far the scores can be trusted.
    """
    if any(finding.voids_scores for finding in findings):
        return [_VOID]
    if any(finding.level == "broken" for finding in findings):
        return [_FAULTY]
    return [finding for finding in findings if finding == CANNOT_BE_CHECKED]
