"""Recognises the HTML that statements use for layout, and writes it anew. No tag or attribute is passed through.

A tag counts only if it is known, is closed, and has harmless attributes. So `vector<T>`, `? <a> <b>` and `<script>`
are shown as written.
"""

import html
import re

from fjudge_gateway.problems.statements import formulas
from fjudge_gateway.problems.statements.document import Document, Span, element, escape, link, missing_figure

_STYLES = {"b": "strong", "i": "em", "u": "em", "var": "em", "s": "del", "tt": "code", "kbd": "code"}
_STYLES |= {name: name for name in ("strong", "em", "del", "sub", "sup", "code")} | {"span": "", "font": ""}
_HEADINGS = {"summary": "h4"} | {f"h{level}": f"h{level}" for level in range(1, 7)}
_CONTAINERS = {"p", "div", "center", "details", "figure", "figcaption", "blockquote"}
_BLOCKS = {"table", "ul", "ol", "pre", *_HEADINGS, *_CONTAINERS}
_KNOWN = {"a", "br", "img", "svg", *_STYLES, *_BLOCKS}

_ATTRIBUTE = re.compile(r"""\s+([\w:-]+)(?:=("[^"<]*"|'[^'<]*'|[^\s"'<>]+))?""")
_TAG = re.compile(rf"<(?P<name>[a-z][a-z1-6]*)(?P<attributes>(?:{_ATTRIBUTE.pattern})*+)\s*/?>")
_HARMLESS = re.compile(
    r"href|src|alt|title|target|rel|id|class|style|color|size|width|height|v?align|border|open|start"
    r"|cell(padding|spacing)|data-[a-z-]+|xmlns(:xlink)?|version|viewBox"
)
_ROW_GROUPS = re.compile(r"</?(thead|tbody|tfoot)>")


def _separators(names: str) -> re.Pattern[str]:
    """Match the places before these tags. A table's and a list's parts need not be closed."""
    nested = r"(?:table|ul|ol)\b"
    return re.compile(rf"(?P<open><{nested})|(?P<close></{nested})|(?P<separator><)(?=(?:{names})(?:\s[^<>]*)?>)")


_ROWS, _CELLS, _ITEMS = _separators("tr"), _separators("td|th"), _separators("li")


def find(document: Document, text: str, start: int) -> Span | None:
    """Return the element that starts at `start`, if a known one does."""
    tag = _TAG.match(text, start)
    if not tag or (name := tag["name"]) not in _KNOWN:
        return None
    attributes = _attributes(tag["attributes"])
    if not all(map(_HARMLESS.fullmatch, attributes)):
        return None
    if name == "br":
        return Span(tag.end() + text.startswith("\n", tag.end()), lambda: "<br>")
    if name == "img":
        names = (attributes.get("alt", ""), attributes.get("src", "")[:200])
        return Span(tag.end(), lambda: missing_figure(*names)) if "src" in attributes else None
    ends = re.compile(rf"(?P<open><{name}[\s>])|(?P<close></{name}>)")
    if not (closing := document.closing(ends, text, tag.end())):
        return None
    content = text[tag.end() : closing.start()]
    is_block = name in _BLOCKS or (name in ("svg", "font", "span") and content.startswith("\n"))
    return Span(closing.end(), lambda: _render(document, name, attributes, content), is_block)


def _attributes(text: str) -> dict[str, str]:
    return {name: html.unescape(value.strip("\"'")) for name, value in _ATTRIBUTE.findall(text)}


def _render(document: Document, name: str, attributes: dict[str, str], content: str) -> str:
    match name:
        case "svg":
            return missing_figure()
        case "a":
            return link(attributes.get("href", ""), document.inline(content))
        case "pre":
            text = content.strip("\n").removeprefix("<code>").removesuffix("</code>")
            return formulas.preformatted(document, _unescaped(text))
        case "code" | "tt" | "kbd" if "$" not in content:
            return element("code", escape(_unescaped(content)))
        case "table":
            return _table(document, content)
        case "ul" | "ol":
            before, items = _parts(document, _ITEMS, content)
            first = attributes.get("start", "")
            opening = f'<ol start="{first}">' if name == "ol" and re.fullmatch(r"[0-9]{1,9}", first) else f"<{name}>"
            rendered = "".join(element("li", document.item(item)) for _, _, item in items)
            return f"{document.body(before)}{opening}{rendered}</{name}>"
        case _ if name in _CONTAINERS or (not _STYLES.get(name, name) and content.startswith("\n")):
            return element(name if name == "blockquote" else "", document.body(content))
    return element((_STYLES | _HEADINGS)[name], document.inline(content))


def _unescaped(text: str) -> str:
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)


def _parts(document: Document, separators: re.Pattern[str], text: str) -> tuple[str, list[tuple[str, str, str]]]:
    """Return the text before the first row, cell or item, and then the name, attributes and content of each."""
    before, *parts = document.split(separators, text)
    found = []
    for part in parts:
        tag, _, content = part.partition(">")
        found.append((tag[:2], tag[2:], content.rstrip().removesuffix(f"</{tag[:2]}>")))
    return before, found


def _table(document: Document, content: str) -> str:
    before, rows = _parts(document, _ROWS, _ROW_GROUPS.sub("", content))
    return document.body(before) + element("table", (_row(document, row) for _, _, row in rows))


def _row(document: Document, content: str) -> str:
    stray, cells = _parts(document, _CELLS, content)
    rendered = [element("td", document.item(stray))] if stray.strip() else []
    for name, attributes, cell in cells:
        spans = "".join(
            f' {key}="{value}"'
            for key, value in _attributes(attributes).items()
            if key in ("colspan", "rowspan") and re.fullmatch(r"[0-9]{1,2}", value)
        )
        rendered.append(f"<{name}{spans}>{document.item(cell)}</{name}>")
    return element("tr", rendered)
