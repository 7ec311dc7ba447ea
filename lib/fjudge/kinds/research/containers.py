"""What a task needs if its evaluator runs containers."""

from fjudge.kinds.base import Download
from fjudge.kinds.research.spec import Spec


def unsupported(spec: Spec) -> list[str]:
    """Describe what the task's containers need that the judge cannot supply."""
    return ["Docker, which the sandbox does not provide"] if spec.docker else []


def downloads(spec: Spec) -> list[Download]:
    """Return the images and files that the task's containers need, whether or not they are attached."""
    return []
