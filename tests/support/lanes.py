"""A pytest plugin that runs the tests in four parallel lanes, each with its own stacks, since tests mostly wait.

The lanes share the cores. If another process takes a case's core, the judge runs the case again or refuses to score
it. So tests marked `quiet` run last in their lane, and wait until no other lane is running.
"""

import fcntl
import os
from pathlib import Path

import pytest

_LANES = {
    **dict.fromkeys(("faults", "limits"), "first"),
    **dict.fromkeys(("reports", "stack", "hosts"), "second"),
    **dict.fromkeys(("shortcuts", "paper", "episodes"), "fourth"),
}
# The descriptor of a lock file. An ordinary test takes a shared lock on it, and a quiet test an exclusive one.
_LANE_LOCK = pytest.StashKey[int]()


def _is_quiet(item):
    return item.get_closest_marker("quiet") is not None


def pytest_configure(config):
    lane = os.environ.get("PYTEST_XDIST_WORKER")
    if lane:  # each lane has its own core locks, or one lane's sleeping programs would block the others
        os.environ["FJUDGE_CORE_LOCKS"] = f"{os.environ.get('FJUDGE_CORE_LOCKS', '/tmp/fjudge-cores')}-{lane}"
    if hasattr(config, "workerinput"):
        lock_path = Path(config.option.basetemp).with_name("lanes.lock")
        config.stash[_LANE_LOCK] = os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o600)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=_is_quiet)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_LANES.get(item.path.parent.name, "third")))


@pytest.hookimpl(wrapper=True, tryfirst=True)  # first, so that waiting for the lock is outside the test's timeout
def pytest_runtest_protocol(item):
    if _LANE_LOCK in item.config.stash:  # the lock stays held between tests, because a stack may still be working
        fcntl.flock(item.config.stash[_LANE_LOCK], fcntl.LOCK_EX if _is_quiet(item) else fcntl.LOCK_SH)
    return (yield)


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    if _LANE_LOCK in session.config.stash:
        fcntl.flock(session.config.stash[_LANE_LOCK], fcntl.LOCK_UN)
