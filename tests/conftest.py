"""Fixtures that all tests share."""

import os
import signal
import uuid

import pytest

from fjudge import api
from tests.support import challenge
from tests.support.documented import assert_statuses_are_documented
from tests.support.index import Index
from tests.support.problems import TEST_PROBLEMS, write_problem
from tests.support.receiver import Receiver
from tests.support.stack import Stack

pytest_plugins = ["tests.support.lanes", "tests.support.busy_host", "tests.support.browser"]

# A shell's background job ignores SIGINT, and its children inherit that. Some tests need to interrupt a command.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("index")) as running:
        yield running


@pytest.fixture(scope="session")
def stack(tmp_path_factory, receiver, index):
    """A real stack with tests/problems imported, shared by all tests that do not disrupt it."""
    env = {"FJUDGE_WEBHOOK_ALLOW": receiver.origin, "FJUDGE_WEBHOOK_RETRY_S": "0.05"}
    env |= dict.fromkeys(("UV_DEFAULT_INDEX", "FJUDGE_NETWORK_ALLOW"), index.url)
    with Stack(tmp_path_factory.mktemp("shared") / "data", env=env) as running:
        running.import_problems(TEST_PROBLEMS)
        yield running
        assert_statuses_are_documented(running)


@pytest.fixture
def agent(stack):
    """An API client with a new agent token."""
    with stack.agent() as client:
        yield client


@pytest.fixture
def http(stack):
    """A plain HTTP client with a new agent token."""
    with stack.http(stack.new_token()) as client:
        yield client


@pytest.fixture
def slow_problem(stack, new_problem):
    """The id of a new problem whose time limit is ten minutes."""
    problem = new_problem("time: 10min\ntest_count: 1\n")
    yield problem
    # A submission that a failed test left running would hold a core for ten minutes.
    for submission in stack.admin.submissions(problem=problem):
        if not submission.finished_at:
            stack.admin.cancel(submission.id)


@pytest.fixture
def new_problem(stack, tmp_path):
    """A function that writes and imports a problem with a unique name, and returns its id."""

    def make(*arguments, **options):
        return stack.load(write_problem(tmp_path / f"p{uuid.uuid4().hex[:8]}", *arguments, **options))

    return make


@pytest.fixture
def networking():
    """Skip the test unless jails can be given a network."""
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("this user cannot open /dev/net/tun")


@pytest.fixture
def new_round(stack, tmp_path):
    """Yield a function that creates a round of new problems. The round is the current one until the test ends."""
    made = []

    def make(count=1, config=None, files=None, **plan):
        name = f"r{uuid.uuid4().hex[:8]}"
        problems = [stack.load(challenge.write_problem(tmp_path / f"{name}-{n}", config, files)) for n in range(count)]
        made.append(challenge.Round(stack, name, problems, **plan))
        return made[-1]

    yield make
    for each in made:
        each.change(opens_at=challenge.in_hours(-2), closes_at=challenge.in_hours(-1))


@pytest.fixture
def self_hosted(stack):
    """Create a team on the Self-hosted track and return its name."""
    return stack.admin.set_team(f"team{uuid.uuid4().hex[:8]}", api.TeamPlan("self_hosted")).name
