"""Has a problem checked again for an operator, on every version that a leaderboard can show."""

from fjudge.kinds.base import Plan
from fjudge.kinds.registry import kind_of
from fjudge.records import digest_of
from fjudge_gateway.db import database, fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.problems import check_requests, rebuilding
from fjudge_gateway.problems.rebuilding import Build
from fjudge_gateway.scheduler import jobs

_DONE_BY_CONTENT = """
    SELECT id, name, state, result FROM unnest($1::text[], $2::text[]) wanted (name, shared_key)
    JOIN jobs USING (shared_key) WHERE state = 'done'"""


async def request(pool: Pool, versions: VersionCache, problem_id: str, current_id: int) -> None:
    """Check a problem's current version, and its superseded ones that have results. Repeat their failed builds."""
    for version_id in (current_id, *await check_requests.superseded_with_results(pool, problem_id)):
        version = await versions.get(pool, version_id)
        plan = kind_of(problem_id).prepare(version.manifest)
        builds = [*await rebuilding.done_preparations(pool, problem_id, version.digest), *await _done(pool, plan)]
        to_redo = rebuilding.faulty(version.manifest, builds)
        async with database.scheduling(pool) as db:
            await rebuilding.discard(db, to_redo)
            if again := {build.name: plan[build.name] for build in to_redo if build.name in plan}:
                await jobs.add_pinned(db, again, version_id, lane=jobs.BACKGROUND, rank=version_id)
            await check_requests.request(db, version_id)


async def _done(pool: Pool, plan: Plan) -> list[Build]:
    """Find a plan's builds by their content. A superseded version has no preparations, but would reuse these."""
    return await fetch.rows(pool, Build, _DONE_BY_CONTENT, list(plan), [digest_of(job) for job in plan.values()])
