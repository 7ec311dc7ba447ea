"""Playing episodes in tests."""

import asyncio
import contextlib
import threading

SLOW_AND_COUNTED = "echo ran >> count; sleep 2; cat count # CUT HERE"


class Player:
    def __init__(self, client, problem, **options):
        self.client = client
        self.started = client.start_episode(problem, **options)
        self.id = self.started.id

    def __call__(self, tool, **arguments):
        return self.client.call_tool(self.id, tool, arguments)

    def bash(self, command, **options):
        return self("bash", command=command, **options).text

    def now(self):
        return self.client.episode(self.id)


class Cutter:
    """A proxy that breaks the connection of the first request that says CUT HERE, a second after it has passed."""

    def __init__(self, port):
        self._port, self.cuts, self.seen = port, 0, 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)

    async def _serve(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)

        def cut():
            self.cuts += 1
            writer.transport.abort()

        async def copy(source, target):
            with contextlib.suppress(ConnectionError), contextlib.closing(target):
                while data := await source.read(1 << 16):
                    if source is reader and b"CUT HERE" in data:
                        self.seen += 1
                        if self.seen == 1:
                            self._loop.call_later(1, cut)
                    target.write(data)

        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
