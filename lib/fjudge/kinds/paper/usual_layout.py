"""Tells whether a Dockerfile's steps leave the task's files as the judge lays them out with no steps at all."""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping

from fjudge.kinds.paper.dockerfile import is_within, split_shell
from fjudge.kinds.paper.spec import CONFIG, GENERATED_CONFIG, JUDGE_PREFIX, REPO_PREFIX, STARTER, TASK_HOME, Copy, Run

_HOMES = {JUDGE_PREFIX: TASK_HOME, REPO_PREFIX: STARTER}
_USUAL_COPIES = {("judge", TASK_HOME), ("repo", STARTER), (GENERATED_CONFIG, CONFIG)}
_WITHOUT_EFFECT = re.compile(r"true|set( -\w+)+|rm( -\S+)*( /tmp(/[\w*-][\w.*-]*)*/?)+")
_FIND = re.compile(
    r"find (?P<root>/\S+)(?: -type (?P<type>[df]))?(?: -name (?P<name>\S+))? -exec chmod (?P<mode>\S+) \{\} [+;]"
)


def is_usual(steps: Iterable[Copy | Run], executable: Mapping[str, bool]) -> bool:
    """Return whether a stage's steps are the usual ones. `executable` has each file's execute bit, by name."""
    bits = {
        f"{home}/{name.removeprefix(prefix)}": bit
        for name, bit in executable.items()
        for prefix, home in _HOMES.items()
        if name.startswith(prefix)
    }
    has_generated_config = False
    for step in steps:
        if isinstance(step, Run):
            commands = split_shell(step.script, ("&&", ";"))
            if not all(_changes_nothing(command, step.folder, bits) for _, command in commands):
                return False
            continue
        if is_within(step.target, ["/tmp"]):  # which is not kept
            continue
        if step.stage or (step.source, step.target.rstrip("/")) not in _USUAL_COPIES:
            return False
        copied = (bit for name, bit in executable.items() if is_within(name, [step.source]))
        if step.executable is not None and any(bit != step.executable for bit in copied):
            return False
        if step.source == "judge" and has_generated_config and CONFIG in bits:
            return False
        has_generated_config |= step.source == GENERATED_CONFIG
    return True


def execute_bit(mode: str) -> bool | None:
    """Return whether a mode of chmod makes a file executable, or None if it keeps that. Raises ValueError."""
    if re.fullmatch(r"[0-7]{3,4}", mode):
        return bool(int(mode, 8) & 0o111)
    bit = None
    for clause in mode.split(","):
        if not (match := re.fullmatch(r"([ugoa]*)([-+=])([rwxX]*)", clause)):
            raise ValueError(f"{mode} is not a mode")
        users, operator, rights = match.groups()
        applies_to_all = not users or "a" in users or len(set(users)) == 3
        if "x" in rights and operator != "-":
            bit = True
        elif applies_to_all and ("x" in rights.lower() if operator == "-" else operator == "=" and "X" not in rights):
            bit = False
    return bit


def _changes_nothing(command: str, folder: str, bits: Mapping[str, bool]) -> bool:
    """Return whether a command only empties /tmp, or changes modes but no file's execute bit."""
    words = shlex.split(command)
    if _WITHOUT_EFFECT.fullmatch(" ".join(words)):
        return True
    if re.search(r"[$|>]", command):
        return False
    if found := _FIND.fullmatch(" ".join(words)):
        mode = found["mode"]
        below = [] if found["type"] == "d" else _matching(found["root"], bits, recursive=True)
        paths = [path for path in below if fnmatch.fnmatchcase(posixpath.basename(path), found["name"] or "*")]
    elif words[0] == "chmod" and (operands := [word for word in words[1:] if word not in ("-R", "--recursive")]):
        mode, *patterns = operands
        recursive = len(operands) < len(words) - 1
        paths = [path for each in patterns for path in _matching(posixpath.join(folder, each), bits, recursive)]
    else:
        return False
    try:
        bit = execute_bit(mode)
    except ValueError:
        return False
    return bit is None or all(bits[path] == bit for path in paths)


def _matching(pattern: str, paths: Iterable[str], recursive: bool) -> list[str]:
    parts = posixpath.normpath(pattern).rstrip("/").split("/")

    def matches(names: list[str]) -> bool:
        has_depth = len(names) >= len(parts) if recursive else len(names) == len(parts)
        return has_depth and all(map(fnmatch.fnmatchcase, names, parts))

    return [path for path in paths if matches(path.split("/"))]
