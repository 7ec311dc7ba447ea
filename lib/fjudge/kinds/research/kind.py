"""Declares the research kind of problem, and describes a task to its users."""

from fjudge.environments.jobs import BUILD_ENVIRONMENT
from fjudge.jobs import gpu_queue
from fjudge.kinds.base import Kind, ProblemNeeds, Results
from fjudge.kinds.environment_step import ENVIRONMENT_STEP, environment_fault
from fjudge.kinds.research import importer, plan, values, workspace
from fjudge.kinds.research.amendments import amended_task
from fjudge.kinds.research.spec import SOLUTION_FILE
from fjudge.records import Isolation, Manifest


def needs(problem: Manifest, results: Results) -> ProblemNeeds:
    """Return what the task is missing, the GPU that it needs, and the modules that could not be set up for it."""
    task = amended_task(problem)
    environment = BUILD_ENVIRONMENT.read(results[ENVIRONMENT_STEP]).environment if ENVIRONMENT_STEP in results else None
    unavailable = environment.unavailable if environment else {}
    caveats = [f"a solution that imports {module} ends in error" for module in unavailable]
    if task.spec.isolation == "in_process":
        caveats.append("it runs solutions in process, where they can forge their scores")
    return ProblemNeeds(
        lacks=task.lacks,
        downloads=task.downloads,
        queues=[gpu_queue(task.spec.gpu_model)] if task.spec.gpus else [],
        caveat="; ".join(caveats),
        detail="\n".join(f"{module}: {cause}" for module, cause in unavailable.items()),
    )


def limits(problem: Manifest) -> dict[str, int | bool]:
    """Return the task's limits, with the operator's settings applied."""
    spec = amended_task(problem).spec
    return {
        "time_ms": spec.timeout_s * 1000,
        "memory_bytes": spec.memory_bytes,
        "cores": spec.cores,
        "gpu": spec.gpus > 0,
        "isolated": spec.isolation == "isolated",
        "network": spec.network,
    }


def isolation(problem: Manifest) -> Isolation:
    """Return the operator's choice of isolation or, without one, the task's own."""
    return values.parse_isolation(problem.settings.get("isolation") or problem.spec["isolation"])


RESEARCH = Kind(
    name="research",
    submission_file=SOLUTION_FILE,
    find=importer.find,
    load=importer.load,
    prepare=plan.prepare,
    fault=environment_fault,
    step=plan.step,
    needs=needs,
    limits=limits,
    isolation=isolation,
    about=lambda problem: {"extension": f".{problem.spec.get('extension', 'py')}"},
    workspace=workspace.layout,
    briefing=workspace.briefing,
    needs_gpu=lambda problem: amended_task(problem).spec.gpus > 0,
    extensions=(".py", ".cpp"),
)
