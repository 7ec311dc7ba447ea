"""Decides how long a busy scheduler lets work gather before a cycle. Most of a small cycle's cost is fixed."""

import math
from collections.abc import Mapping

_WINDOW_S = 2.0  # of the moving averages
_MAX_PAUSE_S = 0.25
_MAX_BACKLOG_PAUSE_S = 0.5  # while so many of the jobs come from a backlog that the pause is little of their wait
_BACKLOG_SHARE = 0.4
_BUSY_JOBS_PER_S = 20
_BUSY_PAUSE_S = 0.03


class Pacing:
    """Follows how fast each queue takes jobs. An idle judge never pauses, and no pause leaves a slot empty for long."""

    def __init__(self) -> None:
        self.pause_s = 0.0
        self._jobs_per_s: dict[str, float] = {}
        self._updated_at = 0.0
        self._had_room_at = 0.0

    def record_cycle(self, now: float, sent: Mapping[str, int], spare_jobs: Mapping[str, float]) -> None:
        """Set `pause_s` after a cycle that sent this many jobs to each queue.

        `spare_jobs` has this gateway's share of the spare jobs in each queue that is full.
        """
        decay = math.exp((self._updated_at - now) / _WINDOW_S)
        self._updated_at = now
        rates = self._jobs_per_s = {
            queue: self._jobs_per_s.get(queue, 0) * decay + sent.get(queue, 0) / _WINDOW_S
            for queue in {*self._jobs_per_s, *sent, *spare_jobs}
        }
        total_per_s = sum(rates.values())
        if not spare_jobs:
            self._had_room_at = now
            self.pause_s = _BUSY_PAUSE_S if total_per_s > _BUSY_JOBS_PER_S else 0
        elif now - self._had_room_at < _WINDOW_S or total_per_s < 1:
            self.pause_s = 0  # one submission's quick jobs can fill a queue too, and their rate is not known yet
        else:
            # Pause while the workers of a full queue take half of its spare jobs. A full queue with slow jobs must not
            # hold up the quick jobs of the others, so its rate counts as at least half of the total.
            lasts_s = min(spare / max(rates[queue], total_per_s / 2) for queue, spare in spare_jobs.items())
            is_backlogged = sum(rates[queue] for queue in spare_jobs) >= _BACKLOG_SHARE * total_per_s
            self.pause_s = min(_MAX_BACKLOG_PAUSE_S if is_backlogged else _MAX_PAUSE_S, lasts_s / 2)
