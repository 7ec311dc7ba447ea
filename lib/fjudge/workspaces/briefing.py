"""The parts of a briefing that all kinds share: the workspace's tools, and its files as its layout has them."""

import posixpath
import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from fjudge.workspaces.mentions import mentioned_paths
from fjudge.workspaces.messages import WORK, WorkspaceLayout

TOOLS = "g++, gdb, make, cmake, git, curl, ps, time, and `python` with pip"
_MAX_LISTED = 40
_ANCHOR = re.compile(r"^(\.\./)+|^/[^/]+/")  # the start of a path, which depends on where the author worked
_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".zip")
# What is in these folders depends on the system, or on the agent.
_SYSTEM_FOLDERS = ("/bin/", "/dev/", "/env/", "/etc/", "/lib64/", "/proc/", "/sys/", "/tmp/", "/usr/")


def describe_files(statement: str, layout: WorkspaceLayout, *, on_image: bool = False) -> str:
    """List the problem's files in a workspace, and say where each path in the statement is, or that it is absent."""
    read_only = layout.mounted_paths()
    lines = ["Your workspace has none of the problem's files."]
    if read_only:
        lines = ["These are the problem's files in your workspace. They are read-only:", *_list(read_only)]
    if layout.copies:
        lines += ["You can edit these copies:", *_list([f"{WORK}/{name}" for name in layout.copies])]
    if layout.links:
        lines += ["These links lead to them:", *_list([f"{WORK}/{name} -> {to}" for name, to in layout.links.items()])]
    if layout.work_alias and layout.work_alias in statement:
        lines.append(f"{layout.work_alias} is another name for {WORK}.")
    return "\n".join([*lines, *_explain_mentions(statement, layout, on_image)])


def _explain_mentions(statement: str, layout: WorkspaceLayout, on_image: bool) -> list[str]:
    real = _with_folders([*(f"{WORK}/{name}" for name in layout.copies), *layout.mounted_paths()])
    present = {*real, *_with_folders([f"{WORK}/{name}" for name in layout.links])}
    by_name: dict[str, list[str]] = {}
    for path in real:
        by_name.setdefault(posixpath.basename(path), []).append(path)
    elsewhere, absent = [], []
    for mention in mentioned_paths(statement):
        name = PurePosixPath(mention).name
        is_to_be_written = PurePosixPath(name).stem == "solution"
        if is_to_be_written or mention.startswith(_SYSTEM_FOLDERS) or _resolve(mention, layout) in present:
            continue
        ending = "/" + _ANCHOR.sub("", posixpath.normpath(mention))
        if matches := [path for path in by_name.get(name, ()) if path.endswith(ending)]:
            elsewhere.append(f"`{mention}` is {matches[0]}")
        else:
            absent.append(mention)
    lines = ["The statement names some of them by other paths:", *_list(elsewhere)] if elsewhere else []
    if absent:
        names = ", ".join(f"`{mention}`" for mention in absent[:_MAX_LISTED])
        more = f", and {len(absent) - _MAX_LISTED} more" if len(absent) > _MAX_LISTED else ""
        holders = ["the task's image"] if on_image else []
        holders += ["an archive above"] if any(name.endswith(_ARCHIVES) for name in layout.files) else []
        unless = f", unless {' or '.join(holders)} has them" if holders else ""
        lines.append(f"The statement also names these, which you are not given{unless}: {names}{more}.")
    if any(PurePosixPath(mention).stem == "submit" for mention in absent):
        lines.append("Ignore what it says about submitting with a script, and about that script's feedback.")
    return lines


def _resolve(path: str, layout: WorkspaceLayout) -> str:
    """Return where a path leads from /work, through the layout's links."""
    resolved = PurePosixPath(posixpath.normpath(posixpath.join(WORK, path)))
    if layout.work_alias and resolved.is_relative_to(layout.work_alias):
        resolved = WORK / resolved.relative_to(layout.work_alias)
    for start in (resolved, *resolved.parents):
        if target := layout.links.get(str(start).removeprefix(f"{WORK}/")):
            return str(target / resolved.relative_to(start))
    return str(resolved)


def _with_folders(paths: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(str(each) for path in map(PurePosixPath, paths) for each in (path, *path.parents)))


def _list(items: Collection[str]) -> list[str]:
    """Return a bounded list, which leaves out the deepest paths if it must."""
    shown = sorted(sorted(items, key=lambda item: (item.count("/"), item))[:_MAX_LISTED])
    more = [f"and {len(items) - len(shown)} more"] if len(items) > len(shown) else []
    return [f"- {item}" for item in (*shown, *more)]
