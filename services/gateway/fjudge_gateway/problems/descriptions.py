"""Describes problem versions for the API, and caches the descriptions, which are much smaller than manifests."""

import asyncio
import collections
import itertools
from collections.abc import AsyncIterator, Container, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fjudge import api
from fjudge.jobs import describe_required_gpu
from fjudge.kinds.registry import kind_of
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.versions import ProblemVersion, VersionCache
from fjudge_gateway.problems import findings
from fjudge_gateway.scheduler import jobs

_PROBLEMS_PER_QUERY = 50
_MAX_CACHED_BYTES = 16 << 20  # of descriptions as JSON
_MAX_BYTES_EACH = 256 << 10
_PREPARATIONS = """
    SELECT version_id, name, state, result FROM preparations JOIN jobs ON id = job WHERE version_id = ANY($1)"""
# Apart from its check, a description depends only on the version and on its preparations. The stamp changes whenever
# one of those does.
_STAMPS = f"""
    SELECT v.problem, v.id AS version_id, {findings.COLUMNS},
           concat_ws(' ', v.id, (SELECT string_agg(concat_ws(' ', name, job, state, ended_at), ' ' ORDER BY name)
                                 FROM preparations JOIN jobs j ON j.id = job WHERE version_id = v.id)) AS stamp
    FROM unnest($1::bigint[]) WITH ORDINALITY wanted (id, position) JOIN problem_versions v USING (id)
    {findings.JOIN}
    ORDER BY position"""
_STAMPS_PER_QUERY = 500


class _Preparation(jobs.NamedJob, frozen=True):
    version_id: int


class Description(Struct, frozen=True):
    """A problem as an operator sees it while every queue that it needs has a worker."""

    problem: api.Problem
    queues: Sequence[str]

    def view(self, served_queues: Container[str], *, operator: bool) -> api.Problem:
        problem = self.problem if operator else _without_secrets(self.problem)
        unserved = (queue for queue in self.queues if queue not in served_queues)
        missing = [*problem.lacks, *filter(None, map(describe_required_gpu, unserved))]
        if not missing or problem.status == "broken":
            return replace(problem, lacks=missing)
        return replace(problem, lacks=missing, status="lacking", message=f"it lacks {'; '.join(missing)}")


def _without_secrets(problem: api.Problem) -> api.Problem:
    return replace(problem, detail=None, check_message="", findings=findings.public_summary(problem.findings))


class _Stamped(findings.CheckRow, frozen=True):
    problem: str
    version_id: int
    stamp: str


class _Entry(Struct, frozen=True):
    """What was found out about a problem while it had this stamp."""

    stamp: str
    is_broken: bool
    description: Description | None = None  # None if there was no room for it
    json_bytes: int = 0


class Descriptions:
    """Keeps an entry for each problem. An entry is used only after its stamp has been compared with the database's.

    A full cache admits no more descriptions. Evicting the oldest would make a listing of all problems miss every time.
    """

    def __init__(self, pool: Pool, versions: VersionCache) -> None:
        self._pool = pool
        self._versions = versions
        self._entries: dict[str, _Entry] = {}
        self._cached_bytes = 0

    async def of(self, version_ids: Sequence[int]) -> AsyncIterator[Description]:
        """Yield the versions' descriptions, in the given order."""
        async for rows in self._stamps(version_ids):
            for batch in itertools.batched(rows, _PROBLEMS_PER_QUERY):
                cached = [entry.description if (entry := self._entry(row)) else None for row in batch]
                fresh = self._read([row for row, description in zip(batch, cached, strict=True) if not description])
                for row, description in zip(batch, cached, strict=True):
                    yield _with_check(description or await anext(fresh), row.decode())

    async def count_broken(self, version_ids: Sequence[int]) -> int:
        count = 0
        async for rows in self._stamps(version_ids):
            entries = [self._entry(row) for row in rows]
            count += sum(entry.is_broken for entry in entries if entry)
            async for description in self._read([row for row, entry in zip(rows, entries, strict=True) if not entry]):
                count += description.problem.status == "broken"
        return count

    async def _stamps(self, version_ids: Sequence[int]) -> AsyncIterator[list[_Stamped]]:
        for batch in itertools.batched(version_ids, _STAMPS_PER_QUERY):
            yield await fetch.rows(self._pool, _Stamped, _STAMPS, batch)

    def _entry(self, row: _Stamped) -> _Entry | None:
        entry = self._entries.get(row.problem)
        return entry if entry and entry.stamp == row.stamp else None

    async def _read(self, rows: Sequence[_Stamped]) -> AsyncIterator[Description]:
        """Describe versions from their manifests and preparations, and cache the descriptions."""
        for batch in itertools.batched(rows, _PROBLEMS_PER_QUERY):
            preparations = collections.defaultdict(list)
            for job in await fetch.rows(self._pool, _Preparation, _PREPARATIONS, [row.version_id for row in batch]):
                preparations[job.version_id].append(job)
            for row in batch:
                version = await self._versions.get(self._pool, row.version_id)
                description = _describe(version, preparations[row.version_id])
                self._keep(row, description)
                yield description
                await asyncio.sleep(0)

    def _keep(self, row: _Stamped, description: Description) -> None:
        if earlier := self._entries.get(row.problem):
            self._cached_bytes -= earlier.json_bytes
        is_broken = description.problem.status == "broken"
        size = len(msgspec.json.encode(description))
        if size <= min(_MAX_BYTES_EACH, _MAX_CACHED_BYTES - self._cached_bytes):
            self._entries[row.problem] = _Entry(row.stamp, is_broken, description, size)
            self._cached_bytes += size
        else:
            self._entries[row.problem] = _Entry(row.stamp, is_broken)


def _with_check(description: Description, check: api.VersionCheck) -> Description:
    problem = replace(
        description.problem, check_state=check.check_state, check_message=check.check_message, findings=check.findings
    )
    return replace(description, problem=problem)


def _describe(version: ProblemVersion, preparation: Sequence[jobs.NamedJob]) -> Description:
    problem = version.manifest
    kind = kind_of(problem.id)
    results = jobs.results_of(preparation)
    fault = jobs.failure_among(preparation) or kind.fault(problem, results)
    needs = kind.needs(problem, results)
    is_prepared = len(results) == len(preparation)
    described = api.Problem(
        id=problem.id,
        kind=problem.kind,
        version=version.digest,
        statement=problem.statement,
        limits=kind.limits(problem),
        feedback=problem.suites[problem.official_suite],
        status="broken" if fault else "ready" if is_prepared else "preparing",
        message=fault.message if fault else needs.caveat,
        detail=(fault.detail if fault else needs.detail) or None,
        lacks=list(needs.lacks),
        fetchable=bool(needs.downloads),
        settings=problem.settings,
        files=list(problem.public_files),
        about=kind.about(problem),
    )
    return Description(described, list(needs.queues))
