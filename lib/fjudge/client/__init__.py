"""The Python client. This package and the records in `fjudge.api` are the public Python interface.

Example:

    with Client() as judge:
        result = judge.wait(judge.submit("algorithmic/example-tour", source).id)
        print(result.reward)

`AsyncClient` has the same methods, for asyncio.
"""

from typing import TypeVar

from fjudge.client.any_route import AnyRouteCalls
from fjudge.client.async_transport import AsyncTransport
from fjudge.client.blocking import BlockingTransport, blocking
from fjudge.client.challenge import ChallengeCalls
from fjudge.client.endpoint import Endpoint
from fjudge.client.episodes import EpisodeCalls
from fjudge.client.errors import ApiError, ProxyError, Unreachable, WaitTimeout
from fjudge.client.operating import OperatorCalls
from fjudge.client.reports import ReportCalls
from fjudge.client.runs import RunCalls
from fjudge.client.submissions import SubmissionCalls
from fjudge.errors import JudgeError

__all__ = ["ApiError", "AsyncClient", "Client", "JudgeError", "ProxyError", "Unreachable", "WaitTimeout"]

_AnyClient = TypeVar("_AnyClient", bound="Client")
_AnyAsyncClient = TypeVar("_AnyAsyncClient", bound="AsyncClient")


class _Calls(SubmissionCalls, ChallengeCalls, RunCalls, EpisodeCalls, ReportCalls, OperatorCalls, AnyRouteCalls):
    """Every call, written once as a coroutine or an asynchronous iterator."""


class AsyncClient(_Calls):
    """The client for asyncio. It has the methods of `Client`: await them, or loop over them with `async for`.

    Any number of tasks may share one client, within one event loop. Cancelling a task closes its connection, but does
    not cancel its submissions.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, retry_s: float = 30, max_connections: int = 128
    ) -> None:
        """Create a client for the judge at `url`. The first three arguments are as for `Client`.

        Calls take turns at `max_connections` connections. Three quarters of those may be used to wait for results, and
        any further calls that wait poll instead.
        """
        endpoint = Endpoint(url, token)
        super().__init__(endpoint.url, AsyncTransport(endpoint, max_connections), retry_s)

    async def __aenter__(self: _AnyAsyncClient) -> _AnyAsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client:
    """A connection to a judge, with a method for each call. One client may be used from many threads.

    Any call raises ApiError if the judge refuses it, and Unreachable if the judge stays down. Methods that return an
    iterator fetch further pages as you go.

    Methods that create something take an `idempotency_key`. Repeating a call with the same key, even from another
    process, returns what the first call created.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, retry_s: float = 30) -> None:
        """Create a client for the judge at `url`.

        `url` and `token` default to FJUDGE_URL and FJUDGE_TOKEN. If neither is set, the client acts as the operator of
        the local stack that `fjudge up` started.

        A request that meets an outage or a quota is retried for `retry_s` seconds. That is safe, because every POST
        carries an idempotency key.
        """
        endpoint = Endpoint(url, token)
        self.url = endpoint.url
        self._calls = _Calls(endpoint.url, BlockingTransport(endpoint), retry_s)

    def __enter__(self: _AnyClient) -> _AnyClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = blocking(_Calls.close)

    submit = blocking(SubmissionCalls.submit)
    submit_many = blocking(SubmissionCalls.submit_many)
    get = blocking(SubmissionCalls.get)
    wait = blocking(SubmissionCalls.wait)
    wait_many = blocking(SubmissionCalls.wait_many)
    events = blocking(SubmissionCalls.events)
    cancel = blocking(SubmissionCalls.cancel)
    cancel_many = blocking(SubmissionCalls.cancel_many)
    source = blocking(SubmissionCalls.source)
    submissions = blocking(SubmissionCalls.submissions)
    problems = blocking(SubmissionCalls.problems)
    problem = blocking(SubmissionCalls.problem)
    problem_file = blocking(SubmissionCalls.problem_file)
    create_webhook = blocking(SubmissionCalls.create_webhook)
    webhooks = blocking(SubmissionCalls.webhooks)
    delete_webhook = blocking(SubmissionCalls.delete_webhook)

    rounds = blocking(ChallengeCalls.rounds)
    set_round = blocking(ChallengeCalls.set_round)
    standings = blocking(ChallengeCalls.standings)
    team = blocking(ChallengeCalls.team)
    teams = blocking(ChallengeCalls.teams)
    set_team = blocking(ChallengeCalls.set_team)
    enter = blocking(ChallengeCalls.enter)
    entry = blocking(ChallengeCalls.entry)
    entries = blocking(ChallengeCalls.entries)
    download_instance = blocking(ChallengeCalls.download_instance)
    upload_solution = blocking(ChallengeCalls.upload_solution)
    finish_entry = blocking(ChallengeCalls.finish_entry)

    start_run = blocking(RunCalls.start_run)
    run = blocking(RunCalls.run)
    runs = blocking(RunCalls.runs)
    add_version = blocking(RunCalls.add_version)
    end_run = blocking(RunCalls.end_run)
    cancel_run = blocking(RunCalls.cancel_run)
    score_other_versions = blocking(RunCalls.score_other_versions)
    run_board = blocking(RunCalls.run_board)

    start_episode = blocking(EpisodeCalls.start_episode)
    call_tool = blocking(EpisodeCalls.call_tool)
    episode = blocking(EpisodeCalls.episode)
    episodes = blocking(EpisodeCalls.episodes)
    ping_episode = blocking(EpisodeCalls.ping_episode)
    close_episode = blocking(EpisodeCalls.close_episode)
    transcript = blocking(EpisodeCalls.transcript)
    save_atif = blocking(EpisodeCalls.save_atif)

    leaderboard = blocking(ReportCalls.leaderboard)
    heat_map = blocking(ReportCalls.heat_map)
    compare = blocking(ReportCalls.compare)
    start_rejudge = blocking(ReportCalls.start_rejudge)
    rejudge = blocking(ReportCalls.rejudge)
    rejudges = blocking(ReportCalls.rejudges)
    rejudge_changes = blocking(ReportCalls.rejudge_changes)
    apply_rejudge = blocking(ReportCalls.apply_rejudge)
    discard_rejudge = blocking(ReportCalls.discard_rejudge)
    history = blocking(ReportCalls.history)

    create_token = blocking(OperatorCalls.create_token)
    tokens = blocking(OperatorCalls.tokens)
    revoke_token = blocking(OperatorCalls.revoke_token)
    set_quota = blocking(OperatorCalls.set_quota)
    check_problem = blocking(OperatorCalls.check_problem)
    collect_garbage = blocking(OperatorCalls.collect_garbage)
    workers = blocking(OperatorCalls.workers)
    drain_worker = blocking(OperatorCalls.drain_worker)
    queues = blocking(OperatorCalls.queues)
    dead_letters = blocking(OperatorCalls.dead_letters)
    retry = blocking(OperatorCalls.retry)
    timeline = blocking(OperatorCalls.timeline)
    actions = blocking(OperatorCalls.actions)

    request = blocking(AnyRouteCalls.request)
    upload = blocking(AnyRouteCalls.upload)
    download = blocking(AnyRouteCalls.download)
