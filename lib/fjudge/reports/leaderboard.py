"""Builds the leaderboard of models from their attempts, by either of FrontierCS's two conventions.

A player is a model, its harness and their owner, and gets one row. Under `avg_scores` the variants of a research task
count as one problem; "problem" below means that unit, and "variant" means each of the problem ids in it.

An attempt that ended in an error is never counted as a score of 0. An attempt that was not generated, or that its own
agent cancelled, is.

Attempts that ran in an evaluator's process have a leaderboard of their own, since they could have forged their scores.
So have the attempts on each model of GPU; see `gpus.py`.
"""

import array
import collections
import datetime
import itertools
import math
from collections.abc import Collection, Container, Iterable, Iterator, Sequence

from msgspec.structs import replace

from fjudge import api
from fjudge.records import Verdict
from fjudge.reports import estimates
from fjudge.reports.attempts import Attempt, AttemptsByNumber, number_attempts
from fjudge.reports.figures import Figures, score_problem
from fjudge.reports.gpus import GpuChoice, GpuUse, Player

# A gateway computes Elo for at most this many rows, since Elo needs several matrices with a cell for each pair of rows.
MAX_RATED_ROWS = 600
_ABSENT_SCORES = (0.0,)  # in Elo, the scores of a player that has not attempted a problem


def build(
    attempts: Collection[Attempt],
    convention: api.Convention,
    merged: Container[str] = (),
    isolation: api.Isolation = "isolated",
    gpu: str | None = None,
) -> api.Leaderboard:
    """Build a leaderboard from attempts in the order of submission. The owner ids in `merged` count as one owner."""
    use = GpuUse()
    for attempt in attempts:
        if attempt.gpu and (attempt.isolation or "isolated") == isolation:
            use.add(player_of(attempt, merged), attempt.problem, attempt.gpu)
    tally = Tally(convention, merged, isolation, GpuChoice(use, gpu))
    by_variant = collections.defaultdict(list)
    for attempt in sorted(attempts, key=tally.cell_of):
        by_variant[tally.variant_of(attempt)].append(attempt)
    for variant_attempts in by_variant.values():
        tally.add(variant_attempts)
    return tally.board()


def player_of(attempt: Attempt, merged: Container[str]) -> Player:
    return attempt.model, attempt.harness or "", "" if attempt.owner_id in merged else attempt.owner_id


def _not_counted(attempt: Attempt) -> Attempt:
    """Return an attempt as if an operator had cancelled it, so that it is neither a score nor a missing attempt."""
    return replace(
        attempt,
        problem_version="",
        state="cancelled",
        cancelled_by="operator",
        verdict=None,
        score=None,
        score_unbounded=None,
    )


class _RowTotals:
    """One player's running totals. They become a row only at the end, when the full set of problems is known."""

    def __init__(self, first: Attempt) -> None:
        self.model = first.model
        self.harness = first.harness
        self.problem_count = 0
        self.scored_problem_count = 0
        self.figures = array.array("d")  # the `Figures` of each scored problem, one after another
        self.unscored: list[str] = []  # problems on which the first attempt was submitted, and no attempt has a score
        self.excused: list[str] = []  # problems whose every attempt an operator cancelled, or another GPU judged
        self.counts: collections.Counter[str] = collections.Counter()  # by a column's name, or by state
        self.owners: set[tuple[str, str]] = set()  # names and ids

    def count(self, attempts: Collection[Attempt], retries: Collection[Attempt]) -> None:
        """Add to the counts of attempts. Retries count only as errors or as being judged."""
        counts = self.counts
        counts["attempts"] += len(attempts)
        not_generated = Verdict.NOT_GENERATED
        for attempt in attempts:
            self.owners.add((attempt.owner, attempt.owner_id))
            if attempt.verdict == not_generated:
                counts["not_generated"] += 1
                counts["zeros"] -= 1  # it has its own count
            if attempt.cancelled_by == "agent":
                counts["cancelled_by_agent"] += 1
            if attempt.state != "done":
                counts[attempt.state] += 1
            elif attempt.problem_fault:
                counts["problem_faults"] += 1
            elif attempt.score == 0:
                counts["zeros"] += 1
        for retry in retries:
            counts[retry.state] += 1

    def to_row(
        self, extra_zeros: int, absent: int, elo: api.Estimate | None, means: estimates.Means
    ) -> api.LeaderboardRow:
        """Return the finished row, with `extra_zeros` further problems on which every figure is 0."""
        stride = len(Figures._fields)
        columns = {
            name: [*self.figures[offset::stride], *[0.0] * extra_zeros] for offset, name in enumerate(Figures._fields)
        }
        return api.LeaderboardRow(
            model=self.model,
            harness=self.harness,
            problems=len(columns["score_at_1"]),
            score_at_1=means.of(columns["score_at_1"]),
            avg_at_5=means.of(columns["avg_at_5"]),
            score_at_5=means.of(columns["score_at_5"]),
            pass_at_1=estimates.rate(columns["pass_at_1"]),
            pass_at_5=estimates.rate(columns["pass_at_5"]),
            elo=elo,
            attempts=self.counts["attempts"],
            zeros=self.counts["zeros"],
            not_generated=self.counts["not_generated"],
            problem_faults=self.counts["problem_faults"],
            errors=self.counts["error"],
            judging=self.counts["queued"] + self.counts["running"],
            owners=sorted({name for name, _ in self.owners if name}),
            owner_ids=sorted({owner_id for _, owner_id in self.owners if owner_id}),
            absent=absent,
            cancelled=self.counts["cancelled_by_agent"],
            on_other_gpus=self.counts["on_other_gpus"],
        )


