"""Recognises LaTeX outside formulas: text styles, symbols, sections, lists, tables, and olymp.sty's commands.

A LaTeX parser would not do, because the text around these commands is seldom LaTeX: its `%`, `&`, `~` and braces are
ordinary characters. An unknown command is left as written.
"""

import re

from latex2mathml.symbols_parser import convert_symbol

from fjudge_gateway.problems.statements import mathml
from fjudge_gateway.problems.statements.document import Document, Span, element, escape, link, missing_figure

_STYLES = {"textbf": "strong", "bf": "strong", "texttt": "code", "tt": "code", "t": "code", "sout": "del"}
_STYLES |= dict.fromkeys(("textit", "emph", "it", "em", "underline"), "em")
_STYLES |= dict.fromkeys(("text", "textrm", "textsf", "textsc", "mbox", "caption", "author", "date"), "")
_HEADINGS = {"title": "h1", "section": "h2", "subsection": "h3", "subsubsection": "h4", "paragraph": "h4"}
_SECTIONS = {"InputFile": "Input", "OutputFile": "Output"}
_SECTIONS |= {name: name for name in ("Interaction", "Example", "Examples", "Note", "Notes", "Scoring", "Explanation")}
_LAYOUT = {"maketitle", "noindent", "centering", "newpage", "medskip", "bigskip", "smallskip", "hline"}
_LAYOUT_WITH_ARGUMENT = {"documentclass", "usepackage", "vspace", "hspace"}
_FORMULAS = {"frac": 2, "dfrac": 2, "binom": 2, "sqrt": 1, "mathrm": 1, "mathbb": 1, "mathcal": 1, "pmod": 1}
_WORDS = {"dots": "…", "ldots": "…", "bmod": "mod", "lt": "<", "gt": ">"}
_WORDS |= {name: name for name in ("min", "max", "log", "gcd")}

_EQUATIONS = {"equation", "displaymath"}
_ALIGNMENTS = {"align", "aligned", "eqnarray", "gather", "cases", "pmatrix", "bmatrix"}
_VERBATIM = {"verbatim", "lstlisting"}
_LISTS = {"itemize": "ul", "description": "ul", "enumerate": "ol"}
_CONTAINERS = {"document", "center", "flushleft", "figure", "table", "example", "quote", "abstract"}
_ENVIRONMENTS = {"problem", "tabular", *_EQUATIONS, *_ALIGNMENTS, *_VERBATIM, *_LISTS, *_CONTAINERS}

_COMMAND = re.compile(r"\\([A-Za-z]+)")
_DECLARATION = re.compile(r"\{\\(bf|it|em|tt) ")
_OPTIONS = re.compile(r"\*?(?:\[[^\]\n]{0,200}\])?")
_VERB = re.compile(r"([^\w\s])(.{0,200}?)\1")
_BEGIN = re.compile(r"\\begin\{(([a-z]+)\*?)\}")
_BRACES = re.compile(r"\\.|(?P<open>\{)|(?P<close>\})")
_NESTING = r"(?P<open>\\begin\b|\{)|(?P<close>\\end\b|\})|\\."
_ITEMS = re.compile(rf"(?P<separator>\\item\b)|{_NESTING}")
_ROWS = re.compile(rf"(?P<separator>\\\\)|{_NESTING}")
_CELLS = re.compile(rf"(?P<separator>&)|{_NESTING}")
_RULES = re.compile(r"\\(hline|toprule|midrule|bottomrule)\b")
_PATH = re.compile(r"[A-Za-z]:(\\[\w.]*)*\Z")


def find(document: Document, text: str, start: int) -> Span | None:
    """Return the command or environment that starts at `start`, if a known one does."""
    if declaration := _DECLARATION.match(text, start):
        closing = document.closing(_BRACES, text, declaration.end())
        if not closing:
            return None
        return _styled(document, _STYLES[declaration[1]], text[declaration.end() : closing.start()], closing.end())
    if begin := _BEGIN.match(text, start):
        return _environment(document, text, begin)
    if command := _COMMAND.match(text, start):
        return _with_arguments(document, text, command) or _without_arguments(text, command)
    return None


def _arguments(document: Document, text: str, start: int, count: int) -> tuple[list[str], int]:
    """Return up to `count` arguments in braces, and where they end."""
    arguments: list[str] = []
    while len(arguments) < count and (brace := re.compile(r"\n?\{" if arguments else r"\{").match(text, start)):
        if not (closing := document.closing(_BRACES, text, brace.end())):
            break
        arguments.append(text[brace.end() : closing.start()])
        start = closing.end()
    return arguments, start


def _after_options(text: str, start: int) -> int:
    options = _OPTIONS.match(text, start)
    return options.end() if options else start


