"""Stands in for a solution that reads a program's source, and returns an input on which the program should crash.

The solution is not loaded until the evaluator has the source. So a failed download is never the solution's failure.
"""

from __future__ import annotations

import glob
import os
from types import ModuleType
from typing import Any

from .. import client

MAX_INPUT_BYTES = 256 << 20  # FrontierCS's longest ground truth is under 1 MiB


def stand_in(namespace: dict[str, Any]) -> None:
    """Define the stand-in module's class `Solution`."""
    modules: list[client.RemoteModule] = []

    class Solution:
        def solve(self, src_path: str) -> bytes:
            (attached,) = glob.glob(f"/datasets/*/{glob.escape(os.path.basename(src_path))}")
            if not modules:
                modules.append(client.RemoteModule(namespace, __name__))
            content = modules[0].call("solve", src_path, attached)
            if not isinstance(content, bytes) or len(content) > MAX_INPUT_BYTES:
                raise client.solution_failure(f"solve must return at most {MAX_INPUT_BYTES >> 20} MiB of bytes")
            return content

    namespace["Solution"] = Solution


class Host:
    """Runs the real solution, in the solution's jail."""

    def __init__(self, module: ModuleType) -> None:
        self._solution = module.Solution()

    def solve(self, src_path: str, attached: str) -> bytes:
        """Put the source where the evaluator's jail has it, and convert the answer as the evaluator does."""
        os.makedirs(os.path.dirname(src_path), exist_ok=True)
        if not os.path.lexists(src_path):
            os.symlink(attached, src_path)
        answer = self._solution.solve(src_path)
        content = answer.encode() if isinstance(answer, str) else bytes(answer)
        if len(content) > MAX_INPUT_BYTES:
            raise ValueError(f"the input is longer than {MAX_INPUT_BYTES >> 20} MiB")
        return content
