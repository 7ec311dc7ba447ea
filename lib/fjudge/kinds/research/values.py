"""Parses the values in a task's config.yaml and in an operator's settings. Each function raises ValueError."""

import re

from fjudge.kinds import units
from fjudge.kinds.gpu_models import model_name
from fjudge.kinds.research.spec import MAX_CORES, MAX_MEMORY_BYTES, MAX_TIMEOUT_S, MIN_MEMORY_BYTES
from fjudge.records import Isolation

_TIME_UNIT_ALIASES = {"": "s", "m": "min"}  # a task's timeout is far too long for `m` to mean milliseconds
_ACCELERATOR = re.compile(r"(?P<model>[A-Za-z][\w -]{0,40}?)\s*(?::\s*(?P<count>[1-9]\d{0,2}))?")
_COUNT_WITHOUT_COLON = re.compile(r"\sx?\d\Z")  # as in `L4 2` or `L4 x2`


def parse_bool(text: str) -> bool:
    word = text.lower()
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0"):
        return False
    raise ValueError(f"{text!r} is neither true nor false")


def parse_timeout_s(text: str) -> int:
    """Return a timeout in seconds. A bare number is seconds."""
    expected = "a whole number of seconds between 1 second and 1 week, such as 1800 or 2h"
    number, unit = units.split_quantity(text, expected=expected, allow_plus=True)
    seconds = units.to_milliseconds(number, _TIME_UNIT_ALIASES.get(unit, unit)) / 1000
    if seconds != int(seconds) or not 1 <= seconds <= MAX_TIMEOUT_S:
        raise ValueError(f"{text!r} is not {expected}")
    return int(seconds)


def parse_memory_bytes(text: str, default_unit: str = "GiB") -> int:
    """Return a memory limit in bytes. A bare number is in `default_unit`, and `32+` (at least 32) counts as 32."""
    expected = f"a size from 64 MiB to 4 TiB, such as 512MB; a bare number is {default_unit}"
    number, unit = units.split_quantity(text, expected=expected, allow_plus=True)
    memory_bytes = int(units.to_bytes(number, unit or default_unit.lower()))
    if not MIN_MEMORY_BYTES <= memory_bytes <= MAX_MEMORY_BYTES:
        raise ValueError(f"{text!r} is not {expected}")
    return memory_bytes


def parse_cores(text: str) -> int:
    """Return a number of cores. `8+` (at least 8) counts as 8."""
    expected = "a number of cores, such as 4 or 8+"
    number, unit = units.split_quantity(text, expected=expected, allow_plus=True)
    if unit or number != int(number) or not 1 <= number <= MAX_CORES:
        raise ValueError(f"{text!r} is not {expected}")
    return int(number)


def parse_isolation(text: str) -> Isolation:
    word = text.lower().replace("-", "_").replace(" ", "_")
    if word == "isolated":
        return "isolated"
    if word == "in_process":
        return "in_process"
    raise ValueError(f"{text!r} is neither isolated nor in_process")


def parse_accelerator(text: str) -> tuple[str, int]:
    """Return the GPU model and the count in a value such as `L4` or `A100-80GB:2`."""
    if match := _ACCELERATOR.fullmatch(text):
        model = model_name(match["model"])
        has_model_number = re.search(r"\d", model)
        if has_model_number and not _COUNT_WITHOUT_COLON.search(match["model"]):
            return model, int(match["count"] or 1)
    raise ValueError(f"{text!r} is not a GPU model with a count, such as L4:1")


def parse_gpu_model(text: str) -> str | None:
    """Return the model that an operator's `gpu` setting names, or None for `any`."""
    if text.lower() == "any":
        return None
    model, _count = parse_accelerator(text)
    return model
