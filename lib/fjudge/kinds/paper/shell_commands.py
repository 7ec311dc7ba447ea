"""Sorts the shell commands of a RUN: those with no effect on a judgement, those on the task's files, and the rest."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from fjudge.kinds.paper.dockerfile import Unreproducible, is_within, quote, split_shell
from fjudge.kinds.paper.spec import DATASETS, VERIFIER_HOME

_WITHOUT_EFFECT = re.compile(
    r"apt-get (update|clean)( -\S+)*|ln (-s|--symbolic) \S+ /frontier/output|sh /verifier-permissions\.sh"
    rf"""|echo ["']\w+ +{DATASETS}/[\w.-]+["'] \| sha256sum( -\S*)*"""  # the store has already checked the digest
)
_CLUTTER = (
    *("/var/lib/apt", "/var/cache", "/var/log", "/var/tmp", "/root/.cache"),
    *("/usr/share/doc", "/usr/share/info", "/usr/share/man"),
)
# For each program, the paths on which it makes no difference, because the jail lacks them or makes its own.
_IRRELEVANT_PATHS = {"rm": _CLUTTER, "chmod": (DATASETS, "/frontier"), "mkdir": (DATASETS,)}
_PLAIN_WORDS = re.compile(r"[\w ./*+,=-]+")
_FILE_PROGRAMS = {
    *("[", "cat", "cd", "chmod", "cmp", "cp", "echo", "find", "grep", "ln", "mkdir", "mv", "printf"),
    *("python3", "rm", "sed", "set", "sha256sum", "tar", "test", "touch", "true"),
}
_PATH = re.compile(r"(?:^|[=>])(/[\w.-]+(?:/[\w.*+-]*)*)$")
_SYSTEM_FOLDERS = ("/bin", "/etc", "/home", "/lib", "/lib64", "/root", "/sbin", "/usr", "/var")


def relevant_part(command: str) -> str:
    """Return a command without what makes no difference to a judgement. That may leave nothing."""
    words = command.split()
    line = " ".join(words)
    if _WITHOUT_EFFECT.fullmatch(line):
        return ""
    if words[0] not in _IRRELEVANT_PATHS or not _PLAIN_WORDS.fullmatch(line):
        return command
    kept = [word for word in words if not is_within(posixpath.normpath(word), _IRRELEVANT_PATHS[words[0]])]
    operands = [word for word in kept[1:] if not word.startswith("-")]
    has_path = len(operands) > (words[0] == "chmod")  # its first operand is the mode
    return " ".join(kept) if has_path or kept == words else ""


def check_file_command(command: str, mounts: Iterable[str], *, is_shipped: bool) -> None:
    """Raise Unreproducible unless a command seems to touch only the task's own files.

    This decides only whether a task is ready. The jail that runs the command has a read-only system and no network.
    """
    refusal = Unreproducible(f"runs {quote(command)}")
    if "://" in command or re.search(r"\$\(|`", re.sub(r"'[^']*'", "", command)):
        raise refusal
    if len(split_shell(f"{command} true", ("&",))) > 1:  # nothing would wait for it
        raise refusal
    for _, part in split_shell(command, ("|", "||")):
        program, *arguments = shlex.split(part.removeprefix("! ")) or [""]
        if program not in _FILE_PROGRAMS and not is_within(program, [VERIFIER_HOME]):
            raise refusal
        if program == "python3" and "-m" in arguments:
            raise refusal
        for path in (match[1] for word in arguments if (match := _PATH.search(word))):
            holds_mount = any(is_within(mount, [path]) for mount in mounts)
            stays = holds_mount or is_within(path, [VERIFIER_HOME, "/tmp", "/dev", *mounts])
            if is_within(path, _SYSTEM_FOLDERS) or (is_shipped and not stays):
                raise refusal
