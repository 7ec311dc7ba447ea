"""The table of all kinds of problem, and lookups in it."""

from collections.abc import Mapping
from pathlib import Path

from fjudge.errors import ProblemError
from fjudge.kinds.algorithmic.kind import ALGORITHMIC
from fjudge.kinds.base import Kind
from fjudge.kinds.optimization.kind import OPTIMIZATION
from fjudge.kinds.paper.kind import PAPER
from fjudge.kinds.research.kind import RESEARCH

KINDS = {kind.name: kind for kind in (ALGORITHMIC, RESEARCH, OPTIMIZATION, PAPER)}


def kind_of(problem_id: str) -> Kind:
    """Return the kind that the first part of an id names. Raises ProblemError if there is none."""
    name = problem_id.partition("/")[0]
    if name not in KINDS:
        raise ProblemError(f"{name!r} is not a kind of problem; the kinds are: {', '.join(KINDS)}")
    return KINDS[name]


def find_problems(path: Path) -> Mapping[str, Path]:
    """Return the problem folders at or under `path`, by id. Raises ProblemError if there are none."""
    folders = {f"{kind.name}/{name}": folder for kind in KINDS.values() for name, folder in kind.find(path).items()}
    if not folders:
        definitions = "config.yaml, problem.json, task.toml or task.star"
        raise ProblemError(f"{path} holds no problem: expected a {definitions} in or below it")
    return folders
