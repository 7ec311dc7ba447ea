"""Decodes what a client sent into typed values. A refusal names the field that is at fault."""

import asyncio
import codecs
import json
import re

import msgspec

from fjudge import api
from fjudge.text import NotText, decode
from fjudge_gateway.refusal import Invalid, Malformed, TooLarge
from fjudge_gateway.streaming import large_json
from fjudge_gateway.streaming.uploads import chunks_of

_SMALL_JSON_BYTES = 256 << 10
_MAX_JSON_VALUES = 50_000  # a decoded value can take 200 bytes of memory

# These parse msgspec's messages, such as "Expected `int`, got `str` - at `$.quota.daily`".
_VALIDATION_ERROR = re.compile(r"(?P<cause>.*?)(?: - at `(?:key` in `)?\$\.?(?P<path>.*)`)?", re.DOTALL)
_FIELD_ERROR = re.compile(r"Object (?:(?P<missing>missing required)|contains unknown) field `(?P<name>.*)`", re.DOTALL)


class _Label(msgspec.Struct, array_like=True):
    """Holds a label, because msgspec compiles a struct's checks once, but those of a bare type at each use."""

    text: api.Label


def decode_label(value: str | bytes, field: str) -> str:
    """Return `value` as an `api.Label`, or refuse it as the value of `field`."""
    try:
        encoded = value if isinstance(value, bytes) else value.encode()  # encoding rejects lone surrogates
        return msgspec.convert([encoded.decode()], _Label).text
    except (msgspec.ValidationError, UnicodeError):
        raise Invalid("expected 1 to 200 characters of UTF-8 on one line", field=field) from None


def decode_text(content: bytes, name: str) -> str:
    """Return the text of a file or a body. If it is not text, refuse it with a message that calls it `name`."""
    try:
        return decode(content, name)
    except NotText as error:
        raise Malformed(str(error)) from None


def convert[T](value: object, target: type[T], *, strict: bool = True) -> T:
    """Convert built-in values to the type `target`. Unless `strict`, numbers and booleans may come as strings."""
    try:
        return msgspec.convert(value, target, strict=strict)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _refusal_for(error) from None


async def decode_json[T](content: bytes, target: type[T], *, limit_values: bool = True) -> T:
    """Decode a JSON body into the type `target`.

    With `limit_values`, refuse a body with so many values that it would take far more memory decoded than as text.
    """
    if len(content) <= _SMALL_JSON_BYTES:
        return _parse_json(decode_text(content, "the body"), target)

    # A large body is parsed from UTF-8 bytes, because a `str` can take four times the memory.
    if not json.detect_encoding(content).startswith("utf-8"):
        content = decode_text(content, "the body").encode()
    content = content.removeprefix(codecs.BOM_UTF8)
    if limit_values:
        value_count = await asyncio.to_thread(large_json.count_values, chunks_of(content))
        if value_count > _MAX_JSON_VALUES:
            raise TooLarge(f"the body has more than {_MAX_JSON_VALUES} JSON values")
    record = _parse_json(content, target)
    await asyncio.sleep(0)  # parsing blocked the event loop, so let other requests run
    return record


def _parse_json[T](content: bytes | str, target: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=target)
    except msgspec.ValidationError as error:
        raise _refusal_for(error) from None
    except UnicodeDecodeError:
        raise Malformed("the body is not valid UTF-8") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Malformed(f"the body is not JSON: {error}") from None
    except RecursionError:
        raise Malformed("the body is nested too deeply") from None


def _refusal_for(error: Exception) -> Invalid:
    """Turn msgspec's validation error into a refusal that gives the cause and the field's path separately."""
    parts = _VALIDATION_ERROR.fullmatch(str(error))
    assert parts
    cause = parts["cause"][:300]
    path = parts["path"] or ""
    if field_error := _FIELD_ERROR.fullmatch(cause):
        cause = "this field is required" if field_error["missing"] else "there is no such field"
        path = f"{path}.{field_error['name']}".removeprefix(".")
    return Invalid(cause, field=path or None)
