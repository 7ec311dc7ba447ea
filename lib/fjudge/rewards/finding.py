"""Finds the solution in a model's completion."""

import re

from fjudge.rewards.answers import Completion, final_answer, split_at_answer_tags
from fjudge.rewards.fences import Block, split_blocks
from fjudge.rewards.languages import PATCH, Language, language_for
from fjudge.rewards.outcomes import Status

_USES_SOLUTION = re.compile(r'^(?:from solution import|import solution\b|#include "solution\.c)', re.MULTILINE)
_CAUSES = {
    Status.EMPTY: "the completion has no code",
    Status.TRUNCATED: "the completion was cut off in its thinking or in a code block",
    Status.UNENCODABLE: "the code has a NUL, or is not valid Unicode",
}


class NoCode(ValueError):
    """A completion has no code that could be judged. `status` says why."""

    def __init__(self, status: Status) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        return _CAUSES[self.status]


def find_code(completion: Completion, language: Language | str = "cpp", *, starts_in_thinking: bool = False) -> str:
    """Return the code of a completion's final answer, or raise NoCode. `language` may be a file extension.

    Set `starts_in_thinking` if the prompt ends with `<think>`. A completion that never closes it is then truncated.
    """
    language = language_for(language) if isinstance(language, str) else language
    answer = final_answer(completion, starts_in_thinking=starts_in_thinking)
    if answer is None:
        raise NoCode(Status.TRUNCATED)
    answer = answer.removeprefix("\ufeff")
    if language is not PATCH or answer.count("\r\n") == answer.count("\n"):  # else it patches a file that has CRLF
        answer = answer.replace("\r\n", "\n")
    blocks = _blocks_with_answer_tags(answer, language) or split_blocks(answer, language)
    if blocks and not blocks[-1].closed and (blocks[-1].tag or blocks[-1].code.strip()):
        raise NoCode(Status.TRUNCATED)
    return checked(_choose(blocks, language) if any(block.closed for block in blocks) else _bare(answer, blocks))


def checked(code: str) -> str:
    """Return the code, or raise NoCode if it is blank or could not be a text file."""
    if not code or code.isspace():
        raise NoCode(Status.EMPTY)
    try:
        code.encode()
    except UnicodeEncodeError:
        raise NoCode(Status.UNENCODABLE) from None
    if "\0" in code:
        raise NoCode(Status.UNENCODABLE)
    return code


def _blocks_with_answer_tags(answer: str, language: Language) -> list[Block]:
    """Return the blocks of an answer that has `<answer>` outside its code, or else none. The tags serve as fences."""
    parts = split_at_answer_tags(answer)
    if not parts:
        return []
    before, inside, after = parts
    earlier = split_blocks(before, language)
    if earlier and not (earlier[-1].fence and earlier[-1].closed):
        return []
    inside = inside.lstrip(" ").lstrip("\n")
    lines = inside.removesuffix("\n").split("\n")
    blocks = split_blocks(inside, language) or [Block(language.tags[0], fence="", lines=lines, closed=True)]
    blocks[-1].closed |= after is not None
    return earlier + blocks + split_blocks(after or "", language)


def _bare(answer: str, blocks: list[Block]) -> str:
    """Return an answer that has no block, without the closing fence of one that the prompt opened."""
    return answer.rstrip().rstrip("`~") if blocks else answer


def _choose(blocks: list[Block], language: Language) -> str:
    """Return the code of the last block that is a whole solution, or "" if no block may be one."""
    closed = [(block.tag, code) for block in blocks if block.closed and (code := block.code).strip()]
    candidates = [(tag, code) for tag, code in closed if not tag or tag in language.tags]
    if len(candidates) == 1:
        return candidates[0][1]
    solutions = [
        (tag, code, language.comments_and_strings.sub(" ", code) if language.comments_and_strings else code)
        for tag, code in candidates or closed
        if not _USES_SOLUTION.search(code)
    ]
    for marks in language.ranks:
        if whole := [(tag, code) for tag, code, plain in solutions if all(mark.search(plain) for mark in marks)]:
            return _tagged_if_any(whole, language)[-1]
    codes = _tagged_if_any(candidates, language)
    longest = max(map(len, codes), default=0)
    return next((code for code in reversed(codes) if 2 * len(code) >= longest), "")


def _tagged_if_any(blocks: list[tuple[str, str]], language: Language) -> list[str]:
    """Return the code of the blocks that are tagged with the language, or of all if none is."""
    return [code for tag, code in blocks if tag in language.tags] or [code for _, code in blocks]
