"""Builds the leaderboard of models from their attempts, by either of FrontierCS's two conventions.

An attempt that ended in an error is never counted as a score of 0. An attempt that was not generated, or that its own
agent cancelled, is. `scope.py` decides which attempts are ranked together, and `tally.py` reduces them to cells.
"""

import datetime
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, SupportsInt

import numpy
from msgspec.structs import replace
from numpy.typing import NDArray

from fjudge import api
from fjudge.records import digest_of
from fjudge.reports import estimates, explanations
from fjudge.reports.attempts import Attempt, Player, pack
from fjudge.reports.checks import FindingsByVersion, by_problem
from fjudge.reports.scope import Census, Options, Scope
from fjudge.reports.tally import Tally, order_of

_ROWS_AT_ONCE = 40  # bounds the bootstrap's memory
_SCORES_AT_ONCE = 20_000  # these two bound Elo's
_FORFEITS_AT_ONCE = 200_000


def rank(attempts: Iterable[Attempt], options: Options, findings: FindingsByVersion) -> "Ranking":
    """Rank attempts that are given in the order of submission."""
    groups = [pack(attempt, order) for order, attempt in enumerate(attempts)]
    census = Census(options)
    census.add(groups)
    scope = Scope(census, findings)
    return Ranking(Tally(sorted(groups, key=lambda group: order_of(group, scope)), scope))


class _Coverage(NamedTuple):
    """The problems that a row's figures are averaged over."""

    cells: NDArray[numpy.intp]  # the row's cells that have figures
    forfeits: NDArray[numpy.intp]  # the numbers of the further problems on which every figure is 0


