"""Reads runs.

A run's own token, and the token that started it, see its results on the development workloads. Only operators see the
results on the hidden workloads.
"""

import datetime
import itertools
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from msgspec import Struct
from sqlalchemy import BindParameter, bindparam, false, func, select

from fjudge import api
from fjudge.kinds.paper.spec import DEVELOPMENT
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import compose, fetch, paging, tables
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.db.paging import AnySelect, PageQuery
from fjudge_gateway.refusal import NotFound
from fjudge_gateway.streaming import lazy
from fjudge_gateway.submissions.reading import Submissions

CURRENT_RUN = "current"  # a run's token may use this in place of its run's id
_TRAIN_CALLS = f"submissions s JOIN evaluations e ON e.submission = s.id AND e.official AND e.suite = '{DEVELOPMENT}'"
_OPEN_TRAIN_CALL = f"SELECT s.id FROM {_TRAIN_CALLS} WHERE s.group_id = r.id AND e.finished_at IS NULL LIMIT 1"
_TRAIN_SECONDS_LEFT = f"""
    train_budget_s - (SELECT coalesce(sum((c.result ->> 'wall_ms')::float8), 0) / 1000
                      FROM {_TRAIN_CALLS} JOIN cases c ON c.evaluation = e.id WHERE s.group_id = r.id)"""
_VERSION_OF_TRAIN_CALL = f"""
    SELECT v.number FROM {_TRAIN_CALLS} JOIN run_versions v ON v.run = s.group_id AND v.files::text = s.files::text
    WHERE s.id = $1 AND s.group_id = $2"""
_ALL_VERSIONS = """
    SELECT number, digest, created_at, development, unofficial FROM run_versions WHERE run = $1 ORDER BY number"""
_ONE_VERSION = """
    SELECT number, digest, created_at, development, unofficial FROM run_versions WHERE run = $1 AND number = $2"""
_VERSIONS_PER_QUERY = 8
_runs = tables.runs.alias("r")


class RunRow(Struct, frozen=True):
    id: str
    number: int  # the order of creation, for paging
    token: str  # the id of the run's own token
    problem: str
    version_id: int
    model: str
    harness: str
    created_at: datetime.datetime
    deadline: datetime.datetime
    expired: bool  # whether the deadline has passed
    train_calls_left: int
    train_seconds_left: float  # may be negative
    training: str | None  # the submission of the train call that is being judged
    stored: int | None  # the number of the fallback version
    final: int | None  # the number of the final version
    result: str | None  # the final version's submission
    ending: api.Ending | None
    reason: str | None
    ended_at: datetime.datetime | None
    cancelled_by: api.Role | None


class _VersionRow(Struct, frozen=True):
    number: int
    digest: str
    created_at: datetime.datetime
    development: str | None  # the submission of its latest train call
    unofficial: str | None  # the submission that scores it on the hidden workloads after the run has ended


def _visible_runs(operator: bool, token_id: str | BindParameter[str]) -> AnySelect:
    """Select the runs that a token may see: all for an operator, or else those that it started or belongs to."""
    columns = compose.columns(
        RunRow,
        _runs,
        expired=_runs.c.deadline < func.clock_timestamp(),
        training=compose.raw(_OPEN_TRAIN_CALL),
        train_seconds_left=compose.raw(_TRAIN_SECONDS_LEFT),
    )
    if operator:
        return select(*columns)
    groups = tables.groups
    is_own = (groups.c.owner == token_id) | (_runs.c.token == token_id)
    # coalesce hides from the planner how few runs may match. It would otherwise sort all runs for each page.
    return select(*columns).join_from(_runs, groups, groups.c.id == _runs.c.id).where(func.coalesce(is_own, false()))


_VISIBLE_BY_ID = {
    operator: compose.Template(_visible_runs(operator, bindparam("token_id")).where(_runs.c.id == bindparam("run_id")))
    for operator in (False, True)
}


def resolve_id(caller: Caller, run_id: str) -> str | None:
    """Return the id that `run_id` stands for. `current` means the caller's own run, or None if it has none."""
    return caller.run if run_id == CURRENT_RUN else run_id


