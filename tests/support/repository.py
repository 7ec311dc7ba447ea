"""A git repository to install from."""

import shutil
import subprocess

from tests.support.problems import ROOT


def committed_copy(folder):
    """Commit a copy of this checkout, as it is now, to a new repository in `folder`. Return the folder."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".*_cache", ".hypothesis", ".venv"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run(["git", *identity, *command], cwd=folder, check=True)
    return folder
