"""Reads a request's body, with a limit on its size and a timeout. `large_bodies.py` reads bodies to the disk."""

import asyncio
import re
from collections.abc import AsyncIterator
from urllib.parse import unquote_to_bytes

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from fjudge_gateway.http import decoding
from fjudge_gateway.refusal import Invalid, Malformed, TooLarge, UnsupportedFormat
from fjudge_gateway.settings import GatewaySettings
from fjudge_gateway.streaming import large_json

MULTIPART = "multipart/form-data"
URLENCODED = "application/x-www-form-urlencoded"
_MAX_FORM_FIELDS = 16
_CHUNK_TIMEOUT_S = 60
_FORM_TIMEOUT_S = 300
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_PIECE_OF_WHOLE_ESCAPES = re.compile(rb".{1,65536}[^%]*", re.DOTALL)  # 64 KiB, and then on to the next `%`


def max_submission_bytes(settings: GatewaySettings) -> int:
    """Return the size limit of a body that holds one source file.

    It leaves room for the largest source after escaping, so that a source is refused by its own limit and not this one.
    """
    return 3 * settings.max_source_bytes + (1 << 16)


async def read_chunks(request: web.Request, max_bytes: int) -> AsyncIterator[bytes]:
    """Yield the body in chunks, as it arrives."""
    _check_headers(request, max_bytes)
    size = 0
    try:
        while chunk := await asyncio.wait_for(request.content.readany(), _CHUNK_TIMEOUT_S):
            size += len(chunk)
            _check_size(size, max_bytes)
            yield chunk
    except (TimeoutError, ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise Malformed("only part of the body arrived; send the request again") from None


async def read_bytes(request: web.Request, max_bytes: int) -> bytes:
    """Read the whole body into memory."""
    return b"".join([chunk async for chunk in read_chunks(request, max_bytes)])


async def read_json[T](request: web.Request, max_bytes: int, target: type[T], *, limit_values: bool = True) -> T:
    """Read the whole body, and decode it as `decoding.decode_json` does."""
    return await decoding.decode_json(await read_bytes(request, max_bytes), target, limit_values=limit_values)


async def read_tool_call[T](request: web.Request, settings: GatewaySettings, target: type[T]) -> T:
    """Read a JSON body that holds a model's tool call, as it came from the model."""
    content = await read_bytes(request, max_submission_bytes(settings))
    if _SURROGATE_ESCAPE.search(content):  # models sometimes write half of a surrogate pair
        content = await asyncio.to_thread(large_json.replace_lone_surrogates, content)
    return await decoding.decode_json(content, target)


async def read_multipart(request: web.Request, max_bytes: int) -> dict[str, bytes]:
    """Return the fields of a multipart form by name. Files and text fields alike are returned as bytes."""
    _check_headers(request, max_bytes)
    fields: dict[str, bytes] = {}
    try:
        async with asyncio.timeout(_FORM_TIMEOUT_S):
            reader = await request.multipart()
            while (part := await reader.next()) is not None:
                if not isinstance(part, BodyPartReader) or not part.name or len(fields) == _MAX_FORM_FIELDS:
                    raise Malformed(f"a form holds at most {_MAX_FORM_FIELDS} named fields, and no nested parts")
                if part.name in fields:
                    raise Invalid("this field is given twice", field=decoding.decode_label(part.name, "form"))
                content = bytearray()
                while not part.at_eof():
                    content += await part.read_chunk(1 << 16)
                    _check_size(request.content.total_bytes, max_bytes)
                fields[decoding.decode_label(part.name, "form")] = bytes(content)
    except (ValueError, AssertionError, RuntimeError, TimeoutError, ConnectionError, HttpProcessingError) as error:
        raise Malformed(f"the body is not a complete multipart form: {error!r}") from None
    return fields


def parse_urlencoded(content: bytes) -> dict[str, bytes]:
    """Return the fields of a URL-encoded form by name. This blocks, so call it in a thread."""
    if content.count(b"&") >= _MAX_FORM_FIELDS:
        raise Malformed(f"a form holds at most {_MAX_FORM_FIELDS} fields")
    pairs = (pair.partition(b"=") for pair in content.replace(b"+", b" ").split(b"&") if pair)
    return {_unquote(name).decode("latin-1"): _unquote(value) for name, _, value in pairs}


def _unquote(text: bytes) -> bytes:
    """Decode percent escapes piece by piece, because `unquote_to_bytes` allocates an object for each escape."""
    return b"".join(unquote_to_bytes(piece.group()) for piece in _PIECE_OF_WHOLE_ESCAPES.finditer(text))


def _check_headers(request: web.Request, max_bytes: int) -> None:
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise UnsupportedFormat("compressed bodies are not supported", field="Content-Encoding")
    _check_size(request.content_length or 0, max_bytes)


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise TooLarge(f"the body is larger than the limit of {max_bytes} bytes")
