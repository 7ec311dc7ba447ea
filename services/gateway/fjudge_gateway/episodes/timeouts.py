"""Stops the episodes that have timed out or lost their workers, and repeats the steps that are overdue."""

from dataclasses import dataclass

from msgspec import Struct

from fjudge_gateway.db import fetch, sweeping
from fjudge_gateway.db.database import Pool
from fjudge_gateway.episodes import records
from fjudge_gateway.episodes.driver import EpisodeDriver
from fjudge_gateway.episodes.judging import EpisodeJudging
from fjudge_gateway.scheduler.loop import Scheduler
from fjudge_gateway.settings import GatewaySettings

# A `_Timers` for each episode that has not ended. $1 is the length of a lease.
_ALL_TIMERS = """
    SELECT id, state, extract(epoch FROM now() - created_at) AS age_s, extract(epoch FROM now() - seen_at) AS idle_s,
           (SELECT extract(epoch FROM now() - min(created_at)) FROM episode_calls
            WHERE episode = e.id AND finished_at IS NULL) AS waited_s,
           over_mcp, worker, worker IS NOT NULL AND NOT EXISTS (
               SELECT FROM workers WHERE id = worker AND seen_at > now() - make_interval(secs => $1)) AS lost
    FROM episodes e WHERE ended_at IS NULL ORDER BY created_at"""


class _Timers(Struct, frozen=True):
    """The facts that decide whether an episode has timed out."""

    id: str
    state: records.State
    age_s: float
    idle_s: float
    waited_s: float | None  # how long its oldest unfinished call has waited; None if it has none
    over_mcp: bool
    worker: str | None
    lost: bool  # whether its worker has been silent for a whole lease


@dataclass(frozen=True)
class EpisodeTimeouts:
    settings: GatewaySettings
    pool: Pool
    scheduler: Scheduler
    driver: EpisodeDriver
    judging: EpisodeJudging

    async def run(self) -> None:
        """Enforce episodes' timeouts and repeat their overdue steps, for as long as the gateway runs."""
        await sweeping.sweep(
            "check an episode's timeouts",
            lambda: fetch.rows(self.pool, _Timers, _ALL_TIMERS, self.scheduler.max_silence_s),
            self._check_timers,
        )

    async def _check_timers(self, timers: _Timers) -> None:
        """Stop an episode that has timed out or lost its worker. Otherwise repeat its next step if that is overdue."""
        working = timers.state in records.WORKING
        # Ignore silence from workers and clients while this gateway could not have heard them.
        was_listening = self.scheduler.has_been_listening
        max_idle_s = max(self.settings.episode_idle_s, self.settings.episode_mcp_idle_s if timers.over_mcp else 0)
        is_idle = timers.waited_s is None and timers.idle_s > max_idle_s
        if working and was_listening and timers.worker and timers.lost:
            await self._handle_lost_worker(timers.id, timers.worker)
        elif timers.state == "starting" and timers.age_s > self.settings.episode_start_s:
            message = f"no workspace was ready in {self.settings.episode_start_s:g} s"
            await self.judging.stop(timers.id, "error", message, ["starting"])
        elif working and was_listening and is_idle:
            await self.judging.stop(timers.id, "closed", f"the episode was idle for {max_idle_s:g} s")
        elif working and timers.age_s > self.settings.episode_max_s:
            await self.judging.stop(
                timers.id, "closed", f"the episode reached its time limit of {self.settings.episode_max_s:g} s"
            )
        elif timers.state != "open" or (timers.waited_s or 0) > sweeping.INTERVAL_S:
            await self.driver.advance(timers.id)

    async def _handle_lost_worker(self, episode_id: str, worker: str) -> None:
        """Free an episode for another worker if it has not opened yet. Otherwise stop it with an error."""
        unassign = (
            "UPDATE episodes SET worker = NULL WHERE id = $1 AND worker = $2 AND state = 'starting' RETURNING true"
        )
        if not await fetch.any_row(self.pool, unassign, episode_id, worker):
            await self.judging.stop(episode_id, "error", "the workspace's worker was lost", ["open"], worker)
