"""Client calls that read problems, submit solutions and wait for results."""

import base64
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal
from urllib.parse import quote

import httpx
import httpx_sse
import msgspec

from fjudge import api
from fjudge.client.connection import Connection, WaitTimeout, key_header, url_path
from fjudge.errors import JudgeError

_MIN_SILENCE_S = 5


class SubmissionCalls(Connection):
    def submit(
        self,
        problem: str,
        source: str | bytes,
        *,
        model: str | None = None,
        harness: str | None = None,
        idempotency_key: str | None = None,
    ) -> api.Submission:
        """Submit a solution, and return the submission without waiting for its result.

        Pass `source` as bytes if the file is not UTF-8 text. Leaderboards count only submissions that name a `model`.
        """
        if isinstance(source, bytes):
            request = api.NewSubmission(problem, base64.b64encode(source).decode(), model, harness, encoding="base64")
        else:
            request = api.NewSubmission(problem, source, model, harness)
        return self._call(api.Submission, "POST", "submissions", request, headers=key_header(idempotency_key))

    def submit_many(
        self, submissions: Sequence[api.NewSubmission], *, name: str | None = None, idempotency_key: str | None = None
    ) -> api.Batch:
        """Submit up to 1,000 solutions as one batch. Either all of them are accepted, or none."""
        batch = api.NewBatch(list(submissions), name)
        return self._call(api.Batch, "POST", "submissions/batch", batch, headers=key_header(idempotency_key))

    def get(self, submission_id: str) -> api.Submission:
        """Return a submission in its present state."""
        return self._call(api.Submission, "GET", url_path("submissions", submission_id))

    def wait(self, submission_id: str, *, timeout_s: float = 3600) -> api.Submission:
        """Wait for a submission to end, and return it. Raises WaitTimeout after `timeout_s` seconds."""
        return self.wait_many([submission_id], timeout_s=timeout_s)[0]

    def wait_many(
        self, submission_ids: Sequence[str], *, timeout_s: float = 3600, until: Literal["all", "any"] = "all"
    ) -> list[api.Submission]:
        """Wait until all of the submissions have ended, or any one has. Return all of them, in the order given.

        Raises WaitTimeout after `timeout_s` seconds.
        """
        deadline = time.monotonic() + timeout_s
        latest: dict[str, api.Submission] = {}
        pending = list(dict.fromkeys(submission_ids))
        while pending:
            chunks = [pending[start : start + api.MAX_BATCH] for start in range(0, len(pending), api.MAX_BATCH)]
            for chunk in chunks:
                max_wait_s = min(max(0.0, deadline - time.monotonic()), api.MAX_WAIT_S)
                # A long wait on one chunk would hide a submission that ends in another.
                wait_s = min(max_wait_s, 1) if until == "any" and len(chunks) > 1 else max_wait_s
                request = api.WaitRequest(chunk, wait_s, until)
                page = self._call(
                    api.Page[api.Submission], "POST", "submissions/wait", request, timeout=max_wait_s + 30
                )
                latest |= {submission.id: submission for submission in page.items}
            pending = [submission_id for submission_id in pending if not latest[submission_id].ended]
            if until == "any" and len(pending) < len(latest):
                break
            if pending and time.monotonic() >= deadline:
                raise WaitTimeout([latest[submission_id] for submission_id in submission_ids])
        return [latest[submission_id] for submission_id in submission_ids]

    def events(self, submission_id: str, *, timeout_s: float = 3600) -> Iterator[api.Submission]:
        """Yield a submission in its present state, and again after each change, until it has ended.

        Raises WaitTimeout after `timeout_s` seconds, or as late as the next keep-alive.
        """
        deadline = time.monotonic() + timeout_s
        latest: api.Submission | None = None

        def check_deadline() -> None:
            if latest and time.monotonic() >= deadline:
                raise WaitTimeout([latest])

        while True:  # Reconnect when the stream breaks or closes early.
            # Keep-alives are far apart, so a silent stream is given up when the time is nearly over.
            silence_s = min(max(deadline - time.monotonic(), _MIN_SILENCE_S), api.MAX_WAIT_S)
            path = url_path("submissions", submission_id, "events")
            response = self._send("GET", path, stream=True, timeout=httpx.Timeout(silence_s, connect=10))
            with contextlib.closing(response), contextlib.suppress(httpx.TransportError):
                for data in _read_event_data(response, after_chunk=check_deadline):
                    submission = msgspec.json.decode(data, type=api.Submission)
                    if submission != latest:
                        latest = submission
                        yield submission
                    if submission.ended:
                        return
                    check_deadline()

    def cancel(self, submission_id: str) -> api.Submission:
        """Cancel a submission, even while it runs. A submission that has ended stays as it is."""
        return self._call(api.Submission, "POST", url_path("submissions", submission_id, "cancel"))

    def source(self, submission_id: str) -> bytes:
        """Return the submitted file, byte for byte."""
        return self._send("GET", url_path("submissions", submission_id, "source")).content

    def submissions(
        self,
        *,
        problem: str | None = None,
        state: api.State | None = None,
        group: str | None = None,
        cases: bool = False,
        batch: str | None = None,
        model: str | None = None,
        verdict: str | None = None,
    ) -> Iterator[api.Submission]:
        """List your submissions that match the filters, newest first. An operator sees everyone's.

        Each submission's cases are left out unless `cases` is true. `group` is an id, such as a `Batch.group`, and
        `batch` is a batch's name. Only operators may filter by `verdict`.
        """
        filters: dict[str, object] = {"problem": problem, "state": state, "group": group, "cases": cases}
        filters |= {"batch": batch, "model": model, "verdict": verdict}
        return self._pages(api.Page[api.Submission], "submissions", filters)

    def problems(self) -> Iterator[api.Problem]:
        """List the problems that you may see."""
        return self._pages(api.Page[api.Problem], "problems", {})

    def problem(self, problem_id: str) -> api.Problem:
        """Return a problem, with its statement and limits."""
        return self._call(api.Problem, "GET", f"problems/{quote(problem_id)}")

    def problem_file(self, problem_id: str, name: str) -> bytes:
        """Download one of the public files that a problem lists in `files`."""
        return self._send("GET", f"problems/{quote(problem_id)}/-/files/{quote(name)}").content

    def create_webhook(self, url: str, *, idempotency_key: str | None = None) -> api.Webhook:
        """Have each of your submissions posted to `url` when it ends.

        The returned webhook's `secret` signs the deliveries. No other call returns it.
        """
        return self._call(api.Webhook, "POST", "webhooks", api.NewWebhook(url), headers=key_header(idempotency_key))

    def webhooks(self) -> Iterator[api.Webhook]:
        """List your webhooks, without their secrets."""
        return self._pages(api.Page[api.Webhook], "webhooks", {})

    def delete_webhook(self, webhook_id: str) -> None:
        """Delete a webhook."""
        self._send("DELETE", url_path("webhooks", webhook_id))


def _read_event_data(response: httpx.Response, after_chunk: Callable[[], None]) -> Iterator[str]:
    """Yield the data of each server-sent event, and call `after_chunk` after each chunk of the body.

    httpx-sse drops the comments that the judge sends as keep-alives. Without the callback, the caller would never
    regain control while a submission stays unchanged.
    """

    def chunks() -> Iterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk
            after_chunk()

    # `iter_bytes` undoes any Content-Encoding, so only the Content-Type is passed on.
    headers = {"Content-Type": response.headers.get("Content-Type", "")}
    watched = httpx.Response(response.status_code, headers=headers, content=chunks())
    try:
        for event in httpx_sse.EventSource(watched).iter_sse():
            if event.data:
                yield event.data
    except httpx_sse.SSEError as error:  # This is a TransportError, but reconnecting would not help.
        raise JudgeError(f"{response.url} does not answer like a Frontier Judge: {error}") from error
