"""Renders a statement as HTML that is safe to embed, and has no styles, scripts or images.

A statement does not say whether it is plain text, Markdown, LaTeX or HTML, and many mix them. So one Markdown parser
reads them all, with rules that take something for markup only if it can hardly be anything else. The rest is shown as
written. tools/check_statements.py checks real statements for lost characters; run it after changing a rule.
"""

import functools
import html
import re
from typing import TYPE_CHECKING

from fjudge_gateway.problems.statements.document import Document, TooComplex

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MAX_CHARACTERS = 64 << 10  # the parser can use 500 bytes of memory for each character
_OUTER_FENCE = re.compile(r"\s*```(?:markdown|md|latex|tex) *\n")


def render(statement: str) -> str:
    """Return a statement as HTML. A very long or very deeply nested statement is shown as preformatted text."""
    if len(statement) <= _MAX_CHARACTERS:
        text = _unwrapped(re.sub(r"\r\n?", "\n", statement))
        try:
            return Document(_parser(), text).blocks(text)
        except TooComplex:
            pass
    return f"<pre>{html.escape(statement, quote=False)}</pre>"


def _unwrapped(text: str) -> str:
    """Remove a code fence from around a whole statement."""
    if not (fence := _OUTER_FENCE.match(text)):
        return text
    text = text[fence.end() :].rstrip()
    return text.removesuffix("\n```") if text.count("```") % 2 else text


@functools.cache
def _parser() -> "MarkdownIt":
    # Imported on first use, which keeps them out of every command's start-up time.
    from markdown_it import MarkdownIt

    from fjudge_gateway.problems.statements import blocks, inline

    # Many statements are plain text, in which each line matters.
    return MarkdownIt("commonmark", {"html": False, "breaks": True, "maxNesting": 40}).use(blocks.add).use(inline.add)
