"""Turns what tasks lack into steps, so that a download which several tasks need is made once."""

import collections
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from fjudge.kinds.base import Download
from fjudge.kinds.registry import kind_of
from fjudge.records import Manifest


@dataclass
class Step:
    """One image or URL to download, or one task's scripts to run."""

    method: str
    sources: tuple[str, ...]  # only scripts have alternatives
    attachments: dict[str, list[str]] = field(default_factory=dict)  # the names to attach, by problem id
    public: bool = False  # as in `Download`


def downloads_of(problem: Manifest) -> Sequence[Download]:
    return kind_of(problem.id).needs(problem, {}).downloads


def plan_steps(problems: Iterable[Manifest]) -> list[Step]:
    """Return the steps, task by task. A task's scripts come after its image, in which they run."""
    steps: dict[Hashable, Step] = {}
    for problem in problems:
        scripts_by_attachment = collections.defaultdict(list)
        for download in downloads_of(problem):
            if download.method == "script":
                scripts_by_attachment[download.attachment].append(download.source)
            else:
                new_step = Step(download.method, (download.source,), public=download.public)
                step = steps.setdefault((download.method, download.source, download.public), new_step)
                step.attachments.setdefault(problem.id, []).append(download.attachment)
        attachments_by_scripts = collections.defaultdict(list)
        for attachment, alternatives in scripts_by_attachment.items():
            attachments_by_scripts[tuple(alternatives)].append(attachment)
        for scripts, attachments in attachments_by_scripts.items():
            key = (_script_identity(problem, scripts[0]), tuple(attachments))
            steps.setdefault(key, Step("script", scripts)).attachments[problem.id] = attachments
    return list(steps.values())


def _script_identity(problem: Manifest, script: str) -> Hashable:
    """Return a value that is equal for tasks whose script makes the same data.

    Equal scripts are not enough, because a script may read any of its task's files, or its folder's name. The variants
    of FrontierCS's known groups differ in neither way, if they have the same script and the same configuration.
    """
    group, home = problem.spec.get("group"), problem.spec["home"]
    if not group:
        return problem.id
    return group, problem.files.get(f"{home}/{script}"), problem.files.get(f"{home}/config.yaml")
