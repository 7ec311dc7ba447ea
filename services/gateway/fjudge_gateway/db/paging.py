"""Pages listings by key. Unlike with offsets, every page costs the same, and new rows do not shift the pages."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, cast

from msgspec import Meta, Struct
from sqlalchemy import BigInteger, ColumnElement, Select, TableClause, bindparam, literal, select

from fjudge import api
from fjudge.api.basics import doc
from fjudge_gateway.db import compose, fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.refusal import Invalid
from fjudge_gateway.streaming import lazy

PAGE_BYTES = 4 << 20
MAX_BIGINT = 2**63 - 1

type AnySelect = Select[*tuple[Any, ...]]


class PageQuery(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    limit: Annotated[
        int, Meta(ge=1, le=1000), doc("The most items to return. A page of large items may end sooner.")
    ] = 100
    cursor: Annotated[api.Label | None, doc("The `next` of the page before. Leave it out for the first page.")] = None


@dataclass(frozen=True)
class RowPage[Row]:
    """The rows of one page, before they are turned into the API's items."""

    rows: list[Row]
    keys: list[str]  # the key of each row and, if another page follows, of that page's first row

    @property
    def next(self) -> str | None:
        return _cursor_after(len(self.rows), self.keys)

    def of_small_items[Item](self, to_item: Callable[[Row], Item]) -> api.Page[Item]:
        return api.Page([to_item(row) for row in self.rows], self.next)

    def of_large_items[Item](self, read_item: Callable[[Row], Awaitable[Item]]) -> api.Page[Item]:
        """Return a page whose items are read as it is sent. It ends with the item that takes it to `PAGE_BYTES`."""

        async def read_items(rows: list[Row]) -> AsyncIterator[Item]:
            for row in rows:
                yield await read_item(row)

        return self.of_large_items_in_bulk(read_items)

    def of_large_items_in_bulk[Item](self, read_items: Callable[[list[Row]], AsyncIterator[Item]]) -> api.Page[Item]:
        """Like `of_large_items`, but `read_items` gets all of the rows, so it can read several items in one query."""
        return cast(api.Page[Item], _LazyPage(self.keys, lambda: read_items(self.rows)))


async def in_memory[Item](page: api.Page[Item], shorten: Callable[[Item], Item] = lambda item: item) -> api.Page[Item]:
    """Read a page of large items that is not sent as JSON. Only what `shorten` returns of each item is kept."""
    assert isinstance(page, _LazyPage)
    return await page.read(shorten)


async def newest_first[Row: Struct](
    pool: Pool, shape: type[Row], statement: AnySelect, key: ColumnElement[int], query: PageQuery
) -> RowPage[Row]:
    """Fetch a page of a statement's rows, by descending `key`. The key must be unique, and a field of `shape`."""
    statement = statement.where(key < _cursor_column(query, MAX_BIGINT)).order_by(key.desc())
    return await _fetch_page(pool, shape, statement, key.name, query.limit)


async def oldest_first[Row: Struct](
    pool: Pool, shape: type[Row], statement: AnySelect, key: ColumnElement[int], query: PageQuery
) -> RowPage[Row]:
    """Like `newest_first`, by ascending `key`."""
    statement = statement.where(key > _cursor_column(query, 0)).order_by(key)
    return await _fetch_page(pool, shape, statement, key.name, query.limit)


async def alphabetical[Row: Struct](
    pool: Pool, shape: type[Row], statement: AnySelect, key: ColumnElement[str], query: PageQuery
) -> RowPage[Row]:
    """Like `oldest_first`, for a key that is text."""
    statement = statement.where(key > (query.cursor or "")).order_by(key)
    return await _fetch_page(pool, shape, statement, key.name, query.limit)


async def _fetch_page[Row: Struct](
    pool: Pool, shape: type[Row], statement: AnySelect, key_field: str, limit: int
) -> RowPage[Row]:
    rows = await fetch.rows(pool, shape, *compose.to_sql(statement.limit(limit + 1)))
    return RowPage(rows[:limit], [str(getattr(row, key_field)) for row in rows])


def number_cursor(query: PageQuery, default: int) -> int:
    """Return the cursor of a listing whose key is a number, or `default` for its first page."""
    if query.cursor is not None and not is_number(query.cursor):
        raise Invalid("not the `next` of an earlier page", field="cursor")
    return default if query.cursor is None else int(query.cursor)


def _cursor_column(query: PageQuery, default: int) -> ColumnElement[int]:
    return literal(number_cursor(query, default)).cast(BigInteger)  # it may be too large for the key's own type


def _cursor_after(count: int, keys: Sequence[str]) -> str | None:
    """Return the `next` of a page that holds the first `count` rows."""
    return keys[count - 1] if count < len(keys) else None


class _LazyPage(lazy.StandIn):
    """A page that reads its items while it is sent, and ends early once it reaches `PAGE_BYTES`."""

    def __init__(self, keys: Sequence[str], items: Callable[[], AsyncIterator[object]]) -> None:
        self._keys = keys
        self._items = items

    async def read(self, shorten: Callable[[Any], Any]) -> api.Page[Any]:
        items = [shorten(item) async for item in self._items()]
        return api.Page(items, _cursor_after(len(items), self._keys))

    async def pieces(self) -> AsyncIterator[bytes]:
        count = size = 0

        async def items_that_fit() -> AsyncIterator[object]:
            nonlocal count
            async for item in self._items():
                count += 1
                yield item
                if size >= PAGE_BYTES:
                    return

        async def next_cursor() -> str | None:
            return _cursor_after(count, self._keys)

        async for piece in lazy.encode(api.Page(lazy.series(items_that_fit), lazy.later(next_cursor))):
            size += len(piece)
            yield piece


class PositionedRow(Struct, frozen=True):
    position: int


async def by_position[Row: PositionedRow](
    pool: Pool, shape: type[Row], table: TableClause, condition: ColumnElement[bool], batch_size: int
) -> AsyncIterator[list[Row]]:
    """Yield the rows that meet `condition` in batches, by `position`. No connection is held between batches."""
    next_batch = compose.Template(
        select(*compose.columns(shape, table))
        .where(condition, table.c.position > bindparam("after"))
        .order_by(table.c.position)
        .limit(batch_size)
    )
    after = 0
    while rows := await fetch.rows(pool, shape, *next_batch.bind(after=after)):
        yield rows
        if len(rows) < batch_size:
            return
        after = rows[-1].position


def is_number(text: str) -> bool:
    """Return whether the text is a non-negative integer that fits a bigint column."""
    return text.isascii() and text.isdigit() and len(text) <= 18
