"""Whether a solution file has the form that a checker can be given."""

import json
import math
from typing import Any, NamedTuple, NoReturn

import jsonschema_rs

from fjudge.records import Verdict

OBJECTIVE = "objective_value"
# Python writes these, and FrontierOR takes them. To a schema they are numbers, and no integers.
_NOT_FINITE = {"NaN": 0.5, "Infinity": 1e15 + 0.5, "-Infinity": -1e15 - 0.5}


class Flaw(NamedTuple):
    verdict: Verdict
    cause: str  # may quote the solution


def number(value: Any) -> float | None:
    """A finite one; true and false are not."""
    try:
        return float(value) if type(value) in (int, float) and math.isfinite(value) else None
    except OverflowError:
        return None


def flaw_of(content: bytes, json_schema: str = "{}") -> Flaw | None:
    try:
        solution = json.loads(content)
    except (ValueError, RecursionError) as error:
        return Flaw(Verdict.INVALID_JSON, f"it is not JSON: {error}")
    if not isinstance(solution, dict):
        return Flaw(Verdict.INVALID_FORMAT, "it is not a JSON object")
    if number(solution.get(OBJECTIVE)) is None:
        return Flaw(
            Verdict.INVALID_OBJECTIVE, f"{OBJECTIVE} is {'no finite number' if OBJECTIVE in solution else 'missing'}"
        )
    try:
        validator(json_schema).validate(json.loads(content, parse_constant=_NOT_FINITE.get))
    except jsonschema_rs.ValidationError as error:
        return Flaw(Verdict.INVALID_FORMAT, f"/{'/'.join(map(str, error.instance_path))}: {error.message[:500]}")
    except ValueError as error:
        return Flaw(Verdict.INVALID_FORMAT, str(error)[:500])
    return None


def has_nan(content: bytes) -> bool:
    """Every comparison with one is false, so it can slip past a checker."""
    constants: set[str] = set()
    json.loads(content, parse_constant=constants.add)
    return "NaN" in constants


def validator(json_schema: str) -> jsonschema_rs.Draft202012Validator:
    """Raises ValueError for one that is no schema."""
    schema = json.loads(json_schema)
    try:
        return jsonschema_rs.Draft202012Validator(schema, validate_formats=False, retriever=_fetch_nothing)
    except jsonschema_rs.ReferencingError as error:
        raise ValueError(str(error)) from error


def _fetch_nothing(address: str) -> NoReturn:
    raise ValueError(f"a schema may not refer to another, such as {address}")
