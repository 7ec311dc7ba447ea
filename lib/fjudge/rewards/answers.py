"""Separates a completion's final answer from its thinking, and from the messages before it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

# Text, one chat message, or a list of messages. A message is a mapping, or an object with the same attributes.
Completion = Any

_THINK_TAG = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)
_ANSWER_TAG = re.compile("<answer>")
_SENTENCE_BEFORE = re.compile(r"(?:[\w,] |[(*/>\u2026]|\.\.\.)\Z")
_SENTENCE_AFTER = re.compile(r" [a-z]|[.,;:)*/\u2026]|</|\Z")
_TEXT_PARTS = (None, "text", "output_text")
_THINKING_PARTS = ("thinking", "reasoning", "redacted_thinking")
_QUOTES = ('"', "'", "`")
_CONTEXT_CHARACTERS = 200  # how much of a line is read to tell whether something on it is quoted


def final_answer(completion: Completion, *, starts_in_thinking: bool = False) -> str | None:
    """Return the text after a completion's thinking, or None if the thinking was cut off."""
    if completion is None:
        return ""
    if isinstance(completion, bytes):
        completion = completion.decode(errors="surrogateescape")
    if isinstance(completion, str):
        return _after_thinking(completion, starts_in_thinking)
    messages = completion if isinstance(completion, Sequence) else [completion]
    roles = [_field(message, "role") for message in messages]
    if not all(role or _field(message, "content") is not None for role, message in zip(roles, messages, strict=True)):
        raise TypeError(f"a completion must be text, a chat message or a list of messages, not {completion!r:.100}")
    replies = [message for role, message in zip(roles, messages, strict=True) if role in (None, "assistant", "model")]
    if not replies:
        return ""
    text, thinking_is_apart = _read_message(replies[-1])
    return _after_thinking(text, starts_in_thinking and not thinking_is_apart)


def split_at_answer_tags(text: str) -> tuple[str, str, str | None] | None:
    """Return the text before `<answer>`, inside it, and after `</answer>`, or None if there is no such tag.

    The third is None if the closing tag is missing, as it is when a trainer makes it the stop string.
    """
    tags = _ANSWER_TAG.finditer(text)
    tag = next((tag for tag in tags if not (_is_quoted_opening(text, tag) or _is_in_sentence(text, tag))), None)
    if not tag or text.count('"""', 0, tag.start()) % 2 or text.count("'''", 0, tag.start()) % 2:
        return None
    end = text.rfind("</answer>", tag.end())
    if end < 0 or _is_before_quote(text, end + len("</answer>")):
        return text[: tag.start()], text[tag.end() :], None
    return text[: tag.start()], text[tag.end() : end], text[end + len("</answer>") :]


def is_in_string_or_comment(text: str, position: int) -> bool:
    """Return whether, going by its own line, a position is in a double-quoted string or a comment."""
    before = text[max(0, position - _CONTEXT_CHARACTERS) : position].rpartition("\n")[2]
    return before.count('"') % 2 == 1 or before.lstrip().startswith(("//", "# ", "* ")) or " // " in before


def _field(record: object, name: str) -> Any:
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)


def _read_message(message: object) -> tuple[str, bool]:
    """Return a message's text, and whether the message keeps its thinking in another field or part."""
    content = _field(message, "content")
    thinking_is_apart = any(_field(message, name) for name in ("reasoning_content", "reasoning", "thinking"))
    if content is None or isinstance(content, str):
        return content or "", thinking_is_apart
    texts: list[str] = []
    for part in content:
        kind = None if isinstance(part, str) else _field(part, "type")
        thinking_is_apart |= kind in _THINKING_PARTS
        if kind in _TEXT_PARTS and (text := part if isinstance(part, str) else _field(part, "text")):
            # Parts may be cut anywhere, so they are joined as they are, except that a fence keeps a line of its own.
            meets_fence = texts and not texts[-1].endswith("\n") and (text[:3] == "```" or texts[-1][-3:] == "```")
            texts.append(f"\n{text}" if meets_fence else text)
    return "".join(texts), thinking_is_apart


def _after_thinking(text: str, thinking: bool) -> str | None:
    """Return the text after the last closing tag, or None if a block is still open.

    A closing tag needs no opening one, because many chat templates put that in the prompt.
    """
    answer_start = counted_to = triple_quotes = 0
    seen_opening = seen_fence = False
    for tag in _THINK_TAG.finditer(text):
        closes = bool(tag[1])
        if thinking:
            is_real = not (text[tag.start() - 1 : tag.start()] in _QUOTES and _is_before_quote(text, tag.end()))
        else:
            triple_quotes += text.count('"""', counted_to, tag.start())
            seen_fence |= text.find("```", counted_to, tag.start()) >= 0
            seen_opening |= not closes
            # Thinking that the prompt opened has stray quotes and comments, so its end is doubted less.
            may_end_thinking = not (seen_opening or answer_start)
            is_real = not _is_mentioned(text, tag, may_end_thinking) and (may_end_thinking or triple_quotes % 2 == 0)
            is_real &= not (seen_fence and _is_in_sentence(text, tag))
        counted_to = tag.end()
        if is_real:
            thinking = not closes
            if closes:
                answer_start, triple_quotes, seen_fence = tag.end(), 0, False
    return None if thinking else text[answer_start:]


def _is_mentioned(text: str, tag: re.Match[str], may_end_thinking: bool) -> bool:
    """Return whether a tag outside thinking is only a part of the code or the prose."""
    if not tag[1]:
        return _is_quoted_opening(text, tag)
    if may_end_thinking and text.startswith(("\n", "\r\n", "```"), tag.end()):
        return False
    return _is_before_quote(text, tag.end()) or is_in_string_or_comment(text, tag.start())


def _is_quoted_opening(text: str, tag: re.Match[str]) -> bool:
    """Return whether an opening tag is quoted, is in a comment, or is a template's argument."""
    previous = text[tag.start() - 1 : tag.start()]
    return previous in _QUOTES or previous.isalnum() or is_in_string_or_comment(text, tag.start())


def _is_in_sentence(text: str, tag: re.Match[str]) -> bool:
    """Return whether a sentence runs through a tag, as in "see the <think> section"."""
    before = text[max(0, tag.start() - 3) : tag.start()]
    return bool(_SENTENCE_BEFORE.search(before) and _SENTENCE_AFTER.match(text, tag.end()))


def _is_before_quote(text: str, position: int) -> bool:
    return text.startswith(_QUOTES, position) and not text.startswith("```", position)
