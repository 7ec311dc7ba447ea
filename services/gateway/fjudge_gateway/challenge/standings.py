"""Ranks the teams on one track of a round by their best entries."""

import asyncio
import datetime
import itertools
import statistics
from collections.abc import AsyncIterator, Mapping, Sequence

import msgspec
from msgspec import Struct

from fjudge import api
from fjudge_gateway.challenge import teams
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.streaming import lazy

_MAX_SHARED_RANKINGS = 16
# The closed entries whose submissions all have a score, oldest first.
_SCORED_ENTRIES = f"""
    SELECT n.id, n.team, n.created_at, {teams.ENTRY_TEAM_NAME} AS team_name,
           json_object_agg(s.problem, e.score_unbounded) FILTER (WHERE s.id IS NOT NULL) AS scores,
           count(*) FILTER (WHERE e.problem_fault) AS problem_faults
    FROM entries n LEFT JOIN submissions s ON s.group_id = n.id
                   LEFT JOIN evaluations e ON e.submission = s.id AND e.official
    WHERE round = $1 AND track = $2 AND closed_at IS NOT NULL
    GROUP BY n.id HAVING bool_and(e.state = 'done') IS NOT FALSE ORDER BY n.number"""


class _ScoredEntry(Struct, frozen=True):
    id: str
    team: str
    team_name: str
    created_at: datetime.datetime
    scores: str | None  # JSON: the unbounded score of each problem that has a submission
    problem_faults: int

    def ratios(self, problems: Sequence[str]) -> dict[str, float]:
        return score_ratios(problems, msgspec.json.decode(self.scores or "{}", type=dict[str, float]))


def score_ratios(problems: Sequence[str], scores: Mapping[str, float]) -> dict[str, float]:
    """Return each problem's score divided by 100, or 0 if it has none. An entry's score is the mean of these."""
    return {problem: scores.get(problem, 0) / 100 for problem in problems}


async def rank_teams(pool: Pool, round_name: str, track: api.Track, problems: Sequence[str]) -> list[api.Standing]:
    """Rank each team's best entry over `problems`. The earlier entry wins a tie. The list is a `lazy` stand-in."""
    best_scores: dict[str, float] = {}  # by team
    best_entries: dict[str, _ScoredEntry] = {}

    def keep_best(entries: list[_ScoredEntry]) -> None:
        for entry in entries:
            score = statistics.fmean(entry.ratios(problems).values())
            if entry.team not in best_scores or score > best_scores[entry.team]:
                best_scores[entry.team] = score
                best_entries[entry.team] = entry

    async def ranked() -> AsyncIterator[api.Standing]:
        in_order = sorted(best_entries.values(), key=lambda entry: (-best_scores[entry.team], entry.created_at))
        for rank, entry in enumerate(in_order, 1):
            yield api.Standing(
                rank=rank,
                team=entry.team_name,
                score=best_scores[entry.team],
                scores=entry.ratios(problems),
                problem_faults=entry.problem_faults,
                entry=entry.id,
                entered_at=entry.created_at,
            )

    if problems:
        await fetch.scan(pool, _ScoredEntry, _SCORED_ENTRIES, round_name, track, batch_size=50, consume=keep_best)
    return lazy.series(ranked)


class SharedStandings:
    """Ranks teams for a page that anyone may ask for, one ranking at a time.

    Requests that waited together share a ranking. It was started after they arrived, so it is never stale.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._ranking = asyncio.Lock()
        self._ticks = itertools.count()
        self._latest: dict[tuple[str, api.Track], tuple[int, list[str], list[api.Standing]]] = {}

    async def of(self, round_: api.Round, track: api.Track) -> list[api.Standing]:
        """Return the same as `rank_teams`. As there, iterate over it with `lazy.iterate`."""
        asked_at = next(self._ticks)
        async with self._ranking:
            started_at, problems, standings = self._latest.get((round_.name, track), (-1, [], []))
            if started_at < asked_at or problems != round_.problems:
                started_at = next(self._ticks)
                standings = await rank_teams(self._pool, round_.name, track, round_.problems)
                if len(self._latest) >= _MAX_SHARED_RANKINGS:
                    self._latest.clear()
                self._latest[round_.name, track] = started_at, round_.problems, standings
            return standings
