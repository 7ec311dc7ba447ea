"""Says what a line of unmarked text looks like: a section's name, a line of a sample, or a row of aligned columns."""

import re

_MAX_WIDTH = 160  # a longer line with words in it needs wrapping more than it needs aligning
_MIN_WRAPPED_WIDTH = 60

_SECTION = re.compile(
    r"\[?(?:(?:sample|example|standard|problem|task) )?"
    r"(?:inputs?|outputs?|interaction|examples?|samples?|notes?|explanation|scoring|grading|constraints|problem"
    r"|statement|description|background|task|goal|objective|overview|subtasks|limits|hints?|(?:time|memory) limit)"
    r"(?: (?:format|protocol|specification|details))?(?: #?\d{1,2})?\]? ?:?",
    re.IGNORECASE,
)
_SAMPLE_LABEL = re.compile(r"[#* ]*(?:(?:sample|example) )?(?:in|out)put(?: #?\d{1,2})?[:* ]*", re.IGNORECASE)
_WORD = re.compile(r"(?<![\w\"])[^\W\d_][^\W\d_A-Z]{1,}+(?![\w\"(\[])")
_ENDS_SENTENCE = re.compile(r"[^\W\d_]{2}[.,]$|[\w)]:$|[\u3000-\u9fff]")
_MARKUP = re.compile(
    r"\\[A-Za-z]{2}|\\[(\[]|\$\$|\$ ?[\w\\(|-][^$]*\$|`[^`]*\w|^```|\*\*\w.*\*\*|</[a-z]|<(?:img|br)\b|\]\(|&[a-z]+;"
)
_COLUMNS = re.compile(r"[^\s.:?!] {2,}\S|\S {3,}\S|\S\t+\S|\s\|\s|[─-╿]")
_BULLET = re.compile(r"(?:[-*]|(?:0|[1-9]\d{0,8})[.)])[ \t]+(?=\S)")
_NOT_AN_ITEM = re.compile(r"[-*](?:[ \t]+(?:-?\d+|[-*+.#|_?!]+))+")


def is_section_name(line: str) -> bool:
    return bool(_SECTION.fullmatch(line))


def is_sample_label(line: str) -> bool:
    return len(line) < _MAX_WIDTH and bool(_SAMPLE_LABEL.fullmatch(line))


def is_list_item(line: str) -> bool:
    """Return whether a line starts with a list's marker. `+ 1 2`, `- 3` and `* . *` are lines of samples."""
    return bool(_BULLET.match(line)) and not _NOT_AN_ITEM.fullmatch(line)


def is_heading(line: str) -> bool:
    """Return whether a line is a Markdown heading. `#`, `# 1 2` and `# . # S` are lines of samples."""
    return bool(re.match(r"#{1,6}[ \t]", line) and re.search(r"[^\W\d_]{2}|[^\x00-\x7f]|\$|^#+ [A-Z]\S+$", line))


def is_title(line: str, next_line: str) -> bool:
    """Return whether a line is a title with an underline, rather than a sentence above a rule, or a grid's row."""
    if not re.fullmatch(r"={3,}|-{3,}", next_line) or len(line) > _MAX_WIDTH or line.endswith((".", "|")):
        return False
    starts_well = line[:1].isupper() or " " in line or not line.isascii()
    return starts_well and bool(re.search(r"[^\W\d_]{2}", line)) and not re.match("[#*-]+ ", line)


def is_preformatted(line: str) -> bool:
    """Return whether a line would be better in fixed width, if its neighbours would be too."""
    if not line or is_section_name(line) or is_heading(line) or is_list_item(line) or line[0] in "•\N{EN DASH}":
        return False
    if len(line) > _MAX_WIDTH:
        return not re.search(r"[A-Za-z]{2} |[$\\<`]|[^\x00-\x7f]", line)
    if _MARKUP.search(line):
        return False
    if _COLUMNS.search(line):
        return True
    is_grid_row = " " not in line and not re.fullmatch(r"\(?[A-Za-z][a-z]+\)?[.,:]|[^\x00-\x7f]+", line)
    return is_grid_row or (len(_WORD.findall(line)) < 2 and not _ENDS_SENTENCE.search(line))


def is_same_grid(line: str, neighbour: str) -> bool:
    """Return whether a line is a row of the grid that its neighbour is in, even if it looks like markup."""
    return len(line) == len(neighbour) > len("$n$") and " " not in line + neighbour and is_preformatted(neighbour)


def is_wrapped(line: str, next_line: str) -> bool:
    """Return whether a long line stops in the middle of a sentence, which the next line carries on."""
    if len(line) < _MIN_WRAPPED_WIDTH or not re.search(r"[\w,)*`$] ?$", line[-2:]):
        return False
    next_line = next_line.strip()
    is_sentence = len(next_line) >= _MIN_WRAPPED_WIDTH or bool(re.search(r"[.:]( |$)", next_line))
    return is_sentence and bool(re.match(r"(?:[a-z][a-z-]+|a|`[^`]+`)[ ,.;](?!=)", next_line))