async def fetch_run(db: Connection | Pool, caller: Caller, run_id: str) -> RunRow:
    """Return a run's row. Refuse a run that the caller may not see."""
    by_id = _VISIBLE_BY_ID[caller.operator].bind(token_id=caller.id, run_id=resolve_id(caller, run_id))
    if run := await fetch.optional_row(db, RunRow, *by_id):
        return run
    raise NotFound(f"you have no run {run_id!r}")


@dataclass(frozen=True)
class Runs:
    """Reads runs on behalf of a caller."""

    pool: Pool
    submissions: Submissions

    async def get(self, caller: Caller, run_id: str, wait_s: float = 0) -> api.Run:
        """Return a run with its versions, after waiting up to `wait_s` for their results.

        Only results that the caller may see are waited for, so the timing says nothing about the hidden workloads.
        """
        run = await fetch_run(self.pool, caller, run_id)
        versions = await fetch.rows(self.pool, _VersionRow, _ALL_VERSIONS, run.id)
        if wait_s:
            ids = _visible_submissions(caller, versions)
            if caller.operator and run.result:
                ids.append(run.result)
            await self.submissions.until_ended(_as_owner(caller, run), ids, wait_s)
            run = await fetch_run(self.pool, caller, run_id)
        return await self._view(caller, run, lazy.series(lambda: self._versions(caller, run, versions)))

    async def version(self, caller: Caller, run_id: str, number: int) -> api.Version:
        """Return a version that is known to exist."""
        run = await fetch_run(self.pool, caller, run_id)
        row = await fetch.row(self.pool, _VersionRow, _ONE_VERSION, run.id, number)
        (version,) = [version async for version in self._versions(caller, run, [row])]
        return version

    async def train_call(self, caller: Caller, submission_id: str) -> tuple[int, api.Submission] | None:
        """Return the version's number and the submission of a train call in the caller's own run, if there is one."""
        run = await fetch_run(self.pool, caller, CURRENT_RUN)
        number = await fetch.optional_value(self.pool, int, _VERSION_OF_TRAIN_CALL, submission_id, run.id)
        if number is None:
            return None
        return number, await self.submissions.one(_as_owner(caller, run), submission_id)

    async def listing(self, caller: Caller, query: PageQuery) -> api.Page[api.Run]:
        """List the runs that the caller may see, without their versions."""
        visible = _visible_runs(caller.operator, caller.id)
        page = await paging.newest_first(self.pool, RunRow, visible, _runs.c.number, query)
        return page.of_large_items(lambda run: self._view(caller, run, []))

    async def _versions(self, caller: Caller, run: RunRow, rows: Sequence[_VersionRow]) -> AsyncIterator[api.Version]:
        for batch in itertools.batched(rows, _VERSIONS_PER_QUERY):
            visible = self.submissions.iterate(_as_owner(caller, run), _visible_submissions(caller, batch))
            by_id = {submission.id: submission async for submission in visible}
            for row in batch:
                yield api.Version(
                    number=row.number,
                    digest=row.digest,
                    created_at=row.created_at,
                    development=by_id.get(row.development) if row.development else None,
                    unofficial=by_id.get(row.unofficial) if row.unofficial else None,
                )

    async def _view(self, caller: Caller, run: RunRow, versions: list[api.Version]) -> api.Run:
        return api.Run(
            id=run.id,
            problem=run.problem,
            model=run.model,
            harness=run.harness,
            created_at=run.created_at,
            deadline=run.deadline,
            train_calls_left=run.train_calls_left,
            train_seconds_left=max(0, run.train_seconds_left),
            ended_at=run.ended_at,
            ending=run.ending,
            reason=run.reason,
            cancelled_by=run.cancelled_by,
            stored=run.stored,
            final=run.final,
            versions=versions,
            result=await self.submissions.one(caller, run.result) if caller.operator and run.result else None,
        )


def _as_owner(caller: Caller, run: RunRow) -> Caller:
    """Return a caller that can read the run's submissions, which the run's own token owns."""
    return Caller(run.token, caller.operator)


def _visible_submissions(caller: Caller, versions: Sequence[_VersionRow]) -> list[str]:
    """Return the ids of the versions' submissions that the caller may see."""
    ids = []
    for version in versions:
        if version.development:
            ids.append(version.development)
        if version.unofficial and caller.operator:
            ids.append(version.unofficial)
    return ids
