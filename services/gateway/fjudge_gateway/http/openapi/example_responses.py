"""Examples of responses. A listing's example is made from that of its items."""

import datetime
import hashlib
from typing import Any, get_args, get_origin

import msgspec
from msgspec.structs import replace

from fjudge import api
from fjudge.workspaces import tools
from fjudge_gateway.episodes import atif
from fjudge_gateway.http.openapi import example_leaderboards
from fjudge_gateway.http.openapi import example_requests as asked
from fjudge_gateway.http.routing import Route

_START = datetime.datetime(2026, 3, 2, 9, 30, tzinfo=datetime.UTC)
_BATCH_ID = "grp_e15b83a0d7c6429f5b1a8e34"
_SECRET = "fj_" + "0123456789abcdef" * 3
_CPU = "AMD EPYC 7763 64-Core Processor"


def _after(seconds: float) -> datetime.datetime:
    return _START + datetime.timedelta(seconds=seconds)


def _scored(submission: api.Submission, score: float, **changes: Any) -> api.Submission:
    """Return a queued submission as it is once it has earned a partial score."""
    scores = {"score": score, "score_unbounded": score, "reward": score / 100}
    times = {"started_at": _after(0.1), "finished_at": _after(3)}
    return replace(submission, state="done", verdict="partial", **(scores | times | changes))


