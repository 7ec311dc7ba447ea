"""The scheduler pauses only under a lasting load, and for less time than its workers' spare jobs last."""

import pytest

from fjudge_gateway.scheduler.job_times import JobTimes
from fjudge_gateway.scheduler.pacing import Pacing


def pause_after(seconds, jobs_per_s, spare_jobs):
    """Return the pause after ten cycles a second, on a judge that was idle before."""
    pacing = Pacing()
    pacing.record_cycle(100, {}, {})
    for cycle in range(1, round(seconds * 10) + 1):
        pacing.record_cycle(100 + cycle / 10, {queue: rate // 10 for queue, rate in jobs_per_s.items()}, spare_jobs)
    return pacing.pause_s


@pytest.mark.parametrize("spare_jobs", [{}, {"judge": 1}])
def test_one_submissions_jobs_cause_no_pause(spare_jobs):
    assert pause_after(0.5, {"judge": 30}, spare_jobs) == 0


@pytest.mark.parametrize(("jobs_per_s", "spare_jobs"), [(10, 1), (200, 1), (140, 192), (2000, 192)])
def test_pause_under_a_backlog_ends_before_the_spare_jobs_do(jobs_per_s, spare_jobs):
    rates = {"compile": jobs_per_s, "judge": jobs_per_s}
    assert 0 < pause_after(2.5, rates, {"compile": 1000, "judge": spare_jobs}) <= min(0.5, spare_jobs / jobs_per_s)


def test_full_queue_of_slow_jobs_does_not_hold_up_the_quick_jobs_of_another():
    assert 0 < pause_after(10, {"judge": 200}, {"eval.gpu": 1}) < 0.01


def test_only_a_backlog_of_much_of_the_work_gets_the_longest_pause():
    assert pause_after(10, {"compile": 10, "judge": 10}, {"compile": 100}) == 0.5
    assert pause_after(10, {"judge": 10}, {"eval.gpu": 100}) == 0.25


@pytest.mark.parametrize(("job_s", "spare_jobs"), [(0.01, 52), (8, 25), (40, 5)])
def test_spare_jobs_last_two_seconds_and_are_held_to_about_half_of_the_slots(job_s, spare_jobs):
    times = JobTimes()
    times.record(100, [("judge", job_s)] * 20)
    assert times.spare_jobs("judge", 100) == spare_jobs
    assert times.spare_jobs("compile", 100) == 0


def test_few_or_old_jobs_give_no_more_spare_jobs():
    times = JobTimes()
    times.record(100, [("judge", 0.1)] * 4 + [("compile", 0.1)] * 100)
    assert times.spare_jobs("judge", 100) == 0
    times.record(160, [])
    assert times.spare_jobs("compile", 100) == 0
