"""Cuts long lists into pages, and declares what the site's queries share. They ignore parameters that they lack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct

from fjudge_gateway.refusal import NotFound
from fjudge_gateway.streaming import lazy

Text = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00-\x1f\x7f]*(?!\n)$")]  # a label, or an empty form field


class NumberedQuery(Struct, frozen=True, kw_only=True):
    page: Annotated[int, Meta(ge=1, le=10**6)] = 1


@dataclass(frozen=True)
class NumberedPage[Item]:
    items: Sequence[Item]
    number: int
    skipped: int  # how many items the earlier pages have
    has_next: bool


async def numbered_page[Item](items: list[Item], number: int, size: int) -> NumberedPage[Item]:
    """Return a page of a list, which may be a `lazy` stand-in. Only that page's items are kept in memory."""
    to_skip = (number - 1) * size
    kept: list[Item] = []
    async for batch in lazy.batches(items):
        kept += batch[to_skip : to_skip + size + 1 - len(kept)]
        to_skip = max(0, to_skip - len(batch))
        if len(kept) > size:
            break
    if number > 1 and not kept:
        raise NotFound(f"there is no page {number}")
    return NumberedPage(kept[:size], number, (number - 1) * size, has_next=len(kept) > size)
