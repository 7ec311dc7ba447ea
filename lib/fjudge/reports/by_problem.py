"""Looks at a leaderboard problem by problem: as a heat map, or as a paired comparison of two rows."""

import collections
import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fjudge import api
from fjudge.errors import JudgeError
from fjudge.reports import estimates, explanations, wording

if TYPE_CHECKING:
    from fjudge.reports.leaderboard import Ranking

MAX_CELLS = 50_000
_HEAT_MAP_NOTE = (
    "Problems are ordered by their mean. A dash marks a problem that the row leaves out. "
    "A dot, or n=0, marks one with no scored attempt, which counts 0."
)
_COMPARISON_NOTES = (
    "The difference is the first row's figure less the second's. A contribution is a problem's part of the mean "
    "difference. n is the number of scored attempts behind a figure.",
    "The interval is a paired t interval, which treats the problems as a sample of similar ones. It does not allow for "
    "having compared many pairs of rows.",
)


class TooManyCells(JudgeError):
    """A heat map would be too large."""


class UnknownRow(JudgeError):
    """A name matches none of a leaderboard's rows, or several."""


def heat_map(ranking: "Ranking", figure: api.Figure) -> api.HeatMap:
    board = ranking.board
    rows = []
    values: dict[str, list[float]] = collections.defaultdict(list)
    for row in board.items:
        rows.append(ranking.cells_of(row, figure))
        for problem, cell in rows[-1].items():
            values[problem].append(cell.value)
        if len(values) * len(board.items) > MAX_CELLS:
            raise TooManyCells(f"a heat map has at most {MAX_CELLS} cells; narrow it with a filter, or merge owners")
    problems = sorted(values, key=lambda problem: (-statistics.fmean(values[problem]), problem))
    column = explanations.figure_column(figure, board.k)
    return api.HeatMap(
        board=board,
        figure=column,
        problems=problems,
        cells=[list(map(cells.get, problems)) for cells in rows],
        summary=f"{column.heading}{', in percent,' * (column.unit == 'rate')} on each problem. {board.summary}",
        notes=[*explanations.figure_notes(column, board.convention), _HEAT_MAP_NOTE],
    )


def find_row(rows: Sequence[api.LeaderboardRow], name: str) -> api.LeaderboardRow:
    """Return the row that has this id, or else the only one of this model."""
    matches = [row for row in rows if row.id == name] or [row for row in rows if row.model == name]
    if len(matches) == 1:
        return matches[0]
    choices = [f"{row.id} for {row.label}" for row in matches or rows]
    cause = f"{name!r} has several rows" if matches else f"the leaderboard has no row {name!r}"
    raise UnknownRow(f"{cause}; choose one of: {wording.listed(choices)}" if choices else f"{cause}, as it is empty")


def compare(
    ranking: "Ranking", first: api.LeaderboardRow, second: api.LeaderboardRow, figure: api.Figure
) -> api.Comparison:
    """Compare two rows on the problems that both count."""
    board = ranking.board
    ours, theirs = ranking.cells_of(first, figure), ranking.cells_of(second, figure)
    differences = {problem: ours[problem].value - theirs[problem].value for problem in ours.keys() & theirs.keys()}
    gaps = [
        api.ProblemGap(
            problem=problem,
            first=ours[problem],
            second=theirs[problem],
            difference=difference,
            contribution=difference / len(differences),
        )
        for problem, difference in sorted(differences.items(), key=lambda item: (-abs(item[1]), item[0]))
    ]
    mean = estimates.mean_difference([gap.difference for gap in gaps])
    wins = sum(gap.difference > estimates.TIE_TOLERANCE for gap in gaps)
    losses = sum(gap.difference < -estimates.TIE_TOLERANCE for gap in gaps)
    column = explanations.figure_column(figure, board.k)
    comparison = api.Comparison(
        board=board,
        figure=column,
        first=first,
        second=second,
        difference=mean,
        significant=bool(mean and mean.low is not None and mean.high is not None and not mean.low <= 0 <= mean.high),
        wins=wins,
        ties=len(gaps) - wins - losses,
        losses=losses,
        problems=gaps,
        unpaired=sorted(ours.keys() ^ theirs.keys()),
        summary="",
        notes=[*explanations.figure_notes(column, board.convention), *_COMPARISON_NOTES],
    )
    return replace(comparison, summary=_summarise(comparison))


def _summarise(comparison: api.Comparison) -> str:
    first, second = comparison.first.label, comparison.second.label
    mean, unit = comparison.difference, comparison.figure.unit
    start = f"{comparison.figure.heading} of {first} against {second}"
    if not mean:
        return f"{start}: there is no problem that both rows count."
    interval = wording.interval(mean, unit, "+")
    if not interval:
        verdict = "There is no interval, since that needs problems with unequal differences."
    elif comparison.significant:
        verdict = f"The 95% interval, {interval}, excludes 0: {first if mean.value > 0 else second} is ahead."
    else:
        verdict = f"The 95% interval, {interval}, includes 0: these problems do not show that either is ahead."
    sentences = [
        f"{start}: {wording.number(mean.value, unit, '+')} on average over "
        f"{wording.counted(len(comparison.problems), 'problem')}.",
        verdict,
        f"Wins {comparison.wins}, ties {comparison.ties}, losses {comparison.losses}.",
    ]
    if comparison.unpaired:
        sentences.append(f"Left out, as only one of the rows counts them: {wording.listed(comparison.unpaired)}.")
    return " ".join(sentences)
