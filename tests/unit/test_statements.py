"""How statements are rendered, and that tools/check_statements.py notices when they are rendered badly."""

import html
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fjudge_gateway.problems import statements
from fjudge_gateway.problems.statements import render
from tools import check_statements

EXAMPLES = Path(__file__).parents[2] / "examples"
TAGS = re.compile(r"p|br|hr|h[1-6]|[uo]l|li|em|strong|del|su[bp]|a|code|pre|blockquote|t(able|head|body|[rhd])|m[a-z]+")

OLYMP = r"""\documentclass[12pt]{article}
\usepackage{olymp}
\begin{document}
\begin{problem}{Lanterns}{standard input}{standard output}{2 seconds}{256 megabytes}
Light \textbf{all $$$n$$$} lanterns, {\it quickly}, with 5\% of the oil. Print \texttt{a_b*c}.
\begin{enumerate}
  \item Walk.
    \begin{itemize}
      \item Or run.
    \end{itemize}
  \item Light one.
\end{enumerate}
\begin{align*}
a &= b \\
  &+ c
\end{align*}
\InputFile
\begin{tabular}{|c|c|}
\hline
Group & $n \le 9$ \\ \hline
R\&D & 40 \\
\end{tabular}
\Example
\begin{example}
\exmp{2
#.
.#
}{1
}%
\end{example}
\end{problem}
\end{document}
"""


def page(statement):
    """Parse the rendered statement strictly, so that every test also checks that its tags are balanced."""
    return ElementTree.fromstring(f"<div>{render(statement).replace('<br>', '<br/>')}</div>")


def texts(statement, path):
    return ["".join(element.itertext()).strip() for element in page(statement).iterfind(f".//{path}")]


@pytest.mark.parametrize(
    "line",
    [
        "There are n*m cells and n*m walls.",
        "The score is -7/2*worst+90/2, or (a+b)*(c+d)*e.",
        "Both 2**10 and 3**4 are small, and K* is less than (N - K*).",
        "Cells marked (*) or '*' are mines, unlike (*) and '*'.",
        "Define __init__, _private_ and max_flow_value.",
        r"Remove V\{v}, print '\\' or \n, and open C:\in\pi now.",
        "Return a vector<T>, or ask ? <a> <b> about <p> now.",
        "Set p = &copy; then a&b; and x &sum; y.",
        "It costs $5 or $10, which is 3$/hr and 4$/hr, or $3 up to 9$ in all.",
        "Copy $HOME/$USER to ${SRC}/${DST} and $(pwd)/$(date), with $A$B set.",
        "Cells marked '$' or '$' hold money ($), in dollars ($).",
        r"Read a\[i\] and see \[1\] for more.",
        "Call a[i](x) and see [the notes](notes.md).",
        "[1]: https://example.org",
        "+ 3 more lanterns are lit",
        "- 3",
        "> 5",
        "# 1 2",
        "007. Then the agent leaves.",
        "Print ``yes'' or ``no'' on a line.",
        r"An \unknown{command} and 50% of {braces} ~ stay.",
        "```cpp is never closed here",
    ],
)
def test_what_only_looks_like_markup_is_shown_as_written(line):
    assert render(line) == f"<p>{html.escape(line, quote=False)}</p>\n"


@pytest.mark.parametrize(
    "sample",
    [
        "? 1 4\n#\n! 2\n#",
        "3 4\n#..#\n.**.\n#__#",
        "# . #\n* * *\n- - -",
        "+ 1 2\n- 1\n> 3\n>",
        "abc\n---\nabc\n===",
        "2 3\n~~~\n.~.\n~~~",
        "/\\_/\\\n\\_*_/\n$..$.",
        "1\n\n\n2\n# the judge replies\nYes",
        '{\n  "a": [1,\n      // and so on\n  2]\n}',
        "You     Judge\n? 1 2   the first is heavier",
        "***",
        "2 5\n**a**\n.....\n.$1$.",
    ],
)
def test_sample_is_shown_in_fixed_width(sample):
    statement = f"Output\n{sample}\nThat was the only answer."
    assert [texts(statement, tag) for tag in ("h3", "pre", "p")] == [
        ["Output"],
        [sample],
        ["That was the only answer."],
    ]


