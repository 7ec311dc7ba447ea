"""The query parameters and the size limit that both leaderboards share."""

from typing import Annotated

from msgspec import Meta

from fjudge.reports.gpus import GpuChoice, GpuUse, UnknownGpu
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.refusal import Invalid, NotFound

_MAX_ROWS = 2000

Names = Annotated[str, Meta(max_length=6000, pattern=r"^[^\x00-\x1f\x7f]*(?!\n)$", description="Separated by commas")]
Gpu = Annotated[
    str,
    Meta(
        max_length=200,
        description="The GPU whose results to rank, such as `h100`, or `none`. By default, the one with most results",
    ),
]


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


def choose_gpu(use: GpuUse, wanted: str) -> GpuChoice:
    try:
        return GpuChoice(use, wanted)
    except UnknownGpu as error:
        raise Invalid(str(error), field="gpu") from None


def check_row_count(rows: int) -> None:
    """Refuse a leaderboard that has too many rows."""
    if rows > _MAX_ROWS:
        raise Invalid(f"a board has at most {_MAX_ROWS} rows; narrow it with a filter, or merge owners")
