"""The default data folder of `fjudge up`, where clients find its URL and operator token."""

import os
from pathlib import Path

URL_FILE = "url"
TOKEN_FILE = "admin.token"


def folder() -> Path:
    """Return the default stack's data folder."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "fjudge")


def read(name: str) -> str | None:
    """Return the text of a file in the default stack's folder, or None if it cannot be read."""
    try:
        return (folder() / name).read_text().strip()
    except (OSError, RuntimeError):  # the latter if the user has no home folder
        return None
