"""Examples of leaderboards. The real code ranks a few attempts, so their figures and their wording are true."""

import datetime
import functools
from typing import Any

from fjudge import api
from fjudge.reports import by_problem, explanations
from fjudge.reports.attempts import Attempt
from fjudge.reports.estimates import wilson
from fjudge.reports.scope import Options
from fjudge_gateway.http.openapi import example_requests as asked

_PROBLEMS = (asked.PROBLEM, "algorithmic/example-guess", "algorithmic/example-tour")
_SCORES = {asked.MODEL: (80.0, 100.0, 91.5), "other-model": (80.0, 40.0, 72.0)}  # of one attempt at each problem


@functools.cache
def by_type() -> dict[Any, object]:
    """Return an example of each type of leaderboard."""
    from fjudge.reports.leaderboard import rank  # it imports NumPy, which is slow to load

    attempts = [
        Attempt(
            model=model,
            harness=asked.HARNESS,
            problem=problem,
            problem_version=asked.VERSION,
            owner="trainer",
            owner_id=asked.TOKEN_ID,
            score=score,
            score_unbounded=score,
        )
        for model, scores in _SCORES.items()
        for problem, score in zip(_PROBLEMS, scores, strict=True)
    ]
    ranking = rank(attempts, Options(k=1), {(problem, asked.VERSION): [] for problem in _PROBLEMS})
    first, second = ranking.board.items
    return {
        api.Leaderboard: ranking.board,
        api.HeatMap: by_problem.heat_map(ranking, "score_at_1"),
        api.Comparison: by_problem.compare(ranking, first, second, "score_at_1"),
        api.Board: _board_of_runs(ranking.board.date),
    }


def _board_of_runs(date: datetime.date) -> api.Board:
    row = api.BoardRow(
        model=asked.MODEL,
        harness=asked.HARNESS,
        tasks=1,
        counted=4,
        passes=3,
        pass_rate=0.75,
        interval=wilson(3, 4),
        mean_score=39.4,
        endings={"final_named": 3, "no_final": 1},
        errors=0,
        problem_faults=0,
        owners=[asked.TOKEN_ID],
        judging=0,
        running=0,
        date=date,
    )
    board = api.Board(date, [row], [asked.PAPER_TASK], versions={asked.PAPER_TASK: [asked.VERSION]})
    return explanations.explain_runs(board)
