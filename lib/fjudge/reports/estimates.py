"""Statistics with 95% confidence intervals: rates, means and Elo ratings.

NumPy is slow to import, so only the functions that need it import it.
"""

import hashlib
import itertools
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from fjudge.api import Estimate

if TYPE_CHECKING:
    from numpy import float64, integer
    from numpy.typing import NDArray

_Z = statistics.NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 50  # bounds the bootstrap's memory
_MAX_KEPT_LENGTH = 2000  # resamples of this many values take 8 MB
_COMPARISONS_AT_ONCE = 100_000  # bounds Elo's memory
_TIE_TOLERANCE = 1e-9  # scores closer than this draw
_MEAN_RATING = 1200
_PRIOR_SIGMA = 60
_LOG_ODDS_PER_POINT = math.log(10) / 400  # on the Elo scale, 400 points are odds of 10 to 1


def wilson(passes: float, count: float) -> tuple[float, float]:
    """Return Wilson's interval for a pass rate. It stays sensible for few trials, and for rates near 0 or 1."""
    centre = passes + _Z**2 / 2
    spread = _Z * math.sqrt(max(0, passes * (count - passes)) / count + _Z**2 / 4)
    denominator = count + _Z**2
    return max(0.0, (centre - spread) / denominator), min(1.0, (centre + spread) / denominator)


def rate(values: Sequence[float]) -> Estimate | None:
    """Return the mean of values from 0 to 1, with Wilson's interval. Return None if there are no values."""
    if not values:
        return None
    low, high = wilson(math.fsum(values), len(values))
    return Estimate(statistics.fmean(values), low, high)


class Means:
    """Estimates means, each with a percentile bootstrap's interval.

    The bootstrap has a fixed seed, so the same results always give the same leaderboard. Lists of one length therefore
    have the same resamples, which are kept for the latest length. Equal lists have the same interval.
    """

    def __init__(self) -> None:
        self._length = 0
        self._resamples: list[NDArray[integer]] = []  # in batches; each row holds one resample's indexes
        self._intervals: dict[bytes, tuple[float, float]] = {}  # by the digest of the sorted values

    def of(self, values: Sequence[float]) -> Estimate | None:
        """Return the mean with its interval, or None if there are no values."""
        import numpy

        if not values:
            return None
        if len(values) == 1:
            return Estimate(values[0])
        sorted_values = numpy.sort(numpy.array(values, float))
        key = hashlib.sha256(sorted_values.data).digest()
        if key not in self._intervals:
            # No index is out of range, but `wrap` is faster than the default check.
            sums = [sorted_values.take(batch, mode="wrap").sum(axis=1) for batch in self._resamples_of(len(values))]
            low, high = numpy.percentile(numpy.concatenate(sums) / len(values), (2.5, 97.5))
            self._intervals[key] = float(low), float(high)
        return Estimate(statistics.fmean(values), *self._intervals[key])

    def _resamples_of(self, length: int) -> "Iterable[NDArray[integer]]":
        import numpy

        if length != self._length:
            generator = numpy.random.default_rng(0)
            shape = (_RESAMPLES_AT_ONCE, length)
            batches = (generator.choice(length, shape) for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE))
            if length > _MAX_KEPT_LENGTH:
                return batches
            self._length = length
            self._resamples = [batch.astype(numpy.uint16) for batch in batches]
        return self._resamples


def elo(player_count: int, scores: Iterable[Mapping[int, Sequence[float]]]) -> list[Estimate | None]:
    """Return each player's Bradley-Terry rating on the Elo scale, or None for a player that met no other.

    Players are numbered from 0. `scores` has an item for each problem, which maps players to their attempts' scores.
    """
    wins = _count_wins(player_count, scores)
    games = wins + wins.T
    ratings, margins = _fit_ratings(wins, games)
    return [
        Estimate(float(rating), float(rating - margin), float(rating + margin)) if has_played else None
        for rating, margin, has_played in zip(ratings, margins, games.any(axis=1), strict=True)
    ]


