"""How a step of rewards deals with limits and faults that are slow to bring about in a real judge."""

import asyncio
import http.server
import json
import multiprocessing
import threading

import pytest

from fjudge.rewards import Rewarder, Status
from tests.support.loopback import LoopbackServer

PROBLEM = {"id": "research/a", "kind": "research", "version": "1", "statement": "", "limits": {}}
PROBLEM |= {"feedback": "cases", "status": "ready", "about": {"extension": ".json"}}


class ScriptedJudge(LoopbackServer):
    """Gives a source such as `25` that score. `on_batch` may return a status with which to refuse a batch."""

    def __init__(self):
        super().__init__(Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.on_batch = lambda sources: None
        self.sources, self.keys, self.cancelled = [], [], []
        self.errors_left = 0
        self.ended, self.refusals_of_cancel = set(), 0
        self.is_slow = lambda source: False

    def rewarder(self, **options):
        return Rewarder(url=self.url, token="any", **options)

    def submission(self, number, state):
        record = {"id": str(number), "number": number, "owner": "a", "created_at": "2026-01-01T00:00:00Z"}
        reward = float(self.sources[number]) / 100 if state == "done" else None
        return record | {"problem": PROBLEM["id"], "problem_version": "1", "state": state, "reward": reward}

    def respond(self, route, body, key):
        if route == "batch":
            sources = [each["source"] for each in body["submissions"]]
            self.keys.append(key)
            if status := self.on_batch(sources):
                over_quota = {"type": "about:blank", "title": "Too Many Requests", "status": 429, "detail": "full"}
                return status, over_quota if status == 429 else {}
            numbers = range(len(self.sources), len(self.sources) + len(sources))
            self.sources += sources
            return 202, {"group": "a", "items": [self.submission(number, "queued") for number in numbers]}
        if route == "cancel" and self.refusals_of_cancel:
            self.refusals_of_cancel -= 1
            return 503, {}
        state = "cancelled" if route == "cancel" else "error" if self.errors_left > 0 else "done"
        self.errors_left -= 1
        self.cancelled += [body["ids"]] if route == "cancel" else []
        numbers = [int(number) for number in body["ids"]]
        self.ended |= {number for number in numbers if route == "cancel" or not self.is_slow(self.sources[number])}
        return 200, {"items": [self.submission(each, state if each in self.ended else "running") for each in numbers]}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, PROBLEM)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send(*self.server.respond(self.path.rpartition("/")[2], body, self.headers["Idempotency-Key"]))

    def send(self, status, document):
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def judge():
    with ScriptedJudge() as server:
        yield server


def test_any_number_of_completions_is_split_to_fit(judge):
    judge.on_batch = lambda sources: 413 if len(sources) > 600 else None
    scores = [number / 25 for number in range(2500)]
    completions = [f"```python\n0\n```\n```json\n{score}\n```" for score in scores]
    assert judge.rewarder().score(PROBLEM["id"], completions) == [score / 100 for score in scores]


def test_a_source_that_no_batch_can_hold_earns_zero(judge):
    judge.on_batch = lambda sources: 413 if sum(map(len, sources)) > 20 else None
    outcomes = judge.rewarder().judge(PROBLEM["id"], ["50", "1" * 21, "25"])
    assert [outcome.reward for outcome in outcomes] == [0.5, 0.0, 0.25]
    assert outcomes[1].status is Status.TOO_LARGE


def test_an_outage_is_retried_with_the_same_key_and_an_error_with_a_new_one(judge):
    statuses = [503, 500]
    judge.on_batch = lambda sources: statuses.pop() if statuses else None
    judge.errors_left = 1
    assert judge.rewarder().score(PROBLEM["id"], ["50"]) == [0.5]
    assert (len(judge.keys), len(set(judge.keys[:3])), len(set(judge.keys))) == (4, 1, 2)


def test_a_slow_solution_does_not_keep_the_rest_of_the_quota_idle(judge):
    in_flight = []

    def admit(sources):
        in_flight.append(len(judge.sources) - len(judge.ended))
        return 429 if in_flight[-1] + len(sources) > 8 else None

    judge.on_batch = admit
    judge.is_slow = lambda source: source == "0" and len(judge.sources) < 16
    scores = range(16)
    assert judge.rewarder(deadline_s=60).score(PROBLEM["id"], map(str, scores)) == [score / 100 for score in scores]
    assert 8 in in_flight[in_flight.index(1) :]  # it was filled again while the slow one ran


async def interrupt_while_waiting(judge, **options):
    waiting = threading.Event()
    judge.is_slow = lambda source: waiting.set() or True
    step = asyncio.ensure_future(judge.rewarder(**options).score_async(PROBLEM["id"], ["1", "2"]))
    assert await asyncio.to_thread(waiting.wait, 60)
    step.cancel()
    await asyncio.wait([step])


async def test_cancelling_is_repeated_through_an_outage(judge):
    judge.refusals_of_cancel = 1
    await interrupt_while_waiting(judge, outage_s=0)
    assert judge.cancelled == [["0", "1"]]


async def test_attempts_for_the_leaderboards_are_not_cancelled(judge):
    await interrupt_while_waiting(judge, model="a")
    assert (judge.sources, judge.cancelled) == (["1", "2"], [])


def test_a_judge_that_is_down_gives_no_reward_except_for_the_completions_own_fault(caplog):
    with ScriptedJudge() as stopped:
        rewarder = stopped.rewarder(outage_s=0)
    outcomes = rewarder.judge(PROBLEM["id"], ["```json\n50\n```", "", "<think>"])
    assert [(each.reward, each.status) for each in outcomes] == [(None, "fault"), (0, "empty"), (0, "truncated")]
    assert "1 of 3 completions have no reward" in caplog.text


async def test_a_batch_in_flight_when_the_task_is_cancelled_is_cancelled_in_one_call(judge):
    arrived, may_answer = threading.Event(), threading.Event()
    judge.on_batch = lambda sources: arrived.set() or not may_answer.wait(60)
    step = asyncio.ensure_future(judge.rewarder().score_async(PROBLEM["id"], ["1", "2"]))
    await asyncio.to_thread(arrived.wait, 60)
    step.cancel()
    await asyncio.sleep(0.05)
    may_answer.set()
    await asyncio.wait([step])
    assert step.cancelled() and judge.cancelled == [["0", "1"]]


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_a_rewarder_that_has_been_used_works_after_a_fork(judge):
    rewarder = judge.rewarder()
    assert rewarder.score(PROBLEM["id"], ["50"]) == [0.5]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(rewarder.score, (PROBLEM["id"], ["25"])) == [0.25]


def test_arguments_that_do_not_pair_up_are_refused(judge):
    assert judge.rewarder().score([], []) == []
    with pytest.raises(TypeError, match="must be a list"):
        judge.rewarder().score(PROBLEM["id"], "50")
    with pytest.raises(ValueError, match="2 problems for 1 completions"):
        judge.rewarder().score(["a", "b"], ["50"])
    with pytest.raises(TypeError, match="not 43"):
        judge.rewarder().score([43], ["50"])
