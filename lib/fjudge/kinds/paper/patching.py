"""Run inside a jail: applies a patch, holds it to its scope, builds the tree and writes it to stdout as a tar file.

The scope is judged by what the patch did to the tree, not by what it says. Uses the standard library alone.
"""

import collections
import json
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from typing import Any

GIVEN, TREE = "/judge/given", "/repo"  # the first holds starter/, patch and orders.json
REJECTED, UNBUILT = 10, 11  # exit codes. The last line of stderr has a rejection's category.
_GLOBS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

Tree = dict[str, tuple[int, bytes]]  # each file's type with its executable bit, and its content


def main() -> None:
    orders, patch = json.loads(Path(GIVEN, "orders.json").read_text()), Path(GIVEN, "patch").read_bytes()
    shutil.copytree(f"{GIVEN}/starter", TREE, dirs_exist_ok=True, copy_function=shutil.copy)
    before = _read_tree()
    applies = (
        not patch.strip() or subprocess.call(["git", "apply", "--whitespace=nowarn", f"{GIVEN}/patch"], stdout=2) == 0
    )
    if (
        category := "malformed"
        if not applies
        else orders["rules"] and breach(orders["rules"], patch, before, _read_tree())
    ):
        print(f"\n{category}", file=sys.stderr)
        sys.exit(REJECTED)
    if subprocess.call(["bash", "-c", orders["build"]], stdout=2):
        sys.exit(UNBUILT)
    sys.exit(subprocess.call(["tar", "--create", "--file=-", "."]) and UNBUILT)


def breach(rules: dict[str, Any], patch: bytes, before: Tree, after: Tree) -> str | None:
    """FrontierCS 2's name for the first rule that the change breaks."""
    changed = [name for name in {*before, *after} if before.get(name) != after.get(name)]
    added, deleted = ({name for name in changed if name not in tree} for tree in (before, after))
    if rules["allow_rename"]:  # with its content unchanged
        moved = {after[name] for name in added} & {before[name] for name in deleted}
        added, deleted = (
            {name for name in added if after[name] not in moved},
            {name for name in deleted if before[name] not in moved},
        )
    kept = {name: after[name] for name in changed if name in after}
    broken = {
        "empty": not changed and not rules["allow_empty"],
        "too_large": len(patch) > rules["max_patch_bytes"]
        or any(len(content) > (rules["max_file_bytes"] or len(content)) for _, content in kept.values()),
        "forbidden_file_type": re.search(rb"\0|^GIT binary patch|^Binary files ", patch, re.MULTILINE)
        or any(
            not stat.S_ISREG(mode) or (mode != before.get(name, (stat.S_IFREG,))[0] and not rules["allow_executable"])
            for name, (mode, _) in kept.items()
        ),
        "out_of_scope": not all(_in_scope(name, rules) for name in changed)
        or (added and not rules["allow_new_files"])
        or (deleted and not rules["allow_delete"]),
        "too_many_files": len(changed) > rules["max_changed_files"],
        "content_policy": any(_is_forbidden(rules, before.get(name, (0, b""))[1], kept[name][1]) for name in kept),
    }
    return next((category for category, applies in broken.items() if applies), None)


def _in_scope(name: str, rules: dict[str, Any]) -> bool:
    def among(patterns: list[str]) -> bool:
        globs = (re.sub(r"/$", "/**", pattern.strip().removeprefix("./")) for pattern in patterns)
        pieces = (re.findall(r"\*\*/|\*\*|.", glob) for glob in globs)
        return any(
            re.fullmatch("".join(_GLOBS.get(each) or re.escape(each) for each in parts), name) for parts in pieces
        )

    suffixes = tuple(rules["allowed_suffixes"]) or ""
    return among(rules["allowed_paths"]) and not among(rules["deny_paths"]) and name.endswith(suffixes)


def _is_forbidden(rules: dict[str, Any], old: bytes, new: bytes) -> bool:
    surplus = collections.Counter(new.splitlines()) - collections.Counter(old.splitlines())
    texts = {
        "forbidden_content": new,
        "forbidden_added": b"\n".join(line for line in new.splitlines() if line in surplus),
    }
    flags = re.MULTILINE | (re.IGNORECASE if rules["ignore_case"] else 0)
    return any(
        re.search(pattern, text.decode(errors="replace"), flags)
        for key, text in texts.items()
        for pattern in rules[key]
    )


def _read_tree() -> Tree:
    found = {}
    for path in Path(TREE).rglob("*"):
        if not stat.S_ISDIR(mode := path.lstat().st_mode):
            content = path.read_bytes() if stat.S_ISREG(mode) else b""
            found[str(path.relative_to(TREE))] = (stat.S_IFMT(mode) | (mode & stat.S_IXUSR), content)
    return found


if __name__ == "__main__":
    main()
