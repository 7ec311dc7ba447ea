"""Measures the CPU time that one training step costs the trainer's process."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence

from benchmarks.rig import Judge, Rig, fresh_program, sum_cases
from fjudge import api
from fjudge.integrations import trl, verl

_COMPLETIONS = 512
_PROBLEMS = 32
_CASES = 20
_THOUGHT = """Let me think again. If a[i] < a[j], then `dp[i][j]` isn't minimal, so "greedy" fails; that is O(n log n).
```cpp
for (int i = 0; i < n; i++) best = min(best, dp[i] + cost(i));
```
"""
_THINKING = _THOUGHT * (40_000 // len(_THOUGHT))
_BODY = "".join(f"int helper_{n}(int a, int b) {{ return a < b ? a + {n} : b; }}  // a step\n" for n in range(80))


def measure(rig: Rig, judge: Judge) -> Iterator[str]:
    names = [rig.add_problem(judge, f"rewards-{n}", sum_cases(*range(_CASES))) for n in range(_PROBLEMS)]
    problems = [f"algorithmic/{names[n * _PROBLEMS // _COMPLETIONS]}" for n in range(_COMPLETIONS)]
    sources = (_BODY + fresh_program("sum.cpp").decode() for _ in range(_COMPLETIONS))
    completions = [f"<think>{_THINKING}</think>\nHere it is.\n```cpp\n{source}```\nIt is fast." for source in sources]
    url, token = judge.client.url, judge.client.create_token(api.NewToken("trainer")).token

    def trl_step() -> Sequence[float | None]:
        return trl.Reward(url=url, token=token)(completions=completions, problem=problems)

    async def verl_step() -> Sequence[float]:
        pairs = zip(completions, problems, strict=True)
        results = await asyncio.gather(*(verl.compute_score("any", *pair, url=url, token=token) for pair in pairs))
        return [result["score"] for result in results]

    yield _measure_step("TRL", trl_step, completions)
    yield _measure_step("verl", lambda: asyncio.run(verl_step()), completions)


def _measure_step(trainer: str, step: Callable[[], Sequence[float | None]], completions: list[str]) -> str:
    started_s, started_cpu_s = time.perf_counter(), time.process_time()
    rewards = step()
    wall_s, cpu_s = time.perf_counter() - started_s, time.process_time() - started_cpu_s
    if set(rewards) != {1}:
        raise RuntimeError(f"correct solutions earned {set(rewards)}")
    return (
        f"a {trainer} step of {_COMPLETIONS} different completions of {len(completions[0]) // 1000} KB, on {_PROBLEMS} "
        f"problems of {_CASES} cases: {cpu_s:.2f} s of CPU in the client, over {wall_s:.0f} s"
    )
