"""Render every statement under each CHECKOUT, and check that the page says what the text says.

    ./run exec python tools/check_statements.py CHECKOUT...

It reports three faults. `lost`: a character outside markup is missing from the page, or is out of order. `raw`: LaTeX
shows on the page, outside the statement's own code. `unaligned`: a grid, or a sample of numbers, is not in fixed width.
The exit status is 1 if any statement has one.
"""

# This file shares no code with the renderer. It reads only the text and the HTML, and has its own idea of what markup
# is, so a rule that swallows something cannot excuse itself.

import html
import itertools
import json
import re
import sys
import unicodedata
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path

import click

from fjudge.text import read_text
from fjudge_gateway.problems import statements

PATTERNS = ("statement.txt", "statement.md", "readme", "description.md", "repo/README.md", "problem.json")
SLACK = 20  # how many characters the page may add at one place, as it does for a missing figure
MARKUP = "\0"  # stands for a character that the page may leave out

SYMBOLS = {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "lt": "<", "gt": ">", "in": "∈"}
SYMBOLS |= {"times": "\xd7", "sum": "∑", "lfloor": "⌊", "rfloor": "⌋", "lceil": "⌈", "rceil": "⌉", "bmod": "mod"}
SYMBOLS |= {name: name for name in ("min", "max", "log", "gcd")}
LOOKALIKES = str.maketrans("\N{MINUS SIGN}\N{ASTERISK OPERATOR}\N{PRIME}\N{DIVIDES}", "-*'|")

CODE = (
    r"^[ \t>]*(?P<fence>```+|~~~+)(?P<language>[ \w+-]*)\n(?P<block>(?s:.*?))^[ \t>]*(?P=fence)[`~]*[ \t]*$"
    r"|(?P<ticks>`+)(?P<span>[^`]+)(?P=ticks)"
)
FORMULA = (
    r"(?P<dollars>\$\$+)(?s:.+?)(?P=dollars)|\\\\?\((?s:.+?)\\\)|\\\\?\[(?s:.+?)\\\]"
    r"|(?<![\\\d])\$(?: (?:\\.|[^$\n])+ |(?=\S)(?:\\.|[^$\n]|\n(?!\n))+(?<=\S)|[^$\n]*\\[a-z]+ )\$(?![\dA-Z{])"
    r"|\\begin\{(?P<environment>(?:equation|align|gather)\*?)\}(?s:.+?)\\end\{(?P=environment)\}"
)
SCRIPT = r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|\\[A-Za-z]+|\w)"
HTML_TAGS = "a|b|i|u|s|p|em|strong|del|sub|sup|code|var|pre|span|font|div|center|details|summary|figure|figcaption"
HTML_TAGS += "|table|thead|tbody|tr|td|th|ul|ol|li|h[1-6]|blockquote"
# Outside code and formulas, what the groups of these patterns match is markup.
PROSE_MARKUP = (
    r"(<svg\b(?s:.*?)</svg>|<img [^<>]*>|<br ?/?>)",
    r"^[ \t]*(>[> ]*)(?=.*[A-Za-z]{2}|$)",
    r"^[ \t\0]*(#{1,6}) (?=.*(?:[^\W\d]{2}|[A-Z]\S|\0))",
    r"^[ \t\0]*([-*])[ \t]+(?=.*[^-*+.#\s\d]|.*\d\.\d)",
    r"^[ \t\0]*\d+([.)])[ \t]",
    r"(?:[^\W\d].*\n|^\n)[ \t]*(-{3,}|={3,}|\*{3,}|_{3,})[ \t]*$",
    r"(?<![\w)*])(\*\*\*?)(?=[^\s*])(?:.|\n(?!\n))+?(?<=\S)(\1)",
    r"(?<![\w)\]*])(\*)(?=[^\s*)\d])(?:[^*\n]|\n(?!\n))+(?<=\S)(\*)(?![\w(])",
    r"(!\[)[^\]]*(\]\()[^)\s]*(?: (\")[^\"]*(\"))?(\))",
    r"(\[)[^\[\]]+(\]\(http(?:[^\s()]|\([^\s()]*\))+\))",
    r"(<)http[^\s>]+(>)",
    r"(\\)[*_#$!%&`|<>]",
    r"(\\\\)(?: *\\hline)?$",
    r"\\exmp\{[^{}]*(\}\{)[^{}]*(\}%?)",
    r"(\\(?:documentclass|usepackage|[vh]space)\b.*|\\begin\{tabular\}\{[^}]*\}|\\(?:begin|end)\{[a-z]+\*?\})",
    r"(\\[A-Za-z]+\*?\{|\{\\[a-z]{2} )(?:[^{}]|\{[^{}]*\})*(\})",
    r"(\\(?:item|exmp\{|hline|maketitle|noindent|[lc]?dots|cdot|(?:In|Out)putFile|Note|Examples?|Interaction|Scoring)(?:(?<=\{)|\b))",
)


