"""The state of one statement's rendering, and the pieces of HTML that several syntaxes share."""

import collections
import html
import re
import textwrap
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MAX_DEPTH = 12
_READINGS = 40  # how many times over the rules may read a statement
WEB_ADDRESS = re.compile(r"https?://[^\s/]\S*\Z", re.IGNORECASE)


class TooComplex(Exception):
    """The statement is nested too deeply, or has too much markup that is never closed."""


class Span(NamedTuple):
    """A piece of markup that has been recognised."""

    end: int
    html: Callable[[], str]  # called only if the span is used, since the parser also looks ahead
    is_block: bool = False


class Document:
    """Renders the parts of one statement. Rules that look ahead charge it, which keeps the whole work linear."""

    def __init__(self, parser: "MarkdownIt", text: str) -> None:
        self._parser = parser
        self._depth = 0
        self._budget = _READINGS * len(text) + 10_000
        self.dollar_spans = collections.Counter(re.findall(r"\$[^$\s]+\$", text))
        # Such a statement was copied from LaTeX, and lost its dollar signs on the way.
        self.has_bare_maths = bool(re.search(r"\\[lgn]eq? ", text)) and not re.search(r"\$|\\[(\[]", text)

    def charge(self, characters: int) -> None:
        self._budget -= characters + 1
        if self._budget < 0:
            raise TooComplex

    def search(self, pattern: re.Pattern[str], text: str, start: int) -> re.Match[str] | None:
        found = pattern.search(text, start)
        self.charge((found.end() if found else len(text)) - start)
        return found

    def closing(self, pattern: re.Pattern[str], text: str, start: int) -> re.Match[str] | None:
        """Find the end of something that nests. `pattern` matches either end, and has the groups `open` and `close`."""
        depth = 1
        while found := self.search(pattern, text, start):
            depth += bool(found["open"]) - bool(found["close"])
            if not depth:
                return found
            start = found.end()
        return None

    def split(self, pattern: re.Pattern[str], text: str) -> list[str]:
        """Split at the group `separator`, except between the groups `open` and `close`."""
        self.charge(len(text))
        parts, depth, start = [], 0, 0
        for found in pattern.finditer(text):
            depth += bool(found["open"]) - bool(found["close"])
            if found["separator"] and not depth:
                parts.append(text[start : found.start()])
                start = found.end()
        return [*parts, text[start:]]

    def blocks(self, text: str) -> str:
        return self._render(self._parser.render, text)

    def inline(self, text: str) -> str:
        return self._render(self._parser.renderInline, text)

    def body(self, text: str) -> str:
        """Render the content of an element or environment, whose indentation means nothing."""
        first, _, rest = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(4), text).partition("\n")
        return self.blocks(f"{first.strip()}\n{textwrap.dedent(rest)}")

    def item(self, text: str) -> str:
        """Render the content of a list's item or a table's cell. A single paragraph needs no `p`."""
        body = self.body(text).strip()
        is_one_paragraph = body.startswith("<p>") and body.endswith("</p>") and body.count("<p>") == 1
        return body[3:-4] if is_one_paragraph else body

    def _render(self, method: Callable[[str, dict[str, object]], str], text: str) -> str:
        if self._depth == _MAX_DEPTH:
            raise TooComplex
        self.charge(len(text))
        self._depth += 1
        result = method(text, {"document": self})
        self._depth -= 1
        return result


def element(tag: str, content: str | Iterable[str]) -> str:
    """Wrap HTML in a tag. With no tag, return it as it is."""
    content = content if isinstance(content, str) else "".join(content)
    return f"<{tag}>{content}</{tag}>" if tag else content


def escape(text: str) -> str:
    return html.escape(text, quote=False)


def link(address: str, content: str) -> str:
    """Link to a web page. Any other address leads nowhere from our pages, so it is shown beside the content."""
    if WEB_ADDRESS.match(address):
        return f'<a href="{html.escape(address)}">{content}</a>'
    return f"{content} ({escape(address)})" if address else content


def missing_figure(*names: str) -> str:
    """Stand in for a picture. Pictures are not imported, and pages load nothing from other sites."""
    details = ", ".join(filter(None, names))
    return element("em", escape(f"[Figure not shown: {details}]" if details else "[Figure not shown]"))
