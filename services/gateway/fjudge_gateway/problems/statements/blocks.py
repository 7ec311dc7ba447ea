"""The parser's rules for whole lines: Markdown's, made stricter, and ours for samples, LaTeX and HTML."""

import itertools
import re
import textwrap
from collections.abc import Sequence

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token
from markdown_it.utils import EnvType

from fjudge_gateway.problems.statements import formulas, latex, lines, mathml, tags
from fjudge_gateway.problems.statements.document import Document, Span, TooComplex, element, escape

_FENCE = re.compile(r"(`{3,}|~{3,}) ?(?:[A-Za-z][\w+#-]*)?")
_TABLE_RULE = re.compile(r"\|? *:?-+:? *(?:\| *:?-+:? *)*\|?")
_PIPE = re.compile(r"(?<!\\)\|")
_CELL = re.compile(r"((?:`[^`]*`|\$[^$]*\$|\\\||[^|])*+)\|")  # its code and formulas may have pipes
_PLAIN_LANGUAGES = ("", "text", "plain", "plaintext")


def add(parser: MarkdownIt) -> None:
    ruler = parser.block.ruler
    # In order of precedence. Each also ends a paragraph, a list or a quotation that it follows.
    rules = (_markup, _fence, _table, _title, _sample, _quotation, rules_block.hr, _list, _heading, _outdented)
    ruler.enableOnly(["code", "paragraph"])
    ruler.before("code", "check_depth", _check_depth)
    for rule in rules:
        ends = ["paragraph", "blockquote", *(["list"] if rule in (_title, _sample, rules_block.hr) else [])]
        ruler.before("paragraph", f"statement{rule.__name__}", rule, {"alt": ends})
    ruler.at("paragraph", _paragraph)
    for name in ("fence", "code_block"):
        parser.add_render_rule(name, _render_code)
    parser.add_render_rule("list_item_open", _render_item)


def _line(state: StateBlock, number: int) -> str:
    if not 0 <= number < state.lineMax:
        return ""
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()


def _text(state: StateBlock, start: int, end: int) -> str:
    return state.getLines(start, end, state.blkIndent, False)


def _emit(state: StateBlock, html: str, next_line: int) -> None:
    state.push("html_block", "", 0).content = html
    state.line = next_line


