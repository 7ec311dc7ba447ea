"""A reward function and a data set for TRL.

GRPOTrainer(model, reward_funcs=reward, train_dataset=dataset("algorithmic"))
"""

from collections.abc import Callable, Sequence
from typing import Any

from fjudge.errors import JudgeError
from fjudge.rewards import Rewarder, count, prompt_for, select_problems


class Reward(Rewarder):
    """A TRL reward function, with the options of `Rewarder`. It reads the data set's `problem` column."""

    __name__ = "fjudge"  # TRL logs the rewards under this name

    def __call__(
        self,
        prompts: Sequence[Any] | None = None,
        completions: Sequence[Any] = (),
        *,
        problem: Sequence[str] | None = None,
        log_metric: Callable[[str, float], None] | None = None,
        log_extra: Callable[[str, list[str]], None] | None = None,
        **_: Any,
    ) -> list[float | None]:
        if problem is None:
            raise JudgeError("the data set needs a `problem` column, with ids such as 'algorithmic/43'")
        if prompts:
            completions = [_with_opening_tag(*pair) for pair in zip(prompts, completions, strict=True)]
        outcomes = self.judge(problem, completions)
        if log_metric:
            # TRL gathers metrics across processes, so each must log the same names at every step.
            for name, number in count(outcomes).items():
                log_metric(f"fjudge/{name}", number)
        if log_extra:
            log_extra("fjudge", [outcome.message for outcome in outcomes])
        return [outcome.reward for outcome in outcomes]


reward = Reward()


def dataset(
    problems: str | Sequence[str] = "algorithmic",
    *,
    chat: bool = True,
    url: str | None = None,
    token: str | None = None,
) -> Any:
    """Return a `datasets.Dataset` with the columns `prompt` and `problem`. `problems` are ids or their prefixes.

    Set `chat` to False for a model that has no chat template.
    """
    from datasets import Dataset

    rows = []
    for problem in select_problems(problems, url=url, token=token):
        text = prompt_for(problem)
        rows.append({"prompt": [{"role": "user", "content": text}] if chat else text, "problem": problem.id})
    return Dataset.from_list(rows)


def _with_opening_tag(prompt: object, completion: object) -> object:
    """Return a text completion with the `<think>` that its prompt ends with, if it does."""
    if isinstance(prompt, str) and isinstance(completion, str) and prompt.rstrip().endswith("<think>"):
        return f"<think>{completion}"
    return completion
