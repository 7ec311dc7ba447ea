"""How the client reads a submission's server-sent events, against a mock transport."""

import datetime
from types import SimpleNamespace

import httpx
import msgspec
import pytest

from fjudge import api
from fjudge.client import Client, JudgeError, WaitTimeout, connection, submissions

KEEP_ALIVE = b":\n\n"


def event(state, message=""):
    submission = api.Submission(
        id="sub_1",
        number=1,
        owner="agent",
        problem="algorithmic/1",
        problem_version="v1",
        state=state,
        message=message,
        created_at=datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC),
    )
    return b"event: %s\ndata: %s\n\n" % (state.encode(), msgspec.json.encode(submission))


def mock_responses(monkeypatch, *bodies, content_type="text/event-stream"):
    """Answer each request with the next of `bodies`, which are iterables of chunks."""
    responses = [httpx.Response(200, headers={"Content-Type": content_type}, content=body) for body in bodies]
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda transport, request: responses.pop(0))


@pytest.fixture
def client():
    with Client("http://127.0.0.1:9", "token") as client:
        yield client


def test_broken_stream_is_opened_again_and_no_state_is_repeated(client, monkeypatch):
    def breaks():
        yield event("queued") + event("running")[:30]
        raise httpx.ReadError("connection reset")

    closes_early = [event("queued"), KEEP_ALIVE, event("running")[:30]]
    mock_responses(monkeypatch, breaks(), closes_early, [b"retry: 100\n\n", event("running") + event("done")])
    assert [submission.state for submission in client.events("sub_1")] == ["queued", "running", "done"]


def test_event_may_arrive_byte_by_byte_and_hold_unicode_line_separators(client, monkeypatch):
    message = "größe\u2028\x85\r\n"
    mock_responses(monkeypatch, [bytes([byte]) for byte in event("done", message)])
    assert [submission.message for submission in client.events("sub_1")] == [message]


def test_deadline_is_noticed_while_only_keep_alives_arrive(client, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(submissions, "time", clock)
    monkeypatch.setattr(connection, "time", clock)

    def stays_queued():
        yield event("queued")
        for _ in range(100):
            clock.now += 15
            yield KEEP_ALIVE

    mock_responses(monkeypatch, stays_queued())
    with pytest.raises(WaitTimeout) as timeout:
        list(client.events("sub_1", timeout_s=40))
    assert (clock.now, timeout.value.submissions[0].state) == (45, "queued")


def test_response_that_is_not_an_event_stream_is_an_error_and_is_not_retried(client, monkeypatch):
    mock_responses(monkeypatch, [b"<html>Please sign in</html>\n"], content_type="text/html")
    with pytest.raises(JudgeError, match="does not answer like a Frontier Judge"):
        list(client.events("sub_1"))
