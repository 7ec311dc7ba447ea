"""Selects problems by the short names that commands accept, such as `43`, `algorithmic/43` or `research/vdb_pareto`."""

import collections
import posixpath
from collections.abc import Collection, Iterable
from pathlib import Path

from fjudge.errors import ProblemError


def select_problems(selectors: str, problem_ids: Collection[str]) -> list[str]:
    """Return the ids that a comma-separated list of selectors matches, in order and without repeats.

    A selector is an id or its leading path segments, with or without the kind. One that matches nothing is an error.
    """
    selected = []
    for selector in map(str.strip, selectors.split(",")):
        matches = [problem_id for problem_id in problem_ids if _matches(selector, problem_id)]
        if not matches:
            raise ProblemError(f"there is no problem {selector!r}, and no group of problems with that name")
        selected += matches
    return list(dict.fromkeys(selected))


def select_folders(path: Path, selectors: str | None) -> dict[str, Path]:
    """Return the folder of each problem under `path`, by id. If there are `selectors`, keep only what they match."""
    from fjudge.kinds.registry import find_problems

    folders = dict(find_problems(path))
    if selectors is None:
        return folders
    return {problem_id: folders[problem_id] for problem_id in select_problems(selectors, folders)}


def group_names(problem_ids: Iterable[str]) -> dict[str, int]:
    """Return a selector for each group that has some of these problems, with how many of them it has."""
    groups = collections.defaultdict(list)
    for problem_id in problem_ids:
        groups[tuple(problem_id.split("/")[:2])].append(problem_id)
    return {posixpath.commonpath(members): len(members) for members in groups.values()}


def _matches(selector: str, problem_id: str) -> bool:
    prefix = selector.rstrip("/") + "/"
    _, _, id_without_kind = problem_id.partition("/")
    return f"{problem_id}/".startswith(prefix) or f"{id_without_kind}/".startswith(prefix)
