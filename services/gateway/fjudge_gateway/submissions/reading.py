"""Reads submissions. An agent sees only its own, and an operator sees all.

One submission can have hundreds of megabytes of cases. If it has many, its `cases` field is a `lazy.StandIn`.
"""

import asyncio
import itertools
import math
from collections.abc import AsyncGenerator, AsyncIterator, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from fjudge import api, views
from fjudge.jobs import describe_required_gpu
from fjudge.records import Blob, CaseResult, Outcome, Provenance
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import fetch, paging, tables
from fjudge_gateway.db.changes import Changes
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.refusal import Forbidden, Gone, NotFound
from fjudge_gateway.streaming import lazy
from fjudge_gateway.submissions import filtering, queries
from fjudge_gateway.submissions.open_rows import OpenRows
from fjudge_gateway.submissions.queries import SubmissionQuery, SubmissionRow, WaitingJob

_SUBMISSIONS_PER_QUERY = 16
_CASES_PER_QUERY = 100
_LONG_WAIT_S = 20
_CASE_DECODER = msgspec.json.Decoder(CaseResult)
_CASES_DECODER = msgspec.json.Decoder(tuple[CaseResult, ...])
_PROVENANCE_DECODER = msgspec.json.Decoder(list[Provenance])
_MAX_OPEN_RESULTS = 1000


class _CaseRow(paging.PositionedRow, frozen=True):
    result: str


@dataclass(frozen=True)
class Submissions:
    """Reads submissions on behalf of a caller."""

    pool: Pool
    versions: VersionCache
    changes: Changes
    open_rows: OpenRows
    # The fields of the results of open submissions. Thousands of waiting clients have the same few.
    _open_results: dict[tuple[object, ...], dict[str, Any]] = field(default_factory=dict)

    async def one(self, caller: Caller, submission_id: str, wait_s: float = 0) -> api.Submission:
        """Return a submission, after waiting up to `wait_s` seconds for it to end."""
        if not wait_s:
            (submission,) = [submission async for submission in self.iterate(caller, [submission_id])]
            return submission
        deadline = _deadline(wait_s)
        with self.changes.watch([submission_id]) as watch:
            while True:
                row = self.open_rows.get(caller, submission_id) or await self._awaited_row(caller, submission_id)
                if row.finished_at or not await watch.next(deadline):
                    return await self._view(caller, row)

    def many(self, caller: Caller, ids: Sequence[str], *, awaited: bool = False) -> list[api.Submission]:
        """Return a stand-in for submissions that are known to be the caller's."""
        return lazy.series(lambda: self.iterate(caller, ids, awaited=awaited))

    async def iterate(
        self, caller: Caller, ids: Sequence[str], cases: bool = True, *, awaited: bool = False
    ) -> AsyncIterator[api.Submission]:
        """Yield the submissions in the given order. Refuse an id that the caller may not see.

        `awaited` says that the caller waits for them, so the open ones may come from `open_rows`.
        """
        for batch in itertools.batched(ids, _SUBMISSIONS_PER_QUERY):
            if awaited:
                rows = {row.id: row for row in await self.open_rows.read(caller, batch)}
            else:
                rows = {row.id: row for row in await queries.by_ids(self.pool, caller, batch, with_cases=cases)}
            _require_all(batch, rows)
            for submission_id in batch:
                yield await self._view(caller, rows[submission_id])

    async def by_number(self, caller: Caller, number: int) -> api.Submission:
        if row := await queries.by_number(self.pool, caller, number):
            return await self._view(caller, row)
        raise _not_found(number)

    async def listing(self, caller: Caller, query: SubmissionQuery) -> api.Page[api.Submission]:
        if not caller.operator and (query.verdict or query.problem_fault is not None):  # feedback levels hide them
            raise Forbidden("only an operator may filter by verdict or by problem_fault")
        if not caller.operator and (query.token or query.queue or query.match != "exact"):
            raise Forbidden("only an operator may filter by token, by queue or with match=closest")
        page = await filtering.page(self.pool, caller, query)
        return page.of_large_items_in_bulk(lambda rows: self.iterate(caller, [row.id for row in rows], query.cases))

    async def until_ended(self, caller: Caller, ids: Sequence[str], seconds: float, until: str = "all") -> None:
        """Wait up to `seconds` for "all" or "any" of the submissions to end.

        Refuse an id that the caller may not see.
        """
        deadline = _deadline(seconds)
        pending = set(ids)
        max_pending = 0 if until == "all" else len(pending) - 1
        with self.changes.watch(ids) as watch:
            unknown = [submission_id for submission_id in ids if not self.open_rows.get(caller, submission_id)]
            if unknown:
                pending -= set(unknown).difference(await self.open_among(caller, unknown))
            changed: set[str] = set()
            while len(pending) > max_pending and await watch.next(deadline):
                changed |= pending.intersection(watch.changed_ids)
                if len(pending) - len(changed) <= max_pending:  # until then, a query could not end the wait
                    pending -= changed.difference(await self.open_among(caller, list(changed)))
                    changed.clear()

    async def open_among(self, caller: Caller, ids: Sequence[str]) -> list[str]:
        """Return the ids of the submissions that have not ended. Refuse an id that the caller may not see."""
        rows = await queries.progress(self.pool, caller, ids)
        _require_all(ids, {row.id for row in rows})
        return [row.id for row in rows if not row.ended]

    async def follow(self, caller: Caller, submission_id: str, every_s: float) -> AsyncGenerator[api.Submission]:
        """Yield a submission until it has ended: now, whenever it or the caller's token changes, and at intervals."""
        with self.changes.watch([submission_id, caller.id], with_progress=True) as watch:
            submission = await self.one(caller, submission_id)
            yield submission
            while not submission.ended and await watch.next(_deadline(every_s)):
                if submission_id in watch.changed_ids:
                    submission = await self._view(caller, await self._awaited_row(caller, submission_id))
                yield submission

    async def files(self, caller: Caller, submission_id: str) -> dict[str, Blob]:
        """Return a submission's files, by name."""
        await self.open_among(caller, [submission_id])  # this refuses a submission that the caller may not see
        files = await fetch.optional_value(self.pool, str, "SELECT files FROM submissions WHERE id = $1", submission_id)
        if files is None:
            raise Gone("the submission's files were deleted at the end of this judge's retention period")
        return msgspec.json.decode(files, type=dict[str, Blob])

    async def _awaited_row(self, caller: Caller, submission_id: str) -> SubmissionRow:
        if rows := await self.open_rows.read(caller, [submission_id]):
            return rows[0]
        raise _not_found(submission_id)

    async def _view(self, caller: Caller, row: SubmissionRow) -> api.Submission:
        return api.Submission(
            id=row.id,
            number=row.number,
            owner=row.owner_name,
            group=row.group_id,
            episode_tool=row.episode_tool,
            network_access=row.network_access,
            model=row.model,
            harness=row.harness,
            attempt=row.attempt,
            digest=row.digest,
            suite=row.suite,
            cancelled_by=row.cancelled_by,
            created_at=row.created_at,
            started_at=row.started_at,
            finished_at=row.finished_at,
            **await self._result_fields(caller, row),
        )

    async def _result_fields(self, caller: Caller, row: SubmissionRow) -> dict[str, Any]:
        if row.outcome is not None:
            return asdict(await self._result(caller, row))
        key = (caller.operator, row.version_id, row.suite, row.state, row.waiting_job, row.provenance)
        if (fields := self._open_results.get(key)) is None:
            if len(self._open_results) >= _MAX_OPEN_RESULTS:
                self._open_results.clear()
            fields = self._open_results[key] = asdict(await self._result(caller, row))
        return fields

    async def _result(self, caller: Caller, row: SubmissionRow) -> api.Result:
        version = await self.versions.get(self.pool, row.version_id)
        problem = version.manifest
        outcome = _outcome_so_far(row)
        result = views.visible_result(
            outcome,
            _PROVENANCE_DECODER.decode(row.provenance or "[]"),
            problem,
            row.suite,
            problem_version=version.digest,
            state=row.state,
            operator=caller.operator,
        )
        if row.cases is not None or not views.shows_cases(problem, row.suite, caller.operator):
            return result

        async def visible_batches() -> AsyncIterator[list[api.Case]]:
            async for cases in self._cases(row.evaluation_id):
                yield views.visible_cases(cases, problem, row.suite, caller.operator)

        message = outcome.message or await self._summary(row.evaluation_id)
        return replace(result, cases=lazy.in_batches(visible_batches), message=message)

    async def _summary(self, evaluation_id: int) -> str:
        summary = views.Summary()
        async for cases in self._cases(evaluation_id):
            summary.add(cases)
        return str(summary)

    async def _cases(self, evaluation_id: int) -> AsyncIterator[list[CaseResult]]:
        of_evaluation = tables.cases.c.evaluation == evaluation_id
        async for rows in paging.by_position(self.pool, _CaseRow, tables.cases, of_evaluation, _CASES_PER_QUERY):
            yield [_CASE_DECODER.decode(row.result) for row in rows]


