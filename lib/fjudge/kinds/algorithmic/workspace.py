"""Describes an algorithmic problem's episodes: the workspace, and the briefing in the agent's prompt."""

from fjudge.kinds.base import Results
from fjudge.records import Manifest
from fjudge.workspaces.briefing import TOOLS, describe_files
from fjudge.workspaces.messages import WorkspaceLayout

_MEMORY_BYTES = 2 << 30


def layout(problem: Manifest, results: Results) -> WorkspaceLayout:
    """Return the workspace's layout. As in judging, the stack may grow to the problem's memory limit."""
    stack_bytes = min(problem.limits["memory_bytes"], _MEMORY_BYTES)
    return WorkspaceLayout(
        folder="/task", files=problem.public_files, memory_bytes=_MEMORY_BYTES, stack_bytes=stack_bytes
    )


def briefing(problem: Manifest) -> str:
    """Return what the agent's prompt says about the limits, the scoring and the workspace."""
    limits = problem.limits
    if limits["interactive"]:
        input_and_output = "It talks to an interactor over stdin and stdout; flush after each message."
    else:
        input_and_output = "It reads stdin and writes stdout."
    return f"""Write one C++17 source file. {input_and_output}
It is built with `g++ -O2 -std=gnu++17`, by the same g++ as in your workspace.
There are {limits["cases"]} hidden cases. Each allows up to {limits["time_ms"] / 1000:g} s of CPU time and \
{limits["memory_bytes"] / 2**20:g} MiB of memory.
Each case earns from 0 to 1, as the statement says, and your reward is their mean. A case that crashes or passes a \
limit earns 0.
Your workspace has one core and {_MEMORY_BYTES >> 30} GiB of memory. It has {TOOLS} and NumPy.
{describe_files(problem.statement, layout(problem, {}))}"""
