"""Splits an answer into its fenced blocks, in linear time.

A Markdown parser would not do. Models open a fence at the end of a sentence, close it on the code's last line, and
write fences inside strings, and CommonMark reads each of those in another way than they mean it.
"""

import re
from dataclasses import dataclass, field

from fjudge.rewards.answers import is_in_string_or_comment
from fjudge.rewards.code_lines import is_code, may_be_code, starts_source, starts_with_code
from fjudge.rewards.languages import CPP, PATCH, PYTHON, Language

_FENCE = re.compile(r"`{3,}|~{3,}")
_INDENT = re.compile(r"[ \t]*(?:(?:[-*+]|\d{1,3}[.)]) +)?")  # with any list marker
_TAG = re.compile(r"\{?\.?([\w+#./-]*)")
_ONLY_TAG = re.compile(r"[A-Za-z][\w+#-]*")
_FIRST_WORD = re.compile(r"[\w+]*")
_MARKDOWN_TAGS = ("markdown", "md")


@dataclass
class Block:
    """A fenced block, or the code with which an answer starts. The latter has an empty `fence`."""

    tag: str
    fence: str
    indent: int = 0
    lines: list[str] = field(default_factory=list)
    closed: bool = False
    string_end: str = ""  # while a string that spans lines is open, what will close it

    @property
    def code(self) -> str:
        """The block's text, without the fence's indentation if every line has that."""
        indented = self.indent and not any(line[: self.indent].strip() for line in self.lines)
        return "".join(f"{line[self.indent :] if indented else line}\n" for line in self.lines)


def split_blocks(answer: str, language: Language) -> list[Block]:
    """Return an answer's blocks, in order."""
    lines = answer.removesuffix("\n").split("\n")
    blocks = _scan(lines, language)
    # A string that never ends is a syntax error, and must not hide the fences.
    follow_strings = not (blocks and blocks[-1].string_end)
    if not follow_strings:
        blocks = _scan(lines, language, follow_strings=False)
    if unclosed := _count_unclosed(blocks):
        reread = _scan(lines, language, follow_strings=follow_strings, lenient=True)
        if _count_unclosed(reread) < unclosed:
            return reread
    return blocks


def _count_unclosed(blocks: list[Block]) -> int:
    return sum(not block.closed for block in blocks)


def _scan(lines: list[str], language: Language, *, follow_strings: bool = True, lenient: bool = False) -> list[Block]:
    """Read the blocks. If `lenient`, a doubtful fence that no code follows ends a block, and starts none."""
    blocks: list[Block] = []
    if starts_with_code(lines, language) or (lenient and _first_fence_closes(lines)):
        blocks.append(Block(language.tags[0], fence=""))  # bare code, or code whose opening fence was in the prompt
    block = blocks[0] if blocks else None
    for number, line in enumerate(lines):
        fence = _FENCE.search(line) if "```" in line or "~~~" in line else None
        ends_code = lenient and fence is not None and not may_be_code(lines, number + 1)
        if block and fence and not block.string_end and _starts_another(block, line, fence, language):
            block.closed = not block.fence
            block = None
        if block is None:
            opened = _open(line, fence, language) if fence else None
            if fence and opened and not (ends_code and blocks and _may_be_stray(opened, line[: fence.start()])):
                blocks.append(opened)
                block = None if opened.closed else opened
            continue
        if follow_strings and (block.string_end or '"""' in line or "'''" in line or 'R"' in line):
            was_in_string = bool(block.string_end)
            block.string_end = _open_string_after(line, block, language)
            if block.string_end or (was_in_string and not line.rstrip().endswith("```")):
                fence = None
        if fence and _close(block, line, fence, language, ends_code):
            block = None
        else:
            block.lines.append(line)
    if block and not block.fence:
        block.closed = True
    return blocks


def _first_fence_closes(lines: list[str]) -> bool:
    """Return whether the answer may start with code, and its first fence has no tag and no code after it."""
    number = next((number for number, line in enumerate(lines) if "```" in line), None)
    if number is None or _ONLY_TAG.match(lines[number].rpartition("```")[2]):
        return False
    return may_be_code(lines, 0) and not may_be_code(lines, number + 1)


def _may_be_stray(opened: Block, before: str) -> bool:
    """Return whether an opening fence may be a closing one that is repeated, or one that a sentence mentions."""
    in_sentence = not _INDENT.fullmatch(before) and not before.rstrip(" *").endswith((":", "."))
    return not opened.lines and (in_sentence or not opened.tag)


