"""Decides how long a busy scheduler lets work gather before a cycle. Most of a small cycle's cost is fixed."""

import math

_WINDOW_S = 2.0  # of the moving average
_MAX_PAUSE_S = 0.25
_BUSY_RESULTS_PER_S = 20
_BUSY_PAUSE_S = 0.03


class Pacing:
    """Follows how fast results arrive. An idle judge never pauses, and a pause never leaves a slot empty for long."""

    def __init__(self) -> None:
        self.pause_s = 0.0
        self._results_per_s = 0.0
        self._updated_at = 0.0
        self._had_room_at = 0.0

    def record_cycle(self, now: float, results: int, spare_jobs: float | None) -> None:
        """Set `pause_s` after a cycle that recorded this many results.

        `spare_jobs` is this gateway's share of the spare jobs in a queue that is full, or None if none is full.
        """
        elapsed_s = now - self._updated_at
        self._results_per_s = self._results_per_s * math.exp(-elapsed_s / _WINDOW_S) + results / _WINDOW_S
        self._updated_at = now
        if spare_jobs is None:
            self._had_room_at = now
            self.pause_s = _BUSY_PAUSE_S if self._results_per_s > _BUSY_RESULTS_PER_S else 0
        elif now - self._had_room_at < _WINDOW_S or self._results_per_s < 1:
            self.pause_s = 0  # one submission's quick jobs can fill a queue too, and their rate is not known yet
        else:
            self.pause_s = min(_MAX_PAUSE_S, spare_jobs / 2 / self._results_per_s)  # while workers take half of them
