"""Gathers completions that arrive one at a time into steps, for trainers that ask for each reward separately."""

import asyncio
from dataclasses import dataclass, field

from fjudge.rewards.answers import Completion
from fjudge.rewards.outcomes import Outcome
from fjudge.rewards.rewarder import Rewarder

_WINDOW_S = 0.1


@dataclass
class _Step:
    problems: list[str] = field(default_factory=list)
    completions: list[Completion] = field(default_factory=list)
    waiting: int = 0
    outcomes: "asyncio.Future[list[Outcome]]" = field(init=False)


_Key = tuple[asyncio.AbstractEventLoop, Rewarder]
_gathering: dict[_Key, _Step] = {}  # the steps that still take completions


async def judge_with_others(rewarder: Rewarder, problem: str, completion: Completion) -> Outcome:
    """Judge a completion in one step with those that other tasks of this event loop bring at about the same time.

    The step is cancelled once all of its callers have been.
    """
    key = (asyncio.get_running_loop(), rewarder)
    step = _gathering.get(key)
    if step is None:
        step = _gathering[key] = _Step()
        step.outcomes = asyncio.ensure_future(_run(key, step))
    position = len(step.completions)
    step.problems.append(problem)
    step.completions.append(completion)
    step.waiting += 1
    try:
        return (await asyncio.shield(step.outcomes))[position]
    finally:
        step.waiting -= 1
        if not step.waiting and not step.outcomes.done():
            _close(key, step)
            step.outcomes.cancel()
            await asyncio.wait([step.outcomes])


async def _run(key: _Key, step: _Step) -> list[Outcome]:
    await asyncio.sleep(_WINDOW_S)
    _close(key, step)
    _, rewarder = key
    return await rewarder.judge_async(step.problems, step.completions)


def _close(key: _Key, step: _Step) -> None:
    if _gathering.get(key) is step:
        del _gathering[key]
