"""What all calls share: sending a request with retries, long polling, paging and decoding."""

import contextlib
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from fjudge import api
from fjudge.client import codec
from fjudge.client.errors import ApiError, ProxyError, Unreachable
from fjudge.client.transport import Content, Transport
from fjudge.errors import JudgeError

T = TypeVar("T")

_OUTAGE_STATUSES = (502, 503, 504)
_FIRST_RETRY_DELAY_S = 0.05
_MAX_RETRY_DELAY_S = 1


class Connection:
    """The base of the classes that hold the calls. A call may await only these methods and other calls."""

    def __init__(self, url: str, transport: Transport, retry_s: float) -> None:
        self.url = url
        self._transport = transport
        self._retry_s = retry_s

    async def close(self) -> None:
        """Close the client's connections."""
        await self._transport.close()

    async def _poll(self, shape: type[T], path: str, wait_s: float, is_final: Callable[[T], bool]) -> T:
        """Get a record with long polling until `is_final` accepts it or `wait_s` has passed, and return it."""
        return await self._ask_until(
            lambda hold_s: self._call(shape, "GET", path, params={"wait": f"{hold_s:.3f}"}), is_final, wait_s
        )

    async def _ask_until(self, ask: Callable[[float], Awaitable[T]], is_final: Callable[[T], bool], wait_s: float) -> T:
        """Repeat `ask` until `is_final` accepts its result or `wait_s` has passed, and return the last result.

        `ask` is given the seconds for which the judge may hold its request open.
        """
        deadline = time.monotonic() + wait_s
        while True:
            with self._transport.reserve_wait() as may_hold:
                result = await ask(min(seconds_until(deadline), api.MAX_WAIT_S) if may_hold else 0)
            if is_final(result) or not seconds_until(deadline):
                return result
            if not may_hold:
                await self._transport.pause(seconds_until(deadline))

    async def _pages(self, shape: type[api.Page[T]], path: str, filters: Mapping[str, Any]) -> AsyncIterator[T]:
        """Yield the items of a listing, fetching each page when it is needed."""
        params = without_none(filters)
        while True:
            page = await self._call(shape, "GET", path, params=params)
            for item in page.items:
                yield item
            if page.next is None:
                return
            params["cursor"] = page.next

    async def _call(self, shape: type[T], method: str, path: str, body: object = None, **options: Any) -> T:
        """Send `body` as JSON, and decode the response into `shape`. `options` go to httpx."""
        if body is not None:
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        content = None if body is None else codec.encode(body)
        return self._decode(await self._send(method, path, content, **options), shape)

    def _decode(self, content: bytes, shape: type[T]) -> T:
        try:
            return codec.decode(content, shape)
        except msgspec.DecodeError as error:
            raise JudgeError(f"{self.url} does not answer like a Frontier Judge: {error}") from error

    async def _send(self, method: str, path: str, content: Content = None, **options: Any) -> bytes:
        """Send a request, and return the body of the successful response."""
        async with self._response(method, path, content, **options) as response:
            return response.content

    @contextlib.asynccontextmanager
    async def _response(
        self, method: str, path: str, content: Content = None, *, stream: bool = False, **options: Any
    ) -> AsyncIterator[httpx.Response]:
        """Send a request to a path under /api/v1, and give the successful response.

        An outage or a rate limit is retried with backoff. With `stream`, the caller reads the response's body.
        """
        if method == "POST":
            options["headers"] = key_header(None) | options.get("headers", {})
        give_up_at = None
        delay_s = _FIRST_RETRY_DELAY_S
        while True:
            failure: JudgeError
            async with contextlib.AsyncExitStack() as stack:
                try:
                    sending = self._transport.send(method, f"/api/v1/{path}", content, **options)
                    response = await stack.enter_async_context(sending)
                    if not (stream and response.is_success):
                        await self._transport.read(response)
                except httpx.TransportError as error:
                    failure = Unreachable(f"cannot reach the judge at {self.url}: {str(error) or type(error).__name__}")
                else:
                    if response.is_success:
                        yield response
                        return
                    failure = _api_error(response)
            if isinstance(failure, ApiError):
                if failure.status in _OUTAGE_STATUSES:
                    failure = Unreachable(f"the judge at {self.url} cannot serve: {failure.detail}")
                elif failure.status == 429 and failure.retry_after_s and not failure.field:
                    # Wait for the quota. A 429 that names a field is excluded: that request can never fit.
                    delay_s = failure.retry_after_s
                else:
                    raise failure
            give_up_at = give_up_at or time.monotonic() + self._retry_s
            if time.monotonic() + delay_s > give_up_at:
                raise failure
            await self._transport.sleep(delay_s)
            delay_s = min(2 * delay_s, _MAX_RETRY_DELAY_S)


def seconds_until(deadline: float) -> float:
    return max(0.0, deadline - time.monotonic())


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


def _api_error(response: httpx.Response) -> ApiError:
    """Return the error for a failed response, whose body may come from a proxy instead of the judge."""
    try:
        document = msgspec.json.decode(response.content, type=api.ErrorDocument)
    except msgspec.DecodeError:
        return ProxyError(response.status_code, f"{response.status_code} {response.reason_phrase} from {response.url}")
    retry_after = response.headers.get("Retry-After", "")
    retry_after_s = int(retry_after) if retry_after.isdigit() else None
    return ApiError(document.status, document.detail, document.field, retry_after_s)
