"""The Python client. Public, with the records of `fjudge.api`. One client may be used from many threads.

with Client() as judge:
    result = judge.wait(judge.submit("algorithmic/example-tour", source).id)
    print(result.reward)
"""

import base64
import contextlib
import os
import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx
import msgspec

from fjudge import api, default_stack
from fjudge.errors import JudgeError

__all__ = ["ApiError", "Client", "JudgeError", "Unreachable", "WaitTimeout"]

_OUTAGES = (502, 503, 504)


class ApiError(JudgeError):
    """The judge refused a request."""

    def __init__(self, status: int, detail: str, field: str | None = None, retry_after_s: float | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.field = field
        self.retry_after_s = retry_after_s


class Unreachable(JudgeError):
    """The judge gave no answer for as long as the client was told to keep trying."""


class WaitTimeout(JudgeError, TimeoutError):
    """The time was up before the submissions had ended. They go on; `submissions` holds them as last seen."""

    def __init__(self, submissions: list[api.Submission]) -> None:
        unfinished = [submission for submission in submissions if not submission.ended]
        state = unfinished[0].message or unfinished[0].state
        super().__init__(f"{len(unfinished)} of {len(submissions)} not ended in time; {unfinished[0].id} is {state}")
        self.submissions = submissions


class Client:
    def __init__(self, url: str | None = None, token: str | None = None, *, retry_s: float = 30) -> None:
        """Arguments default to FJUDGE_URL and FJUDGE_TOKEN; with neither, to the operator of the local stack.

        A request that meets an outage or a quota is tried again for `retry_s` seconds. Submitting
        is safe to repeat, since each call carries an idempotency key.
        """
        url = os.environ.get("FJUDGE_URL") if url is None else url
        token = os.environ.get("FJUDGE_TOKEN") if token is None else token
        if url is None and token is None:  # only then: an agent whose token went missing must not become the operator
            token = default_stack.read(default_stack.TOKEN_FILE)
        self.url = (url or default_stack.read(default_stack.URL_FILE) or "").rstrip("/")
        if not self.url:
            raise JudgeError("no judge found: start one with `fjudge up`, or set FJUDGE_URL and FJUDGE_TOKEN")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise JudgeError(f"the judge's URL is not valid: {error}") from error
        if address.scheme not in ("http", "https"):
            raise JudgeError(f"the judge's URL must start with http:// or https://, not {self.url!r}")
        token = (token or "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise JudgeError(f"no usable token for {self.url}: set FJUDGE_TOKEN")
        self._retry_s = retry_s
        secure = address.scheme == "https"
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(api.MAX_WAIT_S + 60, connect=10),
            limits=httpx.Limits(max_connections=None),
            verify=ssl.create_default_context(cafile=os.environ.get("FJUDGE_CA_FILE")) if secure else False,
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),  # no proxy for this host
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(
        self,
        problem: str,
        source: str | bytes,
        *,
        model: str | None = None,
        harness: str | None = None,
        idempotency_key: str | None = None,
    ) -> api.Submission:
        wanted = api.NewSubmission(problem, source if isinstance(source, str) else "", model, harness)
        if isinstance(source, bytes):
            wanted = msgspec.structs.replace(wanted, source=base64.b64encode(source).decode(), encoding="base64")
        return self._call(api.Submission, "POST", "submissions", wanted, headers=_keyed(idempotency_key))

    def submit_many(
        self, submissions: Sequence[api.NewSubmission], *, name: str | None = None, idempotency_key: str | None = None
    ) -> api.Batch:
        """Up to 1,000 at once. All are taken, or none."""
        batch = api.NewBatch(list(submissions), name)
        return self._call(api.Batch, "POST", "submissions/batch", batch, headers=_keyed(idempotency_key))

    def get(self, submission_id: str) -> api.Submission:
        return self._call(api.Submission, "GET", _path("submissions", submission_id))

    def wait(self, submission_id: str, *, timeout_s: float = 3600) -> api.Submission:
        """The submission once it has ended. Raises WaitTimeout."""
        return self.wait_many([submission_id], timeout_s=timeout_s)[0]

    def wait_many(
        self, submission_ids: Sequence[str], *, timeout_s: float = 3600, until: Literal["all", "any"] = "all"
    ) -> list[api.Submission]:
        """The submissions, in the order given, once all or any have ended. Raises WaitTimeout."""
        deadline = time.monotonic() + timeout_s
        seen: dict[str, api.Submission] = {}
        pending = list(dict.fromkeys(submission_ids))
        while pending:
            parts = [pending[start : start + api.MAX_BATCH] for start in range(0, len(pending), api.MAX_BATCH)]
            for part in parts:
                left_s = min(max(0.0, deadline - time.monotonic()), api.MAX_WAIT_S)
                request = api.WaitRequest(part, min(left_s, 1) if until == "any" and len(parts) > 1 else left_s, until)
                page = self._call(api.Page[api.Submission], "POST", "submissions/wait", request, timeout=left_s + 30)
                seen |= {submission.id: submission for submission in page.items}
            pending = [wanted for wanted in pending if not seen[wanted].ended]
            if until == "any" and len(pending) < len(seen):
                break
            if pending and time.monotonic() >= deadline:
                raise WaitTimeout([seen[wanted] for wanted in submission_ids])
        return [seen[wanted] for wanted in submission_ids]

    def events(self, submission_id: str, *, timeout_s: float = 3600) -> Iterator[api.Submission]:
        """The submission now, and after each change, until it has ended. Raises WaitTimeout."""
        deadline, last = time.monotonic() + timeout_s, None
        while True:  # a stream that breaks is opened again
            response = self._send("GET", _path("submissions", submission_id, "events"), stream=True)
            with contextlib.closing(response), contextlib.suppress(httpx.TransportError):
                for line in _whole_lines(response.iter_bytes()):
                    if line.startswith(b"data: "):
                        submission = msgspec.json.decode(line[6:], type=api.Submission)
                        if submission != last:
                            yield (last := submission)
                        if submission.ended:
                            return
                    if last and time.monotonic() >= deadline:
                        raise WaitTimeout([last])

    def cancel(self, submission_id: str) -> api.Submission:
        return self._call(api.Submission, "POST", _path("submissions", submission_id, "cancel"))

    def source(self, submission_id: str) -> bytes:
        return self._send("GET", _path("submissions", submission_id, "source")).content

    def submissions(
        self,
        *,
        problem: str | None = None,
        state: api.State | None = None,
        group: str | None = None,
        cases: bool = False,
    ) -> Iterator[api.Submission]:
        """Newest first. Pages are fetched as you go."""
        filters = {"problem": problem, "state": state, "group": group, "cases": cases}
        return self._pages(api.Page[api.Submission], "submissions", filters)

    def problems(self) -> Iterator[api.Problem]:
        return self._pages(api.Page[api.Problem], "problems", {})

    def problem(self, problem_id: str) -> api.Problem:
        return self._call(api.Problem, "GET", f"problems/{quote(problem_id)}")

    def problem_file(self, problem_id: str, name: str) -> bytes:
        """One of the problem's `files`."""
        return self._send("GET", f"problems/{quote(problem_id)}/-/files/{quote(name)}").content

    def rounds(self) -> Iterator[api.Round]:
        return self._pages(api.Page[api.Round], "rounds", {})

    def set_round(self, name: str, plan: api.RoundPlan) -> api.Round:
        return self._call(api.Round, "PUT", _path("rounds", name), plan)

    def standings(self, round_name: str, track: api.Track = "main") -> Iterator[api.Standing]:
        return self._pages(api.Page[api.Standing], _path("rounds", round_name, "standings"), {"track": track})

    def team(self) -> api.Team:
        return self._call(api.Team, "GET", "team")

    def teams(self) -> Iterator[api.Team]:
        return self._pages(api.Page[api.Team], "teams", {})

    def set_team(self, name: str, plan: api.TeamPlan) -> api.Team:
        return self._call(api.Team, "PUT", _path("teams", name), plan)

    def enter(self, wanted: api.NewEntry, *, idempotency_key: str | None = None) -> api.Entry:
        return self._call(api.Entry, "POST", "entries", wanted, headers=_keyed(idempotency_key))

    def entry(self, entry_id: str, *, wait_s: float = 0) -> api.Entry:
        """The entry, once it has ended or `wait_s` has passed. One that is open comes at once."""
        return self._await(api.Entry, _path("entries", entry_id), wait_s, lambda it: it.ended or it.state == "open")

    def entries(self) -> Iterator[api.Entry]:
        return self._pages(api.Page[api.Entry], "entries", {})

    def download_instance(self, entry_id: str, instance_id: str) -> bytes:
        """The first call starts the instance's clock."""
        return self._send("POST", _path("entries", entry_id, "instances", instance_id)).content

    def upload_solution(self, entry_id: str, instance_id: str, solution: bytes) -> api.Entry:
        path = _path("entries", entry_id, "instances", instance_id, "solution")
        return msgspec.json.decode(self._send("PUT", path, solution).content, type=api.Entry)

    def finish_entry(self, entry_id: str) -> api.Entry:
        return self._call(api.Entry, "POST", _path("entries", entry_id, "finish"))

    def start_run(self, problem: str, *, model: str, harness: str) -> api.Run:
        """Give its `token` to the agent."""
        return self._call(api.Run, "POST", "runs", api.NewRun(problem, model, harness))

    def run(self, run_id: str = "current", *, wait_s: float = 0) -> api.Run:
        """The run, once the results that you may see are in or `wait_s` has passed."""

        def judged(run: api.Run) -> bool:
            results = [run.result, *(each for one in run.versions for each in (one.development, one.unofficial))]
            return all(result.ended for result in results if result)

        return self._await(api.Run, _path("runs", run_id), wait_s, judged)

    def runs(self) -> Iterator[api.Run]:
        return self._pages(api.Page[api.Run], "runs", {})

    def add_version(
        self, patch: str | bytes, purpose: Literal["train", "store", "final"] = "train", *, run_id: str = "current"
    ) -> api.Version:
        wanted = api.NewVersion(patch.encode() if isinstance(patch, str) else patch, purpose)
        return self._call(api.Version, "POST", _path("runs", run_id, "versions"), wanted)

    def end_run(self, run_id: str, reason: str | None = None) -> api.Run:
        return self._call(api.Run, "POST", _path("runs", run_id, "end"), api.RunEnd(reason))

    def cancel_run(self, run_id: str) -> api.Run:
        return self._call(api.Run, "POST", _path("runs", run_id, "cancel"))

    def score_other_versions(self, run_id: str) -> api.Run:
        return self._call(api.Run, "POST", _path("runs", run_id, "score-others"))

    def run_board(self, problem: str | None = None, *, owner: str | None = None) -> api.Board:
        return self._call(api.Board, "GET", "leaderboards/runs", params=_given({"problem": problem, "owner": owner}))

    def create_webhook(self, url: str) -> api.Webhook:
        return self._call(api.Webhook, "POST", "webhooks", api.NewWebhook(url))

    def webhooks(self) -> Iterator[api.Webhook]:
        return self._pages(api.Page[api.Webhook], "webhooks", {})

    def delete_webhook(self, webhook_id: str) -> None:
        self._send("DELETE", _path("webhooks", webhook_id))

    def create_token(self, wanted: api.NewToken) -> api.Token:
        return self._call(api.Token, "POST", "tokens", wanted)

    def tokens(self) -> Iterator[api.Token]:
        return self._pages(api.Page[api.Token], "tokens", {})

    def revoke_token(self, token_id: str) -> api.Token:
        return self._call(api.Token, "POST", _path("tokens", token_id, "revoke"))

    def set_quota(self, token_id: str, quota: api.Quota) -> api.Token:
        return self._call(api.Token, "PUT", _path("tokens", token_id, "quota"), quota)

    def collect_garbage(self) -> api.Collected:
        return self._call(api.Collected, "POST", "gc", timeout=24 * 3600)

    def workers(self) -> Iterator[api.Worker]:
        return self._pages(api.Page[api.Worker], "workers", {})

    def _await[T](self, shape: type[T], path: str, wait_s: float, is_final: Callable[[T], bool]) -> T:
        deadline = time.monotonic() + wait_s
        while True:
            found = self._call(shape, "GET", path, params={"wait": f"{max(0.0, deadline - time.monotonic()):.3f}"})
            if is_final(found) or time.monotonic() >= deadline:
                return found

    def _pages[Item](self, shape: type[api.Page[Item]], path: str, filters: Mapping[str, Any]) -> Iterator[Item]:
        params = _given(filters)
        while True:
            page = self._call(shape, "GET", path, params=params)
            yield from page.items
            if page.next is None:
                return
            params["cursor"] = page.next

    def _call[T](self, shape: type[T], method: str, path: str, body: object = None, **options: Any) -> T:
        if body is not None:
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        try:
            content = None if body is None else msgspec.json.encode(body)
        except UnicodeEncodeError as error:
            around = error.object[max(0, error.start - 20) : error.end]
            raise JudgeError(f"text that is not valid Unicode cannot be sent: {around!a}") from error
        response = self._send(method, path, content, **options)
        try:
            return msgspec.json.decode(response.content, type=shape)
        except msgspec.DecodeError as error:
            raise JudgeError(f"{self.url} does not answer like a Frontier Judge: {error}") from error

    def _send(
        self, method: str, path: str, content: bytes | Path | None = None, *, stream: bool = False, **options: Any
    ) -> httpx.Response:
        give_up_at, pause_s = None, 0.05
        while True:
            failure: JudgeError
            try:
                body = _file_chunks(content) if isinstance(content, Path) else content
                request = self._http.build_request(method, f"/api/v1/{path}", content=body, **options)
                response = self._http.send(request, stream=stream)
                if response.is_success:
                    return response
                response.read()
            except httpx.TransportError as error:
                failure = Unreachable(f"cannot reach the judge at {self.url}: {str(error) or type(error).__name__}")
            else:
                failure = refusal = _refusal(response)
                if refusal.status in _OUTAGES:
                    failure = Unreachable(f"the judge at {self.url} cannot serve: {refusal.detail}")
                elif refusal.status == 429 and refusal.retry_after_s:
                    pause_s = refusal.retry_after_s
                else:
                    raise refusal
            give_up_at = give_up_at or time.monotonic() + self._retry_s
            if time.monotonic() + pause_s > give_up_at:
                raise failure
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, 1)


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


def _path(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)


def _given(filters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in filters.items() if value is not None}


def _keyed(key: str | None) -> dict[str, str]:
    return {"Idempotency-Key": key or uuid.uuid4().hex}


def _file_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk


def _refusal(response: httpx.Response) -> ApiError:
    retry_after = response.headers.get("Retry-After", "")
    try:
        document = msgspec.json.decode(response.content, type=api.ErrorDocument)
    except msgspec.DecodeError:
        return ApiError(response.status_code, f"{response.status_code} {response.reason_phrase} from {response.url}")
    return ApiError(
        document.status, document.detail, document.field, int(retry_after) if retry_after.isdigit() else None
    )
