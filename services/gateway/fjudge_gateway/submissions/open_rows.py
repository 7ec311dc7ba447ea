"""Keeps the rows of open submissions that clients wait for, so that waiting again needs no query."""

import asyncio
import collections
from collections.abc import Sequence

from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db.changes import Changes
from fjudge_gateway.db.database import Pool
from fjudge_gateway.submissions import queries
from fjudge_gateway.submissions.queries import SubmissionRow

_MAX_ROWS = 30_000  # of about 1 KB
_MAX_CONCURRENT_READS = 4  # one change can wake every waiting client, and other requests need connections too


class OpenRows:
    """A cache whose rows are dropped when they change. It can be behind the database by a notification's delay."""

    def __init__(self, pool: Pool, changes: Changes) -> None:
        self._pool = pool
        self._changes = changes
        # While a row is being read, a marker holds its place. If the row changes meanwhile, the marker is dropped.
        self._rows: collections.OrderedDict[str, object] = collections.OrderedDict()
        self._reading = asyncio.Semaphore(_MAX_CONCURRENT_READS)
        changes.subscribe(self._drop, with_progress=True)

    def get(self, caller: Caller, submission_id: str) -> SubmissionRow | None:
        """Return a submission's row if it is kept, and the caller may see it."""
        row = self._rows.get(submission_id)
        return row if isinstance(row, SubmissionRow) and (caller.operator or row.owner == caller.id) else None

    async def read(self, caller: Caller, ids: Sequence[str]) -> list[SubmissionRow]:
        """Return the rows that the caller may see, with their cases. Query only for those that are not kept."""
        rows = {submission_id: self.get(caller, submission_id) for submission_id in ids}
        kept = [row for row in rows.values() if row]
        if missing := [submission_id for submission_id, row in rows.items() if not row]:
            async with self._reading:
                return kept + await self._read_and_keep(caller, missing)
        return kept

    async def _read_and_keep(self, caller: Caller, ids: Sequence[str]) -> list[SubmissionRow]:
        marker = object()
        if self._changes.is_listening:
            for submission_id in ids:
                self._rows.setdefault(submission_id, marker)
        try:
            rows = await queries.by_ids(self._pool, caller, ids, with_cases=True)
            for row in rows:
                if row.finished_at is None and self._rows.get(row.id) is marker:
                    self._rows[row.id] = row
            return rows
        finally:
            for submission_id in ids:
                if self._rows.get(submission_id) is marker:
                    del self._rows[submission_id]
            while len(self._rows) > _MAX_ROWS:
                self._rows.popitem(last=False)

    def _drop(self, changed_id: str | None) -> None:
        if changed_id is None:
            self._rows.clear()
        else:
            self._rows.pop(changed_id, None)
