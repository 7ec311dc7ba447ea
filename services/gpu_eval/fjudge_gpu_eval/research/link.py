"""The sockets of an isolated evaluation: one from the evaluator to the solution, and one to the worker for pausing."""

import asyncio
import contextlib
import io
import os
import socket
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path, PurePosixPath
from typing import Self

from fjudge.sandbox import Jail
from fjudge_gpu_eval.research import proxy
from fjudge_gpu_eval.research.proxy import pausing

_PAUSED_BY_SIGNALS = "paused_by_signals"


class Link:
    """A folder of sockets, to be mounted in the evaluator's jail."""

    def __init__(self, parent: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="link-", dir=parent))
        self.folder.chmod(0o755)
        # The solution's jail must become its only holder, so that the evaluator stops waiting when that jail ends.
        self.listener = io.FileIO(listen(self.folder, proxy.SOCKET).detach())
        self.notes: tuple[str, ...] = ()  # for the result
        self._pause_count = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.listener.close()

    @contextlib.asynccontextmanager
    async def pausing(self, solution: Jail) -> AsyncIterator[None]:
        """Pause and resume the solution's jail whenever the evaluator asks, until the block ends."""

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(ConnectionError):
                while request := await reader.read(1):
                    if request == pausing.RESUME:
                        solution.resume()
                    else:
                        await self._pause(solution)
                    writer.write(request)

        server = await asyncio.start_unix_server(serve, sock=listen(self.folder, proxy.PAUSE_SOCKET))
        with contextlib.closing(server):
            yield

    @contextlib.asynccontextmanager
    async def paused(self, solution: Jail) -> AsyncIterator[None]:
        """Keep the solution's jail paused for as long as any such block lasts."""
        self._pause_count += 1
        try:
            await self._pause(solution)
            yield
        finally:
            self._pause_count -= 1
            if not self._pause_count:
                solution.resume()

    async def _pause(self, solution: Jail) -> None:
        if not await solution.pause():
            self.notes = (_PAUSED_BY_SIGNALS,)


def listen(folder: Path, path_in_jail: str) -> socket.socket:
    """Return a listening socket in `folder`, to which any jail that has the folder can connect."""
    name = PurePosixPath(path_in_jail).name
    with contextlib.ExitStack() as cleanup:
        descriptor = os.open(folder, os.O_PATH)  # the folder's real path may be too long for a socket address
        cleanup.callback(os.close, descriptor)
        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(f"/proc/self/fd/{descriptor}/{name}")
        (folder / name).chmod(0o666)
        listener.listen(1024)
        return listener.dup()
