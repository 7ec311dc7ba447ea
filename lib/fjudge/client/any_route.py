"""Client calls for the routes that have no method of their own, such as those that import problems."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import httpx

from fjudge.client.connection import Connection
from fjudge.client.errors import Unreachable

T = TypeVar("T")

_CHUNK_BYTES = 1 << 20
_UPLOAD_TIMEOUT_S = 3600  # the gateway answers only once the store has the whole file, which may be a large image


class AnyRouteCalls(Connection):
    async def request(self, shape: type[T], method: str, path: str, body: object = None) -> T:
        """Send `body` as JSON to `path`, which is relative to /api/v1/, and decode the response into `shape`."""
        return await self._call(shape, method, path, body)

    async def upload(self, path: str, file: Path, *, on_sent: Callable[[int], None] | None = None) -> None:
        """PUT a file of any size to `path`, which is relative to /api/v1/. `on_sent` is given each part's size."""

        def chunks() -> Iterator[bytes]:
            with file.open("rb") as source:
                while chunk := source.read(_CHUNK_BYTES):
                    yield chunk
                    if on_sent:
                        on_sent(len(chunk))

        await self._send("PUT", path, chunks, timeout=_UPLOAD_TIMEOUT_S)

    async def download(self, path: str, file: Path, *, on_received: Callable[[int], None] | None = None) -> None:
        """GET `path`, which is relative to /api/v1/, into a file. `on_received` is given each part's size.

        Raises Unreachable if the response breaks off. The file is then incomplete.
        """
        try:
            async with self._response("GET", path, stream=True) as response:
                with file.open("wb") as target:
                    async for chunk in self._transport.chunks(response):
                        target.write(chunk)
                        if on_received:
                            on_received(len(chunk))
        except httpx.TransportError as error:
            raise Unreachable(f"the judge did not send all of {path}: {str(error) or type(error).__name__}") from error
