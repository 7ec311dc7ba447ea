"""Drives episodes: assigns each one a workspace, sends its calls there one at a time, and records the replies.

Every step is safe to repeat, and each gateway repeats the steps that are overdue, so a lost message does no harm.
"""

import asyncio
import contextlib

import msgspec
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage

from fjudge import api, broker
from fjudge.errors import TransientError
from fjudge.kinds.registry import kind_of
from fjudge.records import Outcome
from fjudge.workspaces import tools
from fjudge.workspaces.messages import OpenRequest, ToolRequest, WorkspaceLayout, WorkspaceReply
from fjudge_gateway.db import database, fetch, sweeping
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.episodes import placement, records, results
from fjudge_gateway.episodes.judging import EpisodeJudging
from fjudge_gateway.episodes.records import Progress
from fjudge_gateway.scheduler import jobs
from fjudge_gateway.scheduler.loop import Scheduler
from fjudge_gateway.settings import GatewaySettings

_REPLY_DECODER = msgspec.json.Decoder(WorkspaceReply)
_REQUEST_TTL_S = 10
_CALL_INPUT = "SELECT convert_to(input::text, 'UTF8') FROM episode_calls WHERE episode = $1 AND number = $2"


class _Preparation(jobs.NamedJob, frozen=True):
    lane: str


