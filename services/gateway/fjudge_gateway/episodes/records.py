"""Changes the rows of episodes and their calls.

Each change names the state that it expects, so it is safe for several gateways to try it at once. The states are:

starting -> open -> judging -> done
    |________|---------|-----> error
    |________|---------------> closed
"""

from collections.abc import Sequence
from typing import Literal

from fjudge import api
from fjudge.logs import log
from fjudge.messages import Heartbeat
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import CHANGES, Connection, Pool, to_json

type State = Literal["starting", "open", "judging", "done", "closed", "error"]

WORKING = ("starting", "open")  # the states in which an episode accepts calls and needs a workspace
_FINISH_CALL = f"""
    WITH seen AS (UPDATE episodes SET seen_at = now() WHERE id = $1 RETURNING id)
    UPDATE episode_calls SET result = $3, finished_at = now()
    WHERE episode = (SELECT id FROM seen) AND number = $2 AND finished_at IS NULL
    RETURNING pg_notify('{CHANGES}', episode)"""
_END = f"""
    UPDATE episodes SET state = $3, message = $4, ended_at = now()
    WHERE id = $1 AND state = ANY($2) AND ($5::text IS NULL OR worker = $5) RETURNING pg_notify('{CHANGES}', id)"""


async def workspaces_to_close(db: Connection, heartbeat: Heartbeat) -> list[str]:
    """Return the episodes whose workspaces a worker still holds but should close."""
    of_worker = "SELECT id FROM episodes WHERE ended_at IS NULL AND worker = $1 AND state = ANY($2)"
    in_use = await fetch.values(db, str, of_worker, heartbeat.worker, WORKING)
    return list(set(heartbeat.held or ()).difference(in_use))


async def finish_call(db: Connection | Pool, episode_id: str, number: int, result: api.ToolResult) -> bool:
    """Store a call's result. Return False if the call had one already."""
    return await fetch.any_row(db, _FINISH_CALL, episode_id, number, to_json(result))


async def end(
    db: Connection, episode_id: str, from_states: Sequence[str], state: str, message: str, worker: str | None = None
) -> bool:
    """End an episode, and give its unfinished calls a result. `db` must be in a transaction.

    Change nothing and return False unless the episode is in one of `from_states` and, if `worker` is given, on it.
    """
    if not await fetch.any_row(db, _END, episode_id, from_states, state, message, worker):
        return False
    await db.execute(
        "UPDATE episode_calls SET result = $2, finished_at = now() WHERE episode = $1 AND finished_at IS NULL",
        episode_id,
        to_json(result_after_end(state, message)),
    )
    write_log = log.warning if state == "error" else log.info
    write_log("episode ended", episode=episode_id, state=state, cause=message)
    return True


def result_after_end(state: str, message: str) -> api.ToolResult:
    """Return the result that a call gets when its episode has ended or has submitted."""
    if state == "error":
        text = f"the episode has ended with no reward, through no fault of the agent: {message}"
        return api.ToolResult(text=text, is_error=True, finished=True, fault=True)
    text = f"the episode has ended: {message or 'its solution was submitted'}"
    return api.ToolResult(text=text, is_error=True, finished=True, refusal="episode_finished")
