"""Tells lines of code from lines of prose, where an answer's fences leave that in doubt."""

import re
from collections.abc import Sequence

from fjudge.rewards.languages import Language

_COMMENTS = ("//", "# ")
# Indentation, a word in lower case, a comment or directive, a bracket or quote, an assignment, or only numbers.
_UNLIKE_PROSE = re.compile(r"""[\sa-z_@{}\["']|/[/*]|#(?!#)|--- \S|\w+ ?=|\d[\d\s]*$""")
_JSON_START = re.compile(r'[{\[]\s*(?:$|["{\[])|\[\d')


def starts_with_code(lines: Sequence[str], language: Language) -> bool:
    """Return whether the first line, apart from blank lines and comments, can only be code."""
    in_comment = False
    for line in lines:
        text = line.strip()
        if in_comment or text.startswith("/*"):
            in_comment = "*/" not in text
        elif starts_source(text, language):
            return True
        elif text and not text.startswith(_COMMENTS):
            break
    return False


def starts_source(text: str, language: Language) -> bool:
    """Return whether a line is one with which a source starts, and prose does not."""
    return bool(language.first_line and language.first_line.fullmatch(text))


def is_code(text: str, language: Language) -> bool:
    """Return whether the text after an opening fence is code, and not a tag, an attribute or a file's name."""
    if text.startswith((*_COMMENTS, "/*", "#include")) or text.endswith((";", "{", ";}", "; }")):
        return True
    return starts_source(text, language) or bool(_JSON_START.match(text))


def may_be_code(lines: Sequence[str], start: int) -> bool:
    """Return whether the first line from `start` on that is not blank could be code or data, and not a sentence."""
    line = next((lines[number] for number in range(start, len(lines)) if lines[number].strip()), "")
    return bool(_UNLIKE_PROSE.match(line)) or line.rstrip().endswith((";", "{"))
