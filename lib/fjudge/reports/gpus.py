"""Decides which model of GPU a leaderboard ranks, and which rows and problems that leaves out.

Scores from unlike GPUs are not comparable, so a leaderboard counts the results of one model, together with those that
used no GPU. The latter include a GPU task's failures before it ran, such as a syntax error. A row or a problem that was
judged only on other GPUs would be left with nothing but those zeros, so it is left out whole.
"""

import collections
from collections.abc import Iterable

from fjudge.errors import JudgeError
from fjudge.kinds.gpu_models import matching_models, model_name
from fjudge.reports.attempts import Player

NO_GPU = "none"  # asks for the leaderboard of the problems on which no result used a GPU


class UnknownGpu(JudgeError):
    """A name matches none of the results' GPUs, or several."""


class GpuUse:
    """The GPUs that a leaderboard's results were judged on."""

    def __init__(self) -> None:
        self.results: collections.Counter[str] = collections.Counter()  # by GPU
        self.by_player: dict[Player, set[tuple[str, str]]] = collections.defaultdict(set)  # problems and GPUs
        self.by_problem: dict[str, set[str]] = collections.defaultdict(set)

    def add(self, player: Player, problem: str, gpu: str, results: int = 1) -> None:
        self.results[gpu] += results
        self.by_player[player].add((problem, gpu))
        self.by_problem[problem].add(gpu)


class GpuChoice:
    """The GPU that a leaderboard ranks: the one that `wanted` names, or else the one with the most results."""

    def __init__(self, use: GpuUse, wanted: str | None = None) -> None:
        names = sorted(use.results)
        self.gpu = _find(wanted, names) if wanted else max(names, key=use.results.__getitem__, default=None)
        self.gpus_left_out = {name: use.results[name] for name in names if name != self.gpu}
        self.problems_left_out = {problem for problem, gpus in use.by_problem.items() if self.gpu not in gpus}
        self._gpu_players = set(use.by_player)
        self.players_left_out = set()
        for player, used in use.by_player.items():
            gpus = {gpu for problem, gpu in used if problem not in self.problems_left_out}
            if gpus and self.gpu not in gpus:
                self.players_left_out.add(player)

    def models_left_out(self, ranked: Iterable[Player]) -> list[str]:
        """Return the models of the players that used a GPU, and that have no row among those `ranked`."""
        return sorted({player[0] for player in self._gpu_players.difference(ranked)})

    def leaves_out(self, player: Player, problem: str) -> bool:
        """Return whether none of a player's results on a problem count, not even those that used no GPU."""
        return player in self.players_left_out or problem in self.problems_left_out

    def is_other(self, gpu: str | None) -> bool:
        return gpu is not None and gpu != self.gpu


def _find(wanted: str, names: list[str]) -> str | None:
    """Return the GPU that has this full name, or else the only one of this model, such as `h100`."""
    if wanted == NO_GPU:
        return None
    if wanted in names:
        return wanted
    model = model_name(wanted)
    matches = [name for name in names if model_name(name) == model]
    matches = matches or [name for name in names if model in matching_models(name)]
    if len(matches) > 1:
        raise UnknownGpu(f"{wanted!r} matches several GPUs; choose one of: {', '.join(matches)}")
    if not matches:
        raise UnknownGpu(f"no result was judged on {wanted!r}; choose one of: {', '.join([*names, NO_GPU])}")
    return matches[0]
