"""Score a few raw completions, and say why each earned what it did."""

from pathlib import Path

from fjudge.rewards import Rewarder

solution = (Path(__file__).parents[1] / "algorithmic/solutions/example-tour/two_opt.cpp").read_text()
completions = [
    f"<think>Nearest neighbour, then 2-opt.</think>\n```cpp\n{solution}```",
    "```cpp\nint main() { return x; }\n```",
    "<think>Let me start with",
    "",
]
for outcome in Rewarder(deadline_s=300).judge("algorithmic/example-tour", completions):
    print(outcome.reward, outcome.status, outcome.message.partition("\n")[0])
