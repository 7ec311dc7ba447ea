"""Says what the groups of submissions are: batches, entries, runs or episodes."""

from collections.abc import Iterable

from msgspec import Struct

from fjudge import api
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool


class Group(Struct, frozen=True):
    id: str
    kind: str
    name: str | None


async def of_submissions(pool: Pool, submissions: Iterable[api.Submission]) -> dict[str, Group]:
    """Return the groups of submissions that the caller has been allowed to read, by id."""
    ids = list({submission.group for submission in submissions if submission.group})
    rows = await fetch.rows(pool, Group, "SELECT id, kind, name FROM groups WHERE id = ANY($1)", ids)
    return {row.id: row for row in rows}