@pytest.mark.parametrize(
    ("statement", "path", "expected"),
    [
        ("A **bold** and *slanted* word, and **n*m**.", "strong", ["bold", "n*m"]),
        ("A **bold** and *slanted* word.", "em", ["slanted"]),
        ("# Title\r\nSome text here.\r\n## Part", "h2", ["Part"]),
        ("Some text.\n2) The rules\n------\nMore text.", "h2", ["2) The rules"]),
        ("A whole sentence.\n---\nMore text.", "p", ["A whole sentence.", "More text."]),
        ("- one thing\n- - (a minus)\nThe list is over.", "li", ["one thing", "- (a minus)"]),
        ("> Two cells touch.", "blockquote", ["Two cells touch."]),
        ("| a | b |\n|--:|---|\n| $|x|$ | 2 |\n| 3 | 4 | 5 |", "td", ["|x|", "2", "3", "4", "5"]),
        (r"Print \! if 1 \< x &lt; 2 \* y.", "p", ["Print ! if 1 < x < 2 * y."]),
        (
            "The steps are:\n  go to the left\n    and then stop",
            "p",
            ["The steps are:\n\xa0\xa0go to the left\n\xa0\xa0\xa0\xa0and then stop"],
        ),
        ("```markdown\n# Title\n```\n1 *2*\n```\n```\n", "pre", ["1 *2*"]),
        ("```sh\necho $a_1$\n```\n```\n$a$\n```", "pre", ["echo $a_1$", "$a$"]),
        ("~~~\n$n$\n$a_1$ $a_2$$a_3$\n~~~", "pre//math", ["n", "a1", "a2", "a3"]),
        (r"Read n (1 \leq n \leq 10^5) and max_n.", "p", ["Read n (1 ≤ n ≤ 105) and max_n."]),
        (r"Read n (1 \leq n \leq 10^12) and u_{i+1}.", "msup/mrow", ["12"]),
        ("<table><tr><td>$x$<td><pre>\n1\n2\n</pre></td><tr><th>y</th></table>", "tr/*", ["x", "1\n2", "y"]),
        ("<details>\n\n\t<p>Some **help** here.</p>\n</details>", "p/strong", ["help"]),
        ('See <a href="https://example.org">this</a> or [that](https://example.org).', "a", ["this", "that"]),
        (
            '![A map](map.png) <img src="b.svg">',
            "em",
            ["[Figure not shown: A map, map.png]", "[Figure not shown: b.svg]"],
        ),
    ],
)
def test_markup_is_rendered(statement, path, expected):
    assert texts(statement, path) == expected


def test_wrapped_sentence_is_joined_but_a_format_keeps_its_line():
    start = "To ask about two of the lanterns on the street, print the line"
    assert texts(f"{start}\nthat names them.", "p") == [f"{start} that names them."]
    assert texts(f"{start}\nask i j", "p") == [f"{start}\nask i j"]


def test_list_keeps_its_numbers():
    lists = page("1. first step\n2. second step\n5. fifth step\n5. fifth again").findall("ol")
    assert [(found.get("start"), len(found)) for found in lists] == [(None, 2), ("5", 1), ("5", 1)]


@pytest.mark.parametrize(
    ("opening", "closing", "display"),
    [
        ("$", "$", "inline"),
        ("$$$", "$$$", "inline"),
        (r"\( ", r" \)", "inline"),
        (r"\\(", r"\\)", "inline"),
        ("$$", "$$", "block"),
        ("$$$$$$", "$$$$$$", "block"),
        ("\n\\[\n", "\n\\]\n", "block"),
        (r"\\[", r"\\]", "block"),
        ("\n```math\n", "\n```\n", "block"),
        (r"\begin{equation}", r"\end{equation}", "block"),
    ],
)
def test_formula_is_found_between_any_usual_delimiters(opening, closing, display):
    tree = page(f"So {opening}a_i^2{closing} holds.")
    assert [(math.get("display"), len(math.findall(".//msubsup"))) for math in tree.iter("math")] == [(display, 1)]
    assert "".join("".join(tree.itertext()).split()) == "Soai2holds."


@pytest.mark.parametrize(
    ("formula", "shown"),
    [
        (r"$a % b + 1$", "a%b+1"),
        (r"$\\{1, 2\\}$", "{1,2}"),
        (r"$\text{a\_b<c}$", "a_b<c"),
        ("$$\na\n+ b\n=\n1\n$$", "a+b=1"),
        ("The $i$th one.", "i"),
    ],
)
def test_formula_keeps_its_characters(formula, shown):
    assert texts(formula, "math") == [shown]


@pytest.mark.parametrize("statement", ["At most $10^18$.", "At most $10^{18}$."])
def test_exponent_of_several_digits_is_raised_whole(statement):
    (power,) = page(statement).iter("msup")
    assert ["".join(part.itertext()) for part in power] == ["10", "18"]


@pytest.mark.parametrize("source", [r"\mine{x}", r"a^2} + b", r"\frac{a", r"\def\a{\b\b}\a", r"x_1_2"])
def test_formula_that_cannot_be_converted_is_shown_as_source(source):
    assert texts(f"${source}$", "code") == [source]


