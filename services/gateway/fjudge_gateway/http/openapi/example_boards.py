"""Examples of the leaderboards' responses. Their words come from the code that explains real leaderboards."""

import datetime

from fjudge import api
from fjudge.reports import by_problem, estimates, explanations
from fjudge_gateway.http.openapi import example_requests as asked

_DATE = datetime.date(2026, 3, 2)
_VERSIONS = ["8c1f4e0b7a92d35c6e81f04ab97d23c5e6f1a08b4d7c92e35f60a1b8c4d7e923"]
_PROBLEMS = ("algorithmic/1", "algorithmic/2")
# Each model's one attempt at each of those problems.
_SCORES = {asked.MODEL: (80.0, 40.0), "baseline": (50.0, 30.0)}


def _row(number: int, model: str) -> api.LeaderboardRow:
    high, low = _SCORES[model]
    score = api.Estimate((low + high) / 2, low, high, attempts=2)
    mean_of_five = api.Estimate(score.value / 5, low / 5, high / 5, attempts=2)
    passes = api.Estimate(1.0, 0.34, 1.0, attempts=2)
    rating = 1219 - 38 * number
    return api.LeaderboardRow(
        id=f"row_3fa9c2d81e0b746{number}",
        model=model,
        harness=None,
        problems=2,
        score_at_1=score,
        avg_at_5=mean_of_five,
        score_at_5=score,
        pass_at_1=passes,
        pass_at_5=passes,
        avg_at_k=score,
        score_at_k=score,
        pass_at_k=passes,
        elo=api.Estimate(rating, rating - 115, rating + 115, attempts=2),
        attempts=2,
        zeros=0,
        not_generated=0,
        problem_faults=0,
        errors=0,
        judging=0,
        owners=["trainer"],
        owner_ids=[asked.TOKEN_ID],
    )


class _Ranking:
    board = explanations.explain(
        api.Leaderboard(
            date=_DATE,
            convention="by_model",
            versions=dict.fromkeys(_PROBLEMS, _VERSIONS),
            items=[_row(number, model) for number, model in enumerate(_SCORES)],
            k=1,
            kinds=["algorithmic"],
            kinds_left_out={"research": 3},
            plays=["single"],
        )
    )

    def cells_of(self, row: api.LeaderboardRow, figure: api.Figure) -> dict[str, api.HeatMapCell]:
        return {
            problem: api.HeatMapCell(score, 1) for problem, score in zip(_PROBLEMS, _SCORES[row.model], strict=True)
        }


_RUNS = api.BoardRow(
    model=asked.MODEL,
    harness=asked.HARNESS,
    tasks=1,
    counted=4,
    passes=2,
    pass_rate=0.5,
    interval=estimates.wilson(2, 4),
    mean_score=61.5,
    endings={"final_named": 3, "stored_final": 1, "no_final": 0, "ended_by_harness": 0, "cancelled": 0},
    errors=0,
    problem_faults=0,
    owners=[asked.TOKEN_ID],
    judging=0,
    running=1,
    date=_DATE,
)
RECORDS = (
    _Ranking.board,
    by_problem.heat_map(_Ranking(), "score_at_1"),
    by_problem.compare(_Ranking(), _Ranking.board.items[0], _Ranking.board.items[1], "score_at_1"),
    explanations.explain_runs(api.Board(_DATE, [_RUNS], [asked.PAPER_TASK], versions={asked.PAPER_TASK: _VERSIONS})),
)
