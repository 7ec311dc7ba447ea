"""Writes the small folders of scripts and links that workspaces mount. Each is written once, and then shared."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from fjudge.programs import conda


async def shared_folder(name: str, files: Mapping[str, str], links: Mapping[str, str]) -> Path:
    """Return a folder with these texts and symbolic links, by relative path. A text that starts with #! can be run."""

    def write(folder: Path) -> None:
        for path in (*files, *links):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            (folder / path).write_text(text)
            (folder / path).chmod(0o755 if text.startswith("#!") else 0o644)
        for path, target in links.items():
            (folder / path).symlink_to(target)

    folder = conda.folder_for(name, repr((files, links)).encode())
    return folder if conda.is_made(folder) else await asyncio.to_thread(conda.make_once, folder, write)


def launcher(command: str) -> str:
    """Return a script that runs a shell command, followed by its own arguments."""
    return f'#!/bin/bash\nexec {command} "$@"\n'
