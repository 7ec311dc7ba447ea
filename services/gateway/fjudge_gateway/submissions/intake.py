"""Accepts submissions. A submission is acknowledged only after its files are stored and its rows are committed."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import astuple

from fjudge import api
from fjudge.kinds.registry import kind_of
from fjudge.logs import log
from fjudge.records import NO_SOLUTION
from fjudge.store import Store, for_each
from fjudge_gateway.auth import quotas
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import fetch, small_sources
from fjudge_gateway.db.database import Connection, Pool, new_id, to_json
from fjudge_gateway.db.idempotency import Claim, Key, once
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.problems.catalog import Catalog
from fjudge_gateway.refusal import Conflict, Forbidden, Invalid, NotFound, TooLarge
from fjudge_gateway.scheduler import due
from fjudge_gateway.streaming.uploads import Upload
from fjudge_gateway.submissions.reading import Submissions

# The arrays hold the fields of NewSubmissionRow, in order. The submissions must be inserted before their evaluations,
# whose trigger reads them, so `added` counts them first.
_INSERT = f"""
    WITH new AS (
        SELECT unnest($4::text[]) AS id, unnest($5::text[]) AS problem, unnest($6::text[]) AS files,
               unnest($7::text[]) AS model, unnest($8::text[]) AS harness, unnest($9::bigint[]) AS version_id,
               unnest($10::text[]) AS suite, unnest($11::integer[]) AS attempt, unnest($12::text[]) AS digest,
               unnest($13::float8[]) AS train_s
    ), submitted AS (
        INSERT INTO submissions (id, owner, group_id, problem, files, model, harness, attempt, digest, train_s)
        SELECT id, $1, $3, problem, files::json, model, harness, attempt, digest, train_s FROM new RETURNING id
    ), added AS (
        INSERT INTO evaluations (submission, owner, version_id, suite, official)
        SELECT id, $2, version_id, suite, true FROM new WHERE (SELECT count(*) FROM submitted) > 0 RETURNING id, owner
    ) {due.insert_from("added")}"""


class IncomingSubmission(Struct, frozen=True):
    """A submission as it was received, by any protocol."""

    problem: str
    source: Upload
    model: str | None = None
    harness: str | None = None
    field_prefix: str = ""  # the path to this submission in the request, for naming a field in an error
    attempt: int | None = None
    generated: bool = True
    suite: str | None = None

    @classmethod
    def of(cls, request: api.NewSubmission, source: Upload, field_prefix: str) -> "IncomingSubmission":
        return cls(
            problem=request.problem,
            source=source,
            model=request.model,
            harness=request.harness,
            field_prefix=field_prefix,
            attempt=request.attempt,
            generated=request.generated,
            suite=request.suite,
        )


class Group(Struct, frozen=True):
    """Describes a new group of submissions. Its fields are hashed into idempotency keys' request digests."""

    kind: str
    name: str | None


class NewSubmissionRow(Struct, frozen=True):
    """The values with which `insert` adds a submission and its official evaluation."""

    id: str
    problem: str
    files: str  # JSON: each file's Blob, by name
    model: str | None
    harness: str | None
    version_id: int
    suite: str
    attempt: int | None = None
    digest: str | None = None  # the digest of a single submitted file; it is kept after the file is deleted
    train_s: float | None = None  # for a train call, the train time that its run has left


