"""The tools of an episode. An agent reads each docstring as that tool's description."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from fjudge import api

TEXT_BYTES = 50_000
LONGEST_COMMAND_S = 600

_NO_NUL = r"^[^\x00]*$"
FilePath = Annotated[str, Meta(min_length=1, max_length=4000, pattern=_NO_NUL, description="Absolute, or from /work")]


class Bash(Struct, frozen=True, forbid_unknown_fields=True):
    """Run a command in a new shell, starting in /work. Files in /work and /tmp last from call to call; variables and
    background processes do not. Of long output you get the start and the end."""

    command: Annotated[str, Meta(pattern=_NO_NUL)]
    timeout: (
        Annotated[float, Meta(gt=0, description=f"Seconds; 120 if left out, {LONGEST_COMMAND_S} at most")] | None
    ) = None


class ReadFile(Struct, frozen=True, forbid_unknown_fields=True):
    """Read a text file, up to 50 KB of it. The answer says so if there is more."""

    path: FilePath
    offset: Annotated[int, Meta(ge=0, le=1 << 40, description="Bytes to skip")] = 0


class WriteFile(Struct, frozen=True, forbid_unknown_fields=True):
    """Write a text file, in place of any that is there. Missing folders are made."""

    path: FilePath
    content: str


class ListFiles(Struct, frozen=True, forbid_unknown_fields=True):
    """List a folder, with the size of each file."""

    path: FilePath = "."
    show_hidden: bool = False
    recursive: bool = False


class Todo(Struct, frozen=True):
    content: str
    status: Annotated[str, Meta(description="pending, in_progress or completed")] = "pending"
    priority: str | None = None
    id: str | int | None = None


class TodoWrite(Struct, frozen=True, forbid_unknown_fields=True):
    """Replace your list of things to do."""

    todos: Annotated[list[Todo], Meta(max_length=200)]


class Submit(Struct, frozen=True, forbid_unknown_fields=True):
    """Submit one file as your solution. It is judged on the hidden tests, and the episode ends: there is no second
    try."""

    path: FilePath


SHAPES: dict[str, type[Struct]] = {
    "bash": Bash,
    "read_file": ReadFile,
    "write_file": WriteFile,
    "list_files": ListFiles,
    "todo_write": TodoWrite,
    "submit": Submit,
}


def describe() -> list[api.Tool]:
    """Schemas have no references, which some providers of models refuse."""
    described = []
    for name, shape in SHAPES.items():
        whole = msgspec.json.schema(shape)
        schema = _inlined(whole["$defs"][shape.__name__], whole["$defs"])
        described.append(api.Tool(name, " ".join(schema.pop("description").split()), schema))
    return described


def _inlined(part: Any, named: dict[str, Any]) -> Any:
    if isinstance(part, list):
        return [_inlined(each, named) for each in part]
    if not isinstance(part, dict):
        return part
    whole = named[part["$ref"].rpartition("/")[2]] if "$ref" in part else part
    return {key: _inlined(value, named) for key, value in whole.items() if key not in ("title", "pattern")}
