"""JSON and TOML files that people write by hand: errors name the file, and a key that is given twice is one."""

import json
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from fjudge.errors import ProblemError
from fjudge.yaml_file import read_text


def read_toml(path: Path, shape: Any) -> Any:
    try:
        return msgspec.convert(tomllib.loads(read_text(path)), shape)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ProblemError(f"{path}: {error}") from error


def read_json(path: Path, shape: Any) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(f"{next(key for key in keys if keys.count(key) > 1)} is given twice")
        return found

    try:
        return msgspec.convert(json.loads(read_text(path), object_pairs_hook=without_repeats), shape)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ProblemError(f"{path}: {error}") from error
