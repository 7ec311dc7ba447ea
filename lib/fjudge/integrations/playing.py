"""Plays one episode for a harness that has its own agent loop, and says what the agent earned."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

from fjudge import api
from fjudge.client import ApiError, AsyncClient, JudgeError, Unreachable

_PING_S = 60  # a model may think, or wait for its provider, for longer than an episode may be idle
_MAX_POLL_S = 5
_JUDGING_S = 24 * 3600


class Play:
    """One episode. Call `start`, then `call` until `ended`, and always `close`."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._starting: asyncio.Future[api.Episode] | None = None
        self._pinging: asyncio.Future[None] | None = None
        self.episode_id: str | None = None
        self.ended = False
        self.fault = ""
        """Why the judge could not go on, if it could not."""
        self.gave_up = False
        """Whether `close` found the episode open: the agent had a workspace, and had nothing scored."""

    async def start(self, problem: str, **options: Any) -> api.Episode | None:
        """Start the episode, and return it once it has a workspace. Return None if the judge or the problem fails."""
        try:
            self._starting = asyncio.ensure_future(self._client.start_episode(problem, **options))
            episode = await asyncio.shield(self._starting)  # so that `close` learns the id
            self.episode_id = episode.id
            self._pinging = asyncio.ensure_future(self._keep_open(episode.id))
            episode = await _after_state(self._client, episode, "starting")
        except (Unreachable, ApiError) as error:
            if not (_is_judges_fault(error) or (isinstance(error, ApiError) and _is_unplayable(error))):
                raise
            self._fail(str(error))
            return None
        if episode.state != "open":
            self._fail(episode.message)
            return None
        return episode

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> api.ToolResult:
        """Call a tool. Arguments that cannot be sent are the agent's mistake, and get an error as their result."""
        assert self.episode_id
        try:
            result = await self._client.call_tool(self.episode_id, tool, arguments)
        except JudgeError as error:
            if isinstance(error, ApiError) and error.status in (401, 403):
                raise
            if _is_judges_fault(error):
                self._fail(str(error))
            return api.ToolResult(text=str(error), is_error=True)
        self.ended |= result.finished or result.refusal == "episode_finished"
        return result

    async def close(self) -> None:
        """End the episode. What it has submitted or evaluated counts all the same."""
        if self._pinging:
            self._pinging.cancel()
        if self._starting and not self.episode_id:
            # A request that is still unanswered after a moment is waiting for a quota, and has started nothing.
            with contextlib.suppress(JudgeError, asyncio.TimeoutError, asyncio.CancelledError):
                self.episode_id = (await asyncio.wait_for(self._starting, _MAX_POLL_S)).id
        if self.episode_id:
            try:
                was_open = (await self._client.episode(self.episode_id)).state == "open"
                closed = await self._client.close_episode(self.episode_id)
                self.gave_up = not self.fault and was_open and closed.state == "closed"
            except Unreachable as error:
                self._fail(str(error))

    def _fail(self, cause: str) -> None:
        self.ended = True
        self.fault = self.fault or cause

    async def _keep_open(self, episode_id: str) -> None:
        while True:
            await asyncio.sleep(_PING_S)
            with contextlib.suppress(JudgeError):  # the next tool call reports it
                await self._client.ping_episode(episode_id)


async def final_submission(client: AsyncClient, episode_id: str) -> api.Submission | None:
    """Return the submission that decides an episode's reward, once that is known, or None if there is none.

    In an episode with evaluations, that is the best one. Raises JudgeError if the feedback level hides the reward.
    """
    episode = await client.episode(episode_id)
    episode = await asyncio.wait_for(_after_state(client, episode, "judging"), _JUDGING_S)
    if episode.state == "done" and not episode.best_submission:
        raise JudgeError(f"{episode.problem} hides its scores from this token: its feedback level is `none`")
    submission_id = episode.best_submission or episode.submission
    return await client.wait(submission_id, timeout_s=_JUDGING_S) if submission_id else None


async def _after_state(client: AsyncClient, episode: api.Episode, state: str) -> api.Episode:
    """Return an episode once it is not in this state."""
    delay_s = 0.05
    while episode.state == state:
        await asyncio.sleep(delay_s)
        delay_s = min(2 * delay_s, _MAX_POLL_S)
        episode = await client.episode(episode.id)
    return episode


def _is_judges_fault(error: JudgeError) -> bool:
    return not isinstance(error, ApiError) or error.status >= 500


def _is_unplayable(error: ApiError) -> bool:
    """Return whether an episode was refused because its problem is broken or lacking."""
    return (error.status, error.field) == (409, "problem")
