"""Encodes records of any size as JSON, in small pieces.

A part of a record that can be large is replaced by a stand-in, which reads its content only while it is encoded. A
response of any size therefore takes little memory, and other requests can run between its pieces.

To the type checker, a stand-in has the type of what it replaces, but it supports none of that type's operations.
Iterate over a list that may be a stand-in with this module's functions only.
"""

import abc
import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, cast

import msgspec

_MARK = b"\0"  # holds a stand-in's place in encoded text; JSON never contains this byte


class StandIn(abc.ABC):
    """A part of a record whose content is read only while the record is encoded."""

    @abc.abstractmethod
    def pieces(self) -> AsyncIterator[bytes]:
        """Yield the content as JSON, in pieces."""

    def __bool__(self) -> bool:
        raise TypeError("a stand-in cannot tell whether it is empty")


class _Series(StandIn):
    def __init__(self, batches: Callable[[], AsyncIterator[Sequence[Any]]]) -> None:
        self.batches = batches

    async def pieces(self) -> AsyncIterator[bytes]:
        yield b"["
        separator = b""
        async for batch in self.batches():
            if batch:
                text, stand_ins = _encode_with_marks(batch)
                without_brackets = memoryview(text)[1:-1]
                async for piece in _expand_marks(b"".join((separator, without_brackets)), stand_ins):
                    yield piece
                separator = b","
            await asyncio.sleep(0)
        yield b"]"


class _Later(StandIn):
    def __init__(self, read: Callable[[], Awaitable[object]]) -> None:
        self._read = read

    async def pieces(self) -> AsyncIterator[bytes]:
        async for piece in encode(await self._read()):
            yield piece


def later[T](read: Callable[[], Awaitable[T]]) -> T:
    """Stand in for a value that is computed when the encoder reaches it."""
    return cast(T, _Later(read))


def in_batches[T](batches: Callable[[], AsyncIterator[Sequence[T]]]) -> list[T]:
    """Stand in for a list of small items."""
    return cast(list[T], _Series(batches))


def series[T](items: Callable[[], AsyncIterator[T]]) -> list[T]:
    """Stand in for a list of items that may each be large."""
    return in_batches(lambda: ([item] async for item in items()))


def mapped[T, U](transform: Callable[[T], U], items: list[T]) -> list[U]:
    """Stand in for a list of `transform` applied to each item. `items` may be a stand-in too."""
    return in_batches(lambda: (list(map(transform, batch)) async for batch in batches(items)))


async def iterate[T](items: list[T]) -> AsyncIterator[T]:
    """Yield the items of a list, or of a stand-in for one."""
    async for batch in batches(items):
        for item in batch:
            yield item
        await asyncio.sleep(0)


def encode(record: object, before: bytes = b"", after: bytes = b"") -> AsyncGenerator[bytes]:
    """Yield a record's JSON in pieces, between `before` and `after`, reading its stand-ins as they are reached."""
    text, stand_ins = _encode_with_marks(record)
    return _expand_marks(before + text + after, stand_ins)


async def batches[T](items: list[T]) -> AsyncIterator[Sequence[T]]:
    """Yield the items of a list, or of a stand-in for one, in batches."""
    if isinstance(items, _Series):
        async for batch in items.batches():
            yield batch
    else:
        yield items


def _encode_with_marks(record: object) -> tuple[bytes, list[StandIn]]:
    """Encode a record with a mark in place of each stand-in. Return the text, and the stand-ins in order."""
    stand_ins: list[StandIn] = []

    def mark(part: object) -> msgspec.Raw:
        if not isinstance(part, StandIn):
            raise TypeError(f"{type(part).__name__} cannot be written as JSON")
        stand_ins.append(part)
        return msgspec.Raw(_MARK)

    return msgspec.json.encode(record, enc_hook=mark), stand_ins


async def _expand_marks(text: bytes, stand_ins: list[StandIn]) -> AsyncGenerator[bytes]:
    """Yield the text, with each mark replaced by its stand-in's JSON."""
    first, *rest = text.split(_MARK) if stand_ins else [text]
    yield first
    for part, after in zip(stand_ins, rest, strict=True):
        async for piece in part.pieces():
            yield piece
        yield after
