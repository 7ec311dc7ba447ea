"""Precompiles the headers that most solutions start with. They are used only where they cannot change a program."""

import asyncio
import contextlib
import functools
import itertools
import os
import re
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path

from fjudge.errors import TransientError
from fjudge.programs import conda
from fjudge.records import Blob, Bucket, digest_of
from fjudge.worker.lock_files import open_lock, try_lock

MOUNT = "/precompiled"
_DIGEST_FILE = "seal"
# Maps the path of each precompiled header to the real headers in it. The file is named after the first of them. g++
# uses a precompiled header only for a source's first #include, and only if no earlier macro could change it.
_HEADERS = {
    "any/bits/stdc++.h": ("bits/stdc++.h",),
    "any/iostream": ("iostream",),
    # These are only for a source that starts by including all of their headers. The last one that fits is used.
    "vector/iostream": ("iostream", "vector"),
    "algorithm/iostream": ("iostream", "vector", "algorithm"),
    "cmath/iostream": ("iostream", "vector", "algorithm", "cmath"),
    "random/iostream": ("iostream", "vector", "algorithm", "random"),
}
# C++ lets a program include these in any order, and more than once, with the same effect.
_STANDARD_HEADERS = """
    algorithm array bitset cassert cctype cfloat chrono climits cmath complex cstddef cstdint cstdio cstdlib cstring
    ctime deque fstream functional iomanip iostream iterator limits list map memory numeric optional queue random set
    sstream stack stdexcept string string_view tuple unordered_map unordered_set utility vector
"""
# These patterns match no backslash, because one could join two lines.
_LINE_COMMENT = r"//[^\\\r\n]*+"
_SPACE_OR_COMMENTS = rf"(?:\s|{_LINE_COMMENT}[\r\n]|/\*[^\\]*?\*/)*+"
_STANDARD_INCLUDE = re.compile(
    rf"{_SPACE_OR_COMMENTS}#include *<({'|'.join(_STANDARD_HEADERS.split())})>"
    rf"[ \t]*+(?:{_LINE_COMMENT})?(?:[\r\n]|\Z)".encode()
)
_MAX_INCLUDES = 100
_LOCK_POLL_S = 0.1


def flags_for(source: bytes) -> list[str]:
    """Return the -I flags that let g++ find the precompiled headers which are safe for this source."""
    includes = list(itertools.islice(_leading_includes(source), _MAX_INCLUDES))
    for name, headers in reversed(_HEADERS.items()):
        if len(headers) > 1 and set(headers) <= set(includes) and headers[0] == includes[0]:
            return [f"-I{MOUNT}/{name.partition('/')[0]}", f"-I{MOUNT}/any"]
    return [f"-I{MOUNT}/any"]


def _leading_includes(source: bytes) -> Iterator[str]:
    """Yield the standard headers that a source includes before it has anything else but comments."""
    position = 0
    while match := _STANDARD_INCLUDE.match(source, position):
        yield match[1].decode()
        position = match.end()


class Headers:
    """The cached precompiled headers for one `recipe`, which identifies the compiler and its flags.

    A damaged header would make correct sources fail to compile, so the files are checked for changes.
    """

    def __init__(self, recipe: object) -> None:
        self.folder = conda.folder_for("precompiled", repr((recipe, _HEADERS)).encode())
        self._files = _files(self.folder)
        self._expected_change_times: list[int] | None = None

    async def ensure(self, precompile: Callable[[str, Path], Awaitable[None]], scratch: Path) -> None:
        """Build the headers unless the cache has an intact copy. `precompile(source, output)` builds one of them."""
        if not await asyncio.to_thread(self._is_intact):
            async with _one_builder(self.folder):
                if not await asyncio.to_thread(self._is_intact):
                    await self._build(precompile, scratch)
        self._expected_change_times = self._change_times()

    def check(self) -> None:
        """Raise TransientError if a header has changed since `ensure`."""
        if self._expected_change_times is None or self._change_times() != self._expected_change_times:
            raise TransientError("a precompiled header has changed on disk")

    async def _build(self, precompile: Callable[[str, Path], Awaitable[None]], scratch: Path) -> None:
        conda.invalidate(self.folder)
        for name, headers in _HEADERS.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            # g++ falls back on this file where it cannot use the precompiled one, such as in a second #include.
            (scratch / name).write_text(f"#include_next <{headers[0]}>\n")
            await precompile("".join(f"#include <{header}>\n" for header in headers), scratch / f"{name}.gch")
        conda.make_once(self.folder, functools.partial(_install, scratch))

    def _change_times(self) -> list[int] | None:
        try:
            return [path.stat().st_ctime_ns for path in self._files]
        except OSError:
            return None

    def _is_intact(self) -> bool:
        try:
            return conda.is_made(self.folder) and (self.folder / _DIGEST_FILE).read_text() == _digest(self.folder)
        except OSError:
            return False


@contextlib.asynccontextmanager
async def _one_builder(folder: Path) -> AsyncIterator[None]:
    """Wait while another process builds the headers, so that compilers that start together build them only once."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = open_lock(Path(f"{folder}.building"))
    try:
        while not try_lock(lock):
            await asyncio.sleep(_LOCK_POLL_S)
        yield
    finally:
        os.close(lock)


def _files(folder: Path) -> list[Path]:
    return [folder / f"{name}{suffix}" for name in _HEADERS for suffix in ("", ".gch")]


def _digest(folder: Path) -> str:
    return digest_of([Blob.of_file(Bucket.PUBLIC, path) for path in _files(folder)])


def _install(scratch: Path, folder: Path) -> None:
    for source, target in zip(_files(scratch), _files(folder), strict=True):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    (folder / _DIGEST_FILE).write_text(_digest(folder))
