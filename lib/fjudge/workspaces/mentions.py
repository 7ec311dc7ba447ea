"""Finds the files that a statement names. This shapes only a prompt's wording, and never what a workspace holds."""

import posixpath
import re

_URL_OR_SYSTEM_HEADER = re.compile(r"://[^\s\"'<>)]*|<[\w/+.]{1,60}>")
# A word includes what shows it to be a pattern, a template or a call, so that no part of it passes for a path.
_WORD = re.compile(r"[\w./*+{}$-]+\(?", re.ASCII)
_PLAIN_PATH = re.compile(r"(/|\./|(\.\./)+)?\w[\w.+-]*(/\w[\w.+-]*)*/?")
# A name with no folder needs one of these, or it could be an attribute, such as `np.sum`.
_EXTENSIONS = "py|cpp|cc|h|hpp|rs|cu|sh|jsonl?|ya?ml|toml|txt|md|csv|patch|zip|gz|tar|npy|pkl|png|svg|gif|jpg|pdf"
_FILE_NAME = re.compile(rf".*\w\w\.({_EXTENSIONS})|\d+\.(in|out|ans)")
_ANY_EXTENSION = re.compile(r".*\w\.[a-z]{1,5}")
_PLACEHOLDER_FOLDER = "path/to/"
_MAX_LENGTH = 200


def mentioned_paths(statement: str) -> list[str]:
    """Return the paths and file names in a statement, each once, in order. A relative folder ends with a slash."""
    words = _WORD.findall(_URL_OR_SYSTEM_HEADER.sub(" ", statement))
    without_punctuation = (word.rstrip(".").removeprefix("**").removesuffix("**") for word in words)
    return [word for word in dict.fromkeys(without_punctuation) if _is_path(word)]


def _is_path(word: str) -> bool:
    if len(word) > _MAX_LENGTH or not _PLAIN_PATH.fullmatch(word) or _PLACEHOLDER_FOLDER in word:
        return False
    folder, name = posixpath.split(word)
    if word.startswith("/"):  # with one part, it is more likely to be a route or a division
        return folder != "/" and word[1].isalpha()
    if not name:
        return len(folder) > 2 and folder.islower()
    return bool(_FILE_NAME.fullmatch(name) or (folder[:1].isalpha() and _ANY_EXTENSION.fullmatch(name)))
