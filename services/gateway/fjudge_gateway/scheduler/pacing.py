"""Decides how long a busy scheduler lets work gather before a cycle. Most of a small cycle's cost is fixed."""

import math
import time

_WINDOW_S = 2.0  # of the moving average
_MAX_PAUSE_S = 0.25
_BUSY_RESULTS_PER_S = 20
_BUSY_PAUSE_S = 0.03


class Pacing:
    """Follows how fast results arrive. An idle judge never pauses, and a pause never leaves a slot empty for long."""

    def __init__(self) -> None:
        self._results_per_s = 0.0
        self._updated_at = time.monotonic()
        self._spare_jobs: float | None = None

    def record_cycle(self, results: int, spare_jobs: float | None) -> None:
        """Note how many results a cycle recorded, and this gateway's share of the spare jobs in its fullest queue.

        `spare_jobs` is None if no queue is full.
        """
        now = time.monotonic()
        self._results_per_s = self._results_per_s * math.exp((self._updated_at - now) / _WINDOW_S) + results / _WINDOW_S
        self._updated_at = now
        self._spare_jobs = spare_jobs

    @property
    def pause_s(self) -> float:
        if self._spare_jobs is None:
            return _BUSY_PAUSE_S if self._results_per_s > _BUSY_RESULTS_PER_S else 0
        if self._results_per_s < 1:
            return 0
        return min(_MAX_PAUSE_S, self._spare_jobs / self._results_per_s / 2)  # while workers use half of the spare jobs
