"""Limits the share of the worker's time that one workspace's requests take, since all episodes share its loop."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

_MAX_SHARE = 0.2
_MIN_COST_S = 0.0003  # of each step. It stands for the work that follows, such as a TLS handshake
_BURST_S = 0.5  # how far ahead of its share a workspace may get before it has to wait


class Throttle:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._paid_at = 0.0  # when the work so far will be within the share

    @contextlib.asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        """Wait until the workspace may work again, and charge it for the block, which must not await anything."""
        async with self._turn:
            await asyncio.sleep(max(0, self._paid_at - _BURST_S - time.monotonic()))
            started_s = time.thread_time()
            try:
                yield
            finally:
                cost_s = max(_MIN_COST_S, time.thread_time() - started_s)
                self._paid_at = max(self._paid_at, time.monotonic()) + cost_s / _MAX_SHARE
