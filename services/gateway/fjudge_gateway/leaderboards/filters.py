"""The query parameters, look-ups and size limit that both leaderboards share."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Annotated

from msgspec import Meta

from fjudge import api
from fjudge.api.basics import doc
from fjudge.errors import JudgeError
from fjudge.reports.checks import FindingsByVersion, Version
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.problems import findings
from fjudge_gateway.refusal import Invalid, NotFound

_MAX_ROWS = 2000

Names = Annotated[str, Meta(max_length=6000, pattern=r"^[^\x00-\x1f\x7f]*(?!\n)$")]
Owner = Annotated[api.Label | None, doc("Count only what the token with this id submitted or started.")]
Merge = Annotated[Names, doc("The ids of tokens that count as one owner, separated by commas, or `all`.")]
Gpu = Annotated[
    str,
    Meta(max_length=200),
    doc("The GPU whose results to rank, such as `h100`, or `none`. By default, the one with most results."),
]
AllProblems = Annotated[bool, doc("Include the problems whose scores mean nothing, according to the problem check.")]


def split_names(names: str) -> list[str]:
    """Split a comma-separated list, dropping empty and repeated names."""
    stripped = (name.strip() for name in names.split(","))
    return list(dict.fromkeys(name for name in stripped if name))


async def merged_owners(pool: Pool, merge: str) -> set[str]:
    """Return the ids of the tokens to count as one owner. `merge` lists their ids, or says `all`."""
    names = split_names(merge)
    select_tokens = "SELECT id FROM tokens WHERE run IS NULL AND (id = ANY($1) OR 'all' = ANY($1))"
    token_ids = set(await fetch.values(pool, str, select_tokens, names))
    for name in names:
        if name not in token_ids and name != "all":
            raise NotFound(f"there is no token with the id {name!r}", field="merge")
    return token_ids


async def findings_of(pool: Pool, versions: Collection[Version]) -> FindingsByVersion:
    """Return the findings of the versions that have been checked. One that is checked again keeps them meanwhile."""
    checks = await findings.of_versions(pool, versions)
    return {
        version: check.findings for version, check in checks.items() if check.findings or check.check_state == "checked"
    }


def check_row_count(rows: int) -> None:
    """Refuse a leaderboard that has too many rows."""
    if rows > _MAX_ROWS:
        raise Invalid(f"a board has at most {_MAX_ROWS} rows; narrow it with a filter, or merge owners")


@contextlib.contextmanager
def refusing(error_type: type[JudgeError], field: str | None) -> Iterator[None]:
    """Turn an error from `fjudge.reports` into the refusal of a query's parameter."""
    try:
        yield
    except error_type as error:
        raise Invalid(str(error), field=field) from None
