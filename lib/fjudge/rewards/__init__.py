"""Rewards from a model's raw completions, for a whole training step in one call.

Example:

    from fjudge.rewards import score

    rewards = score("algorithmic/example-tour", completions)  # each from 0 to 1, or None

`Rewarder` takes options, and also gives the judge's messages.
"""

from fjudge.rewards.finding import NoCode, find_code
from fjudge.rewards.outcomes import Outcome, Status, count
from fjudge.rewards.prompts import prompt_for, select_problems
from fjudge.rewards.rewarder import Rewarder

__all__ = [
    "NoCode",
    "Outcome",
    "Rewarder",
    "Status",
    "count",
    "find_code",
    "prompt_for",
    "score",
    "score_async",
    "select_problems",
]

score = Rewarder().score
score_async = Rewarder().score_async
