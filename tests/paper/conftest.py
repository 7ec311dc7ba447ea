import contextlib
import uuid

import pytest

from fjudge.client import Client
from tests.support.papers import write_task


@pytest.fixture
def new_task(stack, tmp_path):
    return lambda **options: stack.load(write_task(tmp_path / f"p{uuid.uuid4().hex[:8]}", **options))


@pytest.fixture
def new_run(stack):
    """Starts a run, and returns a client with its token."""
    with contextlib.ExitStack() as opened:

        def start(task, model="model", harness="harness", by=stack.admin):
            run = by.start_run(task, model=model, harness=harness)
            client = opened.enter_context(Client(stack.url, run.token, retry_s=90))
            client.run_id, client.token = run.id, run.token
            return client

        yield start


@pytest.fixture
def official(stack, new_run):
    """The operator's view of the hidden results of runs, each of which names one patch final."""

    def judge(task, *patches):
        agents = [new_run(task) for _ in patches]
        for agent, patch in zip(agents, patches, strict=True):
            agent.add_version(patch, "final")
        return [stack.admin.run(agent.run_id, wait_s=240).result for agent in agents]

    return judge
