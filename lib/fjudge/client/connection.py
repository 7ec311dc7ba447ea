"""HTTP requests to the judge, with their retries and the errors that they raise."""

import os
import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
import msgspec

from fjudge import api
from fjudge.client import default_stack
from fjudge.errors import JudgeError

_OUTAGE_STATUSES = (502, 503, 504)
_FIRST_RETRY_DELAY_S = 0.05
_MAX_RETRY_DELAY_S = 1


class ApiError(JudgeError):
    """The judge refused a request.

    `status` is the HTTP status and `detail` is the cause. `field` names the part of the request that is at fault, and
    `retry_after_s` is the `Retry-After` header; either may be None.
    """

    def __init__(self, status: int, detail: str, field: str | None = None, retry_after_s: float | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.field = field
        self.retry_after_s = retry_after_s


class ProxyError(ApiError):
    """Something other than the judge, such as a proxy, refused a request: the response is not in the judge's format."""


class Unreachable(JudgeError):
    """The judge could not be reached, or could not serve the request, for the whole of the client's `retry_s`."""


class WaitTimeout(JudgeError, TimeoutError):
    """The timeout passed before the submissions had ended.

    The judge goes on judging them. `submissions` holds them in the state in which they were last seen.
    """

    def __init__(self, submissions: list[api.Submission]) -> None:
        unfinished = [submission for submission in submissions if not submission.ended]
        first = unfinished[0]
        count = f"{len(unfinished)} of {len(submissions)} submissions"
        super().__init__(f"{count} had not ended in time; {first.id} is {first.message or first.state}")
        self.submissions = submissions


class Connection:
    """The HTTP connection that all of the client's calls share."""

    def __init__(self, url: str | None = None, token: str | None = None, *, retry_s: float = 30) -> None:
        """Create a client for the judge at `url`.

        `url` and `token` default to FJUDGE_URL and FJUDGE_TOKEN. If neither is set, the client acts as the operator of
        the local stack that `fjudge up` started.

        A request that meets an outage or a quota is retried for `retry_s` seconds. That is safe, because every POST
        carries an idempotency key.
        """
        url = os.environ.get("FJUDGE_URL") if url is None else url
        token = os.environ.get("FJUDGE_TOKEN") if token is None else token
        # Both must be unset: an agent that has a URL but has lost its token must not become the operator.
        if url is None and token is None:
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
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),  # never use a proxy for loopback
        )

    def close(self) -> None:
        """Close the client's connections."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _poll[T](self, shape: type[T], path: str, wait_s: float, is_final: Callable[[T], bool]) -> T:
        """Get a record with long polling until `is_final` accepts it or `wait_s` has passed, and return it."""
        deadline = time.monotonic() + wait_s
        while True:
            remaining_s = max(0.0, deadline - time.monotonic())
            record = self._call(shape, "GET", path, params={"wait": f"{remaining_s:.3f}"})
            if is_final(record) or time.monotonic() >= deadline:
                return record

    def _pages[Item](self, shape: type[api.Page[Item]], path: str, filters: Mapping[str, Any]) -> Iterator[Item]:
        """Yield the items of a listing, fetching each page when it is needed."""
        params = without_none(filters)
        while True:
            page = self._call(shape, "GET", path, params=params)
            yield from page.items
            if page.next is None:
                return
            params["cursor"] = page.next

    def _call[T](self, shape: type[T], method: str, path: str, body: object = None, **options: Any) -> T:
        """Send `body` as JSON, and decode the response into `shape`. `options` go to httpx."""
        if body is not None:
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        try:
            content = None if body is None else msgspec.json.encode(body)
        except UnicodeEncodeError as error:
            excerpt = error.object[max(0, error.start - 20) : error.end]
            raise JudgeError(f"text that is not valid Unicode cannot be sent: {excerpt!a}") from error
        response = self._send(method, path, content, **options)
        try:
            return msgspec.json.decode(response.content, type=shape)
        except msgspec.DecodeError as error:
            raise JudgeError(f"{self.url} does not answer like a Frontier Judge: {error}") from error

    def _send(
        self,
        method: str,
        path: str,
        content: bytes | Path | None = None,
        *,
        stream: bool = False,
        on_sent: Callable[[int], None] | None = None,
        **options: Any,
    ) -> httpx.Response:
        """Send a request to a path under /api/v1, and return the successful response.

        An outage or a rate limit is retried with backoff. If `content` is a path, that file is streamed, and
        `on_sent` is called with the size of each part.
        """
        if method == "POST":
            options["headers"] = key_header(None) | options.get("headers", {})
        give_up_at = None
        delay_s = _FIRST_RETRY_DELAY_S
        while True:
            failure: JudgeError
            try:
                body = _file_chunks(content, on_sent) if isinstance(content, Path) else content
                request = self._http.build_request(method, f"/api/v1/{path}", content=body, **options)
                response = self._http.send(request, stream=stream)
                if response.is_success:
                    return response
                response.read()
            except httpx.TransportError as error:
                failure = Unreachable(f"cannot reach the judge at {self.url}: {str(error) or type(error).__name__}")
            else:
                failure = refusal = _api_error(response)
                if refusal.status in _OUTAGE_STATUSES:
                    failure = Unreachable(f"the judge at {self.url} cannot serve: {refusal.detail}")
                elif refusal.status == 429 and refusal.retry_after_s and not refusal.field:
                    # Wait for the quota. A 429 that names a field is excluded: that request can never fit.
                    delay_s = refusal.retry_after_s
                else:
                    raise refusal
            give_up_at = give_up_at or time.monotonic() + self._retry_s
            if time.monotonic() + delay_s > give_up_at:
                raise failure
            time.sleep(delay_s)
            delay_s = min(2 * delay_s, _MAX_RETRY_DELAY_S)


def comma_separated(names: Sequence[str]) -> str | None:
    """Return a list as one query parameter, or None if it is empty. A lone string is taken as it is."""
    text = names if isinstance(names, str) else ",".join(names)
    return text or None


def url_path(*parts: str) -> str:
    """Join path segments, escaping each one."""
    return "/".join(quote(part, safe="") for part in parts)


def without_none(filters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in filters.items() if value is not None}


def key_header(key: str | None) -> dict[str, str]:
    """Return the Idempotency-Key header, with a random key if none is given."""
    return {"Idempotency-Key": key or uuid.uuid4().hex}


def _file_chunks(path: Path, on_sent: Callable[[int], None] | None) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk
            if on_sent:
                on_sent(len(chunk))


def _api_error(response: httpx.Response) -> ApiError:
    """Return the error for a failed response, whose body may come from a proxy instead of the judge."""
    try:
        document = msgspec.json.decode(response.content, type=api.ErrorDocument)
    except msgspec.DecodeError:
        return ProxyError(response.status_code, f"{response.status_code} {response.reason_phrase} from {response.url}")
    retry_after = response.headers.get("Retry-After", "")
    retry_after_s = int(retry_after) if retry_after.isdigit() else None
    return ApiError(document.status, document.detail, document.field, retry_after_s)
