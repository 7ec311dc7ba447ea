"""Follows how long each queue's jobs take, which tells how many spare jobs a full queue can be given."""

import math
from collections.abc import Iterable

_WINDOW_S = 3.0  # of the moving average
_MIN_JOBS = 5  # with fewer recent jobs, their time counts as unknown
_SPARE_S = 2.0


class JobTimes:
    """A moving average, for each queue, of the time from sending a job to recording its result."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[float, float]] = {}  # a count of jobs and their seconds, both decaying
        self._updated_at = 0.0

    def record(self, now: float, finished: Iterable[tuple[str, float]]) -> None:
        """Add the jobs that have finished since the last call, each as its queue and its seconds."""
        decay = math.exp((self._updated_at - now) / _WINDOW_S)
        self._updated_at = now
        self._sums = {queue: (count * decay, total_s * decay) for queue, (count, total_s) in self._sums.items()}
        for queue, seconds in finished:
            count, total_s = self._sums.get(queue, (0, 0))
            self._sums[queue] = count + 1, total_s + seconds

    def spare_jobs(self, queue: str, slots: int) -> int:
        """Return how many jobs a queue's slots do in _SPARE_S, or 0 if that is unknown.

        A new token's first job waits behind the spare jobs. The next jobs may be slower than the last, so the number is
        held to about half of the slots. The rate at which jobs are sent would not do as the estimate, because slow jobs
        that fill an idle fleet are sent very fast.
        """
        count, total_s = self._sums.get(queue, (0, 0))
        if count < _MIN_JOBS:
            return 0
        return min(round(slots * _SPARE_S * count / total_s), slots // 2 + 2)
