"""Holds the workspaces of open episodes, and handles each episode's requests in order.

A gateway repeats a request until it gets the answer. A repeated request is answered again, but is executed only once.
"""

import asyncio
import contextlib
import secrets
import socket
from dataclasses import dataclass, field

import msgspec
import structlog
from aio_pika.abc import AbstractChannel

from fjudge import api, broker, monitoring
from fjudge.errors import JudgeError, TransientError
from fjudge.logs import describe, log
from fjudge.messages import Cancel, Control, Drain, Heartbeat, Promote, Superseded
from fjudge.workspaces.messages import QUEUE, OpenRequest, ToolRequest, WorkspaceReply
from fjudge_workspace.host_limits import has_room_for_episodes
from fjudge_workspace.jails import Jails
from fjudge_workspace.shell import Shell

_MESSAGES = msgspec.json.Decoder[OpenRequest | ToolRequest | Control](OpenRequest | ToolRequest | Control)
_ANSWER_EXPIRES_S = 60
_OPEN_RETRY_DELAYS_S = (1, 4, 16)


@dataclass
class _Episode:
    requests: asyncio.Queue[ToolRequest] = field(default_factory=asyncio.Queue)
    last_number: int = 0  # of the requests received; the one that opens the workspace is number 0
    last_answer: WorkspaceReply | None = None
    task: asyncio.Task[None] = field(init=False)


