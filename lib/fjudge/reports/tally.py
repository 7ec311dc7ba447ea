"""Reduces a stream of attempts to the counts and the figures of each cell, in little memory.

A `Player` becomes a row, and a cell is one player's attempts at one problem. Under `avg_scores` the variants of a
research task count as one problem; "problem" below means that unit, and "variant" each problem id in it.
"""

import collections
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence

from fjudge.kinds.registry import kind_of
from fjudge.records import Verdict
from fjudge.reports.attempts import PACKED, Attempt, AttemptGroup, Player, number_attempts, unpack
from fjudge.reports.checks import Version
from fjudge.reports.figures import CellScorer, Marks, marks_of
from fjudge.reports.scope import Scope

_NOT_GENERATED = Verdict.NOT_GENERATED
_PROBLEM_ID = operator.attrgetter("problem")


class PlayerTotals:
    """One player's running totals. They become a row only at the end, when the full set of problems is known."""

    def __init__(self, first_cell: int) -> None:
        self.first_cell = first_cell  # its cells are consecutive
        self.problems: list[int] = []  # the number of each cell's problem
        self.excused: list[str] = []  # problems whose every attempt an operator cancelled, or that were set aside
        self.counts: dict[str, int] = collections.defaultdict(int)  # by a column's name, or by state
        self.owners: dict[str, str] = {}  # names by id

    @property
    def cells(self) -> slice:
        return slice(self.first_cell, self.first_cell + len(self.problems))

    def count(self, attempts: Collection[Attempt], retries: Collection[Attempt]) -> None:
        """Add to the counts of attempts. Retries count only as errors or as being judged."""
        counts = self.counts
        counts["attempts"] += len(attempts)
        for attempt in attempts:
            self.owners[attempt.owner_id] = attempt.owner
            if attempt.verdict == _NOT_GENERATED:
                counts["not_generated"] += 1
                counts["zeros"] -= 1  # it has its own count
            if attempt.cancelled_by == "agent":
                counts["cancelled_by_agent"] += 1
            if attempt.lacks_gpu and attempt.score is not None:
                counts["without_gpu"] += 1
            if attempt.state != "done":
                counts[attempt.state] += 1
            elif attempt.problem_fault:
                counts["problem_faults"] += 1
            elif attempt.score == 0:
                counts["zeros"] += 1
        for retry in retries:
            counts[retry.state] += 1


def order_of(group: AttemptGroup, scope: Scope) -> tuple[Player, list[str]]:
    """Return a key that sorts groups as a `Tally` needs them: by player and problem id, with variants together."""
    return group.player(scope.options.merged), group.problem.split("/")


class Tally:
    """The cells of a leaderboard, from groups in the order of `order_of`. Only one cell's attempts are held at once."""

    def __init__(
        self, groups: Iterable[AttemptGroup], scope: Scope, on_row: Callable[[int], None] | None = None
    ) -> None:
        """`on_row` is told the number of rows so far, and may raise an error to stop."""
        options = scope.options
        self.scope = scope
        self.players: dict[Player, PlayerTotals] = {}
        self.problems: dict[str, int] = {}  # each attempted problem's number
        self.versions: set[Version] = set()  # on which the counted attempts were judged
        self.gpu_used: str | None = None  # the chosen GPU, once an attempt has used it
        self._ranks_unbounded: list[bool] = []  # by problem
        self._scorer = CellScorer(options.convention, (1, 5, options.k))
        cell_of = _task_of if options.convention == "avg_scores" else _PROBLEM_ID
        cell_count = 0
        for player, own in itertools.groupby(groups, lambda group: group.player(options.merged)):
            totals = PlayerTotals(cell_count)
            admitted = filter(None, map(scope.admit, own, itertools.repeat(player)))
            for problem, cell in itertools.groupby(admitted, cell_of):
                self._add_cell(totals, problem, list(cell))
            if totals.problems:
                self.players[player] = totals
                cell_count = totals.cells.stop
                if on_row:
                    on_row(len(self.players))
        self.cells = self._scorer.finish()
        self.versions = {(problem, digest) for problem, digest in self.versions if digest}

    def _add_cell(self, totals: PlayerTotals, problem: str, groups: Sequence[AttemptGroup]) -> None:
        for group in groups:
            if group.gpu and group.set_aside:
                totals.counts["on_other_gpus"] += group.size
            elif group.gpu and group.cancelled_by != "agent":
                self.gpu_used = group.gpu
        number = self.problems.get(problem, len(self.problems))
        is_new = number == len(self.problems)
        ranks_unbounded = kind_of(problem).ranks_unbounded if is_new else self._ranks_unbounded[number]
        marks = self._count_alike(totals, groups[0], ranks_unbounded) if len(groups) == 1 else None
        marks = marks or self._count_each(totals, groups, ranks_unbounded)
        if marks:
            if is_new:
                self.problems[problem] = number
                self._ranks_unbounded.append(ranks_unbounded)
            totals.problems.append(number)
            self._scorer.add(marks)
        elif self.scope.options.convention == "by_model" or any(group.gpu or group.set_aside for group in groups):
            totals.excused.append(problem)

    def _count_alike(self, totals: PlayerTotals, group: AttemptGroup, ranks_unbounded: bool) -> Marks | None:
        """Count the usual cell quickly: its attempts were all judged, and none replaces another. Else return None."""
        if group.state != "done" or group.scores_hidden or group.problem_fault or group.verdict == _NOT_GENERATED:
            return None
        attempts = list(PACKED.iter_unpack(group.packed))
        if attempts[0][2] < 0:  # it has no number, so the order matters
            attempts.sort()
        numbers: Sequence[int]
        _, _, numbers, scores, unbounded = zip(*attempts, strict=True)
        distinct = set(numbers)
        if distinct == {-1}:
            numbers = range(len(numbers))
        elif len(distinct) < len(numbers) or -1 in distinct:
            return None
        totals.counts["attempts"] += len(scores)
        totals.counts["zeros"] += scores.count(0.0)
        if group.lacks_gpu:
            totals.counts["without_gpu"] += len(scores)
        totals.owners[group.owner_id] = group.owner
        self.versions.add((group.problem, group.problem_version))
        passes = [1.0 if score else 0.0 for score in scores] if group.passed is None else [group.passed] * len(scores)
        return Marks(numbers, unbounded if ranks_unbounded else scores, passes, unbounded)

    def _count_each(self, totals: PlayerTotals, groups: Sequence[AttemptGroup], ranks_unbounded: bool) -> Marks | None:
        """Count any cell, one attempt at a time. Return None if none of its attempts count."""
        variants = []
        for variant, its_groups in itertools.groupby(groups, _PROBLEM_ID):
            counted, retries = number_attempts(unpack(list(its_groups)))
            if counted:
                variants.append(counted)
                totals.count(counted.values(), retries)
                self.versions.update({(variant, attempt.problem_version) for attempt in counted.values()})
        return marks_of(variants, ranks_unbounded) if variants else None


def _task_of(group: AttemptGroup) -> str:
    return "/".join(group.problem.split("/")[:3])  # research/a/b/c is a variant of research/a/b