@dataclass(frozen=True)
class Intake:
    """Checks and stores new submissions, whichever protocol they came by."""

    pool: Pool
    store: Store
    catalog: Catalog
    versions: VersionCache
    submissions: Submissions
    wake_scheduler: Callable[[], None]
    max_source_bytes: int

    async def submit(self, caller: Caller, incoming: IncomingSubmission, key: Key) -> api.Submission:
        (submission_id,) = await self._accept(caller, [incoming], key)
        self.wake_scheduler()
        return await self.submissions.one(caller, submission_id)

    async def submit_batch(
        self, caller: Caller, batch: Sequence[IncomingSubmission], key: Key, name: str | None
    ) -> api.Batch:
        """Accept all of the submissions as one group, or none of them."""
        ids = await self._accept(caller, batch, key, Group("batch", name))
        self.wake_scheduler()
        first = await self.submissions.one(caller, ids[0])
        assert first.group
        return api.Batch(first.group, self.submissions.many(caller, ids))

    async def _accept(
        self, caller: Caller, batch: Sequence[IncomingSubmission], key: Key, group: Group | None = None
    ) -> list[str]:
        """Check and store the submissions, and return their ids."""
        versions = await self.catalog.current({incoming.problem for incoming in batch}, operator=caller.operator)
        for incoming in batch:
            await self._check(caller, incoming, problem_exists=incoming.problem in versions)
        rows = [await self._row(incoming, versions[incoming.problem]) for incoming in batch]

        async def store_and_insert(claim: Claim) -> None:
            in_rounds = [incoming for incoming in batch if kind_of(incoming.problem).in_rounds]
            if in_rounds and not caller.operator:
                await _refuse_if_contested(self.pool, in_rounds)
            if caller.has_quota:  # before storing anything, so that a refused request costs no disk
                await quotas.check(self.pool, caller, len(rows))
            sources = [incoming.source for incoming in batch]
            contents = {source.blob: source.content for source in sources if not small_sources.fits(source.blob)}
            await for_each(lambda blob: self.store.put(blob, contents[blob]), contents)
            async with self.pool.acquire() as db, db.transaction():
                await small_sources.add(db, zip((row.id for row in rows), sources, strict=True))
                if caller.has_quota:
                    await quotas.spend(db, caller, len(rows))
                group_id = await add_group(db, caller.id, group) if group else None
                await insert(db, caller.id, rows, group_id, payer=caller.payer)
                await claim.take(db, *(row.id for row in rows))
            log_accepted(caller.id, rows)

        request_fields = [(row.problem, row.files, row.model, row.harness, row.attempt, row.suite) for row in rows]
        claim = await once(self.pool, key, "submission", [group, request_fields], store_and_insert)
        return claim.created_ids

    async def _check(self, caller: Caller, incoming: IncomingSubmission, *, problem_exists: bool) -> None:
        if not problem_exists:
            similar = _similar_id(incoming.problem, await self.catalog.ids(caller))
            hint = f"; did you mean {similar}?" if similar else ""
            raise NotFound(f"there is no problem {incoming.problem!r}{hint}", field=f"{incoming.field_prefix}problem")
        if incoming.suite and not caller.operator:
            raise Forbidden("only an operator may choose the suite", field=f"{incoming.field_prefix}suite")
        if incoming.source.blank:
            raise Invalid("it is empty", field=f"{incoming.field_prefix}source")
        if incoming.source.blob.size > self.max_source_bytes:
            cause = f"it has {incoming.source.blob.size} bytes, and the limit is {self.max_source_bytes}"
            raise TooLarge(cause, field=f"{incoming.field_prefix}source")

    async def _row(self, incoming: IncomingSubmission, version_id: int) -> NewSubmissionRow:
        problem = await self.versions.manifest(self.pool, version_id)
        kind = kind_of(problem.id)
        suite = incoming.suite or problem.official_suite
        if suite not in (problem.official_suite, kind.ranked_suite):
            raise Invalid(f"a file cannot be judged on {suite!r}", field=f"{incoming.field_prefix}suite")
        blob = incoming.source.blob
        files = to_json({kind.submission_file if incoming.generated else NO_SOLUTION: blob})
        return NewSubmissionRow(
            id=new_id("sub"),
            problem=problem.id,
            files=files,
            model=incoming.model,
            harness=incoming.harness,
            version_id=version_id,
            suite=suite,
            attempt=incoming.attempt,
            digest=blob.digest,
        )


def _similar_id(unknown_id: str, problem_ids: list[str]) -> str | None:
    """Return the id that the caller probably meant: one with a prefix that was left out, or a near spelling."""
    for problem_id in problem_ids:
        if problem_id.endswith(f"/{unknown_id}"):
            return problem_id
    matches = difflib.get_close_matches(unknown_id, problem_ids, n=1, cutoff=0.9)
    return matches[0] if matches else None


async def add_group(db: Connection, owner: str, group: Group) -> str:
    group_id = new_id("grp")
    statement = "INSERT INTO groups (id, kind, owner, name) VALUES ($1, $2, $3, $4)"
    await db.execute(statement, group_id, group.kind, owner, group.name)
    return group_id


def log_accepted(owner: str, rows: Sequence[NewSubmissionRow]) -> None:
    for row in rows:
        log.info("submission accepted", submission=row.id, problem=row.problem, owner=owner)


async def insert(
    db: Connection, owner: str, rows: Sequence[NewSubmissionRow], group_id: str | None, *, payer: str | None = None
) -> None:
    """Insert submissions, each with an official evaluation.

    The evaluations belong to `payer`, which defaults to `owner`. They wait in its lane, and count against its quota.
    """
    await db.execute(_INSERT, owner, payer or owner, group_id, *fetch.columns([astuple(row) for row in rows], 10))


async def _refuse_if_contested(pool: Pool, batch: Sequence[IncomingSubmission]) -> None:
    """Refuse if a problem is in a round that has a daily quota and has not closed.

    A submission outside an entry would bypass that quota.
    """
    contested = await fetch.optional_value(
        pool,
        str,
        """SELECT problem FROM rounds, unnest(problems) problem
           WHERE problem = ANY($1) AND daily_quota IS NOT NULL AND coalesce(closes_at > now(), true) LIMIT 1""",
        list({incoming.problem for incoming in batch}),
    )
    if contested:
        first = next(incoming for incoming in batch if incoming.problem == contested)
        cause = f"{contested} is in a round with a daily quota; enter that with `fjudge entries submit`"
        raise Conflict(cause, field=f"{first.field_prefix}problem")
