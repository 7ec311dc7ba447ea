"""Decides which network and GPU a new episode gets, and which workspace worker holds it."""

from msgspec import Struct

from fjudge import api
from fjudge.workspaces.messages import QUEUE
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.refusal import Conflict, Unavailable
from fjudge_gateway.scheduler import workers

# What each value of `NewEpisode.network` may get, best first.
_ACCEPTABLE: dict[bool | None, tuple[api.NetworkAccess, ...]] = {
    True: ("open",),
    False: ("none",),
    None: ("allowlist", "none"),
}
_OFFERS = f"""SELECT DISTINCT unnest(networks) AS network, has_gpu AS gpu
              FROM workers w WHERE queue = '{QUEUE}' AND {workers.ALIVE}"""
# A worker with a GPU is the last choice for an episode that needs none, and keeps a tenth of its slots from such
# episodes: at least one, unless that is all it has.
_ASSIGN_WORKER = f"""
    UPDATE episodes e SET worker = coalesce(worker, (
        SELECT w.id FROM workers w,
        LATERAL (SELECT count(*) AS held, count(*) FILTER (WHERE NOT gpu) AS held_without_gpu FROM episodes
                 WHERE worker = w.id AND ended_at IS NULL AND state <> 'judging') h
        WHERE queue = '{QUEUE}' AND {workers.TAKES_JOBS} AND held < slots AND e.network = ANY(networks)
          AND CASE WHEN e.gpu THEN has_gpu ELSE NOT has_gpu OR held_without_gpu < greatest(1, slots * 9 / 10) END
        ORDER BY has_gpu, held::float8 / slots LIMIT 1))
    WHERE id = $1 AND state = 'starting' RETURNING worker"""


class Equipment(Struct, frozen=True):
    """What a workspace has, or what a worker can give one."""

    network: api.NetworkAccess
    gpu: bool


async def choose_equipment(pool: Pool, network: bool | None, *, needs_gpu: bool, allows_network: bool) -> Equipment:
    """Return the best that one live worker can give a new episode. A GPU that it needs outranks the default network."""
    offers = await fetch.rows(pool, Equipment, _OFFERS)
    if not offers:
        raise Unavailable("no workspace worker is running", retry_after_s=2)
    for gpu in (True, False) if needs_gpu else (False,):
        available = {offer.network for offer in offers if offer.gpu or not gpu}
        for access in _ACCEPTABLE[network]:
            if access in available and (allows_network or access == "none"):
                return Equipment(access, gpu)
    raise Conflict("this judge's workspaces have no network egress", field="network")


async def assign_worker(pool: Pool, episode_id: str) -> str | None:
    """Return a starting episode's worker. If it has none, assign the least loaded one that suits it, if any."""
    return await fetch.optional_value(pool, str, _ASSIGN_WORKER, episode_id)
