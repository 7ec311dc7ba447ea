"""Lists and searches the problems that a caller may see, from short summaries that are kept in memory."""

import asyncio
import re
import textwrap
from collections.abc import Container

from msgspec import Struct

from fjudge import api
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.problems.catalog import Catalog

_SEARCHED_CHARACTERS = 32 << 10  # of a statement
_MAX_WORDS_CHARACTERS = 8 << 10  # of its distinct words
_MAX_OPENING_CHARACTERS = 120
_WORD = re.compile(r"\w+")


class Summary(Struct, frozen=True):
    """What a list of problems shows of one version, and what a search looks through."""

    id: str
    kind: str
    version_id: int
    title: str | None
    opening: str  # the start of the statement
    direction: str | None
    limits: dict[str, int | bool]
    name_words: str  # of the id and the title, in lower case
    statement_words: str


class ProblemSearch:
    """Keeps a summary of each problem's current version. The catalog decides each time which the caller may see."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._summaries: dict[str, Summary] = {}
        self._reading = asyncio.Lock()

    async def find(self, caller: Caller, kinds: Container[str], text: str) -> list[Summary]:
        """Return the problems of these kinds that have every word of `text`, in any case and as part of any word.

        Those with the words in their id or title come first. Otherwise they are in the order of their ids.
        """
        ids = [problem_id for problem_id in await self._catalog.ids(caller) if problem_id.partition("/")[0] in kinds]
        current = await self._catalog.current(ids, operator=caller.operator)
        if self._stale_among(current):
            async with self._reading:
                async for problem in self._catalog.iterate(caller, self._stale_among(current)):
                    self._summaries[problem.id] = _summarize(problem, current[problem.id])
        summaries = [self._summaries[problem_id] for problem_id in current if problem_id in self._summaries]
        return await asyncio.to_thread(_matching, summaries, text)

    def _stale_among(self, current: dict[str, int]) -> list[str]:
        return [
            problem_id
            for problem_id, version_id in current.items()
            if problem_id not in self._summaries or self._summaries[problem_id].version_id != version_id
        ]


def _summarize(problem: api.Problem, version_id: int) -> Summary:
    title = problem.about.get("title")
    return Summary(
        id=problem.id,
        kind=problem.kind,
        version_id=version_id,
        title=title,
        opening=_opening(problem.statement),
        direction=problem.about.get("direction"),
        limits=problem.limits,
        name_words=_distinct_words(f"{problem.id} {title or ''}"),
        statement_words=_distinct_words(problem.statement),
    )


def _opening(statement: str) -> str:
    """Return the start of a statement on one line. Its first line is set apart, since that is often a title."""
    lines = (line.strip("#*=-` \t") for line in statement[: 8 * _MAX_OPENING_CHARACTERS].splitlines())
    text = "\n".join(filter(None, lines)).replace("\n", " · ", 1)
    return textwrap.shorten(text, _MAX_OPENING_CHARACTERS, placeholder="…")


def _distinct_words(text: str) -> str:
    words = _WORD.findall(text[:_SEARCHED_CHARACTERS].casefold())
    return " ".join(dict.fromkeys(words))[:_MAX_WORDS_CHARACTERS]


def _matching(summaries: list[Summary], text: str) -> list[Summary]:
    words = set(_WORD.findall(text.casefold()) or text.split())
    by_name, by_statement = [], []
    for summary in sorted(summaries, key=lambda summary: _natural_order(summary.id)):
        elsewhere = [word for word in words if word not in summary.name_words]
        if not elsewhere:
            by_name.append(summary)
        elif all(word in summary.statement_words for word in elsewhere):
            by_statement.append(summary)
    return by_name + by_statement


def _natural_order(problem_id: str) -> str:
    """Return a sort key that puts `algorithmic/9` before `algorithmic/10`."""
    return re.sub(r"\d+", lambda number: number.group().zfill(20), problem_id)
