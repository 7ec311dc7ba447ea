import uuid

import pytest

from tests.support.tasks import write_task


@pytest.fixture
def new_task(stack, tmp_path):
    """Imports a task that no other test knows, and returns its id."""

    def make(*arguments, **options):
        folder = write_task(tmp_path / f"t{uuid.uuid4().hex[:8]}", *arguments, **options)
        return stack.load(folder)

    return make


@pytest.fixture
def judge(stack):
    """Submits as the operator, and waits."""
    return lambda task, source: stack.admin.wait(stack.admin.submit(task, source).id, timeout_s=240)
