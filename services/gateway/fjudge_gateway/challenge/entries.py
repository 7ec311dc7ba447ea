"""Reading entries. A team sees its own, and everyone sees the standings."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import asyncpg
import msgspec

from fjudge import api
from fjudge_gateway.challenge import rounds, teams
from fjudge_gateway.database import Pool
from fjudge_gateway.paging import PageQuery
from fjudge_gateway.refusal import Refusal
from fjudge_gateway.submissions import Submissions
from fjudge_gateway.tokens import Caller

_SELECT = f"""
    SELECT n.*, g.owner, {teams.NAME_OF} AS team_name,
           ARRAY(SELECT id FROM submissions WHERE group_id = n.id ORDER BY number) AS submissions
    FROM entries n JOIN groups g USING (id) WHERE ($1 OR n.team = $2)"""
_SCORED = f"""
    SELECT n.id, n.team, n.created_at, {teams.NAME_OF} AS team_name,
           json_object_agg(s.problem, e.score_unbounded) FILTER (WHERE s.id IS NOT NULL) AS scores,
           count(*) FILTER (WHERE e.problem_fault) AS problem_faults
    FROM entries n LEFT JOIN submissions s ON s.group_id = n.id
                   LEFT JOIN evaluations e ON e.submission = s.id AND e.official
    WHERE round = $1 AND track = $2 AND closed_at IS NOT NULL
    GROUP BY n.id HAVING bool_and(e.state = 'done') IS NOT FALSE ORDER BY n.number"""


@dataclass(frozen=True)
class Entries:
    pool: Pool
    submissions: Submissions

    async def get(self, caller: Caller, entry_id: str, wait_s: float = 0) -> api.Entry:
        team = await teams.of(self.pool, caller)
        row = await self.pool.fetchrow(f"{_SELECT} AND n.id = $3", caller.operator, team.id, entry_id)
        if row is None:
            raise Refusal(404, f"your team has no entry {entry_id!r}")
        return await self._view(caller, row, wait_s)

    async def listing(self, caller: Caller, query: PageQuery) -> api.Page[api.Entry]:
        team = await teams.of(self.pool, caller)
        rows = await self.pool.fetch(
            f"{_SELECT} AND n.number < $3 ORDER BY n.number DESC LIMIT $4",
            *(caller.operator, team.id, query.newest_first_cursor(), query.limit + 1),
        )
        rows, following = query.cut(rows, lambda row: row["number"])
        return api.Page([await self._view(caller, row, 0) for row in rows], following)

    async def standings(self, caller: Caller, round_name: str, track: api.Track) -> list[api.Standing]:
        """Each team's best entry, over the problems that the round has now. Of equal ones the earlier counts."""
        chosen = await rounds.get(self.pool, caller, round_name)
        best: dict[str, tuple[float, dict[str, float], asyncpg.Record]] = {}
        for row in await self.pool.fetch(_SCORED, chosen.name, track) if chosen.problems else ():
            ratios = _ratios(chosen.problems, msgspec.json.decode(row["scores"] or "{}"))
            score = statistics.fmean(ratios.values())
            if row["team"] not in best or score > best[row["team"]][0]:
                best[row["team"]] = score, ratios, row
        ranked = sorted(best.values(), key=lambda each: (-each[0], each[2]["created_at"]))
        return [
            api.Standing(
                rank=rank,
                team=row["team_name"],
                score=score,
                scores=ratios,
                problem_faults=row["problem_faults"],
                entry=row["id"],
                entered_at=row["created_at"],
            )
            for rank, (score, ratios, row) in enumerate(ranked, 1)
        ]

    async def _view(self, caller: Caller, row: asyncpg.Record, wait_s: float) -> api.Entry:
        as_owner = Caller(row["owner"], caller.operator)  # a team's tokens share what any of them submitted
        submissions = (
            await self.submissions.wait(as_owner, row["submissions"], wait_s, "all") if row["submissions"] else []
        )
        problems = list(msgspec.json.decode(row["versions"]))
        state: Any = _state(submissions) if row["closed_at"] else "open"
        ratios = _ratios(problems, {each.problem: each.score_unbounded or 0 for each in submissions})
        clocks = await self.pool.fetch(
            """SELECT position::text AS id, name, problem, time_limit_s, due_at, uploaded_at FROM clocks
               WHERE entry = $1 ORDER BY position""",
            row["id"],
        )
        return api.Entry(
            **{name: row[name] for name in ("id", "round", "track", "created_at", "expires_at")},
            team=row["team_name"],
            state=state,
            score=statistics.fmean(ratios.values()) if state == "done" else None,
            problems=problems,
            submissions=submissions,
            instances=[api.Clock(**clock) for clock in clocks],
        )


def _ratios(problems: Sequence[str], scores: Mapping[str, float]) -> dict[str, float]:
    return {problem: scores.get(problem, 0) / 100 for problem in problems}


def _state(submissions: Sequence[api.Submission]) -> Any:
    states = {submission.state for submission in submissions}
    if states & {"queued", "running"}:
        return "queued" if states == {"queued"} else "running"
    return next((state for state in ("error", "cancelled") if state in states), "done")
