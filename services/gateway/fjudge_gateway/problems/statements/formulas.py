"""Finds the formulas in a text, and tells their delimiters from prices, shell variables and escaped brackets."""

import re

from fjudge_gateway.problems.statements import mathml
from fjudge_gateway.problems.statements.document import Document, Span, element, escape

# Codeforces triples each dollar sign, and sites that use Markdown double each backslash.
_OPENING = re.compile(r"\${6}|\${1,3}|\\\\?[(\[]")
_DISPLAYED = ("$$", "$$$$$$", "\\[", "\\\\[")
_TEX = re.compile(r"\\[A-Za-z{]|\^|(?<![A-Za-z]{2})_|_\{")
_WORDS = re.compile(r"[A-Za-z]{2} +[A-Za-z]{2}|\d +[A-Za-z]{2}")
_ORDINAL = re.compile(r"(th|st|nd|rd|s)\b")
_SCRIPTED = re.compile(r"(?<!\w)((?:[A-Za-z]|\d+)(?:[_^](?:\{[^{}]{1,40}\}|\d+|[A-Za-z])){1,2})(?!\w)")


def find(document: Document, text: str, start: int) -> Span | None:
    """Return the formula that starts at `start`, if one does."""
    if not (found := _OPENING.match(text, start)):
        return None
    opening = found[0]
    closing = opening.replace("(", ")").replace("[", "]")
    limit = found.end() + mathml.MAX_CHARACTERS
    end = text.find(closing, found.end(), limit)
    while opening == "$" and end > 0 and text[end - 1] == "\\":
        end = text.find(closing, end + 1, limit)
    document.charge(max(end - start, 0))
    if end < 0:
        return None
    source, after = text[found.end() : end], end + len(closing)
    before, following = text[max(start - 1, 0) : start], text[after : after + 3]
    if not source.strip() or "`" in source or not _is_formula(opening, source, before, following):
        return None
    display = opening in _DISPLAYED
    return Span(after, lambda: mathml.convert(source, display=display), is_block=display)


def _is_formula(opening: str, source: str, before: str, following: str) -> bool:
    if opening.endswith("("):
        return any(map(str.isalnum, source)) or bool(source.strip() in "<>=+-" or not source.isascii())
    if opening.endswith("["):  # a\[i\] and \[1\] are brackets, escaped for Markdown
        return not before.isalnum() and bool(_TEX.search(source) or re.search(r"[=<>\n]", source))
    if source[0] in "$'\")" or not any(map(str.isalnum, source)):
        return False
    if opening != "$":
        return bool(_TEX.search(source)) or not _WORDS.search(source)
    if _TEX.search(source):
        return not (following[:1].isdigit() or (source[-1].isspace() and following[:1].isalpha()))
    if before.isdigit() or before == "$" or _WORDS.search(source) or source[0].isspace() != source[-1].isspace():
        return False
    starts_variable = re.match(r"[A-Za-z0-9_{]", following) or (following[:1] == "(" and source[0] == "(")
    return not starts_variable or bool(_ORDINAL.match(following))


def preformatted(document: Document, text: str) -> str:
    """Show lines as they are. If they give a format, such as `$n$ $a_1$`, show its variables as formulas."""
    parts, position, is_format = [], 0, False
    while (start := text.find("$", position)) >= 0:
        span = find(document, text, start)
        if not span or "\n" in (source := text[start : span.end]):
            is_format = False
            break
        is_format = is_format or "_" in source or "\\" in source or document.dollar_spans[source] > text.count(source)
        document.charge(len(text) // 100)
        parts += [escape(text[position:start]), span.html()]
        position = span.end
    content = "".join([*parts, escape(text[position:])]) if is_format else escape(text)
    return element("pre", element("code", content)) + "\n"


def with_scripts(text: str) -> str:
    """Escape a text, and show the likes of `10^5` and `a_{i+1}` in it as formulas."""
    parts = _SCRIPTED.split(text)
    parts[::2] = map(escape, parts[::2])
    parts[1::2] = map(mathml.convert, parts[1::2])
    return "".join(parts)
