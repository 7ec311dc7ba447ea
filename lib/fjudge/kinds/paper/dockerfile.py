"""Splits a Dockerfile into its stages, their instructions, and the shell commands of a RUN."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from string import Template

_SHELL_PIECE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|&&|\|\||.""", re.DOTALL)


@dataclass(frozen=True)
class Instruction:
    """One instruction, such as `COPY --from=tools a b`."""

    keyword: str
    options: tuple[tuple[str, str], ...]  # such as ("from", "tools"). `mount` may occur several times
    text: str  # what follows the options

    def values_of(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option]


@dataclass
class Stage:
    """A FROM, and the instructions that follow it."""

    name: str  # its number, if the Dockerfile gives it no name
    base: str  # an image, or the name of an earlier stage
    instructions: list[Instruction] = field(default_factory=list)


def read_stages(dockerfile: str, arguments: Mapping[str, str]) -> dict[str, Stage]:
    """Return the stages in order, by name. `arguments` are the values of build arguments that have no default.

    Raises ValueError if the text is not a Dockerfile.
    """
    values = dict(arguments)
    stages: list[Stage] = []
    for instruction in _read_instructions(dockerfile):
        if instruction.keyword == "FROM":
            base, *rest = Template(instruction.text).safe_substitute(values).split() or [""]
            name = rest[-1].lower() if rest else str(len(stages))
            if any(stage.name == name for stage in stages):
                raise ValueError(f"two stages are named {name}")
            stages.append(Stage(name, base))
        elif stages:
            stages[-1].instructions.append(instruction)
        elif instruction.keyword == "ARG":  # as in Docker, only those before the first FROM apply to a FROM
            values |= assignments(instruction, values)
        else:
            raise ValueError(f"{instruction.keyword[:40]!r} comes before the first FROM")
    if not stages:
        raise ValueError("it has no FROM")
    return {stage.name: stage for stage in stages}


def assignments(instruction: Instruction, values: Mapping[str, str]) -> dict[str, str]:
    """Return what an ARG or an ENV assigns, with `values` in place of the variables that it mentions."""
    words = shlex.split(instruction.text)
    if instruction.keyword == "ENV" and len(words) > 1 and "=" not in words[0]:
        words = [f"{words[0]}={' '.join(words[1:])}"]
    pairs = (word.split("=", 1) for word in words if "=" in word)
    return {name: Template(value).safe_substitute(values) for name, value in pairs}


def split_shell(text: str, separators: tuple[str, ...]) -> list[str]:
    """Split shell code at each of the separators that is not quoted."""
    parts = [""]
    for piece in _SHELL_PIECE.findall(text):
        if piece in separators:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts if part.strip()]


def _read_instructions(dockerfile: str) -> list[Instruction]:
    without_comments = re.sub(r"(?m)^[ \t]*(#.*)?(\n|\Z)", "", dockerfile.replace("\r\n", "\n"))
    instructions = []
    for line in re.sub(r"\\[ \t]*\n", "", without_comments).splitlines():
        if match := re.fullmatch(r"\s*(\S+)((?:\s+--\S+)*)(.*)", line):
            options = tuple(re.findall(r"--([\w-]+)=?(\S*)", match[2]))
            instructions.append(Instruction(match[1].upper(), options, match[3].strip()))
    return instructions
