"""Has the solutions of one step judged: submits them within the judge's limits, waits, retries and cancels."""

import asyncio
import collections
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass
from typing import TypeVar

from fjudge import api
from fjudge.client import ApiError, AsyncClient, JudgeError, Unreachable, WaitTimeout
from fjudge.rewards.outcomes import Outcome, Status
from fjudge.rewards.settings import Settings

T = TypeVar("T")

log = logging.getLogger("fjudge.rewards")

_BATCH_CHARACTERS = 4 << 20  # far under the default limit. A batch that is refused for its size is halved
_POLL_S = 15  # how soon an `error` is noticed while other submissions are still open
_MAX_RETRY_DELAY_S = 2
_STOP_S = 10  # how long to wait for each of the two requests that end a step early
_MAX_PROBLEM_LOOKUPS = 32  # for more, listing every problem takes fewer requests


@dataclass(eq=False)
class Solution:
    """A source to judge. If `outcome` is set from the start, the judge only records that there was no solution."""

    problem: str
    source: str
    outcome: Outcome | None = None
    tries: int = 0


class Judging:
    """The submissions of one step. Call `stop` at the end, however the step ends."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client = AsyncClient(settings.url, settings.token, retry_s=0)  # `_persist` retries
        self._deadline = time.monotonic() + settings.deadline_s
        self._batch_size = api.MAX_BATCH  # halved by a refusal for size or quota, and doubled by a success
        self._unsent: collections.deque[Solution] = collections.deque()
        self._open: dict[str, Solution] = {}  # by submission id
        self._sending: asyncio.Future[None] | None = None

    async def problems(self, ids: Collection[str]) -> dict[str, api.Problem]:
        """Return the problems by id. Raises ApiError if one does not exist."""
        found: dict[str, api.Problem] = {}

        async def look_up() -> None:
            if len(ids) > _MAX_PROBLEM_LOOKUPS:
                found.update({problem.id: problem async for problem in self._client.problems() if problem.id in ids})
            for problem_id in ids:
                if problem_id not in found:
                    found[problem_id] = await self._client.problem(problem_id)

        await self._persist(look_up)
        return found

    async def judge(self, solutions: Iterable[Solution]) -> None:
        """Give every solution its outcome. Raises Unreachable if the judge stays down."""
        self._unsent.extend(solutions)
        while self._unsent or self._open:
            quota_wait_s = await self._submit_unsent()
            if self._open:
                await self._collect(min(quota_wait_s or _POLL_S, _POLL_S))
            else:
                await asyncio.sleep(quota_wait_s)

    async def stop(self) -> None:
        """Keep the results of the submissions that have ended, cancel the others, and close the connections.

        Attempts for the leaderboards are left to be judged. Cancelled, they would count 0 for the judge's slowness.
        """
        try:
            if self._sending:  # the judge may have accepted this batch, and only its response has the ids
                await asyncio.wait_for(asyncio.gather(self._sending, return_exceptions=True), _STOP_S)
        except asyncio.TimeoutError:
            log.warning("the judge did not answer the last batch, whose submissions may stay open")
        try:
            if self._open:
                for submission in await asyncio.wait_for(self._persist(self._last_states, _STOP_S), _STOP_S):
                    solution = self._open.pop(submission.id)
                    if submission.reward is not None and not solution.outcome:
                        solution.outcome = Outcome(submission.reward, Status.JUDGED, submission.message, submission)
        except (JudgeError, asyncio.TimeoutError) as error:
            log.warning("%d submissions may still be open: %s", len(self._open), str(error) or "no answer")
        finally:
            await self._client.close()

    async def _last_states(self) -> list[api.Submission]:
        """Return the open submissions' last states, after cancelling them unless they are attempts."""
        return await (self._wait(0) if self._settings.model else self._client.cancel_many(list(self._open)))

    async def _submit_unsent(self) -> float:
        """Submit as many solutions as the token's quota admits. Return how long to wait before the next, or 0."""
        refused = False
        while self._unsent:
            batch = self._take_batch()
            try:
                await self._submit(batch)
            except ApiError as refusal:
                self._unsent.extendleft(reversed(batch))
                if refusal.status not in (413, 429):
                    raise
                refused = True
                if wait_s := self._adapt_to(refusal, batch):
                    return wait_s
            else:
                if not refused:  # else a larger batch is known not to fit yet
                    self._batch_size = min(2 * self._batch_size, api.MAX_BATCH)
        return 0

    def _take_batch(self) -> list[Solution]:
        batch = [self._unsent.popleft()]
        characters = len(batch[0].source)
        while self._unsent and len(batch) < self._batch_size:
            characters += len(self._unsent[0].source)
            if characters > _BATCH_CHARACTERS:
                break
            batch.append(self._unsent.popleft())
        return batch

    async def _submit(self, batch: list[Solution]) -> None:
        model, harness = self._settings.model, self._settings.harness
        requests = [
            api.NewSubmission(each.problem, each.source, model, harness, generated=each.outcome is None)
            for each in batch
        ]
        key = uuid.uuid4().hex

        async def send() -> None:
            accepted = await self._client.submit_many(requests, name=self._settings.batch, idempotency_key=key)
            for solution, submission in zip(batch, accepted.items, strict=True):
                solution.tries += 1
                if not solution.outcome:
                    self._open[submission.id] = solution

        def send_shielded() -> Awaitable[None]:
            self._sending = asyncio.ensure_future(send())
            return asyncio.shield(self._sending)

        await self._persist(send_shielded)

    def _adapt_to(self, refusal: ApiError, batch: list[Solution]) -> float:
        """Deal with a refusal for size or quota. Return how long to wait before submitting again."""
        wait_s = refusal.retry_after_s or _MAX_RETRY_DELAY_S
        if refusal.status == 413 and (refusal.index is not None or len(batch) == 1):
            too_large = batch[refusal.index or 0]
            if too_large.outcome:  # it has no source, so the limit admits nothing
                raise refusal
            self._reject_from_size(len(too_large.source.encode()))
        elif len(batch) > 1:
            self._batch_size = len(batch) // 2
        elif time.monotonic() + wait_s < self._deadline:  # the quota is full
            self._batch_size = 1
            return wait_s
        else:
            message = f"it could not be submitted before the deadline: {refusal.detail}"
            for solution in self._unsent:
                solution.outcome = solution.outcome or Outcome(None, Status.DEADLINE, message)
            self._unsent.clear()
        return 0

    def _reject_from_size(self, refused_bytes: int) -> None:
        """Give 0 to every unsent source that is at least as large as one that the judge refused."""
        for solution in self._unsent:
            if not solution.outcome and (size_bytes := len(solution.source.encode())) >= refused_bytes:
                solution.source = f"the code has {size_bytes} bytes, which is more than the judge takes"
                solution.outcome = Outcome(0.0, Status.TOO_LARGE, solution.source)
        if not self._settings.model:
            self._unsent = collections.deque(solution for solution in self._unsent if not solution.outcome)

    async def _collect(self, wait_s: float) -> None:
        """Wait for the open submissions, and take the results of those that have ended."""
        for submission in await self._persist(lambda: self._wait(wait_s)):
            if submission.ended:
                self._record(self._open.pop(submission.id), submission)

    async def _wait(self, wait_s: float) -> list[api.Submission]:
        """Return the open submissions' states, once all have ended or after `wait_s`."""
        try:
            return await self._client.wait_many(list(self._open), timeout_s=wait_s)
        except WaitTimeout as timeout:
            return timeout.submissions

    def _record(self, solution: Solution, submission: api.Submission) -> None:
        if submission.state == "done":
            if submission.reward is None:
                raise JudgeError(f"{submission.problem} hides its scores from this token: its feedback level is `none`")
            # This includes a checker that failed on some cases. They count 0, or failing it would be a way out of a 0.
            solution.outcome = Outcome(submission.reward, Status.JUDGED, submission.message, submission)
        elif submission.state == "error" and solution.tries <= self._settings.retries:
            self._unsent.append(solution)
        else:
            cause = submission.message if submission.state == "error" else "it was cancelled by someone else"
            solution.outcome = Outcome(None, Status.FAULT, cause, submission)

    async def _persist(self, call: Callable[[], Awaitable[T]], outage_s: float | None = None) -> T:
        """Make a call, and repeat it through an outage of up to `outage_s`, which defaults to the setting."""
        outage_s = self._settings.outage_s if outage_s is None else outage_s
        down_since = None
        delay_s = 0.1
        while True:
            try:
                return await call()
            except (Unreachable, ApiError) as error:
                if isinstance(error, ApiError) and not _is_outage(error):
                    raise
                if down_since is None:
                    down_since = time.monotonic()
                    log.warning("%s; retrying for up to %g s", error, outage_s)
                if time.monotonic() - down_since >= outage_s:
                    raise Unreachable(str(error)) from error
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, _MAX_RETRY_DELAY_S)


def _is_outage(error: ApiError) -> bool:
    """Return whether a response says nothing about the request. A 429 with no `Retry-After` is a proxy's."""
    return error.status >= 500 or error.status == 408 or (error.status == 429 and not error.retry_after_s)
