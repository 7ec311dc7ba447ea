"""Converts a LaTeX formula to MathML, or shows its source if the result would be unsafe or say something else."""

import html
import re
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

from fjudge_gateway.problems.statements.document import element, escape

MAX_CHARACTERS = 4000

_TAGS = re.compile(
    r"m(ath|row|i|n|o|text|space|frac|sqrt|root|sub|sup|subsup|under|over|underover|table|tr|td|style|padded|phantom)"
)
_ATTRIBUTES = re.compile(
    r"display|displaystyle|mathvariant|stretchy|fence|form|accent|linethickness|columnalign|movablelimits"
    r"|width|minsize|maxsize|lspace|rspace"
)
_VALUES = re.compile(r"[a-z-]+|\d(\.\d+)?(em)?")  # no length that could cover the page
_MACRO_DEFINITION = re.compile(r"\\(def|newcommand|renewcommand|newenvironment|DeclareMathOperator)")  # can expand 2^n
# What the converter does not know, or lays out badly, and the nearest thing that it does know.
_SPELLINGS = {
    r"\var": r"\mathit",
    r"\lt": "<",
    r"\gt": ">",
    r"\boxed": "",
    **{
        rf"\{end}{{{name}}}": rf"\{end}{{{known}}}"
        for end in ("begin", "end")
        for name, known in {
            "aligned": "align*",
            "align": "align*",
            "eqnarray": "matrix",
            "eqnarray*": "matrix",
            "gather": "matrix",
            "gather*": "matrix",
            "gathered": "matrix",
        }.items()
    },
}
_TOKEN = re.compile(r"\\(?:begin|end)\{[a-z]+\*?\}|\\[A-Za-z]+|\\.|[%{}]", re.DOTALL)


def convert(source: str, *, display: bool = False) -> str:
    try:
        tree = convert_to_element(_prepared(source), display="block" if display else "inline")
        return _serialized(tree)
    except Exception:  # the converter's errors have no common base class
        return element("code", escape(source.strip()))


def _prepared(source: str) -> str:
    if len(source) > MAX_CHARACTERS or _MACRO_DEFINITION.search(source):
        raise ValueError("the formula could take too long")
    if r"\begin" not in source:
        source = re.sub(r"\\(\\[{}_%#|,])", r"\1", source)  # escaped a second time, for Markdown
    source = re.sub(r"(?<!\\)([_^])(\d{2,})", r"\1{\2}", source)  # TeX would raise only the first digit of 10^18
    depth = 0
    for token in _TOKEN.findall(source):
        depth += (token == "{") - (token == "}")
        if depth < 0:
            break
    if depth:
        raise ValueError("the braces do not match")
    # To the converter, % starts a comment. In a statement it is a percentage or a remainder.
    return _TOKEN.sub(lambda token: r"\%" if token[0] == "%" else _SPELLINGS.get(token[0], token[0]), source)


def _serialized(node: Element) -> str:
    """Write the tree with only known tags and attributes. The converter's own writer escapes no text."""
    text = re.sub(r"&#x[0-9A-Fa-f]+;", lambda reference: html.unescape(reference[0]), node.text or "")
    if node.tag == "mtext":
        text = re.sub(r"\\([_%#$&\xa0])", r"\1", text)
    if not _TAGS.fullmatch(node.tag) or re.search(r"\\[A-Za-z]", text):
        raise ValueError("the formula has a command that cannot be shown")
    attributes = dict(node.attrib)
    if node.tag == "mo" and text.isalpha() and text != "mod":
        attributes |= {"lspace": "0.1em", "rspace": "0.1em"}  # a function's name, such as max
    elif node.tag == "mo" and text in ("|", "/"):
        attributes |= {"lspace": "0", "rspace": "0"}  # as TeX sets them
    kept = "".join(
        f' {name}="{value}"'
        for name, value in attributes.items()
        if _ATTRIBUTES.fullmatch(name) and _VALUES.fullmatch(value)
    )
    return f"<{node.tag}{kept}>{escape(text)}{''.join(map(_serialized, node))}</{node.tag}>"
