"""Submits the files that `submit` and `evaluate` name, answers those calls, and decides how an episode ends.

A score that an agent has seen always counts, however its episode stops. Otherwise it could escape a bad reward by
breaking its workspace, or by submitting what the judge fails on. Only an operator's closing discards it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from fjudge import api
from fjudge.kinds.registry import kind_of
from fjudge.records import Blob, Bucket
from fjudge.store import Store
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import CHANGES, Pool, new_id, to_json
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.episodes import records, results, views
from fjudge_gateway.episodes.records import Progress
from fjudge_gateway.scheduler.loop import Scheduler
from fjudge_gateway.submissions import intake
from fjudge_gateway.submissions.reading import Submissions

# How many evaluations of one episode are given back when the judge fails on them. A solution can cause some failures,
# and would otherwise be run without limit.
MAX_REFUNDS = 3
_NOTIFY = f"RETURNING pg_notify('{CHANGES}', id)"
_SUBMIT = f"UPDATE episodes SET state = 'judging', submission = $2 WHERE id = $1 {_NOTIFY}"
_EVALUATE = f"UPDATE episodes SET evaluated = evaluated + 1, evaluating = $2 WHERE id = $1 {_NOTIFY}"
_STOP = f"UPDATE episodes SET state = 'judging', ending = $2, message = $3 WHERE id = $1 AND evaluated > 0 {_NOTIFY}"


@dataclass(frozen=True)
class EpisodeJudging:
    """The steps of an episode that concern its submissions. Each is safe to repeat."""

    pool: Pool
    store: Store
    versions: VersionCache
    scheduler: Scheduler
    submissions: Submissions

    async def submit(self, episode: Progress, source: bytes) -> None:
        """Submit the file of the episode's waiting call, unless that has been done. `submit` closes the workspace."""
        problem = await self.versions.manifest(self.pool, episode.version_id)
        blob = Blob.of_bytes(Bucket.SUBMISSIONS, source)
        await self.store.put(blob, source)
        files = to_json({kind_of(problem.id).submission_file: blob})
        submission = intake.NewSubmissionRow(
            new_id("sub"), problem.id, files, episode.model, episode.harness, episode.version_id, problem.official_suite
        )
        is_final = episode.tool == "submit"
        async with self.pool.acquire() as db, db.transaction():
            locked = await records.lock(db, episode.id, ["open"])
            if not locked or locked.number != episode.number or locked.evaluating:
                return
            await intake.insert(db, episode.owner, [submission], episode.id)
            await db.execute(_SUBMIT if is_final else _EVALUATE, episode.id, submission.id)
        intake.log_accepted(episode.owner, [submission])
        self.scheduler.wake()
        if is_final:
            await self.scheduler.cancel_on_workers([episode.id])

    async def answer_evaluation(self, episode: Progress) -> bool:
        """If an open episode's evaluation has ended, give its call the result. Return whether this did so."""
        assert episode.evaluating and episode.number
        submission = await self._as_its_owner_sees(episode, episode.evaluating)
        if not submission.ended:
            return False
        refund = _judge_failed_on(submission) and episode.refunded < MAX_REFUNDS
        result = results.with_allowance(
            await results.of_evaluation(submission), episode.evaluations_left + refund, spent=not refund
        )
        async with self.pool.acquire() as db, db.transaction():
            locked = await records.lock(db, episode.id, ["open"])
            if not locked or locked.evaluating != submission.id:
                return False
            update = "UPDATE episodes SET evaluating = NULL, refunded = refunded + $2 WHERE id = $1"
            await db.execute(update, episode.id, int(refund))
            return await records.finish_call(db, episode.id, episode.number, result)

    async def stop(
        self,
        episode_id: str,
        ending: records.Ending,
        message: str,
        from_states: Sequence[str] = records.WORKING,
        worker: str | None = None,
    ) -> None:
        """Stop an episode without `submit`, and tell its worker to close the workspace.

        Do nothing unless it is in one of `from_states` and, if `worker` is given, on that worker. An evaluation that is
        being judged goes on, and the episode ends after it.
        """
        async with self.pool.acquire() as db, db.transaction():
            episode = await records.lock(db, episode_id, from_states)
            if not episode or worker not in (None, episode.worker):
                return
            if not (has_evaluated := await fetch.any_row(db, _STOP, episode_id, ending, message)):
                await records.end(db, episode_id, ending, message)
        await self.scheduler.cancel_on_workers([episode_id])
        if has_evaluated and (stopped := await records.progress(self.pool, episode_id)):
            await self.end_if_judged(stopped)

    async def end_if_judged(self, episode: Progress) -> None:
        """End a `judging` episode, unless its last submission is still being judged.

        Its reward goes to the call that is waiting or, if none is, to the next one.
        """
        last_id = episode.submission or episode.evaluating
        last = await self._as_its_owner_sees(episode, last_id) if last_id else None
        if last and not last.ended:
            return
        best = await views.best_of(self.pool, episode.id)
        state, message = _ending(episode, last, is_scored=best is not None)
        result = await self._finishing_result(episode, last, best, message) if best and state == "done" else None
        async with self.pool.acquire() as db, db.transaction():
            if not (locked := await records.lock(db, episode.id, ["judging"])):
                return
            if result and locked.number:
                await records.finish_call(db, episode.id, locked.number, result)
            elif result:
                await db.execute("UPDATE episodes SET unsent_result = $2 WHERE id = $1", episode.id, to_json(result))
            await records.end(db, episode.id, state, message)

    async def _finishing_result(
        self, episode: Progress, last: api.Submission | None, best: views.Best, message: str
    ) -> api.ToolResult:
        if last is None:
            result = api.ToolResult(text="", is_error=True, metadata={"network_access": episode.network})
        else:
            result = results.of_submission(last) if episode.submission else await results.of_evaluation(last)
        problem = await self.versions.manifest(self.pool, episode.version_id)
        shows_score = problem.shows_scores
        if not episode.evaluations:
            return replace(result, reward=best.score / 100 if shows_score else None, finished=True)
        return results.with_best(result, best, shows_score=shows_score, stopped_by=message if episode.ending else "")

    async def _as_its_owner_sees(self, episode: Progress, submission_id: str) -> api.Submission:
        return await self.submissions.one(Caller(episode.owner, operator=False), submission_id)


def _judge_failed_on(submission: api.Submission) -> bool:
    """Return whether a submission that has ended got no score, and not because an agent cancelled it."""
    return submission.state != "done" and submission.cancelled_by != "agent"


def _ending(episode: Progress, last: api.Submission | None, *, is_scored: bool) -> tuple[records.State, str]:
    """Return the final state and the message of a `judging` episode whose submissions have all ended."""
    if episode.ending is None:  # it called `submit`
        assert last
        message = "" if last.state == "done" else f"the submission got no score: {last.message}"
        return "done" if is_scored else "error", message
    if episode.ending == "closed" and episode.closed_by_operator:
        return "closed", episode.message
    if is_scored:
        return "done", episode.message
    if episode.refunded or (last and _judge_failed_on(last)):  # a `closed` episode would count as a score of 0
        return "error", f"{episode.message}, and the judge had scored none of its evaluations"
    return episode.ending, episode.message
