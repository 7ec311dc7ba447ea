"""Sends a response while its body is still being produced: JSON, stored files, and zip archives of them."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import AsyncGenerator, Mapping
from pathlib import Path

import msgspec
from aiohttp import web

from fjudge.logs import describe, log
from fjudge.records import Blob
from fjudge.store import Store
from fjudge_gateway.http.zip_stream import zip_pieces
from fjudge_gateway.streaming import lazy
from fjudge_gateway.streaming.uploads import CHUNK_BYTES, chunks_of

BINARY = "application/octet-stream"
EVENT_STREAM = "text/event-stream"
_MAX_BUFFERED_BYTES = 1 << 20
_WRITE_TIMEOUT_S = 300


class _ClientGone(ConnectionError):
    """The client has disconnected, or has stopped reading."""


async def send_json(request: web.Request, record: object, status: int = 200) -> web.StreamResponse:
    """Send a record as JSON. Its lazy parts are read as they are sent."""
    headers = {"Content-Type": "application/json"}
    with contextlib.suppress(TypeError):  # it has a lazy part
        if len(body := msgspec.json.encode(record)) < _MAX_BUFFERED_BYTES:
            return web.Response(body=body, status=status, headers=headers)
        del body
    return await send_stream(request, lazy.encode(record), headers, status)


async def send_blob(request: web.Request, store: Store, blob: Blob, media_type: str = BINARY) -> web.StreamResponse:
    """Send a file from the store."""
    return await send_stream(request, store.stream(blob), _blob_headers(blob, media_type))


async def send_local_copy(request: web.Request, path: Path, blob: Blob) -> web.StreamResponse:
    """Send a stored file that has already been downloaded to `path`."""

    async def chunks() -> AsyncGenerator[bytes]:
        with path.open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
                yield chunk

    return await send_stream(request, chunks(), _blob_headers(blob, BINARY))


async def send_zip(
    request: web.Request, store: Store, files: Mapping[str, Blob], media_type: str = BINARY
) -> web.StreamResponse:
    """Send files from the store as one zip archive."""
    return await send_stream(request, zip_pieces(store, files), {"Content-Type": media_type})


async def send_stream(
    request: web.Request, pieces: AsyncGenerator[bytes], headers: Mapping[str, str], status: int = 200
) -> web.StreamResponse:
    """Send `pieces` as the body of a response.

    The start of the body is buffered before anything is sent. So if producing a short body fails, the client still gets
    an error document.
    """
    async with contextlib.aclosing(pieces):
        prefix, is_complete = await _read_at_least(pieces, _MAX_BUFFERED_BYTES)
        if is_complete:
            return web.Response(body=prefix, status=status, headers=headers)
        response = web.StreamResponse(status=status, headers={**headers, "X-Content-Type-Options": "nosniff"})
        try:
            await write_pieces(request, response, pieces, prefix)
        except _ClientGone:
            pass
        except Exception as error:
            log.warning("response aborted", path=request.path, cause=describe(error))
    return response


def new_event_stream() -> web.StreamResponse:
    """Return an unstarted response for server-sent events, which proxies are told not to cache or buffer."""
    return web.StreamResponse(
        headers={"Content-Type": EVENT_STREAM, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    )


async def write_pieces(
    request: web.Request, response: web.StreamResponse, pieces: AsyncGenerator[bytes], prefix: bytes = b""
) -> None:
    """Write `prefix` and then `pieces` to a response.

    Any failure resets the connection, so that the client cannot mistake part of the body for all of it.
    """
    try:
        await _write(request, response, prefix)
        is_complete = False
        while not is_complete:
            chunk, is_complete = await _read_at_least(pieces, CHUNK_BYTES)
            await _write(request, response, chunk)
    except BaseException:
        if request.transport:
            _reset_connection(request.transport)
        raise


def _reset_connection(transport: asyncio.Transport) -> None:
    """Close with a TCP reset. In HTTP/1.0, which proxies often use, an ordinary close means a complete body."""
    if connection := transport.get_extra_info("socket"):
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    transport.abort()


async def _read_at_least(pieces: AsyncGenerator[bytes], min_bytes: int) -> tuple[bytes, bool]:
    """Join pieces until they have `min_bytes` or run out. Return the bytes, and whether the pieces ran out."""
    collected = []
    size = 0
    async for piece in pieces:
        collected.append(piece)
        size += len(piece)
        if size >= min_bytes:
            return b"".join(collected), False
    return b"".join(collected), True


async def _write(request: web.Request, response: web.StreamResponse, content: bytes) -> None:
    try:
        await response.prepare(request)
        for chunk in chunks_of(content):
            async with asyncio.timeout(_WRITE_TIMEOUT_S):
                await response.write(chunk)
            await asyncio.sleep(0)  # a write to a fast client never waits, so let other requests run
    except (ConnectionError, TimeoutError) as error:
        raise _ClientGone from error


def _blob_headers(blob: Blob, media_type: str) -> dict[str, str]:
    return {"Content-Type": media_type, "Content-Length": str(blob.size)}
