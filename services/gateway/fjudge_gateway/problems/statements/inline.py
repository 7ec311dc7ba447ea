"""The parser's rules within a line: Markdown's, made stricter, and ours for formulas, LaTeX and HTML."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType

from fjudge_gateway.problems.statements import formulas, latex, tags
from fjudge_gateway.problems.statements.document import WEB_ADDRESS, Document, Span, escape, link, missing_figure

_ESCAPE = re.compile(r"\\([*_#$!%&`<>])|(\\\\)(\n)?")  # not \{, which is a set difference in V\{v}
_ENTITY = re.compile(r"&(lt|gt|amp|quot|apos|nbsp|le|ge|ne|times|minus|[mn]dash|hellip|#\d{2,6}|#x[0-9A-Fa-f]{2,5});")
_IMAGE = re.compile(r'!\[([^\[\]\n]*)\]\(([^\s()]*\.(?:png|gif|jpe?g|svg|webp))(?: "([^"\n]*)")?\)', re.IGNORECASE)
_LINK = re.compile(r"\[([^\[\]]+)\]\((https?://(?:[^\s()\[]|\([^\s()]*\))++)\)")
_LATEX_QUOTATION = re.compile(r"``[^`]*''")
_BEFORE_EMPHASIS = '(["“\N{LEFT SINGLE QUOTATION MARK}—\N{EN DASH}-/:*>'
_STARS = re.compile(r"\*+")


def add(parser: MarkdownIt) -> None:
    ruler = parser.inline.ruler
    ruler.disable(["link", "image", "html_inline"])  # a[i](x) is no link
    ruler.before("escape", "markup", _markup)
    ruler.at("escape", _escape)
    ruler.at("backticks", _code)
    ruler.at("emphasis", _emphasis)
    ruler.at("entity", _entity)
    parser.validateLink = lambda url: bool(WEB_ADDRESS.match(url))  # type: ignore[method-assign]
    parser.add_render_rule("text", _render_text)


def _find_link(document: Document, text: str, start: int) -> Span | None:
    if image := _IMAGE.match(text, start):
        return Span(image.end(), lambda: missing_figure(*image.groups("")))
    if found := _LINK.match(text, start):
        return Span(found.end(), lambda: link(found[2], document.inline(found[1])))
    return None


def _markup(state: StateInline, silent: bool) -> bool:
    for find in (formulas.find, latex.find, tags.find, _find_link):
        if span := find(state.env["document"], state.src, state.pos):
            if not silent:
                state.push("html_inline", "", 0).content = span.html()
            state.pos = span.end
            return True
    return False


def _literal(state: StateInline, silent: bool, text: str, end: int) -> bool:
    if not silent:
        state.push("html_inline", "", 0).content = escape(text)
    state.pos = end
    return True


def _escape(state: StateInline, silent: bool) -> bool:
    """A backslash before a character that could be markup, or LaTeX's line break. Any other backslash is text."""
    if not (found := _ESCAPE.match(state.src, state.pos)):
        return False
    if found[3]:
        return _literal(state, silent, "", found.start(3))
    return _literal(state, silent, found[1] or found[2], found.end())


def _code(state: StateInline, silent: bool) -> bool:
    if _LATEX_QUOTATION.match(state.src, state.pos):
        return _literal(state, silent, "``", state.pos + 2)
    return rules_inline.backtick(state, silent)


def _entity(state: StateInline, silent: bool) -> bool:
    """Only the common entities, since `&copy;` and `&sum;` are also C."""
    return bool(_ENTITY.match(state.src, state.pos)) and rules_inline.entity(state, silent)


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Stars around whole words. `n*m`, `2**k`, `(*)` and `K*` are not emphasis, and underscores never are."""
    if silent or not (stars := _STARS.match(state.src, state.pos)):
        return False
    before, after = state.src[max(stars.start() - 1, 0) : stars.start()], state.src[stars.end() : stars.end() + 1]
    is_single = len(stars[0]) == 1
    starts_word = after.isalpha() or after in tuple("$\\`") or (after in tuple('("“') and before != after)
    if not is_single:
        starts_word = bool(after.strip()) and after not in ")/.,"
    opens = starts_word and (not before.strip() or before in _BEFORE_EMPHASIS)
    closes = bool(before.strip()) and not opens and not (is_single and (after.isalnum() or after == "("))
    count = len(state.delimiters)
    rules_inline.emphasis.tokenize(state, silent)
    for delimiter in state.delimiters[count:]:
        delimiter.open, delimiter.close = opens, closes
    return True


def _render_text(_: object, tokens: Sequence[Token], index: int, __: object, env: EnvType) -> str:
    text = tokens[index].content
    return formulas.with_scripts(text) if env["document"].has_bare_maths else escape(text)
