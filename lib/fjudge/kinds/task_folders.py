"""Recognises the folders of research tasks.

The algorithmic importer needs this too: both kinds have a config.yaml, so it must know which folders to skip.
"""

import os
from collections.abc import Iterator
from pathlib import Path

EVALUATE_SCRIPT = "evaluate.sh"


def is_research_task(folder: Path) -> bool:
    """Return whether a folder is one task. The script alone is not proof, since a group of tasks may have one too."""
    if os.path.isfile(folder / "evaluator.py"):
        return True
    return os.path.isfile(folder / EVALUATE_SCRIPT) and not any(research_tasks_below(folder, max_depth=1))


def holds_research_tasks(folder: Path) -> bool:
    """Return whether a folder is a task, or has tasks as its direct subfolders."""
    return is_research_task(folder) or any(research_tasks_below(folder, max_depth=1))


def research_tasks_below(folder: Path, max_depth: int) -> Iterator[Path]:
    """Yield the tasks up to `max_depth` levels below a folder, in name order."""
    # A paper task's judge/ folder may have an evaluator.py too.
    is_paper_task = any(os.path.isfile(folder / name) for name in ("task.toml", "task.star"))
    if max_depth == 0 or is_paper_task:
        return
    for subfolder in sorted(folder.glob("[!.]*/")):
        if subfolder.name == "common":  # files that the tasks beside it share
            continue
        if is_research_task(subfolder):
            yield subfolder
        else:
            yield from research_tasks_below(subfolder, max_depth - 1)