def _deadline(wait_s: float) -> float:
    """Return when a wait ends. Long ones end together, up to a second early, which costs far less than one by one."""
    deadline = asyncio.get_running_loop().time() + min(wait_s, api.MAX_WAIT_S)
    return math.floor(deadline) if wait_s >= _LONG_WAIT_S else deadline


def _outcome_so_far(row: SubmissionRow) -> Outcome:
    """Return the stored outcome or, for a submission that has not ended, one that says what it waits for."""
    if row.outcome is not None:
        return replace(msgspec.json.decode(row.outcome, type=Outcome), cases=_CASES_DECODER.decode(row.cases or "[]"))
    if row.waiting_job is None:
        return Outcome()
    return Outcome(message=_waiting_message(msgspec.json.decode(row.waiting_job, type=WaitingJob)))


def _waiting_message(job: WaitingJob) -> str:
    if job.state == "running":
        return "waiting for a core: other jobs on its worker's host hold them"
    message = f"waiting in the {job.queue} queue"
    if not job.is_served:
        message += ", which no worker serves"
        if gpu := describe_required_gpu(job.queue):
            message += f"; it needs {gpu}"
    return message


def _require_all(ids: Sequence[str], visible_ids: Container[str]) -> None:
    for submission_id in ids:
        if submission_id not in visible_ids:
            raise _not_found(submission_id)


def _not_found(name: str | int) -> NotFound:
    # Another token's submission gets the same refusal as one that does not exist.
    return NotFound(f"you have no submission {name!r}")