class WorkspaceManager:
    """The main loop of a workspace worker. Each episode is served by its own asyncio task."""

    def __init__(self, jails: Jails, limitations: tuple[str, ...], networks: tuple[api.NetworkAccess, ...]) -> None:
        settings = jails.settings
        self._jails = jails
        self._limitations = limitations
        self._networks = networks
        self._id = f"{QUEUE}-{socket.gethostname()}-{secrets.token_hex(3)}"
        self._link = broker.Link(settings.worker.broker_url, settings.worker.ca_file, self._id, self._receive_messages)
        self._slots = settings.max_workspaces
        self._heartbeat_s = settings.worker.heartbeat_s
        self._episodes: dict[str, _Episode] = {}
        self._had_room = True
        self._subscribed = False
        self._draining = False
        self._aborting = False
        self._changed = asyncio.Event()
        monitoring.ready_when(lambda: self._link.is_up and self._takes_episodes())
        monitoring.HELD.set_function(lambda: len(self._episodes))

    async def run(self) -> None:
        """Serve episodes and send heartbeats until the worker is stopped."""
        log.info("worker started", worker=self._id, slots=self._slots)
        async with asyncio.TaskGroup() as self._tasks:
            link = self._tasks.create_task(self._link.run())
            while not (self._aborting or (self._draining and not self._episodes)):
                self._changed.clear()
                await self._send_heartbeat()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), self._heartbeat_s)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._announce_shutdown(), 2)
            for task in (link, *(episode.task for episode in self._episodes.values())):
                task.cancel()
        log.info("worker stopped", worker=self._id)

    def stop(self) -> None:
        """Drain the worker. If it is already draining, end its open episodes."""
        log.info("ending episodes" if self._draining else "draining", episodes=len(self._episodes))
        self._aborting = self._draining
        self._draining = True
        self._changed.set()

    async def _receive_messages(self, channel: AbstractChannel) -> None:
        bindings = {broker.CONTROL: "", broker.WORKSPACES: self._id}
        async with broker.Inbox.private(channel, broker.control_queue(QUEUE, self._id), bindings) as inbox:
            self._subscribed = True
            self._changed.set()
            try:
                while True:
                    if message := await inbox.next():
                        self._dispatch(broker.decode(message, _MESSAGES))
                        await message.ack()
            finally:
                self._subscribed = False

    def _dispatch(self, message: OpenRequest | ToolRequest | Control | None) -> None:
        if message is None or isinstance(message, Promote | Superseded):  # those are for workers that take jobs
            return
        if isinstance(message, Cancel):
            for episode_id in message.jobs:
                episode = self._episodes.get(episode_id)
                if episode and not episode.task.cancelling():
                    episode.task.cancel()
        elif isinstance(message, Drain):
            if message.worker == self._id and not self._draining:
                self.stop()
        elif message.episode in self._episodes:
            self._queue_or_answer_again(message, self._episodes[message.episode])
        elif isinstance(message, OpenRequest):
            self._start_episode(message)
        else:
            self._tasks.create_task(self._report_failure(message.episode, "the workspace no longer exists"))

    def _queue_or_answer_again(self, request: OpenRequest | ToolRequest, episode: _Episode) -> None:
        """Queue a new request. For a repeated one, send its answer again if that is ready."""
        number = request.number if isinstance(request, ToolRequest) else 0
        if isinstance(request, ToolRequest) and number > episode.last_number:
            episode.last_number = number
            episode.requests.put_nowait(request)
        elif episode.last_answer and episode.last_answer.number == number:
            self._tasks.create_task(self._send(episode.last_answer))

    def _start_episode(self, opening: OpenRequest) -> None:
        episode = _Episode()
        self._episodes[opening.episode] = episode
        episode.task = self._tasks.create_task(self._serve_episode(opening, episode))
        episode.task.add_done_callback(lambda _: self._remove_episode(opening.episode))

    async def _serve_episode(self, opening: OpenRequest, episode: _Episode) -> None:
        """Open the workspace, and execute the episode's requests until it is cancelled or the workspace fails."""

        async def answer(number: int, result: api.ToolResult | None = None, submitted: bytes | None = None) -> None:
            episode.last_answer = WorkspaceReply(
                worker=self._id, episode=opening.episode, number=number, result=result, submitted=submitted
            )
            await self._send(episode.last_answer)

        structlog.contextvars.bind_contextvars(episode=opening.episode)  # for its proxy's lines too
        try:
            async with contextlib.AsyncExitStack() as stack:
                shell = await self._open_with_retries(opening, stack)
                log.info("workspace opened", episode=opening.episode)
                await answer(0)
                while True:
                    request = await episode.requests.get()
                    output = await shell.run_tool(request)
                    monitoring.JOBS.labels(request.tool, "finished").inc()
                    if isinstance(output, bytes):
                        await answer(request.number, submitted=output)
                    else:
                        await answer(request.number, result=output)
        except Exception as error:
            monitoring.JOBS.labels(QUEUE, "failed").inc()
            unexpected = not isinstance(error, JudgeError)
            log.error("workspace failed", episode=opening.episode, cause=describe(error), exc_info=unexpected)
            await self._report_failure(opening.episode, f"the workspace failed: {describe(error)}")

    async def _open_with_retries(self, opening: OpenRequest, stack: contextlib.AsyncExitStack) -> Shell:
        for delay_s in _OPEN_RETRY_DELAYS_S:
            with contextlib.suppress(TransientError):
                return await stack.enter_async_context(self._jails.open(opening.layout, opening.network, opening.gpu))
            await asyncio.sleep(delay_s)
        return await stack.enter_async_context(self._jails.open(opening.layout, opening.network, opening.gpu))

    def _remove_episode(self, episode_id: str) -> None:
        del self._episodes[episode_id]
        if self._draining:
            self._changed.set()

    async def _report_failure(self, episode_id: str, cause: str) -> None:
        await self._send(WorkspaceReply(worker=self._id, episode=episode_id, number=0, failure=cause))

    async def _send(self, answer: WorkspaceReply) -> None:
        with contextlib.suppress(TransientError):  # the gateway will repeat its request
            await self._link.publish(broker.ANSWERS, "", answer, expires_s=_ANSWER_EXPIRES_S)

    def _takes_episodes(self) -> bool:
        has_room = has_room_for_episodes(self._jails.disk_folder)
        if self._had_room and not has_room:
            log.warning("taking no new episodes", cause="the host has less than 1 GiB of memory or disk free")
        self._had_room = has_room
        return has_room and self._subscribed and not self._draining

    async def _send_heartbeat(self) -> None:
        heartbeat = Heartbeat(
            worker=self._id,
            queue=QUEUE,
            slots=self._slots if self._takes_episodes() else 0,
            jobs=len(self._episodes),
            held=dict.fromkeys(self._episodes, 0),
            limitations=self._limitations,
            networks=self._networks,
            has_gpu=bool(self._jails.host.gpus),
        )
        with contextlib.suppress(TransientError):  # the link logs why it is down
            await self._link.publish(broker.REPORTS, "", heartbeat, expires_s=30 * self._heartbeat_s)

    async def _announce_shutdown(self) -> None:
        await self._send_heartbeat()
        cause = "the workspace's worker was stopped"
        await asyncio.gather(*(self._report_failure(episode_id, cause) for episode_id in self._episodes))