def _case(verdict: str, ratio: float, time_ms: int) -> api.Case:
    usage: dict[str, Any] = {"cpu_ms": time_ms, "wall_ms": time_ms, "memory_bytes": (256 << 20) // 10}
    return api.Case(verdict=verdict, ratio=ratio, ratio_unbounded=ratio, rounded=True, **usage)


_QUEUED = api.Submission(
    id=asked.SUBMISSION_ID,
    number=1042,
    owner="trainer",
    problem=asked.PROBLEM,
    problem_version=asked.VERSION,
    state="queued",
    model=asked.MODEL,
    harness=asked.HARNESS,
    digest=hashlib.sha256(asked.SOURCE.encode()).hexdigest(),
    suite="hidden",
    created_at=_START,
)
_DONE = _scored(
    _QUEUED,
    80,
    message="4 accepted, 1 time_limit",
    cases=[*[_case("accepted", 1, 100)] * 4, _case("time_limit", 0, 1000)],
    toolchain="g++ 12.4.0 (toolchain-4b7e19c0a2d8)",
    workers=["compiler-node1-81d0be", asked.WORKER_ID],
    cpus=[api.WorkerCpu(asked.WORKER_ID, _CPU, 412.5)],
)
_CANCELLED = replace(_QUEUED, state="cancelled", message="cancelled", cancelled_by="agent", finished_at=_after(1))
_WEBHOOK = api.Webhook(id=asked.WEBHOOK_ID, url=asked.WEBHOOK.url, created_at=_START)
_TOKEN = api.Token(id=asked.TOKEN_ID, name="trainer", role="agent", created_at=_START, quota=asked.QUOTA)

_CLOCK = api.Clock(id="1", name="small", problem=asked.OPTIMIZATION_PROBLEM, time_limit_s=10)
_OPEN_ENTRY = api.Entry(
    id=asked.ENTRY_ID,
    round=asked.ROUND,
    team=asked.TEAM,
    track="self_hosted",
    state="open",
    problems=[asked.OPTIMIZATION_PROBLEM],
    instances=[replace(_CLOCK, due_at=_after(75), uploaded_at=_after(14)), replace(_CLOCK, id="2", name="medium")],
    created_at=_START,
    expires_at=_after(6 * 3600),
)
_SOLVER = replace(
    _QUEUED,
    problem=asked.OPTIMIZATION_PROBLEM,
    group=asked.ENTRY_ID,
    suite="main",
    model=None,
    harness=None,
    digest=None,
)
_MAIN_ENTRY = replace(_OPEN_ENTRY, track="main", state="queued", submissions=[_SOLVER], instances=[], expires_at=None)

_TRAIN_CALL = replace(
    _QUEUED, problem=asked.PAPER_TASK, owner=asked.RUN_ID, group=asked.RUN_ID, suite="development", digest=None
)
_PATCH = api.Version(
    number=1, digest=hashlib.sha256(asked.PATCH).hexdigest(), created_at=_START, development=_TRAIN_CALL
)
_NEW_RUN = api.Run(
    id=asked.RUN_ID,
    problem=asked.PAPER_TASK,
    model=asked.MODEL,
    harness=asked.HARNESS,
    created_at=_START,
    deadline=_after(3600),
    train_calls_left=10,
    train_seconds_left=1200,
)
_RUN = replace(
    _NEW_RUN,
    train_calls_left=9,
    train_seconds_left=1197.1,
    versions=[replace(_PATCH, development=_scored(_TRAIN_CALL, 52.5, passed=True))],
)
_ENDED_RUN = replace(_RUN, ended_at=_after(600), ending="ended_by_harness", reason="the provider refused")

_EPISODE = api.Episode(
    id=asked.EPISODE_ID,
    problem=asked.PROBLEM,
    problem_version=asked.VERSION,
    owner="trainer",
    model=asked.MODEL,
    harness=asked.HARNESS,
    network=False,
    network_access="none",
    state="open",
    calls=1,
    created_at=_START,
    prompt="Inversions\n\nAn inversion of a sequence a[1..n] is ...",
    tools=tools.describe()[:1],
)
_CALL = api.ToolCall(
    number=1,
    tool=asked.CALL.tool,
    input=asked.CALL.input,
    result=api.ToolResult(text="hello\n\n(exit 0)", metadata={"exit_code": 0, "truncated": False, "limit": None}),
    created_at=_after(2),
    finished_at=_after(2.1),
)

_REJUDGE = api.Rejudge(
    id=asked.REJUDGE_ID,
    filter=asked.REJUDGE,
    state="ready",
    submissions=120,
    judging=0,
    changed=1,
    unscored=0,
    created_at=_START,
)
_JUDGEMENT = api.Judgement(
    problem_version=asked.VERSION,
    state="done",
    verdict="partial",
    score=80,
    score_unbounded=80,
    official=True,
    rejudge=None,
    finished_at=_after(3),
)

_RECORDS = (
    _DONE,
    api.Batch(_BATCH_ID, [replace(_QUEUED, group=_BATCH_ID, attempt=0)]),
    _WEBHOOK,
    api.Problem(
        id=asked.PROBLEM,
        kind="algorithmic",
        version=asked.VERSION,
        statement="Inversions\n\nAn inversion of a sequence a[1..n] is ...",
        limits=asked.MANIFEST.limits | {"cases": 5},
        feedback="cases",
        status="ready",
        files=["statement.txt"],
    ),
    asked.MANIFEST,
    asked.TEST_FILE,
    api.Imported(asked.MANIFEST.id, asked.MANIFEST.version, "created"),
    api.VersionCheck(check_state="checked", findings=[api.Finding("warning", "not_repeatable", "it reads the clock")]),
    api.Round(
        name=asked.ROUND,
        problems=[asked.OPTIMIZATION_PROBLEM],
        opens_at=asked.OPENS_AT,
        status="open",
        entries_left_today=4,
    ),
    api.Team(id="team_6a0d3c95e8b1f7420d5c9e16", name=asked.TEAM, track="self_hosted"),
    replace(_MAIN_ENTRY, state="done", score=0.97, submissions=[_scored(_SOLVER, 97)]),
    api.Standing(
        rank=1,
        team=asked.TEAM,
        score=0.97,
        scores={asked.OPTIMIZATION_PROBLEM: 0.97},
        problem_faults=0,
        entry=asked.ENTRY_ID,
        entered_at=_START,
    ),
    _RUN,
    _PATCH,
    _EPISODE,
    _CALL,
    _REJUDGE,
    _JUDGEMENT,
    api.Change(
        submission=asked.SUBMISSION_ID,
        problem=asked.PROBLEM,
        model=asked.MODEL,
        before=_JUDGEMENT,
        after=replace(_JUDGEMENT, score=60, score_unbounded=60, official=False, rejudge=asked.REJUDGE_ID),
    ),
    _TOKEN,
    api.FilterValue(asked.MODEL, asked.MODEL),
    api.Collected(trashed_files=12, deleted_files=30, deleted_bytes=4_718_592),
    api.Worker(
        id=asked.WORKER_ID, queue="judge", slots=8, jobs=3, limitations=[], seen_at=_START, cpu=_CPU, speed=412.5
    ),
    api.Backlog(queue="judge", waiting=240, sent=1, running=8, oldest_waiting_s=31.4, workers=1, slots=8),
    api.Minute(_START, done=118, errors=0),
    api.Step(
        name="solution",
        queue="compile",
        state="done",
        tries=1,
        worker="compiler-node1-81d0be",
        created_at=_START,
        sent_at=_after(0.05),
        ended_at=_after(0.9),
    ),
    api.ProblemFaults("algorithmic/82", errors=0, scored=14),
    api.Action(
        at=_START, operator="admin", method="POST", path="/api/v1/problems", subject=asked.MANIFEST.id, status=200
    ),
)
_BY_TYPE: dict[Any, object] = {type(record): record for record in _RECORDS}
# For responses that the usual example of their type would misrepresent, and those that are not records.
_BY_HANDLER: dict[str, object] = {
    "submit": _QUEUED,
    "retry_submission": _QUEUED,
    "list_submissions": api.Page([replace(_DONE, cases=[], message="")], next=str(_DONE.number)),
    "cancel_submission": _CANCELLED,
    "cancel_many": api.Page([_CANCELLED]),
    "follow_submission": "".join(
        f"event: {submission.state}\ndata: {msgspec.json.encode(submission).decode()}\n\n"
        for submission in (_QUEUED, _DONE)
    ),
    "list_dead_letters": api.Page([replace(_QUEUED, state="error", finished_at=_after(90))]),
    "create_webhook": replace(_WEBHOOK, secret="whsec_" + "ExampleKey0" * 4),
    "amend_problem": api.Imported("research/example-cache", asked.VERSION, "updated"),
    "enter": _MAIN_ENTRY,
    "upload_solution": _OPEN_ENTRY,
    "finish_entry": replace(_OPEN_ENTRY, state="queued", submissions=[replace(_SOLVER, suite="self_hosted")]),
    "start_run": replace(_NEW_RUN, token=_SECRET),
    "list_runs": api.Page([replace(_RUN, versions=[])]),
    "end_run": _ENDED_RUN,
    "cancel_run": replace(_ENDED_RUN, ending="cancelled", reason=None),
    "score_other_versions": replace(
        _ENDED_RUN, versions=[replace(_RUN.versions[0], unofficial=replace(_TRAIN_CALL, suite="hidden"))]
    ),
    "start_episode": replace(
        _EPISODE,
        state="starting",
        calls=0,
        mcp_url=f"https://judge.example/api/v1/episodes/{asked.EPISODE_ID}/mcp",
        token="fje_" + "0123456789abcdef" * 3,
    ),
    "list_episodes": api.Page([replace(_EPISODE, prompt=None, tools=[])]),
    "close_episode": replace(
        _EPISODE, state="closed", message="the episode was closed with no submission", ended_at=_after(60)
    ),
    "get_transcript": msgspec.json.Encoder().encode_lines([_EPISODE, _CALL]).decode(),
    "get_atif": atif.trajectory(_EPISODE, [atif.prompt_step(_EPISODE), atif.call_step(_CALL)]),
    "start_rejudge": replace(_REJUDGE, state="judging", judging=120, changed=0),
    "apply_rejudge": replace(_REJUDGE, state="applied", closed_at=_after(600)),
    "discard_rejudge": replace(_REJUDGE, state="discarded", closed_at=_after(600)),
    "create_token": replace(_TOKEN, token=_SECRET),
    "revoke_token": replace(_TOKEN, revoked_at=_after(600)),
    "get_statement": {"html": "<p>Inversions</p>\n<p>An inversion of a sequence a[1..n] is ...</p>"},
    "liveness": {"ok": True},
    "readiness": {"database": True, "store": True, "broker": True},
    "metrics": '# TYPE fjudge_jobs gauge\nfjudge_jobs{queue="judge",state="waiting"} 240.0\n',
}


def response_for(route: Route) -> object:
    """Return an example of a route's response on success, or None."""
    if example := _BY_HANDLER.get(route.handler.__name__):
        return example
    if get_origin(route.documented_response) is api.Page:
        item = _BY_TYPE.get(get_args(route.documented_response)[0])
        return None if item is None else api.Page([item])
    return _BY_TYPE.get(route.documented_response) or example_leaderboards.by_type().get(route.documented_response)
