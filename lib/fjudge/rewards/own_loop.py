"""Runs a coroutine for a caller that is not asynchronous."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_WAKE_S = 1  # on Windows, Ctrl-C does not interrupt a wait


def run_in_own_loop(start: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Run a coroutine in a new thread and event loop, so that this works inside a running loop too, as in a notebook.

    An exception in the waiting thread, such as KeyboardInterrupt, cancels the coroutine and waits for its clean-up.
    """
    interrupted: concurrent.futures.Future[None] = concurrent.futures.Future()

    async def main() -> T:
        task = asyncio.ensure_future(start())
        asyncio.wrap_future(interrupted).add_done_callback(lambda _: task.cancel())
        return await task

    with concurrent.futures.ThreadPoolExecutor(1, thread_name_prefix="fjudge-rewards") as pool:
        try:
            running = pool.submit(lambda: asyncio.run(main()))
            while not running.done():
                concurrent.futures.wait([running], _WAKE_S)
        except BaseException:
            interrupted.set_result(None)
            raise
    return running.result()
