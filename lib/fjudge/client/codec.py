"""Encodes requests, and decodes the responses of this judge or a newer one."""

import datetime
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from fjudge.client.errors import ApiError

T = TypeVar("T")

_INVALID = 422  # the status with which the judge refuses a value
_SIMPLE_TYPES: dict[type[inspect.Type], Any] = {
    inspect.AnyType: Any,
    inspect.NoneType: None,
    inspect.BoolType: bool,
    inspect.IntType: int,
    inspect.FloatType: float,
    inspect.StrType: str,
    inspect.BytesType: bytes,
    inspect.DateTimeType: datetime.datetime,
    inspect.DateType: datetime.date,
}


def encode(body: object) -> bytes:
    """Return `body` as JSON. If it holds text that is not valid Unicode, raise an ApiError that names the field."""
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        for field, text in _texts(msgspec.to_builtins(body), ""):
            require_unicode(text, field)
        raise


def require_unicode(text: str, field: str) -> None:
    """Raise an ApiError that names `field` if `text` has a lone surrogate."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        excerpt = text[max(0, error.start - 20) : error.start + 1]
        detail = f"{field}: text that is not valid Unicode cannot be sent: {excerpt!a}"
        raise ApiError(_INVALID, detail, field) from None


def decode(content: bytes, shape: type[T]) -> T:
    """Decode JSON into `shape`. Ignore unknown fields, and keep unknown values of a `Literal` as they are."""
    try:
        return msgspec.json.decode(content, type=shape)
    except msgspec.ValidationError as error:
        try:
            record: T = _convert(msgspec.json.decode(content), inspect.type_info(shape))
        except (msgspec.ValidationError, TypeError):
            raise error from None
        return record


def _texts(value: object, path: str) -> Iterator[tuple[str, str]]:
    """Yield each string in `value`, after its path in the form that the judge's refusals use."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _texts(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(key, path)
            yield from _texts(item, f"{path}.{key}" if path else key)


def _convert(value: Any, info: inspect.Type) -> Any:
    """Convert built-in values like `msgspec.convert`, but check only their types. Raise TypeError on a mismatch."""
    match info, value:
        case inspect.Metadata(), _:
            return _convert(value, info.type)
        case inspect.UnionType(), _:
            for member in info.types:
                try:
                    return _convert(value, member)
                except (msgspec.ValidationError, TypeError):
                    continue
        case inspect.StructType(), dict():
            present = [field for field in info.fields if field.encode_name in value]
            return info.cls(**{field.name: _convert(value[field.encode_name], field.type) for field in present})
        case inspect.ListType(), list():
            return [_convert(item, info.item_type) for item in value]
        case inspect.VarTupleType(), list():
            return tuple(_convert(item, info.item_type) for item in value)
        case inspect.TupleType(), list() if len(value) == len(info.item_types):
            return tuple(map(_convert, value, info.item_types))
        case inspect.DictType(), dict():
            return {_key(key, info.key_type): _convert(item, info.value_type) for key, item in value.items()}
        case inspect.LiteralType(), _ if type(value) in map(type, info.values):
            return value
        case _ if type(info) in _SIMPLE_TYPES:
            return msgspec.convert(value, _SIMPLE_TYPES[type(info)])
    raise TypeError(f"{value!r} is not a {info}")


def _key(key: str, info: inspect.Type) -> Any:
    return msgspec.convert(key, _SIMPLE_TYPES.get(type(info), str), strict=False)  # JSON's keys are all strings
