"""Reads and changes the rows of episodes and their calls.

Each change names the state that it expects, so it is safe for several gateways to try it at once. The states are:

starting -> open -> judging -> done
    |________|---------|-----> error
    |________|---------|-----> closed

An episode stays `open` while an evaluation is judged. Once it has submitted anything, it ends only through `judging`.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from fjudge import api
from fjudge.logs import log
from fjudge.messages import Heartbeat
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import CHANGES, Connection, Pool, to_json

type State = Literal["starting", "open", "judging", "done", "closed", "error"]
type Ending = Literal["closed", "error"]  # of an episode that stops without `submit`

WORKING = ("starting", "open")  # the states in which an episode accepts calls and needs a workspace
EVALUATIONS_LEFT = "evaluations - evaluated + refunded"  # SQL
_PROGRESS = f"""
    SELECT e.id, owner, problem, version_id, model, harness, network, gpu, state, message, worker, submission,
           evaluations, {EVALUATIONS_LEFT} AS evaluations_left, refunded, evaluating, ending, closed_by_operator,
           c.number, tool
    FROM episodes e LEFT JOIN LATERAL (SELECT number, tool FROM episode_calls
                                       WHERE episode = e.id AND finished_at IS NULL ORDER BY number LIMIT 1) c ON true
    WHERE e.id = $1"""
_FINISH_CALL = f"""
    WITH seen AS (UPDATE episodes SET seen_at = now() WHERE id = $1 RETURNING id)
    UPDATE episode_calls SET result = $3, finished_at = now()
    WHERE episode = (SELECT id FROM seen) AND number = $2 AND finished_at IS NULL
    RETURNING pg_notify('{CHANGES}', episode)"""
_END = f"""
    UPDATE episodes SET state = $2, message = $3, ended_at = now(), evaluating = NULL WHERE id = $1
    RETURNING pg_notify('{CHANGES}', id)"""


class Progress(Struct, frozen=True):
    """An episode, with the first of its calls that has no result."""

    id: str
    owner: str
    problem: str
    version_id: int
    model: str | None
    harness: str | None
    network: api.NetworkAccess
    gpu: bool
    state: State
    message: str
    worker: str | None
    submission: str | None  # the final one
    evaluations: int
    evaluations_left: int
    refunded: int  # how many evaluations were not spent, because the judge failed on them
    evaluating: str | None  # the submission that its `evaluate` call waits for
    ending: Ending | None  # what stopped it, if it is `judging` without a final submission
    closed_by_operator: bool
    number: int | None  # this and `tool` belong to the call, and are None if no call is waiting
    tool: str | None


async def progress(db: Connection | Pool, episode_id: str) -> Progress | None:
    return await fetch.optional_row(db, Progress, _PROGRESS, episode_id)


async def lock(db: Connection, episode_id: str, states: Sequence[str]) -> Progress | None:
    """Lock an episode until the transaction ends, and return it. Return None unless it is in one of the states."""
    statement = "SELECT true FROM episodes WHERE id = $1 AND state = ANY($2) FOR NO KEY UPDATE"
    # Its calls are read by a second statement, which sees what the lock's last holder did to them.
    return await progress(db, episode_id) if await fetch.any_row(db, statement, episode_id, states) else None


async def workspaces_to_close(db: Connection, heartbeat: Heartbeat) -> list[str]:
    """Return the episodes whose workspaces a worker still holds but should close."""
    of_worker = "SELECT id FROM episodes WHERE ended_at IS NULL AND worker = $1 AND state = ANY($2)"
    in_use = await fetch.values(db, str, of_worker, heartbeat.worker, WORKING)
    return list(set(heartbeat.held or ()).difference(in_use))


async def finish_call(db: Connection | Pool, episode_id: str, number: int, result: api.ToolResult) -> bool:
    """Store a call's result. Return False if the call had one already."""
    return await fetch.any_row(db, _FINISH_CALL, episode_id, number, to_json(result))


async def end(db: Connection, episode_id: str, state: State, message: str) -> None:
    """End an episode that `db` has locked, and give its unfinished calls a result."""
    await db.execute(_END, episode_id, state, message)
    await db.execute(
        "UPDATE episode_calls SET result = $2, finished_at = now() WHERE episode = $1 AND finished_at IS NULL",
        episode_id,
        to_json(result_after_end(state, message)),
    )
    write_log = log.warning if state == "error" else log.info
    write_log("episode ended", episode=episode_id, state=state, cause=message)


def result_after_end(state: str, message: str) -> api.ToolResult:
    """Return the result that a call gets when its episode has ended or has submitted."""
    if state == "error":
        text = f"the episode has ended with no reward, through no fault of the agent: {message}"
        return api.ToolResult(text=text, is_error=True, finished=True, fault=True)
    text = f"the episode has ended: {message or 'its solution was submitted'}"
    return api.ToolResult(text=text, is_error=True, finished=True, refusal="episode_finished")
