"""Reads and stores rounds. A round says which problems are open, when, and how often a team may enter."""

from msgspec.structs import replace

from fjudge import api
from fjudge.kinds.optimization.example_round import is_example
from fjudge.kinds.registry import KINDS
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.challenge import teams
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Connection, Pool
from fjudge_gateway.refusal import Invalid, NotFound

# $1 is the team whose remaining entries are counted.
_ALL_ROUNDS = """
    SELECT name, problems, opens_at, closes_at, daily_quota, self_hosted_window_s,
           CASE WHEN opens_at > now() THEN 'scheduled' WHEN closes_at <= now() THEN 'closed' ELSE 'open' END AS status,
           daily_quota - least(daily_quota, (
               SELECT count(*) FROM entries
               WHERE team = $1 AND round = name AND created_at >= date_trunc('day', now(), 'UTC')
           ))::integer AS entries_left_today
    FROM rounds ORDER BY opens_at, name"""


async def listing(db: Connection | Pool, caller: Caller) -> list[api.Round]:
    """Return all rounds as the caller may see them, in the order in which they open."""
    team = await teams.of_caller(db, caller)
    return [_visible(round_, caller) for round_ in await fetch.rows(db, api.Round, _ALL_ROUNDS, team.id)]


async def get(db: Connection | Pool, caller: Caller, name: str | None) -> api.Round:
    """Return the named round, or the current one if there is no name."""
    rounds = await listing(db, caller)
    if not name:
        if current_round := current(rounds):
            return current_round
        raise NotFound("there is no round yet")
    for round_ in rounds:
        if round_.name == name:
            return round_
    raise NotFound(f"there is no round {name!r}")


async def opened(db: Connection | Pool) -> list[api.Round]:
    """Return the rounds that have opened, which anyone may see, in the order in which they opened."""
    return [round_ for round_ in await fetch.rows(db, api.Round, _ALL_ROUNDS, None) if round_.status != "scheduled"]


async def latest_opened(db: Connection | Pool) -> api.Round | None:
    """Return the current round or, until that opens, the one before it."""
    return current(await opened(db))


async def current_name(db: Connection | Pool) -> str | None:
    """Return the name of the round that an entry goes to if it names none."""
    round_ = current(await fetch.rows(db, api.Round, _ALL_ROUNDS, None))
    return round_.name if round_ else None


def of_challenge(rounds: list[api.Round]) -> list[api.Round]:
    """Leave the example round out of a `listing`, unless it is the only one."""
    return [round_ for round_ in rounds if not is_example(round_)] or rounds


def current(rounds: list[api.Round]) -> api.Round | None:
    """Pick the current round from a `listing`: the open one that opened last, else the next to open, else the last."""
    rounds = of_challenge(rounds)
    for round_ in reversed(rounds):
        if round_.status == "open":
            return round_
    for round_ in rounds:
        if round_.status == "scheduled":
            return round_
    return rounds[-1] if rounds else None


async def put(pool: Pool, caller: Caller, name: str, plan: api.RoundPlan) -> api.Round:
    """Create or replace a round. Its open Self-hosted entries then expire no later than its new closing time."""
    if plan.closes_at and plan.closes_at <= plan.opens_at:
        raise Invalid("it must be after opens_at", field="closes_at")
    if not all(1970 <= moment.year < 9999 for moment in (plan.opens_at, plan.closes_at) if moment):
        raise Invalid("a round's times must lie between the years 1970 and 9998")
    prefixes = tuple(f"{kind.name}/" for kind in KINDS.values() if kind.in_rounds)
    imported = set(await fetch.values(pool, str, "SELECT id FROM problems WHERE id = ANY($1)", plan.problems))
    for problem in plan.problems:
        if problem not in imported or not problem.startswith(prefixes):
            message = f"{problem!r} is not an imported problem of the kind {' or '.join(prefixes)}"
            raise Invalid(message, field="problems")
    await pool.execute(
        """WITH cut_short AS (
               UPDATE entries SET expires_at = least(expires_at, $4) WHERE round = $1 AND closed_at IS NULL
           )
           INSERT INTO rounds (name, problems, opens_at, closes_at, daily_quota, self_hosted_window_s)
           VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name) DO UPDATE
           SET problems = $2, opens_at = $3, closes_at = $4, daily_quota = $5, self_hosted_window_s = $6""",
        name,
        list(dict.fromkeys(plan.problems)),
        plan.opens_at,
        plan.closes_at,
        plan.daily_quota,
        plan.self_hosted_window_s,
    )
    return await get(pool, caller, name)


def _visible(round_: api.Round, caller: Caller) -> api.Round:
    """Hide a round's problems from agents until it opens."""
    return round_ if caller.operator or round_.status != "scheduled" else replace(round_, problems=[])
