"""The pages of a signed-in visitor's own submissions, entries, runs and episodes."""

import contextlib

import msgspec
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from fjudge import api
from fjudge.text import excerpt
from fjudge_gateway.challenge import teams
from fjudge_gateway.db import paging
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.http.routing import Access, Call, Routes
from fjudge_gateway.http.site import formats, listings, rendering
from fjudge_gateway.http.site.listings import NumberedQuery
from fjudge_gateway.refusal import NotFound
from fjudge_gateway.streaming import lazy
from fjudge_gateway.submissions import groups
from fjudge_gateway.submissions.queries import SubmissionQuery

routes = Routes()

_ROWS_PER_PAGE = 50
_CASES_PER_PAGE = 100
_PARTS_PER_PAGE = 20  # of an entry's submissions, a run's versions or an episode's calls
_CASES_IN_AN_ENTRY = 20  # of each of its submissions
_MAX_DECODED_INPUT_BYTES = 128 << 10


class _CursorQuery(Struct, frozen=True, kw_only=True):
    cursor: listings.Text = ""

    def of_size(self, limit: int) -> PageQuery:
        return PageQuery(limit=limit, cursor=self.cursor or None)


class _SubmissionsQuery(_CursorQuery, frozen=True):
    problem: listings.Text = ""
    model: listings.Text = ""
    batch: listings.Text = ""
    group: listings.Text = ""


@routes.add("GET", "/submissions", access=Access.SIGNED_IN)
async def submission_list(call: Call, query: _SubmissionsQuery) -> web.Response:
    filters = SubmissionQuery(
        limit=_ROWS_PER_PAGE,
        cursor=query.cursor or None,
        problem=query.problem or None,
        model=query.model or None,
        batch=query.batch or None,
        group=query.group or None,
    )
    page = await paging.in_memory(await call.gateway.submissions.listing(call.caller, filters))
    their_groups = await groups.of_submissions(call.gateway.pool, page.items)
    return await rendering.page(call, "submissions.html", query=query, page=page, groups=their_groups)


@routes.add("GET", "/submissions/{id}", access=Access.SIGNED_IN)
async def submission_page(call: Call, query: NumberedQuery) -> web.Response:
    submission = await call.gateway.submissions.one(call.caller, call.path("id"))
    return await _show_submission(call, submission, query, has_source=True)


@routes.add("GET", "/entries", access=Access.SIGNED_IN)
async def entry_list(call: Call, query: _CursorQuery) -> web.Response:
    page = await paging.in_memory(await call.gateway.entries.listing(call.caller, query.of_size(_ROWS_PER_PAGE)))
    team = await teams.of_caller(call.gateway.pool, call.caller)
    return await rendering.page(call, "entries.html", query=query, page=page, team=team)


@routes.add("GET", "/entries/{id}", access=Access.SIGNED_IN)
async def entry_page(call: Call, query: NumberedQuery) -> web.Response:
    """Show an entry, with the first cases and the clocks of each of its problems."""
    entry = await call.gateway.entries.get(call.caller, call.path("id"))
    page = await listings.numbered_page(entry.problems, query.page, _PARTS_PER_PAGE)
    results = {
        submission.problem: (submission, await listings.numbered_page(submission.cases, 1, _CASES_IN_AN_ENTRY))
        async for submission in lazy.iterate(entry.submissions)
        if submission.problem in page.items
    }
    clocks: dict[str, list[api.Clock]] = {problem_id: [] for problem_id in page.items}
    if entry.state == "open":
        async for clock in lazy.iterate(entry.instances):
            if clock.problem in clocks and len(clocks[clock.problem]) <= _CASES_PER_PAGE:
                clocks[clock.problem].append(clock)
    return await rendering.page(
        call, "entry.html", entry=entry, page=page, results=results, clocks=clocks, max_clocks=_CASES_PER_PAGE
    )


@routes.add("GET", "/entries/{id}/submissions/{submission}", access=Access.SIGNED_IN)
async def entry_submission_page(call: Call, query: NumberedQuery) -> web.Response:
    """Show a submission of an entry, which another of the team's tokens may have made."""
    entry = await call.gateway.entries.get(call.caller, call.path("id"))
    async for submission in lazy.iterate(entry.submissions):
        if submission.id == call.path("submission"):
            return await _show_submission(call, submission, query)
    raise NotFound(f"the entry has no submission {call.path('submission')!r}")


@routes.add("GET", "/runs", access=Access.SIGNED_IN)
async def run_list(call: Call, query: _CursorQuery) -> web.Response:
    page = await paging.in_memory(await call.gateway.runs.listing(call.caller, query.of_size(_ROWS_PER_PAGE)))
    return await rendering.page(call, "runs.html", query=query, page=page)


@routes.add("GET", "/runs/{id}", access=Access.SIGNED_IN)
async def run_page(call: Call, query: NumberedQuery) -> web.Response:
    run = await call.gateway.runs.get(call.caller, call.path("id"))
    page = await listings.numbered_page(run.versions, query.page, _PARTS_PER_PAGE)
    return await rendering.page(call, "run.html", run=run, page=page)


@routes.add("GET", "/episodes", access=Access.SIGNED_IN)
async def episode_list(call: Call, query: _CursorQuery) -> web.Response:
    page = await paging.in_memory(await call.gateway.episodes.listing(call.caller, query.of_size(_ROWS_PER_PAGE)))
    return await rendering.page(call, "episodes.html", query=query, page=page)


@routes.add("GET", "/episodes/{id}", access=Access.SIGNED_IN)
async def episode_page(call: Call, query: _CursorQuery) -> web.Response:
    episode = await call.gateway.episodes.get(call.caller, call.path("id"))
    calls = await call.gateway.episodes.page_of_calls(call.caller, episode.id, query.of_size(_PARTS_PER_PAGE))
    page = await paging.in_memory(calls, _with_readable_input)
    return await rendering.page(call, "episode.html", query=query, episode=episode, page=page)


def _with_readable_input(tool_call: api.ToolCall) -> api.ToolCall:
    """Decode a call's input, which is still JSON. One that is very long or deep is shown as the start of its JSON."""
    encoded = msgspec.json.encode(tool_call.input)
    if len(encoded) <= _MAX_DECODED_INPUT_BYTES:
        with contextlib.suppress(RecursionError):
            arguments = msgspec.json.decode(encoded, type=dict[str, object])
            return replace(tool_call, input={name: formats.as_text(value) for name, value in arguments.items()})
    return replace(tool_call, input={"input": excerpt(encoded, _MAX_DECODED_INPUT_BYTES)})


async def _show_submission(
    call: Call, submission: api.Submission, query: NumberedQuery, *, has_source: bool = False
) -> web.Response:
    their_groups = await groups.of_submissions(call.gateway.pool, [submission])
    return await rendering.page(
        call,
        "submission.html",
        submission=submission,
        group=their_groups.get(submission.group or ""),
        page=await listings.numbered_page(submission.cases, query.page, _CASES_PER_PAGE),
        has_source=has_source,
    )
