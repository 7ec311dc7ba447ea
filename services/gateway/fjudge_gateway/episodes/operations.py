"""Starts, reads and closes episodes, and takes their tool calls. Only an operator may use another token's episode."""

import asyncio
import functools
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec import Struct

from fjudge import api
from fjudge.api.basics import doc
from fjudge.kinds.registry import KINDS
from fjudge.logs import log
from fjudge.workspaces import tools
from fjudge_gateway.auth import quotas
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import fetch
from fjudge_gateway.db.changes import Changes
from fjudge_gateway.db.database import Connection, Pool, to_json
from fjudge_gateway.db.idempotency import Claim, Key, created_under, once
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.episodes import calls, deliveries, placement, records, texts, views
from fjudge_gateway.episodes.driver import EpisodeDriver
from fjudge_gateway.episodes.judging import EpisodeJudging
from fjudge_gateway.problems.catalog import Catalog
from fjudge_gateway.refusal import Conflict, NotFound
from fjudge_gateway.submissions import intake
from fjudge_gateway.submissions.reading import Submissions

_MAX_CALLS = 2000
_EXTRA_SUBMIT_CALLS = 10  # so that an agent that has reached the limit can still submit
_LOCK_EPISODE = "SELECT state, message, calls, evaluations, unsent_result FROM episodes WHERE id = $1 FOR NO KEY UPDATE"
_CALL_STATUS = """
    SELECT c.number, result, c.created_at, finished_at,
           CASE WHEN ended_at IS NULL THEN coalesce(submission, evaluating) END AS being_judged
    FROM episode_calls c JOIN episodes e ON id = episode WHERE episode = $1 AND c.number = $2"""


class EpisodeQuery(PageQuery, frozen=True, kw_only=True):
    waiting: Annotated[bool, doc("List only the episodes that are waiting for a workspace.")] = False


class _LockedEpisode(Struct, frozen=True):
    state: records.State
    message: str
    calls: int
    evaluations: int
    unsent_result: str | None  # an api.ToolResult as JSON, with the reward that no call has been given


class _CallAndEpisodeStatus(calls.CallStatus, frozen=True):
    being_judged: str | None  # the submission that the episode waits for


class _CallNotAccepted(Conflict):
    """The episode accepts no more calls. The call is answered with `result`, and is not stored."""

    def __init__(self, result: api.ToolResult) -> None:
        super().__init__(result.text)
        self.result = result