def _open(line: str, fence: re.Match[str], language: Language) -> Block | None:
    """Return the block that a line opens, or holds whole, if it does."""
    before, after = line[: fence.start()], line[fence.end() :].strip()
    starts_line = _INDENT.fullmatch(before)
    if fence[0][0] == "`" and fence[0] in after:
        inline = after.partition(fence[0])[0]
        word, _, rest = inline.partition(" ")
        is_tagged = word.lower() in (*CPP.tags, *PYTHON.tags, "json")
        return Block(word.lower() if is_tagged else "", fence[0], lines=[rest if is_tagged else inline], closed=True)
    indent = len(before) if starts_line else 0
    tag, code = _read_info(after, language)
    if starts_line or (fence[0][0] == "`" and (code or not after or _ONLY_TAG.fullmatch(after))):
        return Block(tag, fence[0], indent, lines=[" " * indent + code] if code else [])
    return None


def _read_info(info: str, language: Language) -> tuple[str, str]:
    """Return the tag in the text after an opening fence, and any code that starts on that line."""
    if starts_source(info, language):
        return "", info
    word = match[0].lower() if (match := _FIRST_WORD.match(info)) else ""
    if word in (*language.tags, *CPP.tags, *PYTHON.tags):
        rest = info[len(word) :].lstrip()
        return (word, rest) if is_code(rest, language) else (_tag(info), "")
    return ("", info) if is_code(info, language) else (_tag(info), "")


def _tag(info: str) -> str:
    """Return the language in an info string, such as `C++`, `cpp title="a"`, `{.cpp}` or `src/main.cpp`."""
    match = _TAG.match(info)
    return match[1].rpartition(".")[2].lower() if match else ""


def _fits(block: Block, fence: re.Match[str]) -> bool:
    """Return whether a fence is of the block's sort, and long enough to end it."""
    return fence[0].startswith(block.fence or "```")


def _is_patch_line(block: Block, before: str) -> bool:
    """Return whether a fence with this text before it is a line of a patch, such as one that edits Markdown."""
    return block.tag in PATCH.tags and len(before) > block.indent and not before[block.indent + 1 :].strip()


def _starts_another(block: Block, line: str, fence: re.Match[str], language: Language) -> bool:
    """Return whether a line opens a block although `block` is open, as when a model starts again or wraps its reply."""
    before, after = line[: fence.start()], line[fence.end() :].strip()
    if before.strip() or _is_patch_line(block, before):
        return False
    tag, code = _read_info(after, language)
    if _fits(block, fence):
        return bool(_ONLY_TAG.fullmatch(after) or (tag and code))
    return block.tag not in language.tags and (tag in language.tags or block.tag in _MARKDOWN_TAGS)


def _close(block: Block, line: str, fence: re.Match[str], language: Language, ends_code: bool) -> bool:
    """Close the block if this line ends it, keeping any code before the fence. Return whether it did.

    If `ends_code`, the fence may be in a comment.
    """
    if line.rstrip().endswith("```") and line[: fence.start()].strip():
        *_, fence = _FENCE.finditer(line)  # any earlier one is in the code
    before, after = line[: fence.start()], line[fence.end() :].strip()
    if not _fits(block, fence) or _is_patch_line(block, before):
        return False
    if before.strip():
        if fence[0][0] == "~" or "```" in after or (block.tag in PATCH.tags and (after or "```" in before)):
            return False
        if not after:
            is_text = not ends_code and before.lstrip().startswith(("//", "#", "/*", "* "))
        elif ends_code and language.string_tokens and not may_be_code([after], 0):
            is_text = _is_in_string(line, fence.start(), language.string_tokens)
        else:
            is_text = "'" in before or "#" in before or is_in_string_or_comment(line, fence.start())
        if is_text:
            return False
        block.lines.append(before)
    block.closed = True
    return True


def _is_in_string(line: str, position: int, tokens: re.Pattern[str]) -> bool:
    return any(token.start() < position < token.end() and token[0][0] in "'\"" for token in tokens.finditer(line))


def _open_string_after(line: str, block: Block, language: Language) -> str:
    """Return what will close the string that is open at the end of a line, or "" if none is."""
    tokens = language.string_tokens if not block.tag or block.tag in language.tags else None
    end, position = block.string_end, 0
    while tokens:
        if end:
            position = line.find(end, position)
            if position < 0:
                break
            position += len(end)
        token = tokens.search(line, position)
        if not token:
            return ""
        opens, position = token["opens"] or "", token.end()
        end = f'){opens[2:-1]}"' if opens.startswith("R") else opens
    return end