class _EloScores:
    """Every player's scores on one problem, packed into arrays to save memory."""

    __slots__ = ("scores", "spans")

    def __init__(self) -> None:
        self.scores = array.array("d")
        # Three numbers for each player: its index in the order of arrival, and where its scores start and end.
        self.spans = array.array("I")


class Tally:
    """Builds a leaderboard from a stream of attempts, in little memory.

    A cell is one player's attempts at one problem. Attempts must come grouped by player, and then by problem.
    Only the current cell's attempts are held; earlier cells are reduced to numbers.
    """

    def __init__(
        self, convention: api.Convention, merged: Container[str], isolation: api.Isolation, gpus: GpuChoice
    ) -> None:
        self._convention = convention
        self._merged = merged
        self._isolation = isolation
        self._gpus = gpus
        self._gpu_used: str | None = None  # the chosen GPU, once an attempt has used it
        self._in_process_left_out = 0
        self._cell: tuple[Player, str] | None = None
        self._cell_attempts: list[list[Attempt]] = []  # for each variant
        self._current_totals: _RowTotals | None = None  # for the current cell's player
        self._totals: dict[Player, _RowTotals] = {}  # for the earlier players, in the order of arrival
        self._versions: dict[str, set[str]] = collections.defaultdict(set)  # by variant
        self._elo_scores: dict[str, _EloScores] = collections.defaultdict(_EloScores)  # for every attempted problem

    @property
    def players(self) -> int:
        """The number of players seen so far."""
        return len(self._totals) + (self._current_totals is not None)

    def cell_of(self, attempt: Attempt) -> tuple[Player, str]:
        """Return the player and the problem that an attempt counts for."""
        problem = attempt.problem
        if self._convention == "avg_scores":
            problem = "/".join(problem.split("/")[:3])  # research/a/b/c is a variant of research/a/b
        return player_of(attempt, self._merged), problem

    def variant_of(self, attempt: Attempt) -> tuple[Player, str]:
        """Return an attempt's player and problem id."""
        return player_of(attempt, self._merged), attempt.problem

    def add(self, attempts: Iterable[Attempt]) -> None:
        """Count all of one player's attempts at one problem id. They must be in the order of submission.

        Those that belong on the leaderboard of the other isolation, or of another GPU, are left out.
        """
        kept = []
        on_other_gpus = 0
        for attempt in attempts:
            if (attempt.isolation or "isolated") != self._isolation:
                self._in_process_left_out += attempt.isolation == "in_process"
            elif attempt.cancelled_by == "agent":
                kept.append(replace(attempt, score=0.0, score_unbounded=0.0))
            elif not attempt.gpu:
                kept.append(attempt)
            elif attempt.gpu == self._gpus.gpu:
                kept.append(attempt)
                self._gpu_used = attempt.gpu
            else:
                kept.append(_not_counted(attempt))
                on_other_gpus += 1
        if not kept:
            return
        player, _problem = cell = self.cell_of(kept[0])
        if self._gpus.leaves_out(player, kept[0].problem):
            return
        if cell != self._cell:
            self._close_cell(next_player=player)
            self._cell = cell
            self._current_totals = self._current_totals or _RowTotals(kept[0])
        self._cell_attempts.append(kept)
        if on_other_gpus and self._current_totals:
            self._current_totals.counts["on_other_gpus"] += on_other_gpus

    def board(self, rated: bool = True) -> api.Leaderboard:
        """Return the leaderboard, once all attempts have been added. Elo is left out unless `rated` is true."""
        self._close_cell(next_player=None)
        players = sorted(self._totals)
        ratings = estimates.elo(len(players), self._scores_by_problem(players)) if rated else [None] * len(players)
        scored_problems = {problem for problem, packed in self._elo_scores.items() if packed.scores}
        means = estimates.Means()
        rows = []
        for player, rating in zip(players, ratings, strict=True):
            totals = self._totals[player]
            extra_zeros = 0
            if self._convention == "by_model":  # a problem that only other players have a score on counts as 0
                expected_problems = scored_problems.difference(totals.unscored, totals.excused)
                extra_zeros = len(expected_problems) - totals.scored_problem_count
            absent = len(self._elo_scores.keys() - totals.excused) - totals.problem_count
            rows.append(totals.to_row(extra_zeros, absent, rating, means))
        return api.Leaderboard(
            date=datetime.datetime.now(datetime.UTC).date(),
            convention=self._convention,
            versions={variant: sorted(self._versions[variant]) for variant in sorted(self._versions)},
            items=sorted(rows, key=lambda row: _sort_key(row, self._convention)),
            isolation=self._isolation,
            in_process_left_out=self._in_process_left_out,
            gpu=self._gpu_used,
            gpus_left_out=self._gpus.gpus_left_out,
            models_left_out=self._gpus.models_left_out(players),
        )

    def _scores_by_problem(self, players: Sequence[Player]) -> Iterator[dict[int, Sequence[float]]]:
        """Yield each problem's scores for Elo, keyed by each player's index in `players`."""
        index_of = {player: index for index, player in enumerate(players)}
        indexes = [index_of[player] for player in self._totals]  # in the order of arrival
        excused = collections.defaultdict(list)  # by problem, the players that are not to blame for having no score
        for index, totals in zip(indexes, self._totals.values(), strict=True):
            for problem in itertools.chain(totals.unscored, totals.excused):
                excused[problem].append(index)
        for problem in sorted(self._elo_scores):
            packed = self._elo_scores[problem]
            if not packed.scores:
                continue
            spans = itertools.batched(packed.spans, 3)
            scores: dict[int, Sequence[float]] = {
                indexes[arrival]: packed.scores[start:end] for arrival, start, end in spans
            }
            if self._convention == "by_model":
                absent_players = set(indexes).difference(scores, excused[problem])
                scores |= dict.fromkeys(sorted(absent_players), _ABSENT_SCORES)
            yield scores

    def _close_cell(self, next_player: Player | None) -> None:
        """Reduce the current cell to numbers. If the next cell has another player, store this player's totals."""
        totals = self._current_totals
        if not (self._cell and totals):
            return
        player, problem = self._cell
        variants = []
        for attempts in self._cell_attempts:
            counted, retries = number_attempts(attempts)
            if counted:
                variants.append(counted)
                totals.count(counted.values(), retries)
                versions = {attempt.problem_version for attempt in counted.values()}
                self._versions[attempts[0].problem] |= versions - {""}
        if variants:
            self._record_scores(totals, problem, variants)
        elif self._convention == "by_model" or any(each.gpu for each in itertools.chain(*self._cell_attempts)):
            totals.excused.append(problem)
        self._cell_attempts = []
        if next_player != player:
            if totals.problem_count:
                self._totals[player] = totals
            self._current_totals = None

    def _record_scores(self, totals: _RowTotals, problem: str, variants: Sequence[AttemptsByNumber]) -> None:
        packed = self._elo_scores[problem]
        start = len(packed.scores)
        figures = score_problem(variants, self._convention, packed.scores)
        end = len(packed.scores)
        totals.problem_count += 1
        if end > start:
            packed.spans.extend((len(self._totals), start, end))
            totals.scored_problem_count += 1
            totals.figures.extend(figures or ())
        elif not figures:
            totals.unscored.append(problem)
        # Otherwise no attempt has a score, and the first was never submitted. `board` counts that as 0 if another
        # player has a score on the problem.


def _sort_key(row: api.LeaderboardRow, convention: api.Convention) -> float:
    """Order rows by score@1, best first. `avg_scores` leaves absent problems out of that figure; here they count 0."""
    if not row.score_at_1:
        return math.inf
    if convention == "avg_scores":
        coverage = row.problems / (row.problems + row.absent)
        return -row.score_at_1.value * coverage
    return -row.score_at_1.value
