"""Statistics with 95% confidence intervals: rates, means, paired differences and Elo ratings.

NumPy is slow to import, so only the functions that need it import it.
"""

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fjudge.api import Estimate

if TYPE_CHECKING:
    from numpy import bool_, float64, integer
    from numpy.typing import NDArray

# Elo is computed for at most this many rows, since it needs several matrices with a cell for each pair of rows.
MAX_RATED_ROWS = 600
_Z = statistics.NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 50  # bounds the bootstrap's memory
TIE_TOLERANCE = 1e-9  # scores closer than this draw
_MEAN_RATING = 1200
_PRIOR_SIGMA = 60
_LOG_ODDS_PER_POINT = math.log(10) / 400  # on the Elo scale, 400 points are odds of 10 to 1


def wilson(passes: float, count: float) -> tuple[float, float]:
    """Return Wilson's interval for a pass rate. It stays sensible for few trials, and for rates near 0 or 1."""
    centre = passes + _Z**2 / 2
    spread = _Z * math.sqrt(max(0, passes * (count - passes)) / count + _Z**2 / 4)
    denominator = count + _Z**2
    return max(0.0, (centre - spread) / denominator), min(1.0, (centre + spread) / denominator)


def rate(values: "NDArray[float64]") -> Estimate | None:
    """Return the mean of values from 0 to 1, with Wilson's interval. Return None if there are no values."""
    if not len(values):
        return None
    total = math.fsum(values.tolist())
    return Estimate(total / len(values), *wilson(total, len(values)))


def means(samples: "Sequence[NDArray[float64]]") -> list[Estimate | None]:
    """Return each sample's mean with a percentile bootstrap's interval, or None for an empty sample.

    The bootstrap has a fixed seed, so the same results always give the same leaderboard. Samples of one length
    therefore have the same resamples, and it is much faster to pass many at once.
    """
    import numpy

    keys = [numpy.sort(sample).tobytes() for sample in samples]
    estimates: dict[bytes, Estimate] = {}
    for length, equally_long in itertools.groupby(sorted(set(keys) - {b""}, key=len), len):
        distinct = list(equally_long)
        matrix = numpy.frombuffer(b"".join(distinct)).reshape(len(distinct), -1)
        intervals = _bootstrap(matrix) if length > matrix.itemsize else [(None, None)] * len(distinct)
        for key, values, interval in zip(distinct, matrix, intervals, strict=True):
            estimates[key] = Estimate(statistics.fmean(values.tolist()), *interval)
    return [estimates.get(key) for key in keys]


def _bootstrap(samples: "NDArray[float64]") -> list[tuple[float | None, float | None]]:
    """Return the interval of the mean of each row of a matrix."""
    import numpy

    length = samples.shape[1]
    generator = numpy.random.default_rng(0)
    offsets = length * numpy.arange(_RESAMPLES_AT_ONCE)[:, None]
    sums = []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        drawn = generator.choice(length, (_RESAMPLES_AT_ONCE, length)) + offsets
        times_drawn = numpy.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
        # A matrix product would start a thread on every core, and its rounding would depend on the other samples.
        sums.append(numpy.vecdot(samples[:, None], times_drawn))
    lows, highs = numpy.percentile(numpy.hstack(sums) / length, (2.5, 97.5), axis=1).tolist()
    return list(zip(lows, highs, strict=True))


def mean_difference(differences: Sequence[float]) -> Estimate | None:
    """Return the mean of paired differences with Student's t interval, or None if there are none.

    A bootstrap's would be too narrow for few pairs. Equal differences say nothing of their spread, and get no interval.
    """
    if not differences:
        return None
    mean = statistics.fmean(differences)
    if max(differences) - min(differences) <= TIE_TOLERANCE:
        return Estimate(mean)
    margin = _t_quantile(len(differences) - 1) * statistics.stdev(differences) / math.sqrt(len(differences))
    return Estimate(mean, mean - margin, mean + margin)


def _t_quantile(freedom: int) -> float:
    """Return the bound that holds 95% of Student's t distribution, for a number of degrees of freedom.

    With t = sqrt(freedom) * tan(angle), the angle's density is proportional to cos(angle) ** (freedom - 1).
    """

    def integral(angle: float) -> float:
        """Integrate that power from 0, by the reduction formula."""
        sine, cosine = math.sin(angle), math.cos(angle)
        total = angle if freedom % 2 else sine
        for power in range(3 - freedom % 2, freedom, 2):
            total = (cosine ** (power - 1) * sine + (power - 1) * total) / power
        return total

    low, high = 0.0, math.pi / 2
    target = 0.95 * integral(high)
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if integral(middle) < target else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


class Games(NamedTuple):
    """The attempts at some problems. Players and problems are numbered from 0."""

    players: "NDArray[integer]"  # these three have an element for each scored attempt
    problems: "NDArray[integer]"
    scores: "NDArray[float64]"
    forfeits: "NDArray[bool_]"  # cell [problem, player] is true if the player has no score, and plays as if it had a 0


def elo(player_count: int, batches: Iterable[Games]) -> list[Estimate | None]:
    """Return each player's Bradley-Terry rating on the Elo scale, or None for a player that met no other."""
    import numpy

    wins = numpy.zeros((player_count, player_count))
    for batch in batches:
        _add_wins(wins, batch)
    numpy.fill_diagonal(wins, 0)
    wins = wins.round(9)  # so that the order of the sums changes no rating
    games = wins + wins.T
    ratings, margins = _fit_ratings(wins, games)
    return [
        Estimate(float(rating), float(rating - margin), float(rating + margin)) if has_played else None
        for rating, margin, has_played in zip(ratings, margins, games.any(axis=1), strict=True)
    ]


def _add_wins(wins: "NDArray[float64]", games: Games) -> None:
    """Add to cell [i, j] the number of games that player i won against player j.

    Each problem is one game for each pair of players. They share that game by comparing every attempt of one with
    every attempt of the other, where a draw counts as half.
    """
    import numpy

    player_count = len(wins)
    keys = games.problems + 1j * games.scores  # complex numbers sort by their real part first
    order = keys.argsort()
    keys, players, problems = keys[order], games.players[order].astype(int), games.problems[order].astype(int)
    cells = problems * player_count + players
    weights = 1 / numpy.bincount(cells)[cells]
    problem_starts = problems.searchsorted(problems)
    beaten_ends = keys.searchsorted(keys - TIE_TOLERANCE * 1j, "left")
    drawn_ends = keys.searchsorted(keys + TIE_TOLERANCE * 1j, "right")
    before = numpy.zeros(len(keys) + 1)  # the weight of one opponent's attempts before each position
    for opponent in numpy.unique(players):
        (weights * (players == opponent)).cumsum(out=before[1:])
        shares = (before.take(beaten_ends) + before.take(drawn_ends)) / 2 - before.take(problem_starts)
        wins[:, opponent] += numpy.bincount(players, weights * shares, player_count)
    if games.forfeits.any():
        forfeits = games.forfeits.astype(float)
        against_zero = (numpy.sign(keys.imag) * (abs(keys.imag) > TIE_TOLERANCE) + 1) / 2
        won, lost = (
            numpy.bincount(cells, weights * share, forfeits.size).reshape(forfeits.shape)
            for share in (against_zero, 1 - against_zero)
        )
        wins += won.T @ forfeits + forfeits.T @ (lost + forfeits / 2)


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
