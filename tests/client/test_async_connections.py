"""How the async client uses its connections, against a server that counts them and answers when it is told to."""

import asyncio
import contextlib
import gc
import itertools
import json
import re
import ssl
import threading

import anyio
import pytest
import trustme

from fjudge import api
from fjudge.client import AsyncClient, Unreachable, WaitTimeout
from tests.support.stack import free_port


class Server:
    """Has submissions under any id. Those whose id starts with "open" stay queued until `ended` is set."""

    def __init__(self):
        self.ended = asyncio.Event()
        self.connections = self.most_connections = self.held = 0

    def submission(self, name):
        state = "queued" if name.startswith("open") and not self.ended.is_set() else "done"
        known = {"number": 1, "owner": "a", "problem": "p", "problem_version": "v"}
        return {"id": name, "state": state, "created_at": "2026-01-01T00:00:00Z", **known}

    async def serve(self, reader, writer):
        self.connections += 1
        self.most_connections = max(self.most_connections, self.connections)
        try:
            with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    await self.answer(reader, writer)
        finally:
            self.connections -= 1

    async def answer(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        name, _, rest = head.split()[1].removeprefix("/api/v1/submissions/").partition("/")
        if rest == "events":
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            writer.write(f"data: {json.dumps(self.submission(name))}\n\n".encode())
            await self.hold(reader)
            writer.write(f"data: {json.dumps(self.submission(name))}\n\n".encode())
            raise ConnectionError
        if name == "wait":
            request = json.loads(await reader.readexactly(int(re.search(r"Content-Length: (\d+)", head)[1])))
            if request["wait"] and self.submission(request["ids"][0])["state"] == "queued":
                await self.hold(reader)
            body = json.dumps({"items": [self.submission(each) for each in request["ids"]]})
        else:
            body = json.dumps(self.submission(name))
        writer.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

    async def hold(self, reader):
        """Wait until the submissions have ended, or the client has gone."""
        self.held += 1
        waits = [asyncio.ensure_future(self.ended.wait()), asyncio.ensure_future(reader.read(1))]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        await asyncio.gather(*waits, return_exceptions=True)
        self.held -= 1


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.005)


@pytest.fixture
async def server(request, tmp_path, monkeypatch):
    """A running server. At the end, no connection may be open, nor have been left to the garbage collector."""
    server = Server()
    scheme = getattr(request, "param", "http")
    tls = None
    if scheme == "https":
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("FJUDGE_CA_FILE", str(tmp_path / "ca.pem"))
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=tls) as listener:
        server.url = f"{scheme}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield server
        gc.collect()  # which warns of any socket that it has to close
        await until(lambda: server.connections == 0)


@pytest.fixture
async def client(server):
    async with AsyncClient(server.url, "token", max_connections=8) as client:
        yield client


async def test_hundreds_of_calls_at_once_share_the_connections_and_start_no_thread(server, client):
    threads = set(threading.enumerate())
    names = [f"sub_{number}" for number in range(300)]
    assert [each.id for each in await asyncio.gather(*map(client.get, names))] == names
    assert server.most_connections == 8
    assert set(threading.enumerate()) <= threads


async def test_more_waits_than_connections_hold_up_no_other_call_and_all_see_the_end(server, client):
    async def states(name):
        return [each.state async for each in client.events(name)]

    waits = asyncio.gather(*(client.wait(f"open_{number}") for number in range(20)))
    streams = asyncio.gather(*(states(f"open_{number}") for number in range(3)))
    await until(lambda: server.held == 6)
    assert (await client.wait("ended")).ended
    with pytest.raises(WaitTimeout):
        await client.wait("open", timeout_s=0.01)
    server.ended.set()
    assert {each.state for each in await waits} == {"done"}
    assert await streams == [["queued", "done"]] * 3
    assert server.most_connections <= 8


async def follow(client, name):
    async for _ in client.events(name):
        pass


@pytest.mark.parametrize("call", [AsyncClient.wait, follow])
async def test_cancelled_waits_hang_up_and_give_their_places_back(server, client, call):
    for _ in range(2):
        tasks = [asyncio.create_task(call(client, "open")) for _ in range(20)]
        await until(lambda: server.held == 6)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert all(task.cancelled() for task in tasks)
        await until(lambda: server.held == 0)


@pytest.mark.parametrize(("server", "call"), [("http", follow), ("https", AsyncClient.wait)], indirect=["server"])
@pytest.mark.parametrize("how", ["once", "repeatedly", "by anyio"])
async def test_cancelling_at_any_step_leaks_nothing(server, client, call, how):
    async def run(scope):
        with scope:
            await call(client, "open")

    steps_held = 0
    for steps in itertools.count(1):
        scope = anyio.CancelScope()
        task = asyncio.create_task(run(scope))
        for _ in range(steps):
            await asyncio.sleep(0)
        was_held = server.held
        (scope if how == "by anyio" else task).cancel()
        while how == "repeatedly" and not task.done():
            await asyncio.sleep(0)
            task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() or scope.cancelled_caught
        await until(lambda: server.connections == 0)
        steps_held += was_held
        if steps_held == 10:  # by then the call has nothing left to do but wait
            break
    assert (await client.get("ended")).ended


async def test_leaving_a_stream_early_closes_it(server, client):
    async for _ in client.events("open"):
        await until(lambda: server.held == 1)
        break
    await until(lambda: server.connections == 0)


async def test_closing_the_client_ends_its_calls(server, client):
    waits = [asyncio.create_task(client.wait("open")) for _ in range(10)]
    await until(lambda: server.held == 6)
    await client.close()
    for wait in waits:
        with pytest.raises(RuntimeError, match="has been closed"):
            await wait


@pytest.mark.parametrize("server", ["http", "https"], indirect=True)
async def test_closing_at_any_step_of_a_call_leaks_nothing(server):
    for steps in itertools.count():
        async with AsyncClient(server.url, "token") as client:
            call = asyncio.create_task(client.get("ended"))
            for _ in range(steps):
                await asyncio.sleep(0)
            had_finished = call.done()
        (result,) = await asyncio.gather(call, return_exceptions=True)
        assert isinstance(result, api.Submission) or "has been closed" in str(result)
        if had_finished:
            break


def test_second_event_loop_is_refused_with_the_remedy():
    client = AsyncClient(f"http://127.0.0.1:{free_port()}", "token", retry_s=0)
    with pytest.raises(Unreachable):
        asyncio.run(client.get("sub_1"))
    with pytest.raises(RuntimeError, match=r"another event loop.*Create a client in each loop"):
        asyncio.run(client.get("sub_1"))
