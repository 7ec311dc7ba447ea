"""Refuses a downloaded file that is not the data that its name promises. An evaluator might score on it anyway.

Tasks publish no checksums, so these checks rest on each format's own structure.
"""

import bz2
import collections
import csv
import gzip
import io
import itertools
import json
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from fjudge import tar_stream
from fjudge.errors import ProblemError
from fjudge.kinds.folders import is_lfs_pointer
from fjudge_cli.fetch import FetchError

_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?\s*(?><\?xml.*?>\s*|<!--.*?-->\s*)*<(!doctype html|html|head|body)\b", re.I | re.S
)
# How object stores and web APIs report an error.
_ERROR_DOCUMENT = re.compile(rb'\s*((<\?xml.*?>\s*)?<Error>|\{\s*"errors?"\s*:\s*["\[{])', re.S)
_START_BYTES = 4096
_END_OF_TABLE = "end"
_MAX_JSON_BYTES = 256 << 20  # a larger document is not parsed, because that takes many times its size in memory
_FORMAT_ERRORS = (ProblemError, ValueError, EOFError, RecursionError, NotImplementedError, OSError)
_LIBRARY_ERRORS = (csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def check_data(name: str, path: Path) -> None:
    """Raise FetchError if the file at `path` is not fit to be attached as `name`."""
    try:
        _check_start(name.lower(), path)
        for extension, check in _CHECKS.items():
            if re.search(rf"\.({extension})$", name.lower()):
                return check(path)
    except (*_FORMAT_ERRORS, *_LIBRARY_ERRORS) as error:
        if isinstance(error, OSError) and error.errno:  # a disk error. Those of gzip and bzip2 have no errno
            raise
        raise FetchError(f"{name} is not valid: {error}") from error


def _check_start(name: str, path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    is_whole_file = len(start) < _START_BYTES
    if is_whole_file and not start.strip():
        raise ValueError("it is empty")
    if is_lfs_pointer(path):
        raise ValueError("it is a Git LFS pointer")
    if _WEB_PAGE.match(start) and not name.endswith((".html", ".htm", ".xhtml")):
        raise ValueError("it is a web page, such as a server's error or a proxy's login form")
    if is_whole_file and _ERROR_DOCUMENT.match(start):
        raise ValueError(f"it is a server's error message: {start[:200].decode(errors='replace')}")


def _check_tar(path: Path) -> None:
    with path.open("rb") as file, tar_stream.opened(file) as tar:
        if not sum(member.isfile() for member in tar):
            raise ValueError("the archive holds no file")
        end_of_members = tar.offset
    # A plain tar file has no checksum, and could be cut between two members.
    with path.open("rb") as file:
        is_plain = file.read(tarfile.BLOCKSIZE)[257:262] == b"ustar"
    if is_plain and path.stat().st_size < end_of_members + tarfile.BLOCKSIZE:
        raise ValueError("the archive is cut short")


def _check_compressed(open_file: Callable[[Path], io.BufferedIOBase], path: Path) -> None:
    with open_file(path) as file:
        while file.read(1 << 20):
            pass


def _check_zip(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if any(member.flag_bits & 1 for member in archive.infolist()):  # encrypted, so its content cannot be read
            return
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} in it is damaged")


def _check_table(quoting: Literal[0, 3], path: Path) -> None:
    """Refuse a table that has no rows, or ends in the middle of one."""
    csv.field_size_limit(1 << 30)
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    with path.open(encoding=encoding, errors="replace", newline="") as file:
        last_line = "".join(collections.deque(file, maxlen=1))
        file.seek(0)
        header = file.readline()
        # An open quotation swallows the extra line.
        lines = itertools.chain([header], file, [_END_OF_TABLE])
        reader = csv.reader(lines, delimiter=max(",\t;", key=header.count), quoting=quoting)
        *rows, end = collections.deque(filter(None, reader), maxlen=3)
    if end != [_END_OF_TABLE]:
        raise ValueError("the table ends inside a quoted value")
    if len(rows) < 2:
        raise ValueError(f"the table has only one line: {header.strip()[:200]}")
    if len(rows[-1]) < len(rows[-2]) and not last_line.endswith(("\r", "\n")):
        raise ValueError("the table is cut short in its last row")


def _check_json(path: Path) -> None:
    if path.stat().st_size > _MAX_JSON_BYTES:
        return
    try:
        json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        _check_json_lines(path)  # many data sets give this format the same extension


def _check_json_lines(path: Path) -> None:
    with path.open("rb") as file:
        for line in filter(bytes.strip, file):
            json.loads(line)


def _check_parquet(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(4)
        file.seek(max(4, path.stat().st_size - 4))
        if not start == file.read() == b"PAR1":
            raise ValueError("it is not a whole Parquet file")


# By a pattern for the name's extension. The first that matches applies.
_CHECKS: dict[str, Callable[[Path], None]] = {
    r"tar|tar\.(gz|bz2|xz|zst)|tgz|tbz2|txz": _check_tar,
    "gz": partial(_check_compressed, gzip.GzipFile),
    "bz2": partial(_check_compressed, bz2.BZ2File),
    "xz": partial(_check_compressed, lzma.LZMAFile),
    "zip|npz": _check_zip,
    "csv": partial(_check_table, csv.QUOTE_MINIMAL),
    "tsv": partial(_check_table, csv.QUOTE_NONE),
    "json": _check_json,
    "jsonl": _check_json_lines,
    "parquet": _check_parquet,
}
