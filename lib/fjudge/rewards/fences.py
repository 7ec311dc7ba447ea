"""Splits an answer into its fenced blocks, in linear time.

A Markdown parser would not do. Models open a fence at the end of a sentence, close it on the code's last line, and
write fences inside strings, and CommonMark reads each of those in another way than they mean it.
"""

import re
from dataclasses import dataclass, field

from fjudge.rewards.answers import is_in_string_or_comment
from fjudge.rewards.languages import CPP, PATCH, PYTHON, Language

_FENCE = re.compile(r"`{3,}|~{3,}")
_INDENT = re.compile(r"[ \t]*(?:(?:[-*+]|\d{1,3}[.)]) +)?")  # with any list marker
_TAG = re.compile(r"\{?\.?([\w+#./-]*)")
_ONLY_TAG = re.compile(r"[A-Za-z][\w+#-]*")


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
    if blocks and blocks[-1].string_end:  # a string that never ends is a syntax error, and must not hide the fences
        return _scan(lines, language, follow_strings=False)
    if blocks and not blocks[-1].closed:  # the code's last line, with the fence, may be a comment
        return _scan(lines, language, comments_close=True)
    return blocks


def _scan(lines: list[str], language: Language, *, follow_strings: bool = True, comments_close: bool = False) -> list[Block]:
    blocks: list[Block] = []
    if _starts_with_code(lines, language):  # bare code, or code whose opening fence was in the prompt
        blocks.append(Block(language.tags[0], fence=""))
    block = blocks[0] if blocks else None
    for line in lines:
        fence = _FENCE.search(line) if "```" in line or "~~~" in line else None
        if block and fence and not block.string_end and _starts_another(block, line, fence):
            block.closed = not block.fence
            block = None
        if block is None:
            if fence and (opened := _open(line, fence)):
                blocks.append(opened)
                block = None if opened.closed else opened
            continue
        if follow_strings and (block.string_end or '"""' in line or "'''" in line or 'R"' in line):
            was_in_string = bool(block.string_end)
            block.string_end = _open_string_after(line, block, language)
            if block.string_end or (was_in_string and not line.rstrip().endswith("```")):
                fence = None
        if fence and _close(block, line, fence, comments_close):
            block = None
        else:
            block.lines.append(line)
    if block and not block.fence:
        block.closed = True
    return blocks


def _starts_with_code(lines: list[str], language: Language) -> bool:
    """Return whether the first line, apart from blank lines and comments, can only be code."""
    for line in lines:
        text = line.strip()
        if language.first_line and language.first_line.fullmatch(text):
            return True
        if text and not text.startswith(("//", "# ")):
            break
    return False


def _open(line: str, fence: re.Match[str]) -> Block | None:
    """Return the block that a line opens, or holds whole, if it does."""
    before, after = line[: fence.start()], line[fence.end() :].strip()
    starts_line = _INDENT.fullmatch(before)
    if fence[0][0] == "`" and fence[0] in after:
        inline = after.partition(fence[0])[0]
        word, _, rest = inline.partition(" ")
        is_tagged = word.lower() in (*CPP.tags, *PYTHON.tags, "json")
        return Block(word.lower() if is_tagged else "", fence[0], lines=[rest if is_tagged else inline], closed=True)
    if starts_line:
        return Block(_tag(after), fence[0], indent=len(before))
    if fence[0][0] == "`" and (not after or _ONLY_TAG.fullmatch(after)):
        return Block(_tag(after), fence[0])
    return None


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


def _starts_another(block: Block, line: str, fence: re.Match[str]) -> bool:
    """Return whether a line opens a tagged block although `block` is open, as when a model starts again."""
    before = line[: fence.start()]
    if not _fits(block, fence) or before.strip() or _is_patch_line(block, before):
        return False
    return bool(_ONLY_TAG.fullmatch(line[fence.end() :].strip()))


def _close(block: Block, line: str, fence: re.Match[str], comments_close: bool) -> bool:
    """Close the block if this line ends it, keeping any code before the fence. Return whether it did."""
    if line.rstrip().endswith("```") and line[: fence.start()].strip():
        *_, fence = _FENCE.finditer(line)  # any earlier one is in the code
    before, after = line[: fence.start()], line[fence.end() :].strip()
    if not _fits(block, fence) or _is_patch_line(block, before):
        return False
    if before.strip():
        is_text = after and (block.tag in PATCH.tags or "'" in before or "#" in before or "```" in after)
        is_comment = before.lstrip().startswith(("//", "#", "/*", "* "))
        is_quoted = is_in_string_or_comment(line, fence.start()) if after else is_comment and not comments_close
        if fence[0][0] == "~" or is_text or is_quoted or (block.tag in PATCH.tags and "```" in before):
            return False
        block.lines.append(before)
    block.closed = True
    return True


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
