"""Runs the calls, which are written as coroutines, for the blocking `Client`.

`BlockingTransport` blocks where `AsyncTransport` would suspend. A call therefore runs to its end in one step, in the
caller's thread and with no event loop.
"""

import contextlib
import functools
import inspect
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from types import GenericAlias
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, get_args, get_origin, overload

import httpx

from fjudge.client.endpoint import Endpoint
from fjudge.client.transport import Content, as_async

P = ParamSpec("P")
T = TypeVar("T")


class BlockingTransport:
    """A `Transport` that many threads may share. Each request in flight has a connection of its own."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._http = httpx.Client(limits=httpx.Limits(max_connections=None), **endpoint.http_options)

    @contextlib.asynccontextmanager
    async def send(self, method: str, path: str, content: Content, **options: Any) -> AsyncIterator[httpx.Response]:
        body = content() if callable(content) else content
        with self._http.stream(method, path, content=body, **options) as response:
            yield response

    async def read(self, response: httpx.Response) -> None:
        response.read()

    def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        return as_async(response.iter_bytes())

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def reserve_wait(self) -> contextlib.AbstractContextManager[bool]:
        return contextlib.nullcontext(True)

    async def pause(self, max_s: float) -> None:
        """Return at once, because a connection can always be spared."""

    async def close(self) -> None:
        self._http.close()


class _HasCalls(Protocol):
    _calls: Any


@overload
def blocking(call: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> Callable[Concatenate[Any, P], Iterator[T]]: ...
@overload
def blocking(call: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]: ...
def blocking(call: Callable[..., Any]) -> Callable[..., Any]:
    """Return the method of `Client` for a call, with the call's docstring and parameters."""
    signature = inspect.signature(call)
    yields = get_origin(signature.return_annotation) in (AsyncIterator, AsyncGenerator)
    run: Callable[[Any], Any] = _iterate if yields else _finish

    @functools.wraps(call)
    def method(self: _HasCalls, /, *args: Any, **kwargs: Any) -> Any:
        return run(call(self._calls, *args, **kwargs))

    if yields:
        item = get_args(signature.return_annotation)[0]
        signature = signature.replace(return_annotation=GenericAlias(Iterator, item))
    method.__module__ = "fjudge.client"
    method.__qualname__ = f"Client.{call.__name__}"
    method.__annotations__ = {**call.__annotations__, "return": signature.return_annotation}
    vars(method)["__signature__"] = signature
    return method


def _finish(step: Awaitable[T]) -> T:
    """Run an awaitable that never suspends, and return its result."""
    with _no_generator_hooks():
        try:
            next(step.__await__())
        except StopIteration as end:
            result: T = end.value
            return result
    raise RuntimeError("a call of the blocking client awaited something other than its transport")


def _iterate(items: AsyncGenerator[T, None]) -> Iterator[T]:
    # These two put the generator's first use inside `_finish`, which matters because that is when it takes its hooks.
    async def next_item() -> T:
        return await anext(items)

    async def close() -> None:
        await items.aclose()

    try:
        while True:
            try:
                item = _finish(next_item())
            except StopAsyncIteration:
                return
            yield item
    finally:
        _finish(close())


@contextlib.contextmanager
def _no_generator_hooks() -> Iterator[None]:
    """Hide new asynchronous generators from this thread's event loop, if it has one.

    The loop would close them when it ends, and so cut short a listing that is still being read.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, None)
    try:
        yield
    finally:
        sys.set_asyncgen_hooks(*hooks)
