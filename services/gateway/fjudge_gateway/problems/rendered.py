"""Keeps rendered statements, so that reading a problem's page again costs no rendering."""

import asyncio
import collections
import sys

from fjudge import api
from fjudge_gateway.problems import statements

_MAX_CACHED_BYTES = 32 << 20


class RenderedStatements:
    """Renders one statement at a time, in a thread, and keeps those that were used most recently, by version."""

    def __init__(self) -> None:
        self._by_version: collections.OrderedDict[str, str] = collections.OrderedDict()
        self._cached_bytes = 0
        self._rendering = asyncio.Lock()

    async def html(self, problem: api.Problem) -> str:
        if problem.version not in self._by_version:
            async with self._rendering:
                if problem.version not in self._by_version:  # another request may have rendered it meanwhile
                    self._add(problem.version, await asyncio.to_thread(statements.render, problem.statement))
        self._by_version.move_to_end(problem.version)
        return self._by_version[problem.version]

    def _add(self, version: str, html: str) -> None:
        self._cached_bytes += sys.getsizeof(html)
        while self._by_version and self._cached_bytes > _MAX_CACHED_BYTES:
            _, evicted = self._by_version.popitem(last=False)
            self._cached_bytes -= sys.getsizeof(evicted)
        self._by_version[version] = html
