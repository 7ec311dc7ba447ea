"""A reward function and a data set for verl.

reward.custom_reward_function.path=pkg://fjudge.integrations.verl
reward.custom_reward_function.name=compute_score
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from fjudge.errors import JudgeError
from fjudge.rewards import Rewarder, count, prompt_for, select_problems
from fjudge.rewards.gathering import judge_with_others

_OPTIONS = {field.name for field in dataclasses.fields(Rewarder)}


async def compute_score(
    data_source: object,
    solution_str: str,
    ground_truth: str,
    extra_info: object = None,
    *,
    unscored_reward: float | None = None,
    **options: Any,
) -> dict[str, float]:
    """Return a sample's `score`, with a 0 or 1 for each of `count`'s figures. `ground_truth` is the problem's id.

    verl cannot leave a sample without a score. So a sample that the judge could not score raises JudgeError, unless
    `unscored_reward` is set. Give that, and any option of `Rewarder`, in verl's `reward_kwargs`.
    """
    rewarder = Rewarder(**{name: value for name, value in options.items() if name in _OPTIONS})
    outcome = await judge_with_others(rewarder, ground_truth, solution_str)
    score = unscored_reward if outcome.reward is None else outcome.reward
    if score is None:
        raise JudgeError(
            f"a sample of {ground_truth} has no reward: {outcome.message}. "
            "To train on through such faults, set `unscored_reward` in reward_kwargs"
        )
    return {"score": float(score)} | {f"fjudge_{name}": float(number) for name, number in count([outcome]).items()}


def dataset(problems: str | Sequence[str] = "algorithmic", *, url: str | None = None, token: str | None = None) -> Any:
    """Return a `datasets.Dataset` in verl's format, to save with `to_parquet`. `problems` are ids or their prefixes."""
    from datasets import Dataset

    rows = [
        {
            "data_source": f"fjudge/{problem.kind}",
            "prompt": [{"role": "user", "content": prompt_for(problem)}],
            "reward_model": {"style": "rule", "ground_truth": problem.id},
            "extra_info": {"index": index},
        }
        for index, problem in enumerate(select_problems(problems, url=url, token=token))
    ]
    return Dataset.from_list(rows)