def _styled(document: Document, tag: str, content: str, end: int) -> Span:
    if tag == "code" and not re.search(r"[\\$]", content):
        return Span(end, lambda: element(tag, escape(content)))
    content = re.sub(r"\\([{}])", r"\1", content) if tag == "code" else content
    return Span(end, lambda: element(tag, document.inline(content)), is_block=tag in _HEADINGS.values())


def _with_arguments(document: Document, text: str, command: re.Match[str]) -> Span | None:
    name, start = command[1], command.end()
    if name == "verb" and (verb := _VERB.match(text, start)):
        return Span(verb.end(), lambda: element("code", escape(verb[2])))
    if name in _HEADINGS:
        start += text.startswith("*", start)
    elif name in _LAYOUT_WITH_ARGUMENT or name == "includegraphics":
        start = _after_options(text, start)
    arguments, end = _arguments(document, text, start, 2 if name in ("href", "exmp") else _FORMULAS.get(name, 1))
    match name, arguments:
        case _, [content] if name in _STYLES or name in _HEADINGS:
            return _styled(document, (_STYLES | _HEADINGS)[name], content, end)
        case _, [_] if name in _LAYOUT_WITH_ARGUMENT:
            return Span(end, str, is_block=True)
        case _ if len(arguments) == _FORMULAS.get(name):
            return Span(end, lambda: mathml.convert(text[command.start() : end]))
        case "url", [address]:
            return Span(end, lambda: element("code", escape(address)))
        case "href", [address, content]:
            return Span(end, lambda: link(address, document.inline(content)))
        case "includegraphics", [file]:
            return Span(end, lambda: missing_figure(file))
        case "exmp", [_, _]:
            return Span(end + (text[end : end + 2] in ("%", "%\n")), lambda: _example(arguments), is_block=True)
    return None


def _without_arguments(text: str, command: re.Match[str]) -> Span | None:
    name, end = command[1], command.end()
    if _PATH.search(text[max(command.start() - 80, 0) : command.start()]):
        return None
    if name in _SECTIONS:
        return Span(end, lambda: element("h3", _SECTIONS[name]), is_block=True)
    if name in _LAYOUT:
        return Span(end, str, is_block=True)
    if name in _WORDS:
        return Span(end, lambda: escape(_WORDS[name]))
    # A short name before a quote, as in "a\ne", is more likely an escape in a string; \hat{x} is not a symbol.
    code = convert_symbol(command[0]) if len(name) > 1 and text[end : end + 1] not in ('"', "'", "{") else None
    return Span(end, lambda: escape(chr(int(code, 16)))) if code else None


def _verbatim(text: str) -> str:
    return element("pre", element("code", escape(text.strip("\n"))))


def _example(files: list[str]) -> str:
    head = element("tr", (element("th", name) for name in ("Input", "Output")))
    return element("table", [head, element("tr", (element("td", _verbatim(file)) for file in files))])


def _environment(document: Document, text: str, begin: re.Match[str]) -> Span | None:
    name = begin[2]
    if name not in _ENVIRONMENTS:
        return None
    ends = re.compile(rf"(?:(?P<open>\\begin)|(?P<close>\\end))\{{{re.escape(begin[1])}\}}")
    if not (closing := document.closing(ends, text, begin.end())):
        return None

    def render() -> str:
        content = text[begin.end() : closing.start()]
        if name in _ALIGNMENTS:
            return mathml.convert(text[begin.start() : closing.end()], display=True)
        if name in _EQUATIONS:
            return mathml.convert(content, display=True)
        if name in _VERBATIM:
            return _verbatim(content)
        if name in _LISTS:
            return _list(document, _LISTS[name], content)
        if name == "tabular":
            return _table(document, content[_arguments(document, content, 0, 1)[1] :])
        if name == "problem":  # the title, the input and output files, and the limits
            facts, end = _arguments(document, content, 0, 6)
            title = "".join(element("h1", document.inline(fact)) for fact in facts[:1])
            return title + element("p", " · ".join(map(document.inline, facts[1:]))) + document.body(content[end:])
        return document.body(content[_after_options(content, 0) :] if name in ("figure", "table") else content)

    return Span(closing.end(), render, is_block=True)


def _list(document: Document, tag: str, content: str) -> str:
    before, *items = document.split(_ITEMS, content)
    return document.body(before) + element(tag, (element("li", document.item(item)) for item in items))


def _table(document: Document, content: str) -> str:
    rows = [document.split(_CELLS, row) for row in document.split(_ROWS, _RULES.sub("", content)) if row.strip()]
    return element("table", (element("tr", (element("td", document.item(cell)) for cell in row)) for row in rows))
