"""Starts runs, adds and uses their versions, and ends them.

A version is a patch that the agent has sent. Each change locks the run's row, so that a run keeps to its quota and ends
only once, however many gateways serve it.
"""

import contextlib
import functools
from collections.abc import AsyncIterator
from dataclasses import dataclass

from msgspec import Struct

from fjudge import api
from fjudge.kinds.paper.spec import DEVELOPMENT, HIDDEN, PATCH_FILE, spec_of
from fjudge.logs import log
from fjudge.records import Blob
from fjudge.store import Store
from fjudge_gateway.auth import quotas, tokens
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import fetch, sweeping
from fjudge_gateway.db.database import Connection, Pool, new_id, to_json
from fjudge_gateway.db.idempotency import Claim, Key, once
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.problems.catalog import Catalog
from fjudge_gateway.refusal import Conflict, NotFound, OverQuota, TooLarge
from fjudge_gateway.runs import reading
from fjudge_gateway.runs.reading import RunRow
from fjudge_gateway.scheduler.loop import Scheduler
from fjudge_gateway.streaming.uploads import Upload
from fjudge_gateway.submissions import intake

_MAX_VERSIONS = 2000
_VERSION = """
    SELECT number, files, development, d.state AS development_state FROM run_versions v
    LEFT JOIN evaluations d ON d.submission = v.development AND d.official WHERE run = $1 AND number = $2"""
# The versions that have no score on the hidden workloads and are not being judged on them.
# $2 is the number of the final version, and $3 is its submission.
_UNSCORED = """
    SELECT number, files FROM run_versions
    LEFT JOIN evaluations e ON official AND submission = CASE WHEN number = $2 THEN $3 ELSE unofficial END
    WHERE run = $1 AND coalesce(e.state, 'error') IN ('error', 'cancelled') ORDER BY number"""
_EXPIRED = "SELECT id FROM runs WHERE ended_at IS NULL AND deadline < now()"


class _Patch(Struct, frozen=True):
    """The fields that are needed to submit a version."""

    number: int
    files: str  # JSON: a Blob for each file name


class _Version(_Patch, frozen=True):
    development: str | None  # the submission of its latest train call
    development_state: api.State | None