@dataclass(frozen=True)
class Episodes:
    """The operations on episodes that the routes and the protocol adapters share."""

    pool: Pool
    catalog: Catalog
    versions: VersionCache
    submissions: Submissions
    changes: Changes
    driver: EpisodeDriver
    judging: EpisodeJudging
    allows_network: bool

    async def start(self, caller: Caller, request: api.NewEpisode, key: Key) -> str:
        """Start an episode, and return its id.

        The caller's quota is spent at the start, so that neither `submit` nor `evaluate` is ever refused.
        """
        request_fields: list[object] = [request.problem, request.model, request.harness, request.network]
        if request.evaluations:  # stored keys' digests have no such field
            request_fields.append(request.evaluations)
        claim = await once(self.pool, key, "episode", request_fields, functools.partial(self._start, caller, request))
        return claim.created_ids[0]

    async def _start(self, caller: Caller, request: api.NewEpisode, claim: Claim) -> None:
        problem = await self.catalog.get(caller, request.problem)
        if not KINDS[problem.kind].workspace:
            raise Conflict(f"{problem.kind} problems have no episodes", field="problem")
        if problem.status in ("broken", "lacking"):
            raise Conflict(f"{problem.id} cannot be scored: {problem.message}", field="problem")
        version_id = (await self.catalog.current([problem.id], operator=True))[problem.id]
        manifest = await self.versions.manifest(self.pool, version_id)
        needs_gpu = KINDS[problem.kind].needs_gpu(manifest)
        equipment = await placement.choose_equipment(
            self.pool, request.network, needs_gpu=needs_gpu, allows_network=self.allows_network
        )
        prompt = texts.prompt(manifest, equipment, request.evaluations)
        async with self.pool.acquire() as db, db.transaction():
            if caller.has_quota:
                await quotas.spend(db, caller, 1, evaluations=request.evaluations)
            episode_id = await intake.add_group(db, caller.id, intake.Group("episode", None))
            await db.execute(
                """INSERT INTO episodes
                       (id, owner, problem, version_id, model, harness, network, gpu, lacks_gpu, evaluations, prompt)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)""",
                episode_id,
                caller.id,
                problem.id,
                version_id,
                request.model,
                request.harness,
                equipment.network,
                equipment.gpu,
                needs_gpu and not equipment.gpu,
                request.evaluations,
                to_json(prompt),
            )
            await claim.take(db, episode_id)
        log.info("episode started", episode=episode_id, problem=problem.id, owner=caller.id)
        await self.driver.advance(episode_id)

    async def id_by_key(self, key: Key) -> str | None:
        """Return the id of the episode that was started under an idempotency key, if there is one."""
        episode_ids = await created_under(self.pool, key, "episode")
        return episode_ids[0] if episode_ids else None

    async def problem_of(self, episode_id: str) -> str:
        """Return the id of the problem of an episode that the caller is known to be allowed to see."""
        return await fetch.value(self.pool, str, "SELECT problem FROM episodes WHERE id = $1", episode_id)

    async def get(self, caller: Caller, episode_id: str) -> api.Episode:
        """Return an episode with its prompt and its tools."""
        row = await views.by_id(self.pool, episode_id)
        if row is None or not _may_see(caller, row.owner):
            raise _not_found(episode_id)
        stored_prompt = "SELECT convert_to(prompt::text, 'UTF8') FROM episodes WHERE id = $1"
        prompt = await fetch.value(self.pool, bytes, stored_prompt, episode_id)
        episode = await views.view(self.pool, self.versions, caller, row)
        return msgspec.structs.replace(
            episode, prompt=msgspec.json.decode(prompt, type=str), tools=tools.describe(row.evaluations)
        )

    async def listing(self, caller: Caller, query: PageQuery, *, waiting: bool = False) -> api.Page[api.Episode]:
        """List the episodes that the caller may see, newest first, without their prompts and tools."""
        page = await views.page(self.pool, caller, query, waiting=waiting)
        return page.of_large_items(functools.partial(views.view, self.pool, self.versions, caller))

    async def ping(self, caller: Caller, episode_id: str, *, over_mcp: bool = False) -> None:
        """Reset an episode's idle timeout. `over_mcp` also gives it the longer timeout, from now on."""
        update = """UPDATE episodes SET seen_at = now(), over_mcp = over_mcp OR $4
                    WHERE id = $1 AND (owner = $2 OR $3) RETURNING true"""
        if not await fetch.any_row(self.pool, update, episode_id, caller.id, caller.operator, over_mcp):
            raise _not_found(episode_id)

    async def close(self, caller: Caller, episode_id: str) -> None:
        """Close an episode with no final submission. An episode that has ended or has submitted stays as it is."""
        await self.ping(caller, episode_id)  # this refuses an episode that the caller may not see
        update = "UPDATE episodes SET closed_by_operator = true WHERE id = $1 AND owner <> $2 AND state = ANY($3)"
        await self.pool.execute(update, episode_id, caller.id, records.WORKING)
        await self.judging.stop(episode_id, "closed", "the episode was closed with no submission")

    async def call(
        self, caller: Caller, episode_id: str, call: calls.IncomingCall, key: str | None, wait_s: float
    ) -> api.ToolCall:
        """Make a tool call, and return it once it has a result or `wait_s` has passed.

        The idempotency `key` is scoped to the episode. Sending it again waits for the same call.
        """
        await self._require_visible(caller, episode_id)
        add = functools.partial(self._add_call, episode_id, call)
        try:
            claim = await once(self.pool, Key(episode_id, key), "call", [call.tool, call.sorted_input], add)
        except _CallNotAccepted as refusal:
            return call.unstored_view(refusal.result)
        return (await self._wait(caller, episode_id, int(claim.created_ids[0]), wait_s)).view(call.tool, call.input)

    async def add_or_join(
        self, caller: Caller, episode_id: str, call: calls.IncomingCall, waiter: deliveries.Waiter
    ) -> deliveries.Accepted | api.ToolResult:
        """Make a tool call, unless `deliveries` takes it for a repeat. Return a result only if it is not accepted."""
        await self._require_visible(caller, episode_id)
        await deliveries.drop_abandoned(self.pool, episode_id, call)
        async with self.pool.acquire() as db, db.transaction():
            row = await fetch.row(db, _LockedEpisode, _LOCK_EPISODE, episode_id)
            earlier = await deliveries.call_to_join(db, episode_id, call)
            try:
                number = earlier or await _store_call(db, episode_id, row, call)
            except _CallNotAccepted as refusal:
                return refusal.result
            await deliveries.set_waiter(db, episode_id, number, call, waiter)
        if row.state == "open" and not earlier:
            await self.driver.advance(episode_id)
        return deliveries.Accepted(number, is_joined=earlier is not None)

    async def result_of(self, caller: Caller, episode_id: str, number: int, wait_s: float) -> api.ToolResult | None:
        """Return a call's result, or None if it has none after `wait_s`."""
        await self._require_visible(caller, episode_id)
        return (await self._wait(caller, episode_id, number, wait_s)).decoded_result()

    async def page_of_calls(self, caller: Caller, episode_id: str, query: PageQuery) -> api.Page[api.ToolCall]:
        await self._require_visible(caller, episode_id)
        return await calls.page(self.pool, episode_id, query)

    def all_calls(self, episode: api.Episode) -> AsyncIterator[api.ToolCall]:
        return calls.stream(self.pool, episode.id)

    async def _require_visible(self, caller: Caller, episode_id: str) -> None:
        owner = await fetch.optional_value(self.pool, str, "SELECT owner FROM episodes WHERE id = $1", episode_id)
        if owner is None or not _may_see(caller, owner):
            raise _not_found(episode_id)

    async def _wait(self, caller: Caller, episode_id: str, number: int, wait_s: float) -> calls.CallStatus:
        clock = asyncio.get_running_loop().time
        deadline = clock() + min(wait_s, api.MAX_WAIT_S)
        with self.changes.watch([episode_id]) as watch:
            while status := await fetch.optional_row(
                self.pool, _CallAndEpisodeStatus, _CALL_STATUS, episode_id, number
            ):
                if status.result is not None:
                    return status
                if status.being_judged:
                    submission = await self.submissions.one(caller, status.being_judged, max(0, deadline - clock()))
                    if not submission.ended:
                        return status
                    await self.driver.advance(episode_id)
                elif not await watch.next(deadline):
                    return status
        raise NotFound(f"the episode has no call {number}")

    async def _add_call(self, episode_id: str, call: calls.IncomingCall, claim: Claim) -> None:
        async with self.pool.acquire() as db, db.transaction():
            row = await fetch.row(db, _LockedEpisode, _LOCK_EPISODE, episode_id)
            await claim.take(db, str(await _store_call(db, episode_id, row, call)))
        if row.state == "open":  # otherwise the call is sent when the workspace opens
            await self.driver.advance(episode_id)


