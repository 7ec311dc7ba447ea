"""Declares the paper kind of problem, and describes a task to its users."""

from typing import Any

from fjudge.kinds.base import Kind, ProblemNeeds, Results
from fjudge.kinds.environment_step import environment_fault
from fjudge.kinds.paper import importer, plan
from fjudge.kinds.paper.spec import HIDDEN, PATCH_FILE, spec_of
from fjudge.records import Manifest

_HIDDEN_RULES = ("forbidden_added", "forbidden_content", "ignore_case")


def needs(problem: Manifest, results: Results) -> ProblemNeeds:
    """Return what the task is missing, and the GPU that it needs."""
    spec = spec_of(problem)
    return ProblemNeeds(
        lacks=plan.list_missing(problem, spec),
        queues=[plan.queue_for(spec)] if spec.needs.gpu and not spec.unsupported else [],
        caveat="FrontierCS 2 lends its agent a GPU, and this judge does not" if spec.needs.agent_has_gpu else "",
    )


def about(problem: Manifest) -> dict[str, Any]:
    """Return the task's title, the public rules for a patch, and the metrics that an agent sees."""
    spec = spec_of(problem)
    public_rules = {name: value for name, value in spec.scope.rules().items() if name not in _HIDDEN_RULES}
    return {"title": spec.title, "scope": public_rules, "feedback": spec.feedback}


PAPER = Kind(
    name="paper",
    submission_file=PATCH_FILE,
    find=importer.find,
    load=importer.load,
    prepare=plan.prepare,
    fault=environment_fault,
    step=plan.step,
    needs=needs,
    about=about,
    extensions=(".patch", ".diff"),
    ranked_suite=HIDDEN,
    has_pass_or_fail=True,
)
