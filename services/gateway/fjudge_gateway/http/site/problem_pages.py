"""The home page, the list of problems, and a problem's page."""

import collections
import html
from collections.abc import Collection

from aiohttp import web
from markupsafe import Markup

from fjudge import api
from fjudge.kinds.optimization import spec
from fjudge.kinds.optimization.kind import OPTIMIZATION
from fjudge.kinds.registry import KINDS
from fjudge.text import excerpt, source_as_utf8
from fjudge_gateway.challenge import rounds
from fjudge_gateway.http import anonymous, parameters
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.http.site import formats, listings, rendering
from fjudge_gateway.refusal import NotFound, Unauthenticated

routes = Routes()

_KINDS = sorted(KINDS, key=lambda kind: kind != OPTIMIZATION.name)  # the order of the list, and of looking up a slug
_CHECKER = spec.CHECKER_FOLDER + spec.CHECKER
_PROBLEMS_PER_PAGE = 300
_MAX_SHOWN_CHECKER_BYTES = 256 << 10


class _ListQuery(listings.NumberedQuery, frozen=True):
    q: listings.Text = ""
    kind: listings.Text = ""


@routes.add("GET", "/", access=Access.VISITOR)
async def home(call: Call) -> web.Response:
    async with anonymous.turn(call):
        return await rendering.page(call, "home.html", round=await rounds.latest_opened(call.gateway.pool))


@routes.add("GET", "/problems", access=Access.VISITOR)
@routes.add("GET", "/problems/", access=Access.VISITOR)
async def problem_list(call: Call, query: _ListQuery) -> web.Response:
    """List the problems under their kinds, or under the last round that had them."""
    async with anonymous.turn(call):
        found = await call.gateway.problem_search.find(call.caller, _readable_kinds(call), query.q)
        latest_first = (await rounds.opened(call.gateway.pool))[::-1]
        round_of = {problem_id: round_ for round_ in reversed(latest_first) for problem_id in round_.problems}
        places = {round_.name: place for place, round_ in enumerate(latest_first)}
        rows = [(summary, round_of.get(summary.id)) for summary in found if query.kind in ("", summary.kind)]
        rows.sort(key=lambda row: (_KINDS.index(row[0].kind), places[row[1].name] if row[1] else len(places)))
        counts = collections.Counter(summary.kind for summary in found)
        return await rendering.page(
            call,
            "problems.html",
            query=query,
            counts={kind: counts[kind] for kind in _KINDS if counts[kind]},
            page=await listings.numbered_page(rows, query.page, _PROBLEMS_PER_PAGE),
            has_more_for_members=len(_readable_kinds(call)) < len(KINDS),
        )


@routes.add("GET", "/problems/{id:.+?}/-/statement.txt", access=Access.VISITOR)
async def statement_as_written(call: Call) -> web.Response:
    async with anonymous.turn(call):
        return web.Response(text=(await _requested_problem(call)).statement)


@routes.add("GET", "/problems/{id:.+}", access=Access.VISITOR)
async def problem_page(call: Call) -> web.Response:
    async with anonymous.turn(call):
        problem = await _requested_problem(call)
        statement = await call.gateway.rendered_statements.html(problem)
        if title := problem.about.get("title"):  # the page has that heading already
            statement = statement.removeprefix(f"<h1>{html.escape(title, quote=False)}</h1>")
        has_checker = problem.kind == OPTIMIZATION.name and _CHECKER in problem.files
        return await rendering.page(
            call,
            "problem.html",
            problem=problem,
            statement=Markup(statement),
            rounds=[round_ for round_ in await rounds.opened(call.gateway.pool) if problem.id in round_.problems],
            current_round=await rounds.current_name(call.gateway.pool),
            has_checker=has_checker,
            checker=await _checker_source(call, problem) if has_checker else None,
            extension=formats.extension(problem),
            origin=parameters.origin(call.request),
        )


def _readable_kinds(call: Call) -> Collection[str]:
    return call.gateway.settings.public_kinds if call.caller.is_anonymous else KINDS


async def _requested_problem(call: Call) -> api.Problem:
    """Return the problem with the path's id or slug. A refusal is the same whether or not a hidden problem has it."""
    name = call.path("id").removesuffix("/")
    kind, slash, _ = name.partition("/")
    readable_kinds = _readable_kinds(call)
    if slash and kind in KINDS:
        if kind not in readable_kinds:
            raise Unauthenticated(f"{kind} problems need a sign-in")
        return await call.gateway.catalog.get(call.caller, name)
    candidates = [f"{kind}/{name}" for kind in _KINDS if kind in readable_kinds]
    visible = await call.gateway.catalog.current(candidates, operator=call.caller.operator)
    if problem_id := next(filter(visible.__contains__, candidates), None):
        return await call.gateway.catalog.get(call.caller, problem_id)
    raise NotFound(f"there is no problem {name!r}")


async def _checker_source(call: Call, problem: api.Problem) -> str | None:
    """Return a public checker's source, unless it is too long to show or the visitor may not download it."""
    if call.caller.is_anonymous:
        return None
    blob = await call.gateway.catalog.public_file(call.caller, problem.id, _CHECKER)
    if blob.size > _MAX_SHOWN_CHECKER_BYTES:
        return None
    source = source_as_utf8(await call.gateway.store.read(blob))
    return excerpt(source, len(source))
