"""The queue of evaluations that are due to be planned: they are new, or one of their jobs has ended."""

import collections
from collections.abc import Sequence

from msgspec import Struct

from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection

_MAX_TAKEN = 200
# Finds the next owners after $1 with one index lookup for each, and gives them equal shares.
_TAKE = f"""
    WITH RECURSIVE owners (owner) AS (
        SELECT min(owner) FROM due_evaluations WHERE owner > $1
        UNION ALL SELECT (SELECT min(owner) FROM due_evaluations WHERE owner > o.owner)
                  FROM owners o WHERE owner IS NOT NULL
    ), served AS (
        SELECT owner, {_MAX_TAKEN} / count(*) OVER () AS share
        FROM (SELECT owner FROM owners WHERE owner IS NOT NULL LIMIT {_MAX_TAKEN}) first
    ), picked AS (
        SELECT d.ctid AS due_row, d.evaluation AS id, served.owner, share, submission, version_id, suite, is_open,
               e.submission IS NULL AND EXISTS (SELECT FROM evaluations WHERE id = d.evaluation OFFSET 0) AS is_busy
        FROM served,
        LATERAL (SELECT ctid, evaluation FROM due_evaluations WHERE owner = served.owner
                 ORDER BY evaluation LIMIT share FOR UPDATE SKIP LOCKED) d
        LEFT JOIN LATERAL (SELECT submission, version_id, suite, finished_at IS NULL AS is_open FROM evaluations
                           WHERE id = d.evaluation FOR NO KEY UPDATE SKIP LOCKED) e ON true
    ), taken AS (
        DELETE FROM due_evaluations WHERE ctid = ANY(ARRAY(SELECT due_row FROM picked WHERE NOT is_busy))
    )
    SELECT id, owner, share, is_busy, coalesce(is_open, false) AS is_open, coalesce(submission, '') AS submission,
           coalesce(version_id, 0) AS version_id, coalesce(suite, '') AS suite, files, train_s
    FROM picked p LEFT JOIN LATERAL (SELECT files, train_s FROM submissions WHERE id = p.submission OFFSET 0) s ON true
    ORDER BY row_number() OVER (PARTITION BY owner ORDER BY id), random()"""


class DueEvaluation(Struct, frozen=True):
    id: int
    submission: str
    owner: str
    version_id: int
    suite: str
    files: str | None
    train_s: float | None


class _Picked(DueEvaluation, frozen=True):
    share: int  # how many rows each owner could have
    is_busy: bool  # whether another gateway has the evaluation locked
    is_open: bool  # whether it is locked by us, and has not ended


class Taken(Struct, frozen=True):
    evaluations: list[DueEvaluation]  # each owner's first, in random order, then each owner's second, and so on
    has_more: bool  # whether more may be due
    skipped_busy: bool  # whether any stayed in the queue because another gateway has them locked


class DueQueue:
    """Takes due evaluations, serving their owners in turn."""

    def __init__(self) -> None:
        self._last_owner = ""  # where to go on, if there were too many owners to serve at once

    async def take(self, db: Connection) -> Taken:
        """Remove some evaluations from the queue, and lock them. A shared transaction will do."""
        rows = await fetch.rows(db, _Picked, _TAKE, self._last_owner)
        left_out_owners = bool(self._last_owner)
        self._last_owner = max((row.owner for row in rows if row.share == 1), default="")
        taken_by_owner = collections.Counter(row.owner for row in rows if not row.is_busy)
        return Taken(
            evaluations=list({row.id: row for row in rows if row.is_open}.values()),
            has_more=left_out_owners or any(taken_by_owner[row.owner] == row.share for row in rows),
            skipped_busy=any(row.is_busy for row in rows),
        )


def insert_from(evaluations: str) -> str:
    """Return a statement that adds evaluations to the queue. `evaluations` is a FROM clause with `owner` and `id`."""
    return f"INSERT INTO due_evaluations (owner, evaluation) SELECT owner, id FROM {evaluations}"


async def add(db: Connection, evaluation_ids: Sequence[int]) -> None:
    """Add evaluations to the queue. Any transaction will do."""
    if evaluation_ids:
        await db.execute(insert_from("evaluations WHERE id = ANY($1)"), evaluation_ids)
