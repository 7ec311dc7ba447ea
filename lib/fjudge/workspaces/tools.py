"""The tools of an episode. Agents read each class's docstring as that tool's description."""

import functools
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from fjudge import api
from fjudge.api.basics import doc

MAX_TEXT_BYTES = 50_000  # how much of a file or of a command's output a tool returns
MAX_COMMAND_S = 600

_SUBMIT_AFTER_EVALUATIONS = (
    "Submit one file as your final solution. It is judged on the hidden tests, and the episode ends. The best score "
    "counts, among this one and those from `evaluate`."
)
_NO_NUL = r"^[^\x00]*$"
FilePath = Annotated[str, Meta(min_length=1, max_length=4000, pattern=_NO_NUL)]


class Bash(Struct, frozen=True, forbid_unknown_fields=True):
    """Run a command in a new shell, starting in /work. Files in /work and /tmp last from call to call, and
    variables do not. A background process runs only during bash calls, though clocks go on: send its output to a file,
    and call `sleep` to give it time. Of long output you get the start and the end."""

    command: Annotated[str, Meta(pattern=_NO_NUL), doc("The command for bash to run. It may have several lines.")]
    timeout: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        doc(f"Seconds after which the command is stopped: 120 if left out, {MAX_COMMAND_S} at most."),
    ] = None


class ReadFile(Struct, frozen=True, forbid_unknown_fields=True):
    """Read a text file, up to 50 KB of it. The answer says so if there is more."""

    path: Annotated[FilePath, doc("The file to read: an absolute path, or one from /work.")]
    offset: Annotated[int, Meta(ge=0, le=1 << 40), doc("How many bytes to skip at the start of the file.")] = 0


class WriteFile(Struct, frozen=True, forbid_unknown_fields=True):
    """Write a text file, in place of any that is there. Missing folders are made."""

    path: Annotated[FilePath, doc("The file to write: an absolute path, or one from /work.")]
    content: Annotated[str, doc("The file's whole new text.")]


class ListFiles(Struct, frozen=True, forbid_unknown_fields=True):
    """List a folder, with the size of each file."""

    path: Annotated[FilePath, doc("The folder to list: an absolute path, or one from /work.")] = "."
    show_hidden: Annotated[bool, doc("Whether to list names that start with a dot.")] = False
    recursive: Annotated[bool, doc("Whether to list the folders inside it too.")] = False


class Todo(Struct, frozen=True):
    content: Annotated[str, doc("What is to be done.")]
    status: Annotated[str, doc("pending, in_progress or completed.")] = "pending"
    priority: Annotated[str | None, doc("How urgent it is, for your own use.")] = None
    id: Annotated[str | int | None, doc("A name or number for the item, for your own use.")] = None


class TodoWrite(Struct, frozen=True, forbid_unknown_fields=True):
    """Replace your list of things to do."""

    todos: Annotated[
        list[Todo], Meta(max_length=200), doc("The whole list, including the items that have not changed.")
    ]


class Submit(Struct, frozen=True, forbid_unknown_fields=True):
    """Submit one file as your solution. It is judged on the hidden tests, and the episode ends: there is no second
    try."""

    path: Annotated[FilePath, doc("The solution's file: an absolute path, or one from /work.")]


class Evaluate(Submit, frozen=True):
    """Judge one file on the hidden tests, as `submit` does, and see what the problem shows of the result. The episode
    goes on, and your best score counts."""


# The type of each tool's arguments, by the tool's name. Every episode has these.
INPUT_TYPES: dict[str, type[Struct]] = {
    "bash": Bash,
    "read_file": ReadFile,
    "write_file": WriteFile,
    "list_files": ListFiles,
    "todo_write": TodoWrite,
    "submit": Submit,
}
CHANGE_THE_WORKSPACE = ("bash", "write_file")  # after a call of one of these, an earlier result may be out of date


def input_types(evaluations: int) -> dict[str, type[Struct]]:
    """Return the tools of an episode that has this many evaluations."""
    return {**INPUT_TYPES, "evaluate": Evaluate} if evaluations else INPUT_TYPES


def times(count: int) -> str:
    return "once" if count == 1 else f"up to {count} times"


@functools.cache
def describe(evaluations: int = 0) -> list[api.Tool]:
    """Return the tools of an episode that has this many evaluations, with their descriptions and input schemas.

    References in the schemas are inlined, because some model providers reject them.
    """
    tools = []
    for name, input_type in input_types(evaluations).items():
        definitions = msgspec.json.schema(input_type)["$defs"]
        schema = _inline_references(definitions[input_type.__name__], definitions)
        description = " ".join(schema.pop("description").split())
        if input_type is Evaluate:
            description += f" You can call it {times(evaluations)}."
        elif input_type is Submit and evaluations:
            description = _SUBMIT_AFTER_EVALUATIONS
        tools.append(api.Tool(name, description, schema))
    return tools


def _inline_references(schema: Any, definitions: dict[str, Any]) -> Any:
    """Return a copy of a JSON Schema with each `$ref` replaced by its definition, and without titles or patterns."""
    if isinstance(schema, list):
        return [_inline_references(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    kept_keys = [key for key in schema if key not in ("title", "pattern")]
    return {key: _inline_references(schema[key], definitions) for key in kept_keys}