class Ranking:
    """A leaderboard, together with each row's figures on each problem."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._options = options = tally.scope.options
        cells = tally.cells
        first, five, at_k = (cells.at[count] for count in (1, 5, options.k))
        # For each field of a row: its value in each cell, and how many attempts that rests on.
        self._scores = {
            "score_at_1": (first.mean, first.attempts),
            "avg_at_5": (five.mean, five.attempts),
            "score_at_5": (five.best, five.attempts),
            "avg_at_k": (at_k.mean, at_k.attempts),
            "score_at_k": (at_k.best, at_k.attempts),
        }
        self._rates = {
            "pass_at_1": (first.passed, first.attempts),
            "pass_at_5": (five.passed, five.attempts),
            "pass_at_k": (at_k.passed, at_k.attempts),
        }
        self._cell_problems = numpy.fromiter(itertools.chain(*(each.problems for each in tally.players.values())), int)
        self._scored_problems = numpy.zeros(len(tally.problems), bool)
        self._scored_problems[self._cell_problems[cells.score_counts > 0]] = True
        self._players = {_row_id(player): player for player in sorted(tally.players)}
        self.board = explanations.explain(self._board())

    def cells_of(self, row: api.LeaderboardRow, figure: api.Figure) -> dict[str, api.HeatMapCell]:
        """Return a row's figure on each of the problems that it is averaged over."""
        names = list(self._tally.problems)
        cells, forfeits = self._coverage(self._players[row.id])
        values, attempts = (self._scores | self._rates)[figure]
        own = zip(self._cell_problems[cells], values[cells].tolist(), attempts[cells].astype(int).tolist(), strict=True)
        by_name = {names[problem]: api.HeatMapCell(value, count) for problem, value, count in own}
        return by_name | dict.fromkeys((names[problem] for problem in forfeits), api.HeatMapCell(0.0, 0))

    def _board(self) -> api.Leaderboard:
        tally, scope, options = self._tally, self._tally.scope, self._options
        players = list(self._players.values())
        ratings: dict[Player, api.Estimate | None] = {}
        if len(players) <= estimates.MAX_RATED_ROWS:
            ratings = dict(zip(players, estimates.elo(len(players), self._games(players)), strict=True))
        rows = [row for batch in itertools.batched(players, _ROWS_AT_ONCE) for row in self._rows(batch, ratings)]
        return api.Leaderboard(
            date=datetime.datetime.now(datetime.UTC).date(),
            convention=options.convention,
            versions=by_problem(tally.versions),
            items=sorted(rows, key=lambda row: _sort_key(row, options.convention)),
            isolation=options.isolation,
            in_process_left_out=scope.in_process_left_out,
            gpu=tally.gpu_used,
            gpus_left_out=scope.gpus.gpus_left_out,
            models_left_out=scope.gpus.models_left_out(players),
            problems_on_other_gpus=sorted(scope.gpus.problems_left_out),
            k=options.k,
            kinds=scope.kinds,
            kinds_left_out=dict(scope.kinds_left_out),
            plays=scope.plays,
            plays_left_out=dict(scope.plays_left_out),
            findings=scope.checks.findings(tally.versions),
            void_left_out=scope.checks.left_out,
            unchecked=scope.checks.unchecked(tally.versions),
        )

    def _coverage(self, player: Player) -> _Coverage:
        """Under `by_model`, a problem that only other players have a score on counts as 0.

        It does not if the player's first attempt has no score, or if the player is excused from the problem.
        """
        totals = self._tally.players[player]
        has_first = self._tally.cells.has_first[totals.cells]
        has_score = self._tally.cells.score_counts[totals.cells] > 0
        forfeits = self._scored_problems & (self._options.convention == "by_model")
        forfeits[self._cell_problems[totals.cells][has_score | ~has_first]] = False
        forfeits[[self._tally.problems[problem] for problem in self._tally.problems.keys() & totals.excused]] = False
        return _Coverage(totals.first_cell + numpy.flatnonzero(has_first & has_score), numpy.flatnonzero(forfeits))

    def _rows(
        self, players: Sequence[Player], ratings: dict[Player, api.Estimate | None]
    ) -> Iterator[api.LeaderboardRow]:
        coverages = [self._coverage(player) for player in players]
        samples = [_sample(values, coverage) for coverage in coverages for values, _ in self._scores.values()]
        means = iter(estimates.means(samples))
        for player, coverage in zip(players, coverages, strict=True):
            totals = self._tally.players[player]
            figures = {
                field: _with_attempts(
                    estimates.rate(_sample(values, coverage)) if field in self._rates else next(means),
                    attempts[coverage.cells].sum(),
                )
                for field, (values, attempts) in (self._scores | self._rates).items()
            }
            attempted = self._tally.problems.keys()
            model, harness = player[:2]
            network, evaluations = player[3:] or (None, 0)
            yield api.LeaderboardRow(
                id=_row_id(player),
                model=model,
                harness=harness or None,
                network_access=network,
                evaluations=evaluations,
                problems=len(coverage.cells) + len(coverage.forfeits),
                **figures,  # type: ignore[arg-type]
                elo=_with_attempts(ratings.get(player), self._tally.cells.score_counts[totals.cells].sum()),
                attempts=totals.counts["attempts"],
                zeros=totals.counts["zeros"],
                not_generated=totals.counts["not_generated"],
                problem_faults=totals.counts["problem_faults"],
                errors=totals.counts["error"],
                judging=totals.counts["queued"] + totals.counts["running"],
                owners=sorted(set(totals.owners.values()) - {""}),
                owner_ids=sorted(totals.owners.keys() - {""}),
                absent=len(attempted) - len(attempted & totals.excused) - len(totals.problems),
                cancelled=totals.counts["cancelled_by_agent"],
                on_other_gpus=totals.counts["on_other_gpus"],
                without_gpu=totals.counts["without_gpu"],
            )

    def _games(self, players: Sequence[Player]) -> Iterator[estimates.Games]:
        """Yield the scores for Elo, some problems at a time. A player's number is its index in `players`."""
        cells = self._tally.cells
        cell_players = numpy.zeros(len(self._cell_problems), numpy.int32)
        forfeits = numpy.zeros((len(self._tally.problems), len(players)), bool)
        for index, player in enumerate(players):
            cell_players[self._tally.players[player].cells] = index
            forfeits[self._coverage(player).forfeits, index] = True
        batch_count = 1 + max(len(cells.unbounded) // _SCORES_AT_ONCE, forfeits.size // _FORFEITS_AT_ONCE)
        problems, batches = numpy.divmod(self._cell_problems, batch_count)
        for batch in range(batch_count):
            in_batch = batches == batch
            counts = cells.score_counts[in_batch]
            yield estimates.Games(
                cell_players[in_batch].repeat(counts),
                problems[in_batch].repeat(counts),
                cells.unbounded[in_batch.repeat(cells.score_counts)],
                forfeits[batch::batch_count],
            )


def _row_id(player: Player) -> str:
    return f"row_{digest_of(player)[:16]}"


def _sample(values: NDArray[numpy.float64], coverage: _Coverage) -> NDArray[numpy.float64]:
    """Return a row's value of one figure on each of its problems."""
    return numpy.concatenate((values[coverage.cells], numpy.zeros(len(coverage.forfeits))))


def _with_attempts(estimate: api.Estimate | None, attempts: SupportsInt) -> api.Estimate | None:
    return estimate and replace(estimate, attempts=int(attempts))


def _sort_key(row: api.LeaderboardRow, convention: api.Convention) -> float:
    """Order rows by score@1, best first. `avg_scores` leaves absent problems out of that figure; here they count 0."""
    if not row.score_at_1:
        return math.inf
    if convention == "avg_scores":
        coverage = row.problems / (row.problems + row.absent)
        return -row.score_at_1.value * coverage
    return -row.score_at_1.value
