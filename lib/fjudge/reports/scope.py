"""Decides which attempts a leaderboard of models ranks together.

Scores are comparable only within one kind of problem, one way of playing, one isolation and one model of GPU. Unless it
is told which, a leaderboard takes the kind and the way of playing that have the most attempts it can rank.
"""

import collections
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from fjudge import api
from fjudge.reports.attempts import AttemptGroup, Player
from fjudge.reports.checks import Checks, FindingsByVersion
from fjudge.reports.gpus import GpuChoice, GpuUse

ALL = "all"  # asks for a mix of all kinds, or of all ways of playing

type _Key = tuple[str, str, str]  # a way of playing, a problem and its version
type _Counts = collections.Counter[tuple[str, str]]  # of attempts, by kind and way of playing


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to rank attempts."""

    convention: api.Convention = "by_model"
    k: int = 5
    kind: str | None = None
    play: str | None = None
    isolation: api.Isolation = "isolated"
    gpu: str | None = None
    all_problems: bool = False  # whether to include the problems whose scores mean nothing
    merged: Container[str] = ()  # the ids of the owners that count as one


class Census:
    """Counts the attempts that pass a leaderboard's filters."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.attempts: dict[_Key, int] = collections.defaultdict(int)  # of the isolation that is ranked
        self.unscored: dict[_Key, int] = collections.defaultdict(int)  # those of them that no figure will count
        self.in_process: dict[_Key, int] = collections.defaultdict(int)  # unless those are ranked
        self.on_gpus: dict[tuple[str, str, str, Player, str], int] = collections.defaultdict(int)

    def add(self, groups: Iterable[AttemptGroup]) -> None:
        isolation = self.options.isolation
        for group in groups:
            key = group.play, group.problem, group.problem_version
            attempts = 0 if group.gpus and not group.stands_for_its_episode() else group.size
            if (group.isolation or "isolated") != isolation:
                if group.isolation == "in_process":
                    self.in_process[key] += attempts
                continue
            self.attempts[key] += attempts
            if group.state != "done" and (group.state == "error" or group.cancelled_by_operator):
                self.unscored[key] += group.size
            if group.gpu:
                self.on_gpus[*key, group.player(self.options.merged), group.gpu] += group.size


class Scope:
    """What one leaderboard ranks, and what it leaves out. Raises UnknownGpu if the options name no GPU in it."""

    def __init__(self, census: Census, findings: FindingsByVersion) -> None:
        self.options = options = census.options
        counts = _by_kind_and_play(census.attempts)
        chosen = _choose(counts, _by_kind_and_play(_rankable(census, findings)), options)
        self.kinds = sorted({kind for kind, _ in chosen}) or _named(options.kind)
        self.plays = sorted({play for _, play in chosen}) or _named(options.play)
        self.kinds_left_out = collections.Counter[str]()
        self.plays_left_out = collections.Counter[str]()
        self.in_process_left_out = 0
        left_out = _by_kind_and_play(census.in_process)
        left_out.update({pair: counts[pair] for pair in counts.keys() - chosen})
        for (kind, play), count in sorted(left_out.items()):
            if self.kinds and kind not in self.kinds and options.kind != ALL:
                self.kinds_left_out[kind] += count
            elif self.plays and play not in self.plays and options.play != ALL:
                self.plays_left_out[play] += count
            else:
                self.in_process_left_out += count
        self._ranked = {key for key in census.attempts if (_kind_name(key[1]), key[0]) in chosen}
        self.checks = Checks({key[1:] for key in self._ranked}, findings, options.all_problems)
        use = GpuUse()
        for (play, problem, version, player, gpu), count in census.on_gpus.items():
            if (play, problem, version) in self._ranked and (problem, version) not in self.checks.void_versions:
                use.add(player, problem, gpu, count)
        self.gpus = GpuChoice(use, options.gpu)

    def admit(self, group: AttemptGroup, player: Player) -> AttemptGroup | None:
        """Return a player's group as the leaderboard counts it, or None if it has no place there."""
        problem, version = group.problem, group.problem_version
        if (
            (group.play, problem, version) not in self._ranked
            or (group.isolation or "isolated") != self.options.isolation
            or problem in self.checks.void_problems
            or self.gpus.leaves_out(player, problem)
            or (group.gpus and not group.stands_for_its_episode(self.gpus.gpu))
        ):
            return None
        if (problem, version) in self.checks.void_versions:
            return replace(_set_aside(group), gpu=None)
        if group.gpu and group.gpu != self.gpus.gpu and group.cancelled_by != "agent":
            return _set_aside(group)
        return group


def _kind_name(problem: str) -> str:
    return problem.partition("/")[0]


def _named(wanted: str | None) -> list[str]:
    return [wanted] if wanted and wanted != ALL else []


def _by_kind_and_play(attempts: Mapping[_Key, int]) -> _Counts:
    counts = collections.Counter[tuple[str, str]]()
    for (play, problem, _), count in attempts.items():
        counts[_kind_name(problem), play] += count
    return counts


def _rankable(census: Census, findings: FindingsByVersion) -> dict[_Key, int]:
    """Count the attempts that have a score which means something, or may yet get one."""
    checks = Checks({key[1:] for key in census.attempts}, findings, census.options.all_problems)
    return {
        key: count - census.unscored.get(key, 0)
        for key, count in census.attempts.items()
        if key[1] not in checks.void_problems and key[1:] not in checks.void_versions
    }


def _choose(counts: _Counts, rankable: _Counts, options: Options) -> set[tuple[str, str]]:
    """Return the pairs of a kind and a way of playing to rank: the largest set that the options allow to be mixed.

    Attempts that cannot be ranked only break ties.
    """

    def size(mix: set[tuple[str, str]]) -> tuple[int, int]:
        return sum(rankable[pair] for pair in mix), sum(counts[pair] for pair in mix)

    mixes = collections.defaultdict(set)
    for kind, play in sorted(counts):
        if options.kind in (None, ALL, kind) and options.play in (None, ALL, play):
            mixes[options.kind or kind, options.play or play].add((kind, play))
    return max(mixes.values(), key=size, default=set())


def _set_aside(group: AttemptGroup) -> AttemptGroup:
    """Return attempts as if an operator had cancelled them, so that they are neither scores nor missing attempts."""
    return replace(group, problem_version="", state="cancelled", cancelled_by="operator", verdict=None, set_aside=True)
