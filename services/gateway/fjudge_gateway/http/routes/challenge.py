"""Routes for rounds, teams, entries and standings."""

from typing import Annotated

from aiohttp import web
from msgspec import Struct

from fjudge import api
from fjudge.api.basics import doc
from fjudge.kinds.optimization import archives
from fjudge_gateway.challenge import rounds, self_hosted, teams
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.http import bodies, responses
from fjudge_gateway.http.openapi import errors
from fjudge_gateway.http.parameters import WaitQuery
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.refusal import Conflict, Invalid, NotFound, OverQuota, TooLarge

routes = Routes()

_INSTANCE = "/api/v1/entries/{id}/instances/{instance}"
_SOLUTION_SCHEMA = {"type": "object", "description": "The solution, in its problem's solution schema. At most 4 MiB."}
_UNKNOWN_ROUND = {"There is no such round.": NotFound("there is no round 'spring'")}
_ENTRY_CLOSED = {"The entry has closed or expired.": Conflict("the entry has closed")}


class _TrackQuery(Struct, frozen=True, forbid_unknown_fields=True):
    track: Annotated[api.Track, doc("The track whose teams to rank. Each track has its own standings.")] = "main"


@routes.add("GET", "/api/v1/rounds")
async def list_rounds(call: Call) -> api.Page[api.Round]:
    """List the rounds, in the order in which they open."""
    return api.Page(await rounds.listing(call.gateway.pool, call.caller))


@routes.add(
    "PUT",
    "/api/v1/rounds/{name}",
    access=Access.OPERATOR,
    refuses={
        "The round closes before it opens, or a time is out of range.": Invalid(
            "it must be after opens_at", field="closes_at"
        ),
        "A problem is not an imported optimisation problem.": Invalid(
            "'algorithmic/1' is not an imported problem of the kind optimization/", field="problems"
        ),
    },
)
async def put_round(call: Call, body: api.RoundPlan) -> api.Round:
    """Create a round, or replace its settings."""
    return await rounds.put(call.gateway.pool, call.caller, call.path("name"), body)


@routes.add("GET", "/api/v1/rounds/{name}/standings", refuses=_UNKNOWN_ROUND)
async def get_standings(call: Call, query: _TrackQuery) -> api.Page[api.Standing]:
    """Get a round's leaderboard for one track, which has each team's best entry."""
    return api.Page(await call.gateway.entries.standings(call.caller, call.path("name"), query.track))


@routes.add("GET", "/api/v1/team")
async def get_own_team(call: Call) -> api.Team:
    """Get your team."""
    return await teams.of_caller(call.gateway.pool, call.caller)


@routes.add("GET", "/api/v1/teams", access=Access.OPERATOR)
async def list_teams(call: Call, query: PageQuery) -> api.Page[api.Team]:
    """List the teams, ordered by name."""
    return await teams.listing(call.gateway.pool, query)


@routes.add(
    "PUT",
    "/api/v1/teams/{name}",
    access=Access.OPERATOR,
    refuses={"One of `tokens` does not exist.": NotFound("there is no token with the id 'tok_0'", field="tokens")},
)
async def put_team(call: Call, body: api.TeamPlan) -> api.Team:
    """Create a team or change its track, and add tokens to it."""
    return await teams.put(call.gateway.pool, call.path("name"), body)


@routes.add(
    "POST",
    "/api/v1/entries",
    status=202,
    max_body_bytes=2 * archives.MAX_BYTES,
    idempotent=True,
    refuses={
        **_UNKNOWN_ROUND,
        **errors.OVER_QUOTA,
        "The team has used the round's daily quota.": OverQuota(
            "your team has made its 4 entries of this UTC day", retry_after_s=3600
        ),
        "The round is not open, or has nothing to score on the team's track.": Conflict("the round spring has closed"),
        "A Main entry has no `archive`, or a Self-hosted entry has one.": Conflict(
            "your team is on the main track, whose entries have an archive of solvers"
        ),
        "The team already has an open Self-hosted entry.": Conflict(
            "your team's entry grp_0 is still open; finish it first"
        ),
        "The archive is over 4 MiB.": TooLarge("it has 5000000 bytes, and the limit is 4194304", field="archive"),
        "The archive is unusable or lacks a solver, or `packages` is invalid.": Invalid(
            "its top level is missing example-cargo/solve.py", field="archive"
        ),
    },
)
async def enter(call: Call, body: api.NewEntry) -> api.Entry:
    """Enter a round on your team's track. The default round is the open one that opened last."""
    return await call.gateway.entry_intake.enter(call.caller, body, call.key)


@routes.add("GET", "/api/v1/entries")
async def list_entries(call: Call, query: PageQuery) -> api.Page[api.Entry]:
    """List your team's entries, newest first. An operator sees everyone's."""
    return await call.gateway.entries.listing(call.caller, query)


@routes.add("GET", "/api/v1/entries/{id}")
async def get_entry(call: Call, query: WaitQuery) -> api.Entry:
    """Get an entry. Wait up to `wait` seconds for its submissions to end."""
    return await call.gateway.entries.get(call.caller, call.path("id"), query.wait)


@routes.add("POST", _INSTANCE, raw_response=responses.BINARY, refuses=_ENTRY_CLOSED)
async def download_instance(call: Call) -> web.StreamResponse:
    """Download an instance of a Self-hosted entry. The first download starts the instance's clock."""
    path = call.scratch.new_file()
    blob = await call.gateway.self_hosted_entries.download(call.caller, call.path("id"), call.path("instance"), path)
    return await responses.send_local_copy(call.request, path, blob)


@routes.add(
    "PUT",
    f"{_INSTANCE}/solution",
    other_bodies={"application/json": _SOLUTION_SCHEMA},
    refuses={
        **_ENTRY_CLOSED,
        "The instance has not been downloaded, or its deadline has passed.": Conflict("download the instance first"),
        "The instance already has a different solution.": Conflict(
            "another solution was uploaded for this instance, and the first is final"
        ),
        "The body is not a JSON object with a finite `objective_value`. You may upload again.": Invalid(
            "invalid_objective: objective_value is missing; this does not count as your upload"
        ),
    },
)
async def upload_solution(call: Call) -> api.Entry:
    """Upload an instance's solution, which cannot be replaced. Uploading for the last instance closes the entry."""
    content = await bodies.read_bytes(call.request, self_hosted.MAX_UPLOAD_BYTES)
    await call.gateway.self_hosted_entries.upload(call.caller, call.path("id"), call.path("instance"), content)
    return await call.gateway.entries.get(call.caller, call.path("id"))


@routes.add("POST", "/api/v1/entries/{id}/finish")
async def finish_entry(call: Call) -> api.Entry:
    """Close a Self-hosted entry, and queue its uploaded solutions for checking."""
    return await call.gateway.self_hosted_entries.finish(call.caller, call.path("id"))
