"""An evaluator for OpenEvolve. The evaluation file is:

from fjudge.integrations.openevolve import evaluator
evaluate = evaluator("algorithmic/43")
"""

import functools
from typing import Any

from openevolve.evaluation_result import EvaluationResult

from fjudge.integrations import search


def evaluate(program_path: str, problem: str | None = None, **options: Any) -> EvaluationResult:
    """Judge a program on `problem`, which defaults to FJUDGE_PROBLEM. OpenEvolve's `evaluator_args` arrive here."""
    return EvaluationResult(*search.evaluate_file(program_path, problem, **options))


evaluator = functools.partial(search.bind, evaluate)
