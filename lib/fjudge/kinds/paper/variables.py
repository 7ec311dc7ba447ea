"""Expands the variables in a Dockerfile's instructions, as BuildKit does."""

import re
from collections.abc import Mapping

from fjudge.kinds.paper.dockerfile import Instruction, Unreproducible, quote

MAX_CHARS = 32 << 10  # for one value, and for all of a stage's variables together

_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\{[^}]*\}|[^\s'"\\])+""")
_REFERENCE = r"\$\{[^}]*\}?|\$\w+"
_UNQUOTED_PIECE = re.compile(rf"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|{_REFERENCE}""")
_QUOTED_PIECE = re.compile(rf"""\\["$\\]|{_REFERENCE}""")
_SUPPORTED_REFERENCE = re.compile(r"""\$(\w+)|\$\{(\w+)(?::-([^${}'"\\]*))?\}""")


def assignments(instruction: Instruction, values: Mapping[str, str]) -> dict[str, str | None]:
    """Return what an ARG or an ENV assigns. An ARG with no default has None. Raises as `expand` does."""
    if _WORD.sub("", instruction.text).strip():
        raise ValueError("No closing quotation")
    words = _WORD.findall(instruction.text)
    if instruction.keyword == "ENV" and len(words) > 1 and "=" not in words[0]:
        words = ["=".join(instruction.text.split(maxsplit=1))]
    assigned: dict[str, str | None] = {}
    chars = 0
    for name, has_value, text in (word.partition("=") for word in words):
        assigned[name] = expand(text, values) if has_value else None
        chars += len(assigned[name] or "")
        check_length(chars)
    return assigned


def expand(text: str, values: Mapping[str, str]) -> str:
    """Remove quotes, and replace `$NAME`, `${NAME}` and `${NAME:-default}`. A variable that is not set is empty.

    Raises Unreproducible for any other form, and ValueError if the result is too long.
    """
    chars = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal chars
        piece = match[0]
        if piece[0] == "'":
            return piece[1:-1]
        if piece[0] == '"':
            return _QUOTED_PIECE.sub(replace, piece[1:-1])
        if piece[0] == "\\":
            return piece[1]
        if not (reference := _SUPPORTED_REFERENCE.fullmatch(piece)):
            raise Unreproducible(f"uses {quote(piece)}")
        value = values.get(reference[1] or reference[2]) or reference[3] or ""
        chars += len(value)
        check_length(chars)
        return value

    return _UNQUOTED_PIECE.sub(replace, text)


def check_length(chars: int) -> None:
    """Raise ValueError if variables of this length are too long. A few lines that double one can fill the memory."""
    if chars > MAX_CHARS:
        raise ValueError(f"its variables have more than {MAX_CHARS} characters")