def test_latex_document_is_rendered():
    assert texts(OLYMP, "h1") + texts(OLYMP, "h3") == ["Lanterns", "Input", "Example"]
    assert texts(OLYMP, "p")[:2] == [
        "standard input · standard output · 2 seconds · 256 megabytes",
        "Light all n lanterns, quickly, with 5% of the oil. Print a_b*c.",
    ]
    assert (len(texts(OLYMP, "ol/li")), texts(OLYMP, "ol/li/ul/li")) == (2, ["Or run."])
    assert texts(OLYMP, "mtr") == ["a=b", "+c"]
    assert texts(OLYMP, "td") == ["Group", "n≤9", "R&D", "40", "2\n#.\n.#", "1"]
    assert check_statements.faults(OLYMP, render(OLYMP)) == []
    assert "%" not in texts(OLYMP, "p")


def assert_is_harmless(statement):
    for element in page(statement).findall(".//"):
        assert TAGS.fullmatch(element.tag)
        for name, value in element.attrib.items():
            is_link = (element.tag, name) == ("a", "href") and value.startswith("https://")
            assert is_link or (re.fullmatch(r"[\w.-]+", value) and not re.match("on|style|href|src|id|class", name))


HOSTILE = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    '<a href="javascript:alert(1)">x</a>',
    '<a href="https://example.org/&quot; onclick=&quot;x">x</a>',
    '<p style="color:red" id="x">x</p>',
    '<table><tr><td colspan="1 onclick=x">x</table></td></div>',
    "<svg><script>alert(1)</script></svg>",
    "[x](javascript:alert(1)) <javascript:alert(1)>",
    '[x](https://example.org/"onclick="x)',
    r"$\text{<script>x</script>}$ $\text{&#x3C;mi onclick='x'/&#x3E;}$",
    r"$\href{javascript:x}{y}$ $\style{color:red}{y}$ $\class{a}{y}$ $\hspace{9999em}$",
    r'\href{javascript:x}{<b onclick="x">y</b>} \includegraphics{<script>}',
    "|a|\n|:-:|\n|<iframe>|",
]


@pytest.mark.parametrize("statement", HOSTILE)
def test_hostile_statement_is_harmless(statement):
    assert_is_harmless(statement)


PIECES = [
    *HOSTILE,
    *OLYMP.splitlines(),
    *"*$`<>|&{}\\#",
    "**",
    "\n",
    "\n\n",
    "\n- ",
    "\n3. ",
    "\n> ",
    "\n```\n",
    "a word",
]
PIECES += [f"<{slash}{name}>" for slash in ("", "/") for name in ("b", "p", "table", "tr", "td", "ul", "li", "pre")]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_mixture_of_markup_is_harmless(pieces):
    assert_is_harmless("".join(pieces))


def nested_quotations(depth):
    inner = nested_quotations(depth - 1) if depth else ""
    return "\n".join(f"{'>' * 34} {line}" for line in f"some words\n\n<div>{inner}</div>".splitlines())


@pytest.mark.parametrize(
    "statement",
    [
        "*a* <b> " * 9000,
        "".join(f"{'  ' * depth}- an item\n" for depth in range(30)),
        r"\textbf{" * 50 + "deep" + "}" * 50,
        nested_quotations(11),
        r"\textbf{" * 2000,
        "<div> some words\n" * 2000,
        "```c\n" * 2000,
    ],
    ids=["long", "deep list", "deep styles", "deep quotations", "open braces", "open tags", "open fences"],
)
def test_statement_that_would_take_too_much_work_is_shown_whole(statement):
    assert render(statement) == f"<pre>{html.escape(statement, quote=False)}</pre>"


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("There are n*m cells and n*m walls.", "lost"),
        ("Define __init__ here.", "lost"),
        ("Output\n? 1\n#\n! 2", "lost"),
        ("1. first step\n5. fifth step", "lost"),
        (r"Remove V\{v} now.", "lost"),
        (r"Read n (1 \leq n).", "raw"),
        ("The grid is:\n..S.\n.#..\n....", "unaligned"),
    ],
)
def test_check_finds_what_plain_markdown_spoils(statement, fault):
    found = check_statements.faults(statement, MarkdownIt().render(statement))
    assert fault in [message.partition(":")[0] for message in found]
    assert check_statements.faults(statement, render(statement)) == []


def test_check_passes_the_examples_only_if_they_are_whole(monkeypatch):
    assert CliRunner().invoke(check_statements.main, [str(EXAMPLES)]).exit_code == 0
    monkeypatch.setattr(statements, "render", lambda statement: render(statement.replace(",", "", 1)))
    result = CliRunner().invoke(check_statements.main, [str(EXAMPLES)])
    assert (result.exit_code, "lost: " in result.output) == (1, True)
