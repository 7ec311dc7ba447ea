"""Client calls that read problems, submit solutions and wait for results."""

import base64
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Literal
from urllib.parse import quote

import httpx

from fjudge import api
from fjudge.client.connection import Connection, key_header, seconds_until, url_path
from fjudge.client.endpoint import CONNECT_TIMEOUT_S
from fjudge.client.errors import WaitTimeout
from fjudge.client.event_stream import EventParser
from fjudge.errors import JudgeError

_MIN_SILENCE_S = 5


class SubmissionCalls(Connection):
    async def submit(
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
        return await self._call(api.Submission, "POST", "submissions", request, headers=key_header(idempotency_key))

    async def submit_many(
        self, submissions: Sequence[api.NewSubmission], *, name: str | None = None, idempotency_key: str | None = None
    ) -> api.Batch:
        """Submit up to 1,000 solutions as one batch. Either all of them are accepted, or none.

        If one of them is refused, the ApiError's `index` is its position.
        """
        batch = api.NewBatch(list(submissions), name)
        return await self._call(api.Batch, "POST", "submissions/batch", batch, headers=key_header(idempotency_key))

    async def get(self, submission_id: str) -> api.Submission:
        """Return a submission in its present state."""
        return await self._call(api.Submission, "GET", url_path("submissions", submission_id))

    async def wait(self, submission_id: str, *, timeout_s: float = 3600) -> api.Submission:
        """Wait for a submission to end, and return it. Raises WaitTimeout after `timeout_s` seconds."""
        (submission,) = await self.wait_many([submission_id], timeout_s=timeout_s)
        return submission

    async def wait_many(
        self, submission_ids: Sequence[str], *, timeout_s: float = 3600, until: Literal["all", "any"] = "all"
    ) -> list[api.Submission]:
        """Wait until all of the submissions have ended, or any one has. Return all of them, in the order given.

        Raises WaitTimeout after `timeout_s` seconds.
        """
        deadline = time.monotonic() + timeout_s
        latest: dict[str, api.Submission] = {}

        async def ask(hold_s: float) -> list[api.Submission]:
            pending = [each for each in dict.fromkeys(submission_ids) if each not in latest or not latest[each].ended]
            chunks = _in_chunks(pending)
            if until == "any" and len(chunks) > 1:
                hold_s = min(hold_s, 1)  # a long wait on one chunk would hide a submission that ends in another
            for chunk in chunks:
                request = api.WaitRequest(chunk, min(hold_s, seconds_until(deadline)), until)
                page = await self._call(
                    api.Page[api.Submission], "POST", "submissions/wait", request, timeout=hold_s + 30
                )
                latest.update((submission.id, submission) for submission in page.items)
            return [latest[submission_id] for submission_id in submission_ids]

        def have_ended(submissions: list[api.Submission]) -> bool:
            ended = [submission.ended for submission in submissions]
            return all(ended) or (until == "any" and any(ended))

        submissions = await self._ask_until(ask, have_ended, timeout_s)
        if not have_ended(submissions):
            raise WaitTimeout(submissions)
        return submissions

    async def events(self, submission_id: str, *, timeout_s: float = 3600) -> AsyncGenerator[api.Submission, None]:
        """Yield a submission in its present state, and again after each change, until it has ended.

        Raises WaitTimeout after `timeout_s` seconds, or as late as the next keep-alive.
        """
        deadline = time.monotonic() + timeout_s
        latest: api.Submission | None = None
        while True:  # Reconnect when the stream breaks or closes early.
            async with contextlib.aclosing(self._updates(submission_id, deadline)) as updates:
                async for submission in updates:
                    if submission and submission != latest:
                        latest = submission
                        yield submission
                    if latest and latest.ended:
                        return
                    if latest and not seconds_until(deadline):
                        raise WaitTimeout([latest])

    async def _updates(self, submission_id: str, deadline: float) -> AsyncGenerator[api.Submission | None, None]:
        """Yield the submission from each event of one stream, and None whenever anything else arrives.

        If no connection can be spared for a stream, yield the submission once and then pause.
        """
        with self._transport.reserve_wait() as may_hold, contextlib.suppress(httpx.TransportError):
            if not may_hold:
                yield await self.get(submission_id)
                await self._transport.pause(seconds_until(deadline))
                return
            # Keep-alives are far apart, so a silent stream is given up when the time is nearly over.
            silence_s = min(max(seconds_until(deadline), _MIN_SILENCE_S), api.MAX_WAIT_S)
            timeout = httpx.Timeout(silence_s, connect=CONNECT_TIMEOUT_S)
            path = url_path("submissions", submission_id, "events")
            async with self._response("GET", path, stream=True, timeout=timeout) as response:
                content_type = response.headers.get("Content-Type", "")
                if not content_type.startswith("text/event-stream"):
                    cause = f"expected an event stream, got {content_type!r}"
                    raise JudgeError(f"{response.url} does not answer like a Frontier Judge: {cause}")
                parser = EventParser()
                async for chunk in self._transport.chunks(response):
                    for data in parser.feed(chunk):
                        yield self._decode(data, api.Submission)
                    yield None

    async def cancel(self, submission_id: str) -> api.Submission:
        """Cancel a submission, even while it runs. A submission that has ended stays as it is."""
        return await self._call(api.Submission, "POST", url_path("submissions", submission_id, "cancel"))

    async def cancel_many(self, submission_ids: Sequence[str]) -> list[api.Submission]:
        """Cancel submissions, 1,000 to a request, and return them in the order given. Those that have ended stay so."""
        submissions = []
        for chunk in _in_chunks(list(submission_ids)):
            page = await self._call(api.Page[api.Submission], "POST", "submissions/cancel", api.CancelRequest(chunk))
            submissions += page.items
        return submissions

    async def source(self, submission_id: str) -> bytes:
        """Return the submitted file, byte for byte."""
        return await self._send("GET", url_path("submissions", submission_id, "source"))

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
    ) -> AsyncIterator[api.Submission]:
        """List your submissions that match the filters, newest first. An operator sees everyone's.

        Each submission's cases are left out unless `cases` is true. `group` is an id, such as a `Batch.group`, and
        `batch` is a batch's name. Only operators may filter by `verdict`.
        """
        filters: dict[str, object] = {"problem": problem, "state": state, "group": group, "cases": cases}
        filters |= {"batch": batch, "model": model, "verdict": verdict}
        return self._pages(api.Page[api.Submission], "submissions", filters)

    def problems(self) -> AsyncIterator[api.Problem]:
        """List the problems that you may see."""
        return self._pages(api.Page[api.Problem], "problems", {})

    async def problem(self, problem_id: str) -> api.Problem:
        """Return a problem, with its statement and limits."""
        return await self._call(api.Problem, "GET", f"problems/{quote(problem_id)}")

    async def problem_file(self, problem_id: str, name: str) -> bytes:
        """Download one of the public files that a problem lists in `files`."""
        return await self._send("GET", f"problems/{quote(problem_id)}/-/files/{quote(name)}")

    async def create_webhook(self, url: str, *, idempotency_key: str | None = None) -> api.Webhook:
        """Have each of your submissions posted to `url` when it ends.

        The returned webhook's `secret` signs the deliveries. No other call returns it.
        """
        return await self._call(
            api.Webhook, "POST", "webhooks", api.NewWebhook(url), headers=key_header(idempotency_key)
        )

    def webhooks(self) -> AsyncIterator[api.Webhook]:
        """List your webhooks, without their secrets."""
        return self._pages(api.Page[api.Webhook], "webhooks", {})

    async def delete_webhook(self, webhook_id: str) -> None:
        """Delete a webhook."""
        await self._send("DELETE", url_path("webhooks", webhook_id))


def _in_chunks(ids: list[str]) -> list[list[str]]:
    return [ids[start : start + api.MAX_BATCH] for start in range(0, len(ids), api.MAX_BATCH)]
