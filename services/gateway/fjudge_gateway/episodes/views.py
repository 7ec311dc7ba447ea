"""Reads episodes' rows, and shows each as far as its reader may see it."""

import datetime

import msgspec
from msgspec import Struct
from sqlalchemy import any_, bindparam, select

from fjudge import api
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import compose, fetch, paging, tables
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.episodes import records
from fjudge_gateway.submissions.of_episodes import BEST_FIRST, INTERRUPTED

_episodes = tables.episodes.alias("ep")
_WAITING = "ARRAY(SELECT number FROM episodes WHERE ended_at IS NULL AND state = 'starting')"
_SCORED_LATER = "the episode ended in an error, and a submission of it was scored later"
# A `Best` as JSON for the episode `ep`, or null if it has no score. OFFSET keeps a cached plan on its indexes.
_BEST = f"""
    SELECT CASE WHEN score IS NOT NULL THEN json_build_object(
        'submission', s.id, 'score', score, 'interrupted', bool_or({INTERRUPTED}) OVER ()) END
    FROM submissions s, LATERAL (SELECT state, score, score_unbounded, cancelled_by FROM evaluations
                                 WHERE submission = s.id AND official OFFSET 0) e
    WHERE s.group_id = ep.id ORDER BY {BEST_FIRST} LIMIT 1"""


class Best(Struct, frozen=True):
    """An episode's best score so far."""

    submission: str
    score: float
    interrupted: bool


class EpisodeRow(Struct, frozen=True):
    id: str
    number: int
    owner: str
    owner_name: str
    problem: str
    version_id: int
    model: str | None
    harness: str | None
    network: api.NetworkAccess
    gpu: bool
    evaluations: int
    evaluations_left: int
    state: records.State
    message: str
    calls: int
    submission: str | None
    best: str | None  # a Best as JSON, if it is done or ended in an error
    created_at: datetime.datetime
    ended_at: datetime.datetime | None


_ALL_EPISODES = select(
    *compose.columns(
        EpisodeRow,
        _episodes,
        owner_name=compose.raw("SELECT name FROM tokens WHERE id = ep.owner"),
        evaluations_left=compose.raw(records.EVALUATIONS_LEFT),
        best=compose.raw(f"CASE WHEN ep.state IN ('done', 'error') THEN ({_BEST}) END"),
    )
)
_BY_ID = compose.Template(_ALL_EPISODES.where(_episodes.c.id == bindparam("id")))


async def by_id(pool: Pool, episode_id: str) -> EpisodeRow | None:
    return await fetch.optional_row(pool, EpisodeRow, *_BY_ID.bind(id=episode_id))


async def page(pool: Pool, caller: Caller, query: PageQuery, *, waiting: bool) -> paging.RowPage[EpisodeRow]:
    """Fetch a page of the episodes that the caller may see, newest first."""
    visible = _ALL_EPISODES if caller.operator else _ALL_EPISODES.where(_episodes.c.owner == caller.id)
    if waiting:
        visible = visible.where(_episodes.c.number == any_(compose.raw(_WAITING)))
    return await paging.newest_first(pool, EpisodeRow, visible, _episodes.c.number, query)


async def best_of(pool: Pool, episode_id: str) -> Best | None:
    """Return an episode's best score, whatever its feedback level, or None if nothing of it has been scored."""
    best = await fetch.optional_value(pool, str, f"SELECT ({_BEST}) FROM episodes ep WHERE id = $1", episode_id)
    return msgspec.json.decode(best, type=Best) if best else None


async def view(pool: Pool, versions: VersionCache, caller: Caller, row: EpisodeRow) -> api.Episode:
    """Return an episode without its prompt and its tools."""
    version = await versions.get(pool, row.version_id)
    may_see_score = caller.operator or version.manifest.shows_scores
    best = msgspec.json.decode(row.best, type=Best) if row.best else None
    # A retry or a rejudge may have given a score since the episode ended. Leaderboards count that too.
    is_scored_later = best is not None and row.state == "error"
    return api.Episode(
        id=row.id,
        problem=row.problem,
        problem_version=version.digest,
        owner=row.owner_name,
        model=row.model,
        harness=row.harness,
        network=row.network != "none",
        network_access=row.network,
        gpu=row.gpu,
        evaluations=row.evaluations,
        evaluations_left=row.evaluations_left,
        state="done" if is_scored_later else row.state,
        message=_SCORED_LATER if is_scored_later else row.message,
        calls=row.calls,
        submission=row.submission,
        best_submission=best.submission if best and may_see_score else None,
        reward=best.score / 100 if best and may_see_score else None,
        interrupted=best is not None and best.interrupted,
        created_at=row.created_at,
        ended_at=row.ended_at,
    )