@dataclass(frozen=True)
class RunLifecycle:
    """The operations that change a run."""

    pool: Pool
    store: Store
    catalog: Catalog
    versions: VersionCache
    scheduler: Scheduler

    async def start(self, caller: Caller, request: api.NewRun, key: Key) -> tuple[str, str | None]:
        """Start a run. Return its id and its token's secret."""
        claim = await once(self.pool, key, "run", request, functools.partial(self._start, caller, request))
        return claim.created_ids[0], (await tokens.from_claim(self.pool, claim)).token

    async def _start(self, caller: Caller, request: api.NewRun, claim: Claim) -> None:
        problem = await self.catalog.get(caller, request.problem)
        if problem.kind != "paper":
            raise Conflict("only paper tasks have runs", field="problem")
        if problem.lacks:
            raise Conflict(problem.message, field="problem")
        version_id = (await self.catalog.current([problem.id], operator=True))[problem.id]
        quota = spec_of(await self.versions.manifest(self.pool, version_id)).quota
        async with self.pool.acquire() as db, db.transaction():
            if caller.has_quota:
                await quotas.spend(db, caller, 1)
            run_id = await intake.add_group(db, caller.id, intake.Group("run", None))
            token_id = await tokens.create_for_run(db, run_id, claim)
            await db.execute(
                """INSERT INTO runs (id, token, problem, version_id, model, harness, deadline,
                                     train_calls_left, train_budget_s)
                   VALUES ($1, $2, $3, $4, $5, $6, now() + make_interval(secs => $7), $8, $9)""",
                run_id,
                token_id,
                problem.id,
                version_id,
                request.model,
                request.harness,
                quota.wall_time_seconds,
                quota.max_train_calls,
                quota.max_train_wall_seconds,
            )
            await claim.take(db, run_id)

    async def max_patch_bytes(self, caller: Caller, run_id: str) -> int:
        """Return the size limit that the run's task sets for a patch."""
        run = await reading.fetch_run(self.pool, caller, run_id)
        return spec_of(await self.versions.manifest(self.pool, run.version_id)).scope.max_bytes

    async def add_version(self, caller: Caller, run_id: str, patch: Upload, purpose: str | None, key: Key) -> int:
        """Add a patch to a run, and return its version's number. A patch that was sent before keeps its number.

        With a `purpose`, the version is then used as in `use_version`.
        """
        blob = patch.blob

        async def add(claim: Claim) -> None:
            limit_bytes = await self.max_patch_bytes(caller, run_id)
            if blob.size > limit_bytes:
                raise TooLarge(f"it has {blob.size} bytes, and the task's limit is {limit_bytes}", field="patch")
            # The store may be slow, so no lock or connection is held meanwhile. A refused patch is not uploaded.
            run = await reading.fetch_run(self.pool, caller, run_id)
            if not await _number_of(self.pool, run, blob):
                await _next_number(self.pool, run)
                await self.store.put(blob, patch.content)
            async with self._locked(caller, run_id) as (db, run):
                number = await _number_of(db, run, blob) or await _insert_version(db, run, blob)
                if not purpose:
                    await claim.take(db, str(number))
                    return
            # This is a second transaction, so that the version is kept even if its use is refused.
            async with self._locked(caller, run_id) as (db, run):
                await _use_version(db, run, number, purpose)
                await claim.take(db, str(number))

        request = [reading.resolve_id(caller, run_id), blob.digest, purpose]
        claim = await once(self.pool, key, "version", request, add)
        return int(claim.created_ids[0])

    async def use_version(self, caller: Caller, run_id: str, number: int, purpose: str, key: Key) -> str:
        """Use a version for a purpose: `train`, `store` or `final`.

        Return the id of the submission that scores it, or an empty string for `store`.
        """

        async def use(claim: Claim) -> None:
            async with self._locked(caller, run_id) as (db, run):
                submission_id = await _use_version(db, run, number, purpose)
                await claim.take(db, submission_id)

        request = [reading.resolve_id(caller, run_id), number, purpose]
        claim = await once(self.pool, key, "use", request, use)
        return claim.created_ids[0]

    async def end(self, caller: Caller, run_id: str, reason: str | None) -> None:
        """End a run if it is still open. Its stored version, if it has one, becomes its final version."""
        async with self._locked(caller, run_id) as (db, run):
            if not run.ended_at:
                await _end_with_fallback(db, run, None if run.expired else reason)

    async def cancel(self, caller: Caller, run_id: str) -> None:
        """End a run with no final version, and cancel its train call. A client may safely send this again."""
        async with self._locked(caller, run_id) as (db, run):
            if run.ending != "cancelled":
                _require_open(run)
                await _end(db, run, "cancelled", None)
                await db.execute("UPDATE runs SET cancelled_by = $2 WHERE id = $1", run.id, caller.role)
        if run.training:
            await self.scheduler.cancel([run.training], run.cancelled_by or caller.role)

    async def score_others(self, caller: Caller, run_id: str, key: Key) -> None:
        """Score an ended run's other versions on the hidden workloads, in a separate, unofficial group.

        The final version is judged again only if it got no score.
        """
        await once(self.pool, key, "scoring", run_id, functools.partial(self._score_others, caller, run_id))

    async def _score_others(self, caller: Caller, run_id: str, claim: Claim) -> None:
        async with self._locked(caller, run_id) as (db, run):
            if not run.ended_at:
                raise Conflict("the run has not ended")
            group_id = await intake.add_group(db, caller.id, intake.Group("unofficial", run.id))
            for version in await fetch.rows(db, _Patch, _UNSCORED, run.id, run.final, run.result):
                if version.number == run.final:
                    submission_id = await _submit(db, run, version, HIDDEN, run.id)
                    await db.execute("UPDATE runs SET result = $2 WHERE id = $1", run.id, submission_id)
                else:
                    submission_id = await _submit(db, run, version, HIDDEN, group_id)
                    update = "UPDATE run_versions SET unofficial = $3 WHERE run = $1 AND number = $2"
                    await db.execute(update, run.id, version.number, submission_id)
            await claim.take(db, group_id)

    async def end_expired(self) -> None:
        """End runs as their deadlines pass, for as long as the gateway is up."""
        await sweeping.sweep(
            "end an expired run",
            lambda: fetch.values(self.pool, str, _EXPIRED),
            lambda run_id: self.end(Caller("", operator=True), run_id, None),
        )

    @contextlib.asynccontextmanager
    async def _locked(self, caller: Caller, run_id: str) -> AsyncIterator[tuple[Connection, RunRow]]:
        """Lock a run's row in a transaction, and yield the connection and the row. Wake the scheduler on commit."""
        visible_run = await reading.fetch_run(self.pool, caller, run_id)
        async with self.pool.acquire() as db, db.transaction():
            await db.execute("SELECT FROM runs WHERE id = $1 FOR NO KEY UPDATE", visible_run.id)
            yield db, await reading.fetch_run(db, caller, visible_run.id)
        self.scheduler.wake()


async def _number_of(db: Connection | Pool, run: RunRow, patch: Blob) -> int | None:
    """Return the number of the run's version that has this patch, or None if it has none."""
    with_digest = "SELECT number FROM run_versions WHERE run = $1 AND digest = $2"
    return await fetch.optional_value(db, int, with_digest, run.id, patch.digest)


async def _next_number(db: Connection | Pool, run: RunRow) -> int:
    """Return the number that a new version would get. Refuse if the run can take no more."""
    _require_open(run)
    number = 1 + await fetch.value(db, int, "SELECT count(*) FROM run_versions WHERE run = $1", run.id)
    if number > _MAX_VERSIONS:
        raise Conflict(f"a run may have {_MAX_VERSIONS} versions; name one of them final")
    return number


