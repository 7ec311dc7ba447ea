"""Applies the findings of the problem check to a leaderboard, and leaves out the results whose scores mean nothing."""

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence

from fjudge import api

type Version = tuple[str, str]  # a problem's id, and the digest of one of its versions
type FindingsByVersion = Mapping[Version, Sequence[api.Finding]]  # of every version that has been checked

# This stands for the findings of a version whose check had to be given up.
CANNOT_BE_CHECKED = api.Finding(
    "warning",
    "cannot_be_checked",
    "the version was replaced, and files that its check needs are no longer kept, or were never attached",
)


class Checks:
    """What the check has found in the versions that a leaderboard's results were judged on.

    A problem is left out whole if all of those versions are void. If it has been mended, only the results on its void
    versions are.
    """

    def __init__(self, versions: Collection[Version], findings: FindingsByVersion, all_problems: bool) -> None:
        self._findings = findings
        self.void_versions = {
            version
            for version in versions
            if not all_problems and any(finding.voids_scores for finding in findings.get(version, ()))
        }
        sound = {problem for problem, digest in versions if digest and (problem, digest) not in self.void_versions}
        self.void_problems = {problem for problem, _ in self.void_versions} - sound

    @property
    def left_out(self) -> dict[str, list[str]]:
        return by_problem(self.void_versions)

    def findings(self, included: Collection[Version]) -> dict[str, list[api.Finding]]:
        """Return the distinct findings of the included versions, and of the problems that are left out whole."""
        void = [version for version in self.void_versions if version[0] in self.void_problems]
        found: dict[str, dict[api.Finding, None]] = collections.defaultdict(dict)
        for version in sorted([*included, *void]):
            for finding in self._findings.get(version, ()):
                found[version[0]][finding] = None
        return {problem: list(distinct) for problem, distinct in found.items()}

    def unchecked(self, included: Collection[Version]) -> list[str]:
        return sorted({problem for problem, digest in included if (problem, digest) not in self._findings})


def by_problem(versions: Iterable[Version]) -> dict[str, list[str]]:
    """Return the digests of some versions by problem, all in order."""
    digests: dict[str, list[str]] = {}
    for problem, digest in sorted(versions):
        digests.setdefault(problem, []).append(digest)
    return digests
