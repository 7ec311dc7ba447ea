"""The scheduler pauses only under a lasting load, and for less time than its workers' spare jobs last."""

import pytest

from fjudge_gateway.scheduler.pacing import Pacing


def pause_after(seconds, results_per_s, spare_jobs):
    """Return the pause after ten cycles a second, on a judge that was idle before."""
    pacing = Pacing()
    pacing.record_cycle(100, 0, None)
    for cycle in range(1, round(seconds * 10) + 1):
        pacing.record_cycle(100 + cycle / 10, results_per_s // 10, spare_jobs)
    return pacing.pause_s


@pytest.mark.parametrize("spare_jobs", [None, 1])
def test_one_submissions_jobs_cause_no_pause(spare_jobs):
    assert pause_after(0.5, 30, spare_jobs) == 0


@pytest.mark.parametrize(("results_per_s", "spare_jobs"), [(10, 1), (200, 1), (140, 192), (2000, 192)])
def test_pause_under_a_backlog_ends_before_the_spare_jobs_do(results_per_s, spare_jobs):
    assert 0 < pause_after(2.5, results_per_s, spare_jobs) <= min(0.25, spare_jobs / results_per_s)