async def _insert_version(db: Connection, run: RunRow, patch: Blob) -> int:
    """Add a patch that is in the store as the run's next version. Return the version's number."""
    number = await _next_number(db, run)
    insert = "INSERT INTO run_versions (run, number, digest, files) VALUES ($1, $2, $3, $4)"
    await db.execute(insert, run.id, number, patch.digest, to_json({PATCH_FILE: patch}))
    return number


async def _train(db: Connection, run: RunRow, version: _Version) -> str:
    """Spend a train call to score a version on the development workloads. Return the submission's id.

    If the version already has such a score, or is waiting for it, return that submission and spend nothing.
    """
    if version.development and version.development_state not in ("error", "cancelled"):
        return version.development
    _require_open(run)
    if run.training:
        raise OverQuota("quota_exhausted: one train call runs at a time", retry_after_s=2)
    if not run.train_calls_left or run.train_seconds_left <= 0:
        exhausted = "time" if run.train_calls_left else "calls"
        raise Conflict(f"quota_exhausted: the run has no train {exhausted} left")
    submission_id = await _submit(db, run, version, DEVELOPMENT, run.id)
    update = "UPDATE run_versions SET development = $3 WHERE run = $1 AND number = $2"
    await db.execute(update, run.id, version.number, submission_id)
    await db.execute("UPDATE runs SET train_calls_left = train_calls_left - 1 WHERE id = $1", run.id)
    return submission_id


async def _store_as_fallback(db: Connection, run: RunRow, version: _Version) -> str:
    """Make a version the fallback, which becomes final if the run ends without naming one. Nothing is submitted."""
    _require_open(run)
    await db.execute("UPDATE runs SET stored = $2 WHERE id = $1", run.id, version.number)
    return ""


async def _name_final(db: Connection, run: RunRow, version: _Version) -> str:
    """End a run with this version as its final one, and return the submission's id. Naming it again changes nothing."""
    if (run.ending, run.final) != ("final_named", version.number):
        _require_open(run)
        await _end(db, run, "final_named", version.number)
    return await fetch.value(db, str, "SELECT result FROM runs WHERE id = $1", run.id)


_USE_BY_PURPOSE = {"train": _train, "store": _store_as_fallback, "final": _name_final}


async def _use_version(db: Connection, run: RunRow, number: int, purpose: str) -> str:
    version = await _fetch_version(db, run, number)
    return await _USE_BY_PURPOSE[purpose](db, run, version)


def _require_open(run: RunRow) -> None:
    if run.ended_at or run.expired:
        raise Conflict(f"the run has ended: {run.ending or 'its time is up'}")


async def _fetch_version(db: Connection, run: RunRow, number: int) -> _Version:
    bounded_number = min(number, _MAX_VERSIONS + 1)  # a client's number may not fit in the integer column
    if version := await fetch.optional_row(db, _Version, _VERSION, run.id, bounded_number):
        return version
    raise NotFound(f"the run has no version {number}")


async def _end_with_fallback(db: Connection, run: RunRow, reason: str | None) -> None:
    """End a run whose agent named no final version. Only a harness gives a `reason`."""
    ending: api.Ending
    if reason:
        ending = "ended_by_harness"
    elif run.stored:
        ending = "stored_final"
    else:
        ending = "no_final"
    await _end(db, run, ending, run.stored, reason)


async def _end(db: Connection, run: RunRow, ending: api.Ending, final: int | None, reason: str | None = None) -> None:
    """Record a run's ending, and submit its final version, if it has one, on the hidden workloads."""
    result = None
    if final:
        version = await _fetch_version(db, run, final)
        result = await _submit(db, run, version, HIDDEN, run.id)
    await db.execute(
        """UPDATE runs SET ending = $2, reason = $3, final = $4, result = $5, ended_at = least(now(), deadline)
           WHERE id = $1""",
        run.id,
        ending,
        reason,
        final,
        result,
    )
    log.info("run ended", run=run.id, ending=ending, submission=result)


async def _submit(db: Connection, run: RunRow, version: _Patch, suite: str, group_id: str) -> str:
    """Submit a version in a group, and return the submission's id.

    The group's owner is charged: the token that started the run, or the operator who asked to score its other versions.
    A submission outside the run's own group names no model, so that no report counts it for that model.
    """
    in_own_group = group_id == run.id
    model = run.model if in_own_group else None
    harness = run.harness if in_own_group else None
    train_s = run.train_seconds_left if suite == DEVELOPMENT else None
    row = intake.NewSubmissionRow(
        new_id("sub"), run.problem, version.files, model, harness, run.version_id, suite, train_s=train_s
    )
    payer = await fetch.value(db, str, "SELECT owner FROM groups WHERE id = $1", group_id)
    await intake.insert(db, run.token, [row], group_id, payer=payer)
    intake.log_accepted(run.token, [row])
    return row.id
