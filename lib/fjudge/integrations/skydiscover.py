"""An evaluator for SkyDiscover. The evaluation file is:

from fjudge.integrations.skydiscover import evaluator
evaluate = evaluator("algorithmic/43")
"""

import functools
from typing import Any

from skydiscover.evaluation.evaluation_result import EvaluationResult

from fjudge.integrations import search


def evaluate(program_path: str, problem: str | None = None, **options: Any) -> EvaluationResult:
    """Judge a program on `problem`, which defaults to FJUDGE_PROBLEM."""
    return EvaluationResult(*search.evaluate_file(program_path, problem, **options))


evaluator = functools.partial(search.bind, evaluate)
