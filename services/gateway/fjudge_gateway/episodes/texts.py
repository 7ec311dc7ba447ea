"""Writes the prompt that starts an episode."""

from fjudge import api
from fjudge.kinds.registry import kind_of
from fjudge.records import Manifest
from fjudge.workspaces.tools import times
from fjudge_gateway.episodes.placement import Equipment

_NETWORKS: dict[api.NetworkAccess, str] = {
    "none": "Your workspace has no network.",
    "allowlist": "Your workspace reaches only the package indexes and the hosts that the judge's operator has listed, "
    "through a proxy that is already set up. It cannot reach the rest of the internet.",
    "open": "Your workspace has the open network, and can reach any public host.",
}
_PROCESSES = "A background process outlives its command, but runs only while a `bash` call is running."
_PROCESSES_WITH_GPU = (
    "Each `bash` command has one GPU to itself, which may be another model than the one that judges your solution. "
    "All of a command's processes end with it."
)


def prompt(problem: Manifest, equipment: Equipment, evaluations: int) -> str:
    kind = kind_of(problem.id)
    no_gpu = "Your workspace has no GPU. " if kind.needs_gpu(problem) else ""
    return f"""{problem.statement.strip()}

## Limits and scoring

{kind.briefing(problem)}
{_NETWORKS[equipment.network]}
Files in /work and /tmp last for the whole episode. {_PROCESSES_WITH_GPU if equipment.gpu else no_gpu + _PROCESSES}
Work in /work, and test your solution there. {_how_to_submit(problem, evaluations)}
"""


def _how_to_submit(problem: Manifest, evaluations: int) -> str:
    if not evaluations:
        return "Then call `submit` with its path. You can submit once, and that ends the episode."
    return (
        f"You can call `evaluate` with its path {times(evaluations)}: that judges the file on the hidden tests, and "
        f"the episode goes on. {'' if problem.shows_scores else 'This problem does not show you its scores. '}"
        "Always finish by calling `submit`, which judges a file and ends the episode. Your reward comes from the best "
        "score among your evaluations and that submission."
    )