async def _store_call(db: Connection, episode_id: str, row: _LockedEpisode, call: calls.IncomingCall) -> int:
    """Store a call, and return its number. An invalid call is stored with its refusal as its result."""
    if row.unsent_result:
        result: str | None = row.unsent_result
    elif row.state not in records.WORKING:
        raise _CallNotAccepted(records.result_after_end(row.state, row.message))
    elif row.calls >= _MAX_CALLS + (_EXTRA_SUBMIT_CALLS if call.tool == "submit" else 0):
        text = f"an episode may have {_MAX_CALLS} calls; submit now"
        raise _CallNotAccepted(api.ToolResult(text=text, is_error=True, refusal="input_validation"))
    else:
        refusal = call.refusal(row.evaluations)
        result = to_json(refusal) if refusal else None
    number = row.calls + 1
    await db.execute(
        """WITH counted AS (UPDATE episodes SET calls = $2, seen_at = now(), unsent_result = NULL WHERE id = $1)
           INSERT INTO episode_calls (episode, number, tool, input, result, finished_at)
           VALUES ($1, $2, $3, convert_from($4, 'UTF8')::json, $5,
                   CASE WHEN $5::json IS NOT NULL THEN now() END)""",
        episode_id,
        number,
        call.tool,
        call.input,
        result,
    )
    return number


def _may_see(caller: Caller, owner: str) -> bool:
    return caller.operator or owner == caller.id


def _not_found(episode_id: str) -> NotFound:
    return NotFound(f"you have no episode {episode_id!r}")