class Page(HTMLParser):
    """What a reader sees: all the text, with lists' numbers; the part of it outside `pre`; and each `pre`."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.text: list[str] = []
        self.flowing: list[str] = []
        self.preformatted: list[str] = []
        self._numbers: list[int | None] = []
        self._in_pre = False
        self.feed(markup)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("ol", "ul"):
            self._numbers.append(int(dict(attrs).get("start") or 1) if tag == "ol" else None)
        elif tag == "li" and (number := self._numbers[-1]) is not None:
            self.text.append(str(number))
            self._numbers[-1] = number + 1
        elif tag == "pre":
            self._in_pre = True
            self.preformatted.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("ol", "ul"):
            self._numbers.pop()
        elif tag == "pre":
            self._in_pre = False

    def handle_data(self, data: str) -> None:
        self.text.append(data)
        (self.preformatted if self._in_pre else self.flowing).append(data)


def blank(text: str) -> str:
    return re.sub(r"\S", MARKUP, text)


def without_groups(pattern: str, text: str) -> str:
    characters = list(text)
    for found in re.finditer(pattern, text, re.MULTILINE):
        for start, end in filter(lambda span: span[0] >= 0, found.regs[1:]):
            characters[start:end] = blank(text[start:end])
    return "".join(characters)


def formula_content(source: str) -> str:
    """Return what must be seen of a formula: its letters, digits, punctuation and commonest symbols."""
    source = re.sub(rf"(\^{SCRIPT})(_{SCRIPT})", r"\2\1", source)  # MathML puts the subscript first
    source = re.sub(r"('+)(_" + SCRIPT + ")", r"\2\1", source)
    layout = r"\\(?:begin|end|label|color|hspace)\{[^}]*\}(?:\{[lcr|]+\})?|\\(?:left|right)\.|\\\\\[\d\w+\]"

    def replace(token: re.Match[str]) -> str:
        if token[1]:
            return MARKUP + token[1]
        return SYMBOLS.get(token[0][1:]) or blank(token[0])

    return re.sub(rf"\\\\?([{{}}_%#$&])|{layout}|\\[A-Za-z]+|\\\\?[^A-Za-z]|[{{}}_^$&~]", replace, source)


def required(statement: str) -> tuple[str, str]:
    """Return the statement with its markup blanked out, and the text of its code."""
    set_aside: list[str] = []
    code: list[str] = []

    def replace(found: re.Match[str]) -> str:
        if found["language"] == "math":
            set_aside.append(formula_content(found["block"]))
            return "\1"
        if found["block"] is not None:
            content = re.sub(FORMULA, lambda formula: formula_content(formula[0]), found["block"])
            set_aside.append(f"{MARKUP}\n{content}{MARKUP}")
        else:
            set_aside.append(found["span"] or formula_content(found[0]))
        code.append(found["block"] or found["span"] or "")
        return "\1"

    text = statement.strip()
    if text.startswith("```markdown\n"):  # a fence around everything, which may lack its end
        text = text.partition("\n")[2].removesuffix("" if text.count("```") % 2 else "```")
    text = re.sub(f"{CODE}|{FORMULA}", replace, text, flags=re.MULTILINE)
    for table in re.findall(r"(?m)^.*\|.*\n[ :|-]*--[ :|-]*\n(?:.*\|.*\n?)*", text):
        text = text.replace(table, without_groups(r"(^[ :|-]+$|\|)", table))
    for table in re.findall(r"(?s)\\begin\{tabular\}.*?\\end\{tabular\}", text):
        text = text.replace(table, without_groups(r"(?<!\\)(&)", table))
    for title in re.findall(r"\\begin\{problem\}((?:\s*\{[^{}]*\})+)", text):
        text = text.replace(title, without_groups(r"([{}])", title))
    for name in set(re.findall(rf"</({HTML_TAGS})>", text)):
        text = without_groups(rf"(</?{name}(?: [^<>]*)?>)", text)
    for pattern in PROSE_MARKUP:
        text = without_groups(pattern, text.replace("\1", "é\1")).replace("é\1", "\1").replace("\0\1", "\1")
    text = re.sub(r"&(?:lt|gt|amp|quot|nbsp|le|ge|times|#\w+);", lambda entity: html.unescape(entity[0]), text)
    text, symbols = re.subn(rf"\\({'|'.join(SYMBOLS)})(?![A-Za-z])", lambda command: SYMBOLS[command[1]], text)
    if symbols:  # LaTeX without dollar signs
        text = without_groups(r"\b(?:[A-Za-z]|\d+)([_^])(?:(\{)[^{}]*(\}))?", text)
    parts = iter(set_aside)
    return re.sub("\1", lambda _: next(parts), text), "\n".join(code)


def comparable(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).translate(LOOKALIKES).split())


def lost(wanted: str, page: Page) -> Iterator[str]:
    """Look for the characters in order, each close behind the one before. Report the first that is not there."""
    shown, position, allowance = comparable("".join(page.text)), 0, SLACK
    for line in wanted.splitlines():
        for character in comparable(line):
            if character == MARKUP:
                allowance += 1
            elif (found := shown.find(character, position, position + allowance + 1)) >= 0:
                # Only markup and exact matches earn slack, so a run of lost characters cannot be made up for later.
                allowance = min(allowance - (found - position) + 1, SLACK) if found > position else allowance
                position = found + 1
            else:
                context = line.replace(MARKUP, "").strip()[:100]
                yield f"lost: at or before {character!r} in {context!r}; the page has {shown[position - 25 :][:50]!r}"
                return
        allowance = max(min(allowance, 1000), SLACK)


def raw(code: str, page: Page) -> Iterator[str]:
    commands = set(re.findall(r"\\[A-Za-z]{2,}|\\[(\[]|\$\w+[_^]", "".join(page.text)))
    if commands := {command for command in commands if command not in code or command[0] == "$"}:
        yield f"raw: {' '.join(sorted(commands))}"


def unaligned(statement: str, page: Page) -> Iterator[str]:
    """Look for two or more lines of numbers, and for three or more lines of one length with no spaces."""

    def shape(line: str) -> int:
        if re.fullmatch(r"-?\d+( +-?\d+)*", line):
            return 1
        return len(line) if re.fullmatch(r"[\w.#*@+-]{3,}", line) else 0

    fixed_width = "\n".join(line.strip() for line in "".join(page.preformatted).splitlines())
    for kind, group in itertools.groupby((line.strip() for line in statement.splitlines()), shape):
        rows = list(group)
        if kind and len(rows) >= (2 if kind == 1 else 3) and "\n".join(rows) not in fixed_width:
            yield f"unaligned: {' / '.join(rows)[:80]}"
            return


def faults(statement: str, markup: str) -> list[str]:
    statement = "\n".join(statement.splitlines())
    page = Page(markup)
    wanted, code = required(statement)
    return [*lost(wanted, page), *raw(code, page), *unaligned(statement, page)]


def find_statements(checkout: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(path for pattern in PATTERNS for path in checkout.rglob(pattern) if path.is_file()):
        text = read_text(path)
        if text := json.loads(text).get("description") if path.suffix == ".json" else text:
            yield path, text


@click.command(help=__doc__)
@click.argument(
    "checkouts",
    metavar="CHECKOUT...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
def main(checkouts: tuple[Path, ...]) -> None:
    checked = failed = 0
    for checkout in checkouts:
        found = list(find_statements(checkout))
        if not found:
            raise click.ClickException(f"{checkout} holds no statement: expected one of {', '.join(PATTERNS)}")
        for path, statement in found:
            messages = faults(statement, statements.render(statement))
            for message in messages:
                click.echo(f"{path}: {message}")
            checked, failed = checked + 1, failed + bool(messages)
    click.echo(f"{checked - failed} of {checked} statements are shown faithfully")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
