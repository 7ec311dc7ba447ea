"""Judges submissions again on their problems' current versions. The new results are official only once applied."""

from dataclasses import dataclass

from fjudge import api
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import database, fetch
from fjudge_gateway.db.database import Connection, Pool, new_id, to_json
from fjudge_gateway.db.idempotency import Claim, Key, once
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.operating import rejudge_queries
from fjudge_gateway.operating.rejudge_queries import ChangeRow, RejudgeRow
from fjudge_gateway.refusal import Conflict, Invalid, NotFound
from fjudge_gateway.scheduler import closing
from fjudge_gateway.scheduler.loop import Scheduler

# Counts the new scores whose old evaluation has since been replaced, by a retry or by another rejudge.
_COUNT_STALE = """
    SELECT count(*) FROM evaluations new JOIN evaluations old ON old.id = new.replaces
    WHERE new.rejudge = $1 AND new.state = 'done' AND NOT old.official"""
_RETIRE_OLD = """
    UPDATE evaluations SET official = false
    WHERE id IN (SELECT replaces FROM evaluations WHERE rejudge = $1 AND state = 'done')"""
_MAKE_NEW_OFFICIAL = "UPDATE evaluations SET official = true WHERE rejudge = $1 AND state = 'done'"
_NEXT_OPEN = """
    SELECT id, submission FROM evaluations WHERE rejudge = $1 AND id > $2 AND finished_at IS NULL
    ORDER BY id LIMIT 100"""


@dataclass(frozen=True)
class Rejudges:
    """The operations on rejudges, all of which are for operators."""

    pool: Pool
    scheduler: Scheduler

    async def start(self, caller: Caller, request: api.NewRejudge, key: Key) -> api.Rejudge:
        """Start judging again the ended submissions that match the request."""
        if request == api.NewRejudge():
            raise Invalid("give a problem, a version or a verdict")

        async def create(claim: Claim) -> None:
            rejudge_id = new_id("rej")
            async with self.pool.acquire() as db, db.transaction():
                await db.execute("INSERT INTO rejudges (id, filter) VALUES ($1, $2)", rejudge_id, to_json(request))
                if not await rejudge_queries.add_evaluations(db, rejudge_id, request, caller.id):
                    raise NotFound(
                        "no submission matches; only those that have ended and still have their files can be rejudged"
                    )
                await claim.take(db, rejudge_id)
            self.scheduler.wake()

        claim = await once(self.pool, key, "rejudge", request, create)
        return await self.get(claim.created_ids[0])

    async def get(self, rejudge_id: str, db: Connection | None = None) -> api.Rejudge:
        if row := await rejudge_queries.by_id(db or self.pool, rejudge_id):
            return row.view()
        raise NotFound(f"there is no rejudge {rejudge_id!r}")

    async def listing(self, query: PageQuery) -> api.Page[api.Rejudge]:
        page = await rejudge_queries.page(self.pool, query)
        return page.of_small_items(RejudgeRow.view)

    async def changes(self, rejudge_id: str, query: PageQuery) -> api.Page[api.Change]:
        """List the submissions whose new result differs from their old one, whether or not it has a score."""
        rejudge = await self.get(rejudge_id)
        page = await rejudge_queries.page_of_changes(self.pool, rejudge.id, query)
        ids = [row.id for row in page.rows] + [row.replaces for row in page.rows]
        judgements = await rejudge_queries.judgements_by_id(self.pool, ids)

        def to_change(row: ChangeRow) -> api.Change:
            return api.Change(
                submission=row.submission,
                problem=row.problem,
                model=row.model,
                before=judgements[row.replaces],
                after=judgements[row.id],
            )

        return page.of_small_items(to_change)

    async def history(self, submission_id: str) -> list[api.Judgement]:
        """Return every result that a submission has had, official or not, oldest first."""
        if judgements := await rejudge_queries.judgements_of(self.pool, submission_id):
            return judgements
        raise NotFound(f"there is no submission {submission_id!r}")

    async def apply(self, rejudge_id: str) -> api.Rejudge:
        """Make all of the new scores official. Refuse if any old result has changed since the rejudge started."""
        async with database.scheduling(self.pool) as db:
            rejudge = await self.get(rejudge_id, db)
            if rejudge.state == "ready":
                if stale := await fetch.value(db, int, _COUNT_STALE, rejudge_id):
                    raise Conflict(f"{stale} of its submissions have had another result since; discard it")
                await db.execute(_RETIRE_OLD, rejudge_id)
                await db.execute(_MAKE_NEW_OFFICIAL, rejudge_id)
                await _close(db, rejudge_id, "applied")
            elif rejudge.state != "applied":
                raise Conflict(f"the rejudge cannot be applied: it is {rejudge.state}")
        return await self.get(rejudge_id)

    async def discard(self, rejudge_id: str) -> api.Rejudge:
        """Close a rejudge without applying it, and cancel its open evaluations."""
        async with database.scheduling(self.pool) as db:
            if (await self.get(rejudge_id, db)).state == "applied":
                raise Conflict("the rejudge cannot be discarded: it is applied")
            await _close(db, rejudge_id, "discarded")
        last_id = 0
        while True:  # in small batches, because each one holds the scheduling lock
            async with database.scheduling(self.pool) as db:
                batch = await fetch.rows(db, closing.OpenEvaluation, _NEXT_OPEN, rejudge_id, last_id)
                dropped_jobs = await closing.cancel_each(db, batch, "operator")
            await self.scheduler.cancel_on_workers(dropped_jobs)
            if not batch:
                return await self.get(rejudge_id)
            last_id = batch[-1].id


async def _close(db: Connection, rejudge_id: str, ending: str) -> None:
    update = "UPDATE rejudges SET ending = $2, closed_at = now() WHERE id = $1 AND ending IS NULL"
    await db.execute(update, rejudge_id, ending)
