"""Drives episodes: assigns each one a workspace, sends its calls there one at a time, and records the replies.

Every step is safe to repeat, and each gateway repeats the steps that are overdue, so a lost message does no harm.
"""

import asyncio
import contextlib
from collections.abc import Sequence

import msgspec
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage
from msgspec import Struct

from fjudge import api, broker
from fjudge.errors import TransientError
from fjudge.kinds.registry import kind_of
from fjudge.records import Blob, Bucket, Outcome
from fjudge.store import Store
from fjudge.workspaces import tools
from fjudge.workspaces.messages import OpenRequest, ToolRequest, WorkspaceLayout, WorkspaceReply
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import database, fetch, sweeping
from fjudge_gateway.db.database import CHANGES, Pool, new_id, to_json
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.episodes import placement, records, texts
from fjudge_gateway.scheduler import jobs
from fjudge_gateway.scheduler.loop import Scheduler
from fjudge_gateway.settings import GatewaySettings
from fjudge_gateway.submissions import intake
from fjudge_gateway.submissions.reading import Submissions

_REPLY_DECODER = msgspec.json.Decoder(WorkspaceReply)
_REQUEST_TTL_S = 10
_EPISODE_WITH_NEXT_CALL = """
    SELECT e.id, owner, problem, version_id, model, harness, network, gpu, state, worker, submission,
           c.number, tool
    FROM episodes e LEFT JOIN LATERAL (SELECT number, tool FROM episode_calls
                                       WHERE episode = e.id AND finished_at IS NULL ORDER BY number LIMIT 1) c ON true
    WHERE e.id = $1"""
_CALL_INPUT = "SELECT convert_to(input::text, 'UTF8') FROM episode_calls WHERE episode = $1 AND number = $2"
# A `_Timers` for each episode that has not ended. $1 is the length of a lease.
_ALL_TIMERS = """
    SELECT id, state, extract(epoch FROM now() - created_at) AS age_s, extract(epoch FROM now() - seen_at) AS idle_s,
           (SELECT extract(epoch FROM now() - min(created_at)) FROM episode_calls
            WHERE episode = e.id AND finished_at IS NULL) AS waited_s,
           worker, worker IS NOT NULL AND NOT EXISTS (
               SELECT FROM workers WHERE id = worker AND seen_at > now() - make_interval(secs => $1)) AS lost
    FROM episodes e WHERE ended_at IS NULL ORDER BY created_at"""


class _Episode(Struct, frozen=True):
    """An episode, with the first of its calls that has no result."""

    id: str
    owner: str
    problem: str
    version_id: int
    model: str | None
    harness: str | None
    network: api.NetworkAccess
    gpu: bool
    state: records.State
    worker: str | None
    submission: str | None
    number: int | None  # this and `tool` belong to the call, and are None if no call is waiting
    tool: str | None


class _Timers(Struct, frozen=True):
    """The facts that decide whether an episode has timed out."""

    id: str
    state: records.State
    age_s: float
    idle_s: float
    waited_s: float | None  # how long its oldest unfinished call has waited; None if it has none
    worker: str | None
    lost: bool  # whether its worker has been silent for a whole lease


class _Preparation(jobs.NamedJob, frozen=True):
    lane: str


