"""Waiting clients cause no queries while nothing changes, and miss no change."""

import asyncio
import contextlib

import asyncpg
import httpx
import pytest

from fjudge import api
from tests.support.problems import ADDER, SUM, fresh
from tests.support.stack import eventually

END_LISTENER = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'SELECT' OR query ~ '^LISTEN'"


@contextlib.contextmanager
def unreadable(stack, tables):
    """Lock tables during the block, so that any query on them waits."""
    with asyncio.Runner() as runner:
        database = runner.run(asyncpg.connect(stack.settings("gateway")["FJUDGE_DATABASE_URL"]))
        try:
            runner.run(database.execute(f"BEGIN; LOCK {tables}"))
            yield
        finally:
            runner.run(database.close())


@pytest.fixture
def queued(stack):
    """Yield a new token, and the id of its submission, which waits in a queue that no worker serves."""
    token = stack.admin.create_token(api.NewToken("waiter"))
    agent = stack.client(token.token)
    with stack.frozen("compiler"):
        stack.sql("UPDATE workers SET slots = 0 WHERE queue = 'compile'")
        submission = agent.submit(SUM, fresh(ADDER))
        eventually(lambda: "no worker serves" in agent.get(submission.id).message)
        yield token, submission.id
        stack.admin.cancel(submission.id)


def test_waiting_again_needs_no_query_and_still_keeps_others_out(stack, queued):
    token, submission_id = queued
    http, stranger = stack.http(token.token), stack.http(stack.new_token())
    path = f"/api/v1/submissions/{submission_id}?wait=0.01"
    wait_for_many = {"ids": [submission_id], "wait": 0.01}

    def waits_without_the_database():
        first = http.get(path).json()
        with unreadable(stack, "tokens, cases"), contextlib.suppress(httpx.TimeoutException):
            many = http.post("/api/v1/submissions/wait", json=wait_for_many, timeout=3).json()["items"]
            return [http.get(path, timeout=3).json(), *many] == [first] * 2

    eventually(waits_without_the_database)  # a worker that comes or goes meanwhile counts as a change
    assert stranger.get(path).status_code == 404
    assert stranger.post("/api/v1/submissions/wait", json=wait_for_many).status_code == 404
    stack.admin.revoke_token(token.id)
    eventually(lambda: http.get(path).status_code == 401)


def test_token_that_expires_cannot_go_on_waiting(stack):
    http = stack.http(stack.new_token(expires_in_s=2))
    eventually(lambda: http.get("/api/v1/submissions/sub_none?wait=1").status_code == 401)


def test_stream_shows_what_a_submission_waits_for_and_survives_lost_notifications(stack, queued):
    token, submission_id = queued
    stream = stack.client(token.token).events(submission_id, timeout_s=90)
    assert "no worker serves" in next(stream).message
    stack.sql("UPDATE workers SET slots = 1, seen_at = now() WHERE queue = 'compile'")
    assert next(stream).message == "waiting in the compile queue"

    # This change sends no notification, like one that is made while the gateway is not listening.
    stack.sql("UPDATE submissions SET model = 'renamed' WHERE id = $1", submission_id)
    assert stack.sql(END_LISTENER)
    assert any(submission.model == "renamed" for submission in stream)