class EpisodeDriver:
    """Takes each episode through its states, and exchanges messages with the workspace workers."""

    def __init__(
        self,
        settings: GatewaySettings,
        pool: Pool,
        versions: VersionCache,
        scheduler: Scheduler,
        judging: EpisodeJudging,
    ) -> None:
        self._settings = settings
        self._pool = pool
        self._versions = versions
        self._scheduler = scheduler
        self._judging = judging
        self.link = broker.Link(settings.broker_url, settings.ca_file, "gateway-episodes", self._consume_replies)

    async def advance(self, episode_id: str) -> None:
        """Take an episode's next step, if it has one: open its workspace, send its next call, or record a score."""
        episode = await records.progress(self._pool, episode_id)
        assert episode
        if episode.state == "starting":
            await self._open_workspace(episode)
        elif episode.state == "judging":
            await self._judging.end_if_judged(episode)
        elif episode.evaluating:
            if await self._judging.answer_evaluation(episode):
                await self.advance(episode_id)
        elif episode.state == "open" and episode.number:
            await self._dispatch_next_call(episode)

    async def _open_workspace(self, episode: Progress) -> None:
        """Ask a worker to open the episode's workspace, or record what the episode is waiting for."""
        layout = await self._prepare_layout(episode)
        if isinstance(layout, Outcome):
            await self._judging.stop(episode.id, "error", layout.message)
        elif layout is None:
            await self._set_waiting_message(episode, "waiting for its environment to be built")
        elif worker := await placement.assign_worker(self._pool, episode.id):
            request = OpenRequest(episode=episode.id, layout=layout, network=episode.network, gpu=episode.gpu)
            await self._send(worker, request)
        else:
            await self._set_waiting_message(episode, "waiting for a workspace worker with room")

    async def _set_waiting_message(self, episode: Progress, message: str) -> None:
        update = "UPDATE episodes SET message = $2 WHERE id = $1 AND state = 'starting' AND message <> $2"
        await self._pool.execute(update, episode.id, message)

    async def _prepare_layout(self, episode: Progress) -> WorkspaceLayout | Outcome | None:
        """Return the workspace's layout, or an Outcome if it cannot be prepared.

        Return None while the layout still needs jobs, such as the build of an environment, and queue those jobs.
        """
        problem = await self._versions.manifest(self._pool, episode.version_id)
        preparations = await fetch.rows(
            self._pool,
            _Preparation,
            "SELECT name, state, result, lane FROM preparations JOIN jobs ON id = job WHERE version_id = $1",
            episode.version_id,
        )
        plan_workspace = kind_of(problem.id).workspace
        assert plan_workspace
        plan = plan_workspace(problem, jobs.results_of(preparations))
        if isinstance(plan, WorkspaceLayout | Outcome):
            return plan
        if failure := jobs.failure_among(preparations):
            return failure
        # A job in the background lane is added again, which moves it to the owner's lane.
        already_queued = {job.name for job in preparations if job.lane != jobs.BACKGROUND}
        if to_queue := {name: spec for name, spec in plan.items() if name not in already_queued}:
            async with database.scheduling(self._pool) as db:
                await jobs.add_pinned(db, to_queue, episode.version_id, lane=episode.owner, rank=0)
            self._scheduler.wake()
        return None

    async def _dispatch_next_call(self, episode: Progress) -> None:
        """Send an episode's next call to its workspace, or answer it here if it needs none."""
        assert episode.number and episode.tool and episode.worker
        input_json = await fetch.value(self._pool, bytes, _CALL_INPUT, episode.id, episode.number)
        if episode.tool == "todo_write":
            await self._finish_call(episode, results.of_todos(msgspec.json.decode(input_json, type=tools.TodoWrite)))
        elif episode.tool == "evaluate" and not episode.evaluations_left:
            await self._finish_call(episode, results.NO_EVALUATIONS_LEFT)
        else:
            request = ToolRequest(
                episode=episode.id,
                number=episode.number,
                tool="submit" if episode.tool == "evaluate" else episode.tool,  # for both, a worker only reads the file
                input=msgspec.Raw(input_json),
                max_submitted_bytes=self._settings.max_source_bytes,
            )
            await self._send(episode.worker, request)

    async def _finish_call(self, episode: Progress, result: api.ToolResult) -> None:
        assert episode.number
        if await records.finish_call(self._pool, episode.id, episode.number, result):
            await self.advance(episode.id)

    async def _send(self, worker: str, request: OpenRequest | ToolRequest) -> None:
        with contextlib.suppress(TransientError):  # `EpisodeTimeouts` will send it again
            await self.link.publish(broker.WORKSPACES, worker, request, expires_s=_REQUEST_TTL_S)

    async def _consume_replies(self, channel: AbstractChannel) -> None:
        await self.link.declare()
        async with asyncio.TaskGroup() as tasks, broker.Inbox.open(await channel.get_queue(broker.ANSWERED)) as inbox:
            while True:
                if message := await inbox.next():
                    tasks.create_task(self._receive(message))
                    await message.ack()

    async def _receive(self, message: AbstractIncomingMessage) -> None:
        """Record a reply, unless it cannot be decoded or does not come from the episode's current worker."""
        with sweeping.log_failures("cannot record a workspace's reply"):
            reply = broker.decode(message, _REPLY_DECODER)
            if reply is None:
                return
            episode = await records.progress(self._pool, reply.episode)
            if episode and episode.worker == reply.worker:
                await self._record_reply(episode, reply)

    async def _record_reply(self, episode: Progress, reply: WorkspaceReply) -> None:
        """Act on a worker's reply. Ignore a reply to any call but the one that the episode is waiting for."""
        if reply.failure:
            await self._judging.stop(episode.id, "error", reply.failure, records.WORKING, reply.worker)
        elif reply.number == 0:  # the reply to the request to open the workspace
            update = """UPDATE episodes SET state = 'open', opened = true, message = ''
                        WHERE id = $1 AND state = 'starting' AND worker = $2 RETURNING id"""
            if await fetch.any_row(self._pool, update, episode.id, reply.worker):
                await self.advance(episode.id)
        elif reply.number != episode.number or episode.state != "open" or episode.evaluating:
            return
        elif reply.submitted and episode.tool in ("submit", "evaluate"):
            await self._judging.submit(episode, reply.submitted)
        else:
            assert reply.result
            result = results.of_worker(reply.result)
            if episode.tool == "evaluate":  # its file could not be read
                result = results.with_allowance(result, episode.evaluations_left, spent=False)
            await self._finish_call(episode, result)