def _count_wins(player_count: int, scores: Iterable[Mapping[int, Sequence[float]]]) -> "NDArray[float64]":
    """Return a matrix whose cell [i, j] is the number of games that player i won against player j.

    Each problem is one game for each pair of players. They share that game by comparing every attempt of one with
    every attempt of the other, where a draw counts as half.
    """
    import numpy

    wins = numpy.zeros((player_count, player_count))
    for scores_by_player in scores:
        # These three arrays have an element for each attempt at the problem.
        attempt_scores = numpy.concatenate(list(scores_by_player.values()))
        attempt_players = numpy.repeat(list(scores_by_player), list(map(len, scores_by_player.values())))
        attempt_weights = 1 / numpy.bincount(attempt_players)[attempt_players]
        # Consecutive opponents with equal scores share a column. Those that skipped the problem are such a group.
        groups = [list(group) for _, group in itertools.groupby(scores_by_player, scores_by_player.__getitem__)]
        for batch in itertools.batched(groups, max(1, _COMPARISONS_AT_ONCE // len(attempt_scores))):
            opponent_scores = [scores_by_player[group[0]] for group in batch]
            half_points = _count_half_points(attempt_scores, opponent_scores)
            attempt_wins = attempt_weights[:, None] * half_points / 2 / list(map(len, opponent_scores))
            columns = numpy.arange(len(batch))
            cells = attempt_players[:, None] * len(batch) + columns
            player_wins = numpy.bincount(cells.ravel(), attempt_wins.ravel(), player_count * len(batch))
            opponents = list(itertools.chain(*batch))
            wins[:, opponents] += player_wins.reshape(player_count, -1).repeat(list(map(len, batch)), axis=1)
    numpy.fill_diagonal(wins, 0)
    return wins


def _count_half_points(scores: "NDArray[float64]", opponents: Sequence[Sequence[float]]) -> "NDArray[float64]":
    """Return a matrix whose cell [i, j] has 2 for each score of opponent j that score i beats, and 1 for each draw."""
    import numpy

    their_scores = numpy.concatenate(opponents)
    owners = numpy.arange(len(opponents)).repeat(list(map(len, opponents)))
    order = their_scores.argsort()
    # Cell [k, j] is how many of the k lowest scores are opponent j's.
    among_lowest = numpy.zeros((len(order) + 1, len(opponents)))
    among_lowest[numpy.arange(1, len(order) + 1), owners[order]] = 1
    among_lowest = among_lowest.cumsum(axis=0)
    beaten = their_scores[order].searchsorted(scores - _TIE_TOLERANCE, "left")
    beaten_or_drawn = their_scores[order].searchsorted(scores + _TIE_TOLERANCE, "right")
    return among_lowest.take(beaten, axis=0) + among_lowest.take(beaten_or_drawn, axis=0)


def _fit_ratings(wins: "NDArray[float64]", games: "NDArray[float64]") -> "tuple[NDArray[float64], NDArray[float64]]":
    """Fit ratings by Newton's method, and return them with the half-widths of their intervals.

    A Gaussian prior on each rating keeps their mean in place.
    """
    import numpy

    ratings = numpy.zeros(len(wins))
    prior = numpy.eye(len(wins)) / _PRIOR_SIGMA**2
    for _ in range(200):
        win_chances = 1 / (1 + numpy.exp(_LOG_ODDS_PER_POINT * (ratings[None, :] - ratings[:, None])))
        weights = _LOG_ODDS_PER_POINT**2 * games * win_chances * (1 - win_chances)
        curvature = numpy.diag(weights.sum(axis=1)) - weights + prior
        gradient = _LOG_ODDS_PER_POINT * (wins - games * win_chances).sum(axis=1) - prior @ ratings
        step = numpy.linalg.solve(curvature, gradient)
        ratings += step
        if abs(step).max(initial=0) < 1e-9:
            break
    margins = _Z * numpy.sqrt(numpy.diag(numpy.linalg.inv(curvature)))
    return ratings + _MEAN_RATING, margins
