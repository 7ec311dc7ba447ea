"""Runs queries, and decodes their rows into structs or typed values. No `asyncpg.Record` leaves this module.

A query's columns are matched to a struct's fields by name. A column with no field, a required field with no column, or
a value of the wrong type raises an error. A `json` column arrives as text, and its reader decodes it when it is needed.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence

import asyncpg
import msgspec
from msgspec import Struct

from fjudge_gateway.db.database import Connection, Pool

# The pool's settings suit queries that read a few rows by index. One that reads whole tables is fastest with hashing.
# A cursor gets no parallel workers, and would only pay for a plan that was made for them.
_PLAN_FOR_WHOLE_TABLES = """
    SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL work_mem = '16MB'; SET LOCAL hash_mem_multiplier = 4;
    SET LOCAL max_parallel_workers_per_gather = 0;
    SET LOCAL enable_seqscan = on; SET LOCAL enable_nestloop = off; SET LOCAL enable_sort = off"""


async def rows[Row: Struct](db: Connection | Pool, shape: type[Row], sql: str, *arguments: object) -> list[Row]:
    return _decode(await db.fetch(sql, *arguments), shape)


async def optional_row[Row: Struct](
    db: Connection | Pool, shape: type[Row], sql: str, *arguments: object
) -> Row | None:
    """Return the first row, or None if there is none."""
    record = await db.fetchrow(sql, *arguments)
    return None if record is None else _decode([record], shape)[0]


async def row[Row: Struct](db: Connection | Pool, shape: type[Row], sql: str, *arguments: object) -> Row:
    """Return the first row of a query that always has one."""
    first = await optional_row(db, shape, sql, *arguments)
    if first is None:
        raise LookupError(f"the query for a {shape.__name__} returned no row")
    return first


async def values[T](db: Connection | Pool, shape: type[T], sql: str, *arguments: object) -> list[T]:
    """Return the first column of every row."""
    return [msgspec.convert(record[0], shape) for record in await db.fetch(sql, *arguments)]


async def optional_value[T](db: Connection | Pool, shape: type[T], sql: str, *arguments: object) -> T | None:
    """Return the first column of the first row, or None if that is null or there is no row."""
    first = await db.fetchval(sql, *arguments)
    return None if first is None else msgspec.convert(first, shape)


async def value[T](db: Connection | Pool, shape: type[T], sql: str, *arguments: object) -> T:
    """Return the first column of the first row of a query that always has one."""
    return msgspec.convert(await db.fetchval(sql, *arguments), shape)


async def any_row(db: Connection | Pool, sql: str, *arguments: object) -> bool:
    """Run a statement, and return whether it gave a row."""
    return await db.fetchrow(sql, *arguments) is not None


async def stream_values[T](
    db: Connection, shape: type[T], sql: str, *arguments: object, batch_size: int
) -> AsyncIterator[T]:
    """Yield the first column of every row, holding one batch in memory at a time. `db` must be in a transaction."""
    async for record in db.cursor(sql, *arguments, prefetch=batch_size):
        yield msgspec.convert(record[0], shape)


async def scan[Row: Struct](
    pool: Pool, shape: type[Row], sql: str, *arguments: object, batch_size: int, consume: Callable[[list[Row]], None]
) -> None:
    """Pass all rows of a query that reads whole tables to `consume`, one batch at a time.

    Decoding and `consume` run in a thread.
    """

    def decode_and_consume(records: Sequence[asyncpg.Record]) -> None:
        consume(_decode(records, shape))

    async with pool.acquire() as db, db.transaction(readonly=True):
        await db.execute(_PLAN_FOR_WHOLE_TABLES)
        cursor = await db.cursor(sql, *arguments)
        while records := await cursor.fetch(batch_size):
            await asyncio.to_thread(decode_and_consume, records)


def columns(rows: Sequence[Sequence[object]], count: int) -> list[Sequence[object]]:
    """Turn rows of `count` values into one array for each column, as the arguments of a statement."""
    return list(zip(*rows, strict=True)) if rows else [()] * count


def _decode[Row: Struct](records: Sequence[asyncpg.Record], shape: type[Row]) -> list[Row]:
    # msgspec ignores unknown keys, so a misspelt column would otherwise leave its field at the default.
    if records and (unknown := set(records[0].keys()).difference(shape.__struct_fields__)):
        raise TypeError(f"{shape.__name__} has no field for the columns {sorted(unknown)}")
    return [msgspec.convert(dict(record.items()), shape) for record in records]
