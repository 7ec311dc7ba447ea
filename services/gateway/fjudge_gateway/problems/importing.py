"""Adds problem versions: a whole manifest from an import, or an operator's amendment to the current version."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from fjudge import api
from fjudge.errors import ProblemError
from fjudge.kinds.base import Plan
from fjudge.kinds.registry import kind_of
from fjudge.logs import log
from fjudge.records import Amendment, Blob, Manifest
from fjudge.store import Store, for_each
from fjudge_gateway.db import database, fetch
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.db.idempotency import Claim, Key, once
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.problems import check_requests, rebuilding
from fjudge_gateway.refusal import Conflict, Invalid, NotFound
from fjudge_gateway.scheduler import jobs


@dataclass(frozen=True)
class Importer:
    """Checks and stores problem versions, and queues the jobs that prepare them, and their check."""

    pool: Pool
    store: Store
    versions: VersionCache
    wake_scheduler: Callable[[], None]
    check_problems: bool

    async def missing(self, blobs: Iterable[Blob]) -> list[Blob]:
        """Return the files that are not in the store, each once."""
        distinct = list(dict.fromkeys(blobs))
        are_stored = await for_each(self.store.has, distinct)
        return [blob for blob, is_stored in zip(distinct, are_stored, strict=True) if not is_stored]

    async def add(self, problem: Manifest, key: Key) -> api.Imported:
        """Make a manifest its problem's current version, and start building its helpers.

        The attachments and settings that operators had added to the previous version carry over.
        """
        amendment = Amendment(problem.id, dict(problem.attached), dict(problem.settings))

        def revise(previous: Manifest | None) -> Manifest:
            if previous is None:
                return amendment.applied_to(problem)
            return amendment.applied_to(replace(problem, attached=previous.attached, settings=previous.settings))

        version = await asyncio.to_thread(lambda: problem.version)  # hashing a large manifest is slow
        return await self._revise(problem.id, revise, key, version)

    async def amend(self, amendment: Amendment, key: Key) -> api.Imported:
        """Apply an amendment to a problem's current version, and make the result current."""

        def revise(previous: Manifest | None) -> Manifest:
            if previous is None:
                raise NotFound(f"there is no problem {amendment.problem!r}", field="problem")
            return amendment.applied_to(previous)

        return await self._revise(amendment.problem, revise, key, amendment)

    async def _revise(
        self, problem_id: str, revise: Callable[[Manifest | None], Manifest], key: Key, request: str | Amendment
    ) -> api.Imported:
        """Replace the current version with what `revise` makes of it. Start again if another request gets in first."""

        async def store_version(claim: Claim) -> None:
            while True:
                previous_id = await _current_version_id(self.pool, problem_id)
                problem = revise(await self.versions.manifest(self.pool, previous_id) if previous_id else None)
                if await self._replace(previous_id, problem, claim):
                    return

        claim = await once(self.pool, key, "problem", request, store_version)
        version, change = claim.created_ids  # `_replace` stores these with the key, so a retry gets the same response
        self.wake_scheduler()
        return msgspec.convert({"id": problem_id, "version": version, "change": change}, api.Imported)

    async def _replace(self, previous_id: int | None, problem: Manifest, claim: Claim) -> bool:
        """Make a manifest the current version. Do nothing and return False if that is no longer `previous_id`."""
        preparations = await self._validate(problem)
        version = await asyncio.to_thread(lambda: problem.version)
        to_redo = rebuilding.faulty(problem, await rebuilding.done_preparations(self.pool, problem.id, version))
        async with database.scheduling(self.pool) as db:
            if await _current_version_id(db, problem.id) != previous_id:
                return False
            await rebuilding.discard(db, to_redo)
            version_id = await _store_as_current(db, problem, version)
            await jobs.add_pinned(db, preparations, version_id, lane=jobs.BACKGROUND, rank=version_id)
            if previous_id not in (None, version_id):
                await check_requests.note_replacement(db, problem.id, version_id)
            if self.check_problems:
                await check_requests.add(db, version_id)
            await claim.take(db, version, _change(previous_id, version_id))
        if previous_id != version_id:
            log.info("problem imported", problem=problem.id, version=version)
        return True

    async def _validate(self, problem: Manifest) -> Plan:
        """Refuse a manifest that is invalid, or whose files are not stored. Return the jobs that prepare it."""
        try:
            preparations = kind_of(problem.id).prepare(problem)
        except ProblemError as error:
            raise Invalid(str(error)) from error
        if problem.official_suite not in problem.suites:
            raise Invalid("it is not one of the manifest's suites", field="official_suite")
        files = [*problem.files.items(), *problem.attached.items()]
        missing = set(await self.missing(blob for _, blob in files))
        for name, blob in files:
            if blob in missing:
                raise Conflict(f"{name} has not been uploaded", field="files")
        return preparations


async def _current_version_id(db: Connection | Pool, problem_id: str) -> int | None:
    return await fetch.optional_value(db, int, "SELECT version_id FROM problems WHERE id = $1", problem_id)


async def _store_as_current(db: Connection, problem: Manifest, version: str) -> int:
    """Store a version, unless it is stored already, and make it the current one. Return its id."""
    version_id = await fetch.value(
        db,
        int,
        """INSERT INTO problem_versions (problem, version, manifest, in_process)
           VALUES ($1, $2, convert_from($3, 'UTF8')::json, $4)
           ON CONFLICT (problem, version) DO UPDATE SET version = $2 RETURNING id""",
        problem.id,
        version,
        msgspec.json.encode(problem),
        kind_of(problem.id).isolation(problem) == "in_process",
    )
    await db.execute(
        "INSERT INTO problems (id, version_id) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET version_id = $2",
        problem.id,
        version_id,
    )
    return version_id


def _change(previous_id: int | None, version_id: int) -> str:
    if previous_id is None:
        return "created"
    return "unchanged" if previous_id == version_id else "updated"
