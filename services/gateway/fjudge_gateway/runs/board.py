"""The leaderboard of runs: a row for each model with its harness."""

import collections
import datetime
import itertools
import statistics
from collections.abc import Sequence
from typing import get_args

import asyncpg

from fjudge import api
from fjudge.reports.estimates import wilson
from fjudge_gateway.database import Pool

_RUNS = """
    SELECT model, harness, problem, ending, coalesce(ended_at, created_at) AS at, e.state, e.score,
           (e.outcome ->> 'passed')::boolean AS passed, g.owner, e.problem_fault
    FROM runs JOIN (SELECT id, owner FROM groups) g USING (id)
    LEFT JOIN evaluations e ON e.submission = result AND e.official
    WHERE ($1::text IS NULL OR problem = $1) AND ($2::text IS NULL OR g.owner = $2)
    ORDER BY model COLLATE "C", harness COLLATE "C" """


async def board(pool: Pool, problem: str | None, owner: str | None) -> api.Board:
    runs = await pool.fetch(_RUNS, problem, owner)
    rows = [_row(list(own)) for _, own in itertools.groupby(runs, lambda run: (run["model"], run["harness"]))]
    rows.sort(key=lambda row: (row.pass_rate is None, -(row.pass_rate or 0), -(row.mean_score or 0)))
    return api.Board(datetime.datetime.now(datetime.UTC).date(), rows)


def _row(runs: Sequence[asyncpg.Record]) -> api.BoardRow:
    counted = [run for run in runs if run["ending"] not in (None, "cancelled") and run["state"] in (None, "done")]
    passes = sum(bool(run["passed"]) for run in counted)
    endings, states = (collections.Counter(run[column] for run in runs) for column in ("ending", "state"))
    return api.BoardRow(
        model=runs[0]["model"],
        harness=runs[0]["harness"],
        tasks=len({run["problem"] for run in counted}),
        counted=len(counted),
        passes=passes,
        pass_rate=passes / len(counted) if counted else None,
        interval=wilson(passes, len(counted)) if counted else None,
        mean_score=statistics.fmean(run["score"] or 0 for run in counted) if counted else None,
        endings={ending: endings[ending] for ending in get_args(api.Ending)},
        errors=states["error"] + states["cancelled"],
        problem_faults=sum(bool(run["problem_fault"]) for run in counted),
        owners=sorted({run["owner"] for run in runs}),
        judging=states["queued"] + states["running"],
        running=endings[None],
        date=max(run["at"] for run in runs).date(),
    )
