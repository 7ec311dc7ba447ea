"""Finds the solution in a model's completion."""

import re

from fjudge.rewards.answers import Completion, final_answer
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
    if answer.lstrip().startswith("<answer>"):
        answer = answer.lstrip().removeprefix("<answer>").rstrip().removesuffix("</answer>")
    blocks = split_blocks(answer, language)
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


def _bare(answer: str, blocks: list[Block]) -> str:
    """Return an answer that has no block, without the closing fence of one that the prompt opened."""
    return answer.rstrip().rstrip("`~") if blocks else answer


def _choose(blocks: list[Block], language: Language) -> str:
    """Return the code of the last block that is a whole solution, or "" if no block may be one."""
    closed = [(block.tag, code) for block in blocks if block.closed and (code := block.code).strip()]
    candidates = [code for tag, code in closed if not tag or tag in language.tags]
    if len(candidates) == 1:
        return candidates[0]
    solutions = [code for code in candidates or (code for _, code in closed) if not _USES_SOLUTION.search(code)]
    for mark in language.marks:
        for code in reversed(solutions):
            if mark.search(code):
                return code
    candidates = [code for tag, code in closed if tag in language.tags] or candidates
    longest = max(map(len, candidates), default=0)
    return next((code for code in reversed(candidates) if 2 * len(code) >= longest), "")