class EpisodeDriver:
    """Takes each episode through its states, and exchanges messages with the workspace workers."""

    def __init__(
        self,
        settings: GatewaySettings,
        pool: Pool,
        store: Store,
        versions: VersionCache,
        scheduler: Scheduler,
        submissions: Submissions,
    ) -> None:
        self._settings = settings
        self._pool = pool
        self._store = store
        self._versions = versions
        self._scheduler = scheduler
        self._submissions = submissions
        self.link = broker.Link(settings.broker_url, settings.ca_file, "gateway-episodes", self._consume_replies)

    async def advance(self, episode_id: str) -> None:
        """Take an episode's next step, if it has one: open its workspace, send its next call, or record its score."""
        episode = await fetch.row(self._pool, _Episode, _EPISODE_WITH_NEXT_CALL, episode_id)
        if episode.state == "starting":
            await self._open_workspace(episode)
        elif episode.state == "judging":
            await self._end_if_judged(episode)
        elif episode.state == "open" and episode.number:
            await self._dispatch_next_call(episode)

    async def end(
        self,
        episode_id: str,
        state: str,
        message: str,
        from_states: Sequence[str] = records.WORKING,
        worker: str | None = None,
    ) -> None:
        """End an episode on the conditions of `records.end`, and tell its worker to close the workspace."""
        async with self._pool.acquire() as db, db.transaction():
            ended = await records.end(db, episode_id, from_states, state, message, worker)
        if ended:
            await self._scheduler.cancel_on_workers([episode_id])

    async def run(self) -> None:
        """Enforce episodes' timeouts and repeat their overdue steps, for as long as the gateway runs."""
        await sweeping.sweep(
            "check an episode's timeouts",
            lambda: fetch.rows(self._pool, _Timers, _ALL_TIMERS, self._scheduler.max_silence_s),
            self._check_timers,
        )

    async def _check_timers(self, timers: _Timers) -> None:
        """End an episode that has timed out or lost its worker. Otherwise repeat its next step if that is overdue."""
        working = timers.state in records.WORKING
        # Ignore silence from workers and clients while this gateway could not have heard them.
        was_listening = self._scheduler.has_been_listening
        is_idle = timers.waited_s is None and timers.idle_s > self._settings.episode_idle_s
        if working and was_listening and timers.worker and timers.lost:
            await self._handle_lost_worker(timers.id, timers.worker)
        elif timers.state == "starting" and timers.age_s > self._settings.episode_start_s:
            message = f"no workspace was ready in {self._settings.episode_start_s:g} s"
            await self.end(timers.id, "error", message, ["starting"])
        elif working and was_listening and is_idle:
            await self.end(timers.id, "closed", f"the episode was idle for {self._settings.episode_idle_s:g} s")
        elif working and timers.age_s > self._settings.episode_max_s:
            await self.end(
                timers.id, "closed", f"the episode reached its time limit of {self._settings.episode_max_s:g} s"
            )
        elif timers.state != "open" or (timers.waited_s or 0) > sweeping.INTERVAL_S:
            await self.advance(timers.id)

    async def _handle_lost_worker(self, episode_id: str, worker: str) -> None:
        """Free an episode for another worker if it has not opened yet. Otherwise end it in an error."""
        unassign = (
            "UPDATE episodes SET worker = NULL WHERE id = $1 AND worker = $2 AND state = 'starting' RETURNING true"
        )
        if not await fetch.any_row(self._pool, unassign, episode_id, worker):
            await self.end(episode_id, "error", "the workspace's worker was lost", ["open"], worker)

    async def _open_workspace(self, episode: _Episode) -> None:
        """Ask a worker to open the episode's workspace, or record what the episode is waiting for."""
        layout = await self._prepare_layout(episode)
        if isinstance(layout, Outcome):
            await self.end(episode.id, "error", layout.message)
        elif layout is None:
            await self._set_waiting_message(episode, "waiting for its environment to be built")
        elif worker := await placement.assign_worker(self._pool, episode.id):
            request = OpenRequest(episode=episode.id, layout=layout, network=episode.network, gpu=episode.gpu)
            await self._send(worker, request)
        else:
            await self._set_waiting_message(episode, "waiting for a workspace worker with room")

    async def _set_waiting_message(self, episode: _Episode, message: str) -> None:
        update = "UPDATE episodes SET message = $2 WHERE id = $1 AND state = 'starting' AND message <> $2"
        await self._pool.execute(update, episode.id, message)

    async def _prepare_layout(self, episode: _Episode) -> WorkspaceLayout | Outcome | None:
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

    async def _dispatch_next_call(self, episode: _Episode) -> None:
        """Send an episode's next call to its workspace. `todo_write` needs no workspace, and is answered here."""
        assert episode.number and episode.tool and episode.worker
        input_json = await fetch.value(self._pool, bytes, _CALL_INPUT, episode.id, episode.number)
        if episode.tool == "todo_write":
            result = texts.todo_result(msgspec.json.decode(input_json, type=tools.TodoWrite))
            await records.finish_call(self._pool, episode.id, episode.number, result)
            await self.advance(episode.id)
            return
        request = ToolRequest(
            episode=episode.id,
            number=episode.number,
            tool=episode.tool,
            input=msgspec.Raw(input_json),
            max_submitted_bytes=self._settings.max_source_bytes,
        )
        await self._send(episode.worker, request)

    async def _end_if_judged(self, episode: _Episode) -> None:
        """If the episode's submission has ended, give the `submit` call its result and end the episode."""
        assert episode.submission
        submission = await self._submissions.one(Caller(episode.owner, operator=False), episode.submission)
        if submission.state == "done":
            async with self._pool.acquire() as db, db.transaction():
                if episode.number:  # the `submit` call, unless it has a result already
                    await records.finish_call(db, episode.id, episode.number, texts.submit_result(submission))
                await records.end(db, episode.id, ["judging"], "done", "")
        elif submission.ended:
            await self.end(episode.id, "error", f"the submission got no score: {submission.message}", ["judging"])

    async def _send(self, worker: str, request: OpenRequest | ToolRequest) -> None:
        with contextlib.suppress(TransientError):  # `_check_timers` will send it again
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
            episode = await fetch.optional_row(self._pool, _Episode, _EPISODE_WITH_NEXT_CALL, reply.episode)
            if episode and episode.worker == reply.worker:
                await self._record_reply(episode, reply)

    async def _record_reply(self, episode: _Episode, reply: WorkspaceReply) -> None:
        """Act on a worker's reply. Ignore a reply to any call but the one that the episode is waiting for."""
        if reply.failure:
            await self.end(episode.id, "error", reply.failure, records.WORKING, reply.worker)
        elif reply.number == 0:  # the reply to the request to open the workspace
            update = """UPDATE episodes SET state = 'open', opened = true, message = ''
                        WHERE id = $1 AND state = 'starting' AND worker = $2 RETURNING id"""
            if await fetch.any_row(self._pool, update, episode.id, reply.worker):
                await self.advance(episode.id)
        elif reply.number != episode.number or episode.state != "open":
            return
        elif reply.submitted:
            await self._submit(episode, reply.submitted)
        else:
            assert reply.result
            # Only these fields are copied, so that a worker cannot set the reward.
            result = api.ToolResult(
                text=reply.result.text, is_error=reply.result.is_error, metadata=reply.result.metadata
            )
            if await records.finish_call(self._pool, episode.id, reply.number, result):
                await self.advance(episode.id)

    async def _submit(self, episode: _Episode, source: bytes) -> None:
        """Submit an open episode's solution for judging, and tell its worker to close the workspace."""
        problem = await self._versions.manifest(self._pool, episode.version_id)
        blob = Blob.of_bytes(Bucket.SUBMISSIONS, source)
        await self._store.put(blob, source)
        files = to_json({kind_of(problem.id).submission_file: blob})
        submission = intake.NewSubmissionRow(
            new_id("sub"), problem.id, files, episode.model, episode.harness, episode.version_id, problem.official_suite
        )
        async with self._pool.acquire() as db, db.transaction():
            lock_episode = "SELECT state FROM episodes WHERE id = $1 FOR NO KEY UPDATE"
            if await fetch.value(db, str, lock_episode, episode.id) != "open":
                return
            await intake.insert(db, episode.owner, [submission], episode.id)
            update = "UPDATE episodes SET state = 'judging', submission = $2 WHERE id = $1"
            await db.execute(f"{update} RETURNING pg_notify('{CHANGES}', id)", episode.id, submission.id)
        intake.log_accepted(episode.owner, [submission])
        self._scheduler.wake()
        await self._scheduler.cancel_on_workers([episode.id])
