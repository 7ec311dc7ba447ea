import os
import signal

import pytest

from tests.support.problems import AWAITS_SIGNAL, TEST_PROBLEMS
from tests.support.processes import solutions_awaiting_signal
from tests.support.stack import QUICK_LEASES, Stack, eventually, log_events

BROKER_TIMEOUT_MS = 1000
LEASE_S = float(QUICK_LEASES["FJUDGE_LEASE_S"])


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """Yield a stack to inject faults into, with short leases, broker timeouts and garbage collection grace period."""
    data = tmp_path_factory.mktemp("harmed") / "data"
    (data / "rabbitmq").mkdir(parents=True)
    timers = f"{{consumer_timeout, {BROKER_TIMEOUT_MS}}}, {{channel_tick_interval, 200}}"
    (data / "rabbitmq/advanced.config").write_text(f"[{{rabbit, [{timers}]}}].\n")
    with Stack(data, env=QUICK_LEASES | {"FJUDGE_GC_GRACE_S": "0.001"}) as running:
        running.import_problems(TEST_PROBLEMS / "sum")
        yield running


def count_job_starts(stack, submission):
    return sum(
        (line["event"], line.get("submission")) == ("job started", submission.id)
        for line in log_events(stack.log("judge"))
    )


@pytest.fixture
def running(stack, agent, slow_problem):
    """Yield a submission whose case is executing, and a function that lets the case finish."""
    submission = agent.submit(slow_problem, AWAITS_SIGNAL)
    eventually(lambda: stack.sql("SELECT FROM jobs WHERE submission = $1 AND state = 'running'", submission.id))
    (pid,) = eventually(lambda: solutions_awaiting_signal(stack.pid("judge")))
    yield submission, lambda: os.kill(pid, signal.SIGUSR1)
    agent.cancel(submission.id)
