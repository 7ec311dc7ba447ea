"""Splits a Dockerfile into its instructions, and a RUN into its shell commands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_SHELL_PIECE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|&&|\|\||>&|.""", re.DOTALL)
_MAX_INSTRUCTIONS = 1000
_QUOTE_CHARS = 100


class Unreproducible(Exception):
    """Only Docker can do a step. The message completes the sentence "the Dockerfile ..."."""


@dataclass(frozen=True)
class Instruction:
    """One instruction, such as `COPY --from=tools a b`."""

    keyword: str
    options: tuple[tuple[str, str], ...]  # such as ("from", "tools"). `mount` may occur several times
    text: str  # what follows the options

    def values_of(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option]


def read_instructions(dockerfile: str) -> list[Instruction]:
    """Return a Dockerfile's instructions. Raises ValueError if there are too many."""
    without_comments = re.sub(r"(?m)^[ \t]*(#.*)?(\n|\Z)", "", dockerfile.replace("\r\n", "\n"))
    instructions = []
    for line in re.sub(r"\\[ \t]*\n", "", without_comments).splitlines():
        if match := re.fullmatch(r"\s*(\S+)((?:\s+--\S+)*)(.*)", line):
            options = tuple(re.findall(r"--([\w-]+)=?(\S*)", match[2]))
            instructions.append(Instruction(match[1].upper(), options, match[3].strip()))
    if len(instructions) > _MAX_INSTRUCTIONS:
        raise ValueError(f"it has more than {_MAX_INSTRUCTIONS} instructions")
    return instructions


def split_shell(text: str, separators: tuple[str, ...]) -> list[tuple[str, str]]:
    """Split shell code at each of the separators that is not quoted. Return each command with the one before it."""
    parts = [("", "")]
    for piece in _SHELL_PIECE.findall(text):
        if piece in separators:
            parts.append((piece, ""))
        else:
            parts[-1] = (parts[-1][0], parts[-1][1] + piece)
    return [(separator, command.strip()) for separator, command in parts if command.strip()]


def is_within(path: str, roots: Iterable[str]) -> bool:
    """Return whether a path is one of the roots, or is below one."""
    return any(f"{path}/".startswith(f"{root.rstrip('/')}/") for root in roots)


def quote(text: str) -> str:
    """Return the start of a part of a Dockerfile, for a message."""
    line = " ".join(text.split())
    return f"`{line[:_QUOTE_CHARS]}{'...' * (len(line) > _QUOTE_CHARS)}`"
