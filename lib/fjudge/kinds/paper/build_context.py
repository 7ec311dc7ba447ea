"""Finds the task's files that a Dockerfile names."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fjudge.kinds.paper.dockerfile import is_within
from fjudge.text import read_text


@dataclass(frozen=True)
class Context:
    """Where a Dockerfile's COPYs read from."""

    task_folder: Path
    root: str = ""  # the build context, relative to the task's folder. The task's judge/ is always in it

    def find(self, source: str) -> list[str]:
        """Return the files and folders that a COPY's source names, relative to the task's folder."""
        source = posixpath.normpath(source.lstrip("/"))
        if source.split("/")[0] in (".", ".."):
            return []
        name = source if source.split("/")[0] == "judge" else posixpath.join(self.root, source)
        return sorted(path.relative_to(self.task_folder).as_posix() for path in self.task_folder.glob(name))

    def ignored(self, names: Iterable[str], dockerfile: str) -> list[str]:
        """Return those of the task's files that a .dockerignore keeps out of the context."""
        places = (f"{dockerfile}.dockerignore", posixpath.join(self.root, ".dockerignore"))
        path = next((path for place in places if (path := self.task_folder / place).is_file()), None)
        is_ignored = dict.fromkeys(names, False)
        for line in map(str.strip, read_text(path).splitlines() if path else ()):
            if line and not line.startswith("#"):
                matches = self.find(re.sub(r"\*\*(?=[^/])", "**/*", line.removeprefix("!")))  # Docker allows **.log
                is_ignored |= {name: not line.startswith("!") for name in is_ignored if is_within(name, matches)}
        return sorted(name for name in is_ignored if is_ignored[name])
