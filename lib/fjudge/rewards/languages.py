"""The languages that solutions are written in, and how to recognise each in a model's answer."""

import re
from dataclasses import dataclass

from fjudge import api


@dataclass(frozen=True)
class Language:
    """What `find_code` and the prompts know about a language. Every pattern must match in linear time."""

    name: str
    tags: tuple[str, ...]
    """The tags of its fenced blocks, in lower case. Prompts ask for the first."""
    first_line: re.Pattern[str] | None = None
    """Matches a whole line that starts a source, and that prose would not start with."""
    ranks: tuple[tuple[re.Pattern[str], ...], ...] = ()
    """Sets of marks that a whole solution has and a snippet lacks, the surest set first."""
    comments_and_strings: re.Pattern[str] | None = None
    """Finds the parts of a source in which a mark does not count."""
    string_tokens: re.Pattern[str] | None = None
    """Finds comments and strings in a line. The group `opens` is set for a string that may span lines."""


_ONE_LINE_STRING = r""""(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?"""
_STRING_IN_SOURCE = r""""(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?"""

# A definition whose body is more than a placeholder.
_CPP_MAIN = re.compile(r"\bmain\s*\([^()]{0,200}\)[\w\s>-]{0,40}\{(?![\s.]*(?:return 0;\s*)?\})")
_CPP_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include\b", re.MULTILINE)
_CPP_INPUT = re.compile(r"\b(?:cin\b|scanf|getchar|gets\b|stdin|STDIN|read\s*\(\s*0)")
_PYTHON_BODY = re.compile(
    r"\bdef \w+\((?:[^()]|\([^()]*\))*\)[^:\n]{0,200}:(?!\s*(?:\.\.\.|pass\b|raise NotImplemented|def |class |@|\Z))"
)
_PYTHON_DEFINITION = re.compile(r"^(?:def (?!test)|class (?!Test))", re.MULTILINE)

CPP = Language(
    "C++17",
    ("cpp", "c++", "cc", "cxx", "c", "cpp11", "c++11", "cpp14", "c++14", "cpp17", "c++17", "cpp20", "c++20"),
    first_line=re.compile(r'#\s*(?:include\s*[<"][^\s<>"]+[>"]\s*(?://.*)?|pragma .*|define .*)|using namespace \w+;'),
    ranks=((_CPP_MAIN, _CPP_INCLUDE, _CPP_INPUT), (_CPP_MAIN, _CPP_INCLUDE), (_CPP_MAIN,), (_CPP_INCLUDE,)),
    # The quote in 1'000 starts no string.
    comments_and_strings=re.compile(rf"//.*|/\*(?s:.*?)(?:\*/|\Z)|'(?<=\d')|{_STRING_IN_SOURCE}"),
    string_tokens=re.compile(rf'//.*|(?P<opens>R"[^\s()\\"]{{0,16}}\()|{_ONE_LINE_STRING}'),
)
PYTHON = Language(
    "Python",
    ("python", "py", "python3", "py3"),
    first_line=re.compile(
        r"""import [\w.]+(?: as \w+)?(?:, ?[\w.]+)*|from [\w.]+ import .+|def \w+\(.*|class \w+[(:].*|#!/.*"""
        r"""|(?:\w+ = )?(?:\"""|''').*"""
    ),
    ranks=(
        (re.compile(r"^class Solution\b", re.MULTILINE), _PYTHON_BODY),
        (re.compile(r"^def (?:solve|main)\(", re.MULTILINE), _PYTHON_BODY),
        (_PYTHON_DEFINITION, _PYTHON_BODY),
        (_PYTHON_DEFINITION,),
    ),
    comments_and_strings=re.compile(rf"""#.*|(\"""|''')(?s:\\.|.)*?(?:\1|\Z)|{_STRING_IN_SOURCE}"""),
    string_tokens=re.compile(rf"""#.*|(?P<opens>\"""|''')|{_ONE_LINE_STRING}"""),
)
PATCH = Language(
    "unified diff",
    ("diff", "patch", "udiff"),
    first_line=re.compile(r"diff --git .+|--- \S.*"),
    ranks=((re.compile(r"^\+\+\+ \S|^diff --git ", re.MULTILINE),),),
)

_BY_EXTENSION = {
    "cpp": CPP,
    "py": PYTHON,
    "patch": PATCH,
    "json": Language("JSON", ("json",)),
    "rs": Language("Rust", ("rust", "rs")),
    "cu": Language("CUDA", ("cuda", "cu", "cpp", "c++")),
    "js": Language("JavaScript", ("javascript", "js")),
    "sh": Language("shell", ("sh", "bash", "shell")),
    "txt": Language("text", ("text", "txt", "plaintext")),
    "yaml": Language("YAML", ("yaml", "yml")),
}
_EXTENSION_BY_KIND = {"algorithmic": "cpp", "paper": "patch"}


def language_for(extension: str) -> Language:
    """Return the language of files with this extension. An unknown one is recognised by its tag alone."""
    extension = extension.lstrip(".").lower()
    return _BY_EXTENSION.get(extension) or Language(extension, (extension,))


def language_of(problem: api.Problem) -> Language:
    """Return the language in which a problem is solved."""
    return language_for(problem.about.get("extension") or _EXTENSION_BY_KIND.get(problem.kind, "py"))