def _check_depth(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if state.level + 3 >= state.md.options.maxNesting:  # beyond which the parser drops the text
        raise TooComplex
    return False


def _find_block(document: Document, text: str, start: int) -> Span | None:
    spans = (find(document, text, start) for find in (formulas.find, latex.find, tags.find))
    span = next(filter(None, spans), None)
    return span if span and span.is_block else None


def _markup(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A displayed formula, or a block of LaTeX or HTML. Its lines are not Markdown's to cut up."""
    document: Document = state.env["document"]
    position = state.bMarks[start] + state.tShift[start]
    if not (span := _find_block(document, state.src, position)):
        return False
    stop = start + state.src.count("\n", position, span.end) + 1
    if stop > end:
        return False
    text = _text(state, start, stop).lstrip()  # without a quotation's markers
    if not (span := _find_block(document, text, 0)):
        return False
    if not silent:
        _emit(state, span.html() + document.body(text[span.end :]), stop)
    return True


def _fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A code block. A fence that is never closed, or has more than a language after it, is text."""
    if not (fence := _FENCE.fullmatch(_line(state, start))):
        return False
    if fence[1][0] == "~" and _follows_data(state, start):
        return False
    closing = re.compile(rf"\n[ \t>]*+{fence[1][0]}{{{len(fence[1])},}}+[ \t]*+(?=\n|\Z)")
    is_closed = state.env["document"].search(closing, state.src, state.eMarks[start])
    return bool(is_closed) and rules_block.fence(state, start, end, silent)


def _render_code(_: object, tokens: Sequence[Token], index: int, __: object, env: EnvType) -> str:
    token = tokens[index]
    if token.info.strip() == "math":
        return mathml.convert(token.content, display=True)
    if token.info.strip() in _PLAIN_LANGUAGES:
        return formulas.preformatted(env["document"], token.content)
    return element("pre", element("code", escape(token.content))) + "\n"


def _starts_table(state: StateBlock, start: int) -> bool:
    rule = _line(state, start + 1)
    return "|" in rule and "|" in _line(state, start) and "--" in rule and bool(_TABLE_RULE.fullmatch(rule))


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A Markdown table. The library's rule drops the cells of a row that has too many, and writes inline styles."""
    if start + 1 >= end or not _starts_table(state, start):
        return False
    if silent:
        return True
    document: Document = state.env["document"]
    width = _line(state, start + 1).strip("|").count("|") + 1

    def row(tag: str, line: str) -> str:
        line = re.sub(r"^\||(?<!\\)\|$", "", line)
        if len(cells := _PIPE.split(line)) > width:
            cells = _CELL.findall(f"{line} |")
        return element("tr", (element(tag, document.inline(cell.strip().replace("\\|", "|"))) for cell in cells))

    body = list(itertools.takewhile(lambda line: "|" in line, (_line(state, n) for n in range(start + 2, end))))
    parts = [element("thead", row("th", _line(state, start))), element("tbody", (row("td", line) for line in body))]
    _emit(state, element("table", parts), start + 2 + len(body))
    return True


def _title(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """An underlined line, or a usual section's name on a line of its own."""
    line, underline = _line(state, start), _line(state, start + 1)
    if start + 1 < end and lines.is_title(line, underline):
        tag, stop = "h1" if underline[0] == "=" else "h2", start + 2
    elif lines.is_section_name(line) and state.sCount[start] == 0 == state.tShift[start]:
        tag, stop = "h3", start + 1
    else:
        return False
    if not silent:
        _emit(state, element(tag, state.env["document"].inline(line)) + "\n", stop)
    return True


def _follows_data(state: StateBlock, number: int) -> bool:
    previous = _line(state, number - 1)
    return lines.is_preformatted(previous) and not re.fullmatch("-{3,}|={3,}|~{3,}", previous)


def _is_comment(state: StateBlock, number: int) -> bool:
    return _line(state, number).startswith("# ") and _follows_data(state, number)


def _is_in_sample(state: StateBlock, number: int) -> bool:
    line = _line(state, number)
    if state.sCount[number] < state.blkIndent or lines.is_title(line, _line(state, number + 1)):
        return False
    if _starts_table(state, number) or (line.startswith("<") and tags.find(state.env["document"], line, 0)):
        return False
    is_in_grid = any(lines.is_same_grid(line, _line(state, number + step)) for step in (-1, 1))
    return lines.is_preformatted(line) or is_in_grid or _is_comment(state, number)


def _sample(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Lines of data or of aligned columns: two or more together, or one under a label such as "Input"."""
    if not _is_in_sample(state, start) or _is_lone_rule(state, start):
        return False
    previous = next(filter(None, (_line(state, start - distance) for distance in range(1, 5))), "")
    is_pair = start + 1 < end and _is_in_sample(state, start + 1)
    if not is_pair and not lines.is_sample_label(previous):
        return False
    if silent:
        return True
    stop = start + 1
    while (following := state.skipEmptyLines(stop)) < end and not _is_lone_rule(state, following):
        is_inner = _line(state, following).startswith("# ") or state.sCount[following] >= state.sCount[start] + 4
        is_fence = following > stop and _FENCE.fullmatch(_line(state, following))
        if is_fence or not ((following == stop and is_inner) or _is_in_sample(state, following)):
            break
        stop = following + 1
    _emit(state, element("pre", element("code", escape(_text(state, start, stop)))) + "\n", stop)
    return True


def _is_lone_rule(state: StateBlock, number: int) -> bool:
    return bool(re.fullmatch("-{3,}", _line(state, number))) and not (
        _line(state, number - 1) + _line(state, number + 1)
    )


def _quotation(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    starts_with_words = re.match(r">[> ]* [*\"“(\[`]*[^\W\d_]+\W+\w*[^\W\d_]", _line(state, start)[:200])
    return bool(starts_with_words) and rules_block.blockquote(state, start, end, silent)


def _list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if not silent and state.tokens and state.tokens[-1].type == "list_item_open":  # as in "- - (a minus)"
        return False
    return lines.is_list_item(_line(state, start)) and rules_block.list_block(state, start, end, silent)


def _render_item(_: object, tokens: Sequence[Token], index: int, __: object, env: EnvType) -> str:
    """Keep an item's number, by starting a new list where the numbers do not count up."""
    token = tokens[index]
    if not token.info:
        return "<li>"
    numbers = env.setdefault("item_numbers", {})
    expected = numbers.get(token.level, 0) + 1
    numbers[token.level] = number = int(token.info)
    is_in_order = number == expected or tokens[index - 1].type == "ordered_list_open"
    return "<li>" if is_in_order else f'</ol><ol start="{number}"><li>'


def _heading(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    is_heading = lines.is_heading(_line(state, start)) and not _is_comment(state, start)
    return is_heading and rules_block.heading(state, start, end, silent)


def _outdented(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """End a list before a new sentence that is not indented. Plain text often has no blank line there."""
    return silent and state.sCount[start] < state.blkIndent and _line(state, start)[:1].isupper()


def _paragraph(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A paragraph, which keeps its line breaks and indentation, except where a sentence was only wrapped."""
    rules_block.paragraph(state, start, end, silent)
    first, *others = textwrap.dedent(_text(state, start, state.line)).rstrip(" \t").split("\n")
    text = first + "".join(
        f" {line.lstrip()}" if lines.is_wrapped(above, line) else f"\n{line}"
        for above, line in itertools.pairwise([first, *others])
    )
    state.tokens[-2].content = re.sub(r"(?m)^[ \t]+", lambda indent: "\xa0" * len(indent[0].expandtabs(4)), text)
    return True
