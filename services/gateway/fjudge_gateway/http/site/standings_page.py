"""The standings of a round that has opened."""

from aiohttp import web

from fjudge import api
from fjudge_gateway.challenge import rounds, teams
from fjudge_gateway.http import anonymous
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.http.site import listings, rendering
from fjudge_gateway.refusal import NotFound

routes = Routes()

_TEAMS_PER_PAGE = 100


class _StandingsQuery(listings.NumberedQuery, frozen=True):
    round: listings.Text = ""
    track: api.Track | None = None


@routes.add("GET", "/standings", access=Access.VISITOR)
async def standings(call: Call, query: _StandingsQuery) -> web.Response:
    """Show one track of a round. The defaults are the latest round, and the track of the visitor's team."""
    pool = call.gateway.pool
    async with anonymous.turn(call):
        opened = await rounds.opened(pool)
        named = next((round_ for round_ in opened if round_.name == query.round), None)
        if query.round and not named:
            raise NotFound(f"there is no round {query.round!r}")
        round_ = named or rounds.current(opened)
        if not round_:
            return await rendering.page(call, "standings.html", round=None, rounds=opened[::-1])
    team = None if call.caller.is_anonymous else await teams.of_caller(pool, call.caller)
    track = query.track or (team.track if team else "main")
    ranked = await call.gateway.shared_standings.of(round_, track)  # outside a turn, so that many can share it
    async with anonymous.turn(call):
        problems = call.gateway.catalog.iterate(call.caller, round_.problems)
        return await rendering.page(
            call,
            "standings.html",
            round=round_,
            rounds=opened[::-1],
            track=track,
            page=await listings.numbered_page(ranked, query.page, _TEAMS_PER_PAGE),
            findings={problem.id: problem.findings async for problem in problems if problem.findings},
        )
