"""Validates incoming tool calls, and reads stored ones.

A call's input can be megabytes long, and four times that as a Python string, so it is passed around as JSON bytes.
"""

import asyncio
import datetime
from collections.abc import AsyncIterator, Sequence
from typing import Any, Self, cast

import msgspec
from msgspec import Raw, Struct
from sqlalchemy import select

from fjudge import api
from fjudge.workspaces import tools
from fjudge_gateway.db import compose, fetch, paging
from fjudge_gateway.db.database import Pool, to_json
from fjudge_gateway.db.paging import AnySelect, PageQuery
from fjudge_gateway.db.tables import episode_calls

_BATCH_BYTES = 1 << 20
_CALLS_IN_RANGE = """SELECT number, tool, convert_to(input::text, 'UTF8') AS input, result, created_at, finished_at
                     FROM episode_calls WHERE episode = $1 AND number BETWEEN $2 AND $3 ORDER BY number"""
# An upper estimate of a call's size, made without reading its input. PostgreSQL compresses by at most about 100 to 1.
_ROUGH_SIZE = f"""CASE WHEN pg_column_compression(input) IS NULL THEN pg_column_size(input)
                       ELSE 100 * pg_column_size(input) END + {tools.MAX_TEXT_BYTES}"""


class CallStatus(Struct, frozen=True):
    """A call's row, without its tool and input."""

    number: int
    result: str | None  # an api.ToolResult as JSON
    created_at: datetime.datetime
    finished_at: datetime.datetime | None

    def decoded_result(self) -> api.ToolResult | None:
        return msgspec.json.decode(self.result, type=api.ToolResult) if self.result else None

    def view(self, tool: str, input_json: bytes) -> api.ToolCall:
        return api.ToolCall(
            number=self.number,
            tool=tool,
            input=cast(Any, Raw(input_json)),
            result=self.decoded_result(),
            created_at=self.created_at,
            finished_at=self.finished_at,
        )


class _CallRow(CallStatus, frozen=True):
    tool: str
    input: bytes


class _CallSize(Struct, frozen=True):
    number: int
    size: int


class IncomingCall(Struct, frozen=True):
    """A tool call as it arrived, with its input encoded."""

    tool: str
    input: bytes
    sorted_input: Raw  # with its keys in order, so that a retry has the same digest
    mistake: str | None  # why its input does not fit its tool, if it does not

    @classmethod
    async def from_request(cls, call: api.NewCall) -> Self:
        """Encode a call's input, and check it against its tool's schema."""
        input_json = msgspec.json.encode(call.input)
        # `to_builtins` does the sorting, because the encoder's own sort can take quadratic time.
        sorted_json = msgspec.json.encode(msgspec.to_builtins(call.input, order="sorted"))
        if sorted_json == input_json:
            sorted_json = input_json  # keep only one copy in memory
        await asyncio.sleep(0)  # let other requests run between the slow steps
        return cls(call.tool, input_json, Raw(sorted_json), _mistake_in(call))

    def refusal(self, evaluations: int) -> api.ToolResult | None:
        """Return the call's result if an episode with this many evaluations must not carry it out."""
        if self.tool not in (offered := tools.input_types(evaluations)):
            text = f"there is no tool {self.tool!r}; there are {', '.join(offered)}"
            return api.ToolResult(text=text, is_error=True, refusal="not_found")
        return api.ToolResult(text=self.mistake, is_error=True, refusal="input_validation") if self.mistake else None

    def unstored_view(self, result: api.ToolResult) -> api.ToolCall:
        """Return this call with a result, without storing it. Its number is 0."""
        now = datetime.datetime.now(datetime.UTC)
        return CallStatus(number=0, result=to_json(result), created_at=now, finished_at=now).view(self.tool, self.input)


async def page(pool: Pool, episode_id: str, query: PageQuery) -> api.Page[api.ToolCall]:
    """Return a page of an episode's calls, in order."""
    sizes = await paging.oldest_first(pool, _CallSize, _select_sizes(episode_id), episode_calls.c.number, query)
    return sizes.of_large_items_in_bulk(lambda rows: _read(pool, episode_id, rows))


async def stream(pool: Pool, episode_id: str) -> AsyncIterator[api.ToolCall]:
    """Yield all of an episode's calls, in order."""
    in_order = _select_sizes(episode_id).order_by(episode_calls.c.number)
    async for call in _read(pool, episode_id, await fetch.rows(pool, _CallSize, *compose.to_sql(in_order))):
        yield call


def _select_sizes(episode_id: str) -> AnySelect:
    columns = compose.columns(_CallSize, episode_calls, size=compose.raw(_ROUGH_SIZE))
    return select(*columns).where(episode_calls.c.episode == episode_id)


async def _read(pool: Pool, episode_id: str, calls: Sequence[_CallSize]) -> AsyncIterator[api.ToolCall]:
    """Yield consecutive calls, reading about `_BATCH_BYTES` of them in each query."""
    numbers: list[int] = []
    size = 0
    for call in calls:
        numbers.append(call.number)
        size += call.size
        if size >= _BATCH_BYTES or call is calls[-1]:
            for row in await fetch.rows(pool, _CallRow, _CALLS_IN_RANGE, episode_id, numbers[0], numbers[-1]):
                yield row.view(row.tool, row.input)
            numbers.clear()
            size = 0


def _mistake_in(call: api.NewCall) -> str | None:
    if input_type := tools.input_types(api.MAX_EVALUATIONS).get(call.tool):
        try:
            msgspec.convert(call.input, input_type)
        except msgspec.ValidationError as error:
            return f"{call.tool}: {str(error)[:1000]}"[:1000]
    return None
