"""Turns the completions of one step into rewards."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from fjudge import api
from fjudge.client import Unreachable
from fjudge.rewards.answers import Completion, final_answer
from fjudge.rewards.finding import NoCode, checked, find_code
from fjudge.rewards.judging import Judging, Solution, log
from fjudge.rewards.languages import PYTHON, Language, language_of
from fjudge.rewards.outcomes import Outcome, Status
from fjudge.rewards.own_loop import run_in_own_loop
from fjudge.rewards.settings import Settings

Problems = str | Iterable[str]  # one id for all completions, or an id for each


class Rewarder(Settings):
    """Scores completions. It holds only its settings, so it may be pickled, forked, and shared by threads and loops.

    A mistake of the caller's, such as an unknown problem or a wrong token, raises JudgeError.
    """

    def score(self, problems: Problems, completions: Iterable[Completion]) -> list[float | None]:
        """Return each completion's reward, from 0 to 1, or None if the judge failed or the deadline passed.

        `problems` is one problem's id, or an id for each completion.
        """
        return [outcome.reward for outcome in self.judge(problems, completions)]

    async def score_async(self, problems: Problems, completions: Iterable[Completion]) -> list[float | None]:
        """Like `score`, for asyncio."""
        return [outcome.reward for outcome in await self.judge_async(problems, completions)]

    def judge(self, problems: Problems, completions: Iterable[Completion]) -> list[Outcome]:
        """Like `score`, but return each reward with its status, the judge's message and the submission."""
        return run_in_own_loop(lambda: self.judge_async(problems, completions))

    async def judge_async(self, problems: Problems, completions: Iterable[Completion]) -> list[Outcome]:
        """Like `judge`, for asyncio. Cancelling the task cancels the step's submissions, unless `model` is set."""
        pairs = _pair(problems, completions)
        if not pairs:
            return []
        judging = Judging(self)
        solutions: list[Solution] = []

        async def work() -> None:
            found = await judging.problems({problem_id for problem_id, _ in pairs})
            solutions.extend(self._find_solutions(pairs, found))
            await judging.judge(each for each in dict.fromkeys(solutions) if self.model or not each.outcome)

        async def stop() -> None:
            working.cancel()
            await asyncio.gather(working, return_exceptions=True)
            await judging.stop()

        working = asyncio.ensure_future(work())
        try:
            await asyncio.wait([working], timeout=self.deadline_s)
        finally:
            await asyncio.shield(stop())
        unfinished = Outcome(None, Status.DEADLINE, f"it was not judged within the deadline of {self.deadline_s:g} s")
        try:
            if not working.cancelled():
                working.result()
        except Unreachable as error:
            unfinished = Outcome(None, Status.FAULT, str(error))
        # There are no solutions if the judge never described the problems.
        known = [each.outcome for each in solutions] or [self._fault_in_any_language(each) for _, each in pairs]
        outcomes = [outcome or unfinished for outcome in known]
        _log_unscored(outcomes)
        return outcomes

    def _find_solutions(
        self, pairs: Sequence[tuple[str, Completion]], problems: Mapping[str, api.Problem]
    ) -> list[Solution]:
        """Return each completion's solution. Equal sources of one problem share one."""
        languages = {problem_id: language_of(problem) for problem_id, problem in problems.items()}
        shared: dict[tuple[str, str], Solution] = {}
        solutions = []
        for problem_id, completion in pairs:
            try:
                source = self._source(completion, languages[problem_id])
            except NoCode as cause:
                solutions.append(Solution(problem_id, str(cause), Outcome(0.0, cause.status, str(cause))))
            else:
                solution = Solution(problem_id, source)
                solutions.append(solution if self.model else shared.setdefault((problem_id, source), solution))
        return solutions

    def _source(self, completion: Completion, language: Language) -> str:
        if self.as_source:
            return checked(completion)
        return find_code(completion, language, starts_in_thinking=self.starts_in_thinking)

    def _fault_in_any_language(self, completion: Completion) -> Outcome | None:
        """Return the outcome of a completion that is blank or cut off, whatever its problem's language is."""
        try:
            self._source(completion, PYTHON)
        except NoCode as cause:
            if cause.status is Status.TRUNCATED or not (final_answer(completion) or "").strip():
                return Outcome(0.0, cause.status, str(cause))
        return None


def _pair(problems: Problems, completions: Iterable[Completion]) -> list[tuple[str, Completion]]:
    """Return each completion with its problem's id."""
    if isinstance(completions, str | bytes | Mapping):
        raise TypeError("completions must be a list; put a single completion in one")
    completions = list(completions)
    ids = [problems] * len(completions) if isinstance(problems, str) else list(problems)
    if len(ids) != len(completions):
        raise ValueError(f"there are {len(ids)} problems for {len(completions)} completions")
    for problem_id in ids:
        if not (isinstance(problem_id, str) and problem_id):
            raise TypeError(f"a problem's id is a string such as 'algorithmic/43', not {problem_id!r:.100}")
    return [(str(problem_id), completion) for problem_id, completion in zip(ids, completions, strict=True)]


def _log_unscored(outcomes: Sequence[Outcome]) -> None:
    if unscored := [outcome for outcome in outcomes if outcome.reward is None]:
        log.warning(
            "%d of %d completions have no reward; the first: %s", len(unscored), len(outcomes), unscored[0].message
        )
