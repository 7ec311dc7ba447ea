"""Reads what the problem check has found in problem versions, and decides what of that anyone may see."""

from collections.abc import Collection, Sequence

import msgspec
from msgspec import Struct

from fjudge import api
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection, Pool

# These add the columns of a `CheckRow` to a query of the problem versions `v`.
JOIN = "LEFT JOIN problem_checks c ON c.version_id = v.id"
COLUMNS = """coalesce(c.state, 'unchecked') AS check_state, coalesce(c.findings, '[]') AS findings,
             coalesce(c.cause, '') AS check_message"""

_OF_VERSIONS = f"""
    SELECT v.problem, v.version, {COLUMNS}
    FROM unnest($1::text[], $2::text[]) wanted (problem, version) JOIN problem_versions v USING (problem, version)
    {JOIN}"""
_DECODER = msgspec.json.Decoder(list[api.Finding])
_VOID = api.Finding("broken", "scores_void", "a fault makes this problem's scores meaningless", voids_scores=True)
_FAULTY = api.Finding("broken", "scores_affected", "a fault can affect this problem's scores")


class VersionCheck(Struct, frozen=True):
    """The check of one problem version. While a check is repeated, it has the findings of the one before."""

    state: api.CheckState
    findings: list[api.Finding]  # as operators see them; anyone else gets `public_summary` of them
    message: str = ""  # why it waits, for operators

    @property
    def voids_scores(self) -> bool:
        return any(finding.voids_scores for finding in self.findings)


class CheckRow(Struct, frozen=True):
    check_state: api.CheckState
    findings: str
    check_message: str

    def decode(self) -> VersionCheck:
        return VersionCheck(self.check_state, _DECODER.decode(self.findings), self.check_message)


class _VersionRow(CheckRow, frozen=True):
    problem: str
    version: str


async def of_versions(
    db: Connection | Pool, versions: Collection[tuple[str, str]]
) -> dict[tuple[str, str], VersionCheck]:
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
    return [_FAULTY] if any(finding.level == "broken" for finding in findings) else []
