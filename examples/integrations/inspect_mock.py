"""Run the Inspect task with a mock model that writes one file and submits it. No model's API is needed.

inspect eval inspect_mock.py -T problems=example-tour -T solution=/path/to/solution.cpp

With a real model, run `inspect eval fjudge/algorithmic --model PROVIDER/MODEL` instead.
"""

from pathlib import Path

from inspect_ai import Task, task, task_with
from inspect_ai.model import ModelOutput, ModelUsage, get_model

from fjudge.integrations.inspect_ai import algorithmic


@task
def mock_agent(problems: str, solution: str) -> Task:
    calls = [
        ("write_file", {"path": "solution.cpp", "content": Path(solution).read_text()}),
        ("bash", {"command": "g++ -fsyntax-only solution.cpp"}),
        ("submit", {"path": "solution.cpp"}),
    ]

    def reply(messages: list, *_: object) -> ModelOutput:
        output = ModelOutput.for_tool_call("mockllm", *calls[sum(message.role == "tool" for message in messages)])
        output.usage = ModelUsage()  # or the mock model would download a tokenizer, to count tokens
        return output

    return task_with(algorithmic(problems), model=get_model("mockllm/model", custom_outputs=reply))
