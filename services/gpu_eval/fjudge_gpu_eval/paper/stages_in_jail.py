"""Runs the steps of a Dockerfile's stages inside a jail: `stages_in_jail.py HOME`.

Each stage is a folder. A command runs with that folder as its root, as root of a user namespace, with the jail's
read-only system mounted in it. The script writes a tar archive of the last stage's HOME to stdout.
"""

import ctypes
import glob
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

STAGES = "/build/stages.json"  # a list of `BuildStage`
SOURCES = "/build/sources"  # the task's files
BASE = "/build/base"  # what HOME holds before the first step
_SYSTEM_FOLDERS = ("usr", "lib64", "sbin", "etc", "dev", "proc")
_SYSTEM_LINKS = ("bin", "env")
_RECURSIVE_BIND = 0x5000


def main(home: str) -> None:
    _become_root()
    roots: dict[str, Path] = {}
    for number, stage in enumerate(json.loads(Path(STAGES).read_text())):
        root = roots[stage["name"]] = Path(str(number)).absolute()
        if stage["parent"]:
            shutil.copytree(roots[stage["parent"]], root, symlinks=True)
        else:
            shutil.copytree(BASE, _inside(root, home))
            (root / "tmp").mkdir()
        for step in stage["steps"]:
            if step["type"] == "Run":
                _run(step, root)
            else:
                _copy_step(step, roots[step["stage"]] if step["stage"] else Path(SOURCES), root)
    kept = (_inside(root, home), root / "tmp")
    for path in root.rglob("*"):
        if path.is_file() and not any(map(path.is_relative_to, kept)):
            sys.exit(f"the Dockerfile makes /{path.relative_to(root)}, outside {home}; attach the task's image")
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as tar:
        tar.add(_inside(root, home), ".")


def _become_root() -> None:
    user, group = os.getuid(), os.getgid()
    os.unshare(os.CLONE_NEWUSER)
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
        Path("/proc/self", name).write_text(text)


def _inside(root: Path, path: str) -> Path:
    return root / path.lstrip("/")


def _copy_step(step: dict[str, Any], origin: Path, root: Path) -> None:
    source = _inside(origin, step["source"])
    matches = [source] if source.exists() else [Path(match) for match in glob.glob(str(source), include_hidden=True)]
    if not matches:
        sys.exit(f"the Dockerfile copies {step['source']}, which does not exist")
    for match in matches:
        target = _inside(root, step["target"])
        if not match.is_dir() and (step["target"].endswith("/") or target.is_dir()):
            target /= match.name
        _copy(match, target, step["executable"])


def _copy(source: Path, target: Path, executable: bool | None) -> None:
    """Copy a file, or merge a folder's contents into `target`."""
    if source.is_dir() and not source.is_symlink():
        target.mkdir(parents=True, exist_ok=True)
        for entry in source.iterdir():
            _copy(entry, target / entry.name, executable)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(source, target, follow_symlinks=False)
    if executable is not None and not target.is_symlink():
        target.chmod(0o755 if executable else 0o644)


def _run(step: dict[str, Any], root: Path) -> None:
    mounts = {_inside(root, target): Path(SOURCES, name) for target, name in step["mounts"].items()}
    mounts |= {root / name: Path("/", name) for name in _SYSTEM_FOLDERS}
    links = {root / name: os.readlink(f"/{name}") for name in _SYSTEM_LINKS}
    new_files = [target for target, source in mounts.items() if not source.is_dir() and not target.exists()]
    for target, source in mounts.items():
        (target if source.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
    for file in new_files:
        file.touch()
    for link, destination in links.items():
        link.symlink_to(destination)
    _inside(root, step["folder"]).mkdir(parents=True, exist_ok=True)

    def enter() -> None:
        os.unshare(os.CLONE_NEWNS)
        libc = ctypes.CDLL(None, use_errno=True)
        for target, source in mounts.items():
            if libc.mount(bytes(source), bytes(target), None, _RECURSIVE_BIND, None):
                raise OSError(ctypes.get_errno(), f"could not mount {source}")
        os.chroot(root)
        os.chdir(step["folder"])

    environment = os.environ | {"LANG": "C", "HOME": "/tmp"} | step["variables"]
    status = subprocess.call(["/bin/sh", "-c", step["script"]], preexec_fn=enter, env=environment, stdout=sys.stderr)
    if status:
        sys.exit(f"a step of the task's Dockerfile exited with {status}: {step['script']}")
    for path in (*links, *new_files):
        path.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
