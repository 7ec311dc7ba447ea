"""Finds the problems, models, tokens and batches that a typed text stands for.

A listing is then filtered by exact values, which its indexes serve. Finding them takes one step for each distinct value
of the filter, however many submissions have it.
"""

from typing import Annotated

from msgspec import Meta, Struct

from fjudge import api
from fjudge.api.basics import doc
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool


def _distinct(column: str, table: str, condition: str = "true") -> str:
    """Return a query that jumps through an index from each of a column's values to the next."""
    first = f"SELECT {column} FROM {table} WHERE {condition} AND {column} > {{}} ORDER BY {column} LIMIT 1"
    return f"""
        WITH RECURSIVE found (value) AS (
            ({first.format("''")}) UNION ALL SELECT ({first.format("value")}) FROM found WHERE value IS NOT NULL)
        SELECT value, value AS label FROM found WHERE value IS NOT NULL"""


VALUES: dict[str, str] = {
    "problem": "SELECT id AS value, id AS label FROM problems ORDER BY id",
    "model": _distinct("model", "submissions"),
    "token": "SELECT id AS value, name AS label FROM tokens WHERE run IS NULL ORDER BY name, number DESC",
    "batch": _distinct("name", "groups", "kind = 'batch'"),
}


class ValuesQuery(Struct, frozen=True, forbid_unknown_fields=True):
    text: Annotated[api.Label | None, doc("List only the values that contain this text, ignoring case.")] = None
    closest: Annotated[
        bool, doc("List only the values that equal `text` if there are any, or else those that do ignoring case.")
    ] = False
    limit: Annotated[int, Meta(ge=1, le=1000), doc("The most values to list.")] = 100


async def matching(pool: Pool, name: str, text: str | None, *, closest: bool) -> list[api.FilterValue]:
    """Return the values that equal `text`, then those that do ignoring case, then those that contain it.

    With `closest`, return only the first of these three groups that has any.
    """
    values = await fetch.rows(pool, api.FilterValue, VALUES[name])
    if text is None:
        return values
    folded = text.casefold()
    equal, alike, containing = [], [], []
    for each in values:
        value, label = each.value.casefold(), each.label.casefold()
        if text in (each.value, each.label):
            equal.append(each)
        elif folded in (value, label):
            alike.append(each)
        elif folded in label:
            containing.append(each)
    return (equal or alike or containing) if closest else equal + alike + containing
