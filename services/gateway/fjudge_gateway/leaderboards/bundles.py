"""Holds the attempts that were selected for a leaderboard, and hands them out as often as it needs them.

What a leaderboard covers depends on all of its attempts, so it reads them twice. Selecting them twice would cost much
more. They arrive in bundles, because a row for each of a player's problems would cost more than the figures do.
"""

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import IO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fjudge import api
from fjudge.reports.attempts import PACKED, AttemptGroup

# Where a packed attempt has the id of its problem's version.
_LAYOUT = [("before", "V16"), ("version", ">u4"), ("after", f"V{PACKED.size - 20}")]


class Bundle(AttemptGroup, frozen=True, kw_only=True, gc=False):
    """Attempts that are alike, but at several versions of problems."""

    problem: str = ""
    problem_version: str = ""


class VersionRow(Struct, frozen=True):
    id: int
    problem: str
    version: str
    isolation: api.Isolation | None


_DECODER = msgspec.msgpack.Decoder(list[Bundle])


class Spool:
    """Bundles in a file. Those of one player must be added one after another."""

    def __init__(self, file: IO[bytes]) -> None:
        self.version_ids: set[int] = set()
        self._file = file
        self._batch_sizes: list[int] = []

    def add(self, bundles: list[Bundle]) -> None:
        import numpy

        packed = b"".join(bundle.packed for bundle in bundles)
        self.version_ids.update(numpy.unique(numpy.frombuffer(packed, _LAYOUT)["version"]).tolist())
        self._batch_sizes.append(self._file.write(msgspec.msgpack.encode(bundles)))

    def groups(self, versions: Sequence[VersionRow], merged: Container[str]) -> Iterator[AttemptGroup]:
        """Yield the attempts in the order that a `Tally` needs. One player's are in memory at a time."""
        by_id = {version.id: version for version in versions}
        problems = sorted({version.problem for version in versions}, key=lambda problem: problem.split("/"))
        positions = {problem: position for position, problem in enumerate(problems)}
        for _, bundles in itertools.groupby(self._bundles(), lambda bundle: bundle.player(merged)):
            groups = [group for bundle in bundles for group in _split(bundle, by_id)]
            yield from sorted(groups, key=lambda group: positions[group.problem])

    def _bundles(self) -> Iterator[Bundle]:
        self._file.seek(0)
        for size in self._batch_sizes:
            yield from _DECODER.decode(self._file.read(size))


def _split(bundle: Bundle, versions: Mapping[int, VersionRow]) -> list[AttemptGroup]:
    """Return a group for each version in a bundle."""
    import numpy

    ids = numpy.frombuffer(bundle.packed, _LAYOUT)["version"].astype(int)
    packed = numpy.frombuffer(bundle.packed, f"V{PACKED.size}").take(ids.argsort(kind="stable")).tobytes()
    distinct, counts = numpy.unique(ids, return_counts=True)
    spans = itertools.pairwise([0, *(counts.cumsum() * PACKED.size).tolist()])
    return [
        replace(
            bundle,
            problem=version.problem,
            problem_version=version.version,
            isolation=version.isolation,
            packed=packed[start:end],
        )
        for version, (start, end) in zip(map(versions.__getitem__, distinct.tolist()), spans, strict=True)
    ]
