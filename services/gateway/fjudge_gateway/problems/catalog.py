"""Reads the problems that a caller may see."""

from collections.abc import AsyncIterator, Collection, Sequence

from msgspec import Struct
from sqlalchemy import ColumnElement, any_, bindparam, func, select

from fjudge import api
from fjudge.kinds.registry import KINDS
from fjudge.records import Blob, Bucket, Manifest
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import compose, fetch, paging
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.paging import AnySelect, PageQuery
from fjudge_gateway.db.tables import problems
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.problems import findings, rechecking
from fjudge_gateway.problems.descriptions import Descriptions
from fjudge_gateway.refusal import NotFound
from fjudge_gateway.scheduler import workers

_KINDS_IN_ROUNDS = ", ".join(f"'{kind.name}'" for kind in KINDS.values() if kind.in_rounds)
# A problem of a kind that has rounds is hidden from agents until a round that includes it opens.
_IS_RELEASED = compose.raw(
    f"""split_part(id, '/', 1) NOT IN ({_KINDS_IN_ROUNDS})
        OR EXISTS (SELECT FROM rounds WHERE id = ANY(rounds.problems) AND opens_at <= now())"""
)


class _ProblemRow(Struct, frozen=True):
    id: str
    version_id: int


def is_under(problem_id: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    """Return the condition that a problem's id is `prefix`, or starts with it and a slash."""
    return func.starts_with(problem_id.concat(compose.raw("'/'")), prefix.rstrip("/") + "/")


def _visible_problems(operator: bool) -> AnySelect:
    """Select the problems that a caller may see. Every query for a caller's problems starts from this one."""
    every_problem = select(*compose.columns(_ProblemRow, problems))
    return every_problem if operator else every_problem.where(_IS_RELEASED)


_VISIBLE_AMONG = {
    operator: compose.Template(_visible_problems(operator).where(problems.c.id == any_(bindparam("ids"))))
    for operator in (False, True)
}


class Catalog:
    """Looks up problems and their public files on behalf of a caller."""

    def __init__(self, pool: Pool, versions: VersionCache) -> None:
        self._pool = pool
        self._versions = versions
        self._descriptions = Descriptions(pool, versions)

    async def current(self, problem_ids: Collection[str], *, operator: bool) -> dict[str, int]:
        """Return the id of each problem's current version. Leave out problems that are unknown or hidden."""
        rows = await fetch.rows(self._pool, _ProblemRow, *_VISIBLE_AMONG[operator].bind(ids=list(problem_ids)))
        return {row.id: row.version_id for row in rows}

    async def ids(self, caller: Caller) -> list[str]:
        return await fetch.values(self._pool, str, *compose.to_sql(_visible_problems(caller.operator)))

    async def count_broken(self) -> int:
        """Count the problems whose checker or environment does not build."""
        version_ids = await fetch.value(self._pool, list[int], "SELECT ARRAY(SELECT version_id FROM problems)")
        return await self._descriptions.count_broken(version_ids)

    async def manifest(self, caller: Caller, problem_id: str) -> Manifest:
        """Return a problem's whole manifest. It lists hidden files, so send it only to an operator."""
        return await self._versions.manifest(self._pool, await self._version_id_for(caller, problem_id))

    async def public_files(self, caller: Caller, problem_id: str) -> dict[str, Blob]:
        return (await self.manifest(caller, problem_id)).public_files

    async def public_file(self, caller: Caller, problem_id: str, name: str) -> Blob:
        problem = await self.manifest(caller, problem_id)
        blob = problem.attached.get(name) or problem.files.get(name)
        if not blob or blob.bucket != Bucket.PUBLIC:
            raise NotFound(f"{problem_id} has no public file {name!r}")
        return blob

    async def get(self, caller: Caller, problem_id: str) -> api.Problem:
        version_id = await self._version_id_for(caller, problem_id)
        (problem,) = [problem async for problem in self._describe(caller, [version_id])]
        return problem

    async def check_again(self, caller: Caller, problem_id: str) -> api.Problem:
        await rechecking.request(self._pool, self._versions, problem_id, await self._version_id_for(caller, problem_id))
        return await self.get(caller, problem_id)

    async def check_of(self, caller: Caller, problem_id: str, version: str) -> api.VersionCheck:
        """Return the check of a problem's version, which need not be the current one."""
        await self._version_id_for(caller, problem_id)
        check = (await findings.of_versions(self._pool, [(problem_id, version)])).get((problem_id, version))
        if check is None:
            raise NotFound(f"{problem_id} has no version {version!r}")
        if caller.operator:
            return check
        return api.VersionCheck(check_state=check.check_state, findings=findings.public_summary(check.findings))

    async def iterate(self, caller: Caller, problem_ids: Sequence[str]) -> AsyncIterator[api.Problem]:
        """Yield the problems in the given order. Leave out those that are unknown or hidden."""
        current = await self.current(problem_ids, operator=caller.operator)
        version_ids = [current[problem_id] for problem_id in problem_ids if problem_id in current]
        async for problem in self._describe(caller, version_ids):
            yield problem

    async def listing(self, caller: Caller, query: PageQuery) -> api.Page[api.Problem]:
        visible = _visible_problems(caller.operator)
        page = await paging.alphabetical(self._pool, _ProblemRow, visible, problems.c.id, query)
        return page.of_large_items_in_bulk(lambda rows: self._describe(caller, [row.version_id for row in rows]))

    async def _version_id_for(self, caller: Caller, problem_id: str) -> int:
        """Return the version that the caller sees. A run's token sees only its own task, as it was at the start."""
        if caller.run:
            of_run = "SELECT version_id FROM runs WHERE id = $1 AND problem = $2"
            version_id = await fetch.optional_value(self._pool, int, of_run, caller.run, problem_id)
        else:
            version_id = (await self.current([problem_id], operator=caller.operator)).get(problem_id)
        if version_id is None:
            raise NotFound(f"there is no problem {problem_id!r}")
        return version_id

    async def _describe(self, caller: Caller, version_ids: list[int]) -> AsyncIterator[api.Problem]:
        served_queues = await workers.served_queues(self._pool)
        async for description in self._descriptions.of(version_ids):
            yield description.view(served_queues, operator=caller.operator)
