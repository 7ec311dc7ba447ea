"""Measures the judge under load: a burst, a backlog, large files and a long history."""

import asyncio
import collections
import math
import os
import random
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import aiohttp
import asyncpg

from benchmarks.cpu import exited_children_cpu_s, postgres_cpu_s, process_cpu_s
from benchmarks.rig import Judge, Rig, compile_plainly, fresh, fresh_program, seconds_for, sum_cases, timed
from fjudge import api
from fjudge.client import Client
from fjudge_cli.stack.data_folder import read_settings
from tests.support.copies import with_copies

_WORKERS = ("compiler", "judge")
_SERVICES = ("gateway", *_WORKERS, "minio", "rabbitmq")  # PostgreSQL is left out: it is many processes
_CONNECTIONS = 32
_STEADINESS_ROUNDS = 50
_COPY_WITH_CASES = f"""{with_copies({}, {})}
    INSERT INTO cases (evaluation, position, result) SELECT copies.id, position, result
    FROM copies, cases JOIN evaluations e ON e.id = evaluation WHERE e.submission = $1"""


def _cpu_s_by_component(judge: Judge) -> dict[str, float]:
    """Return the CPU time that each component has used so far. The jails' is that of the workers' exited children."""
    return {
        "jails": sum(exited_children_cpu_s(judge.pid(name)) for name in _WORKERS),
        **{name: process_cpu_s(judge.pid(name)) for name in _SERVICES},
        "postgres": postgres_cpu_s(judge.pid("postgres")),
        "idle": int(Path("/proc/stat").read_text().split()[4]) / os.sysconf("SC_CLK_TCK"),
    }


def _with_own_binary(source: bytes) -> bytes:
    """Add random code to a source. As with real solutions, no judge has its binary, and the library's code moves."""
    code = (
        f'void filler() {{ asm(".fill {random.randrange(1000, 20_000)}, 1, 0x90\\n.ascii \\"{uuid.uuid4()}\\""); }}\n'
    )
    return source + code.encode()


async def _submit_concurrently(url: str, token: str, problem: str, source: Path, count: int) -> list[str]:
    """Send `count` submissions, each in a request of its own. Return their ids."""
    headers = {"Authorization": f"Bearer {token}"}
    connector = aiohttp.TCPConnector(limit=_CONNECTIONS)
    async with aiohttp.ClientSession(url, headers=headers, connector=connector) as session:

        async def submit() -> str:
            body = {"problem": problem, "source": _with_own_binary(source.read_bytes()).decode()}
            async with session.post("/api/v1/submissions", json=body, raise_for_status=True) as response:
                return str((await response.json())["id"])

        return await asyncio.gather(*(submit() for _ in range(count)))


class _Bursts:
    """Sends bursts of one program to one judge, and adds up what they cost."""

    def __init__(self, rig: Rig, judge: Judge, source: Path) -> None:
        self._judge = judge
        self._source = source
        self._problem = f"algorithmic/{rig.add_problem(judge, 'one', sum_cases(1))}"
        self._results: list[api.Submission] = []
        self._cpu_s: dict[str, float] = collections.defaultdict(float)
        self._sending_s = self._total_s = 0.0
        token = judge.client.create_token(api.NewToken("burst")).token
        assert token
        self._token = token

    def send(self, count: int) -> None:
        """Send one burst, and wait for its results."""
        client = self._judge.client
        cpu_before = _cpu_s_by_component(self._judge)
        sending = _submit_concurrently(client.url, self._token, self._problem, self._source, count)
        sending_s, ids = timed(lambda: asyncio.run(sending))
        judging_s, results = timed(lambda: client.wait_many(ids))
        for name, cpu_s in _cpu_s_by_component(self._judge).items():
            self._cpu_s[name] += cpu_s - cpu_before[name]
        self._results += results
        self._sending_s += sending_s
        self._total_s += sending_s + judging_s

    def cpu_ms_each(self) -> dict[str, float]:
        """Return the CPU time outside jails for each submission: that of each component, and the total."""
        each = {name: self._cpu_s[name] * 1000 / len(self._results) for name in (*_SERVICES, "postgres")}
        return each | {"total": sum(each.values())}

    def report(self) -> Iterator[str]:
        count = len(self._results)
        core_s = self._total_s * len(os.sched_getaffinity(0))
        accepted = sum(result.verdict == "accepted" for result in self._results)
        leased_s = self._judge.leased_s(*(result.id for result in self._results))
        shares = (f"{name} {cpu_s / core_s:.1%}" for name, cpu_s in self._cpu_s.items())
        costs = (f"{name} {cpu_ms:.1f}" for name, cpu_ms in self.cpu_ms_each().items())
        yield f"  received at {count / self._sending_s:.0f} a second; {accepted} judged correct"
        yield f"  {count / self._total_s:.1f} judged a second; cores leased {leased_s / core_s:.0%} of the time"
        yield f"  share of the cores' time: {', '.join(shares)}"
        yield f"  CPU ms for each submission: in jails {self._cpu_s['jails'] * 1000 / count:.0f}; {', '.join(costs)}"


def burst(rig: Rig, judge: Judge, count: int, source: Path) -> Iterator[str]:
    """Measure how fast a burst of submissions is received and judged, and where the cores' time goes."""
    ours = _Bursts(rig, judge, source)
    yield f"burst of {count} x {source.name}:"
    if not rig.other:
        ours.send(count)
        yield from ours.report()
        return
    with rig.up("other", checkout=rig.other) as other_judge:
        theirs = _Bursts(rig, other_judge, source)
        for bursts in (ours, theirs, theirs, ours):  # in this order, steady drift in the host's speed cancels out
            bursts.send(math.ceil(count / 2))
    yield from ours.report()
    yield "the other checkout:"
    yield from theirs.report()
    their_ms = theirs.cpu_ms_each()
    ratios = (f"{name} {cpu_ms / their_ms[name]:.2f}" for name, cpu_ms in ours.cpu_ms_each().items() if their_ms[name])
    yield f"CPU outside jails, as a multiple of the other checkout's: {', '.join(ratios)}"


class _NearLimitSolutions:
    """Two solutions that need 90% of their time limit: one watches its CPU clock, and one does fixed work."""

    def __init__(self, rig: Rig, judge: Judge) -> None:
        self._judge = judge
        cases = sum_cases(80_000)
        self._input, _ = cases[0]
        self._binary = compile_plainly("fixed_work.cpp", rig.folder / "fixed")
        fixed_work = fresh_program("fixed_work.cpp")

        calibration = rig.add_problem(judge, "roomy", cases, "10s")
        typical_ms = median(judge.judge_correct(calibration, fixed_work).cases[0].cpu_ms for _ in range(11))
        self.limit_ms = round(typical_ms / 0.9)
        limit = f"{self.limit_ms}ms"
        clock_problem = rig.add_problem(judge, "watched", sum_cases(round(self.limit_ms * 0.9)), limit)
        self._solutions = {
            "clock-watcher": (clock_problem, fresh_program("slow_sum.cpp")),
            "fixed work": (rig.add_problem(judge, "tight", cases, limit), fixed_work),
        }

    def measure(self, condition: str, *, with_baseline: bool = False) -> Iterator[str]:
        """Judge both solutions many times, and report their spread. The baseline is the fixed work with no judge."""
        cases_by_solution: dict[str, list[api.Case]] = {name: [] for name in self._solutions}
        baseline_ms = []
        for _ in range(_STEADINESS_ROUNDS):
            for name, (problem, source) in self._solutions.items():
                cases_by_solution[name] += self._judge.judge(problem, source).cases
            if with_baseline:
                baseline_ms.append(1000 * seconds_for(self._run_without_judge))
        for name, cases in cases_by_solution.items():
            passed = sum(case.verdict == "accepted" for case in cases)
            rerun = sum(bool(case.reruns) for case in cases)
            spread = self._spread([case.cpu_ms for case in cases])
            yield f"  {name}, {condition}: {passed} of {len(cases)} pass, {rerun} run again; {spread}"
        if with_baseline:
            passed = sum(ms <= self.limit_ms for ms in baseline_ms)
            yield f"  fixed work with no judge: {passed} within the limit; {self._spread(baseline_ms)}"

    def _run_without_judge(self) -> None:
        subprocess.run([self._binary], input=self._input.encode(), capture_output=True)

    def _spread(self, times_ms: list[float]) -> str:
        shares = [ms / self.limit_ms for ms in times_ms]
        return f"{min(shares):.0%} / {median(shares):.0%} / {max(shares):.0%}"


def steadiness(rig: Rig, judge: Judge) -> Iterator[str]:
    """Measure how reliably solutions near their time limit pass, on an idle judge and behind a backlog."""
    backlog_problem = f"algorithmic/{rig.add_problem(judge, 'one', sum_cases(1))}"
    solutions = _NearLimitSolutions(rig, judge)
    yield f"at 90% of a {solutions.limit_ms} ms limit (minimum / median / maximum share of the limit):"
    yield from solutions.measure("idle", with_baseline=True)
    with Client(judge.client.url, judge.client.create_token(api.NewToken("backlog")).token) as agent:
        agent.submit_many([api.NewSubmission(backlog_problem, fresh_program("sum.cpp").decode()) for _ in range(1000)])
        yield from solutions.measure("at full load")
        unfinished = [submission for submission in agent.submissions() if not submission.ended]
        if not unfinished:
            raise RuntimeError("the backlog ran out before the measurement ended, so the judge was not at full load")
        for submission in unfinished:
            agent.cancel(submission.id)


def _peak_memory_mib(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def large_case(rig: Rig, judge: Judge) -> Iterator[str]:
    """Measure whether the services' peak memory grows with the size of a test case."""

    def peaks_after_case(megabytes: int) -> dict[str, int]:
        text = f"{time.time()}\n".ljust(megabytes * 10**6, "x")
        problem = rig.add_problem(judge, f"large-{megabytes}", [(text, text)], "10s")
        judge.judge_correct(problem, fresh_program("copy.cpp"))
        return {name: _peak_memory_mib(judge.pid(name)) for name in _SERVICES}

    before = peaks_after_case(10)
    after = peaks_after_case(100)
    growth = ", ".join(f"{name} {before[name]} to {after[name]}" for name in before)
    yield f"peak memory in MiB, after a 10 MB case and after a 100 MB one: {growth}"


async def _fill_database(judge: Judge, submission_id: str, size: int) -> None:
    database = await asyncpg.connect(read_settings(judge.data, "gateway")["FJUDGE_DATABASE_URL"])
    stored = await database.fetchval("SELECT count(*) FROM submissions")
    await database.execute(_COPY_WITH_CASES, submission_id, size - stored)
    await database.execute("CHECKPOINT")
    await database.close()


def history(rig: Rig, judge: Judge) -> Iterator[str]:
    """Measure how much slower submitting, getting and listing become as stored submissions grow tenfold."""
    problem = f"algorithmic/{rig.add_problem(judge, 'one', sum_cases(1))}"
    with Client(judge.client.url, judge.client.create_token(api.NewToken("history")).token) as agent:
        original = agent.wait(agent.submit(problem, fresh_program("sum.cpp")).id)

        def median_times_at(size: int) -> dict[str, float]:
            asyncio.run(_fill_database(judge, original.id, size))
            times: dict[str, list[float]] = {"submit": [], "get": [], "list": []}
            for _ in range(100):
                submit_s, submission = timed(lambda: agent.submit(problem, fresh(b"?")))
                agent.wait(submission.id)
                times["submit"].append(submit_s)
                times["get"].append(seconds_for(lambda: agent.get(original.id)))
                times["list"].append(seconds_for(lambda: next(agent.submissions())))
            return {name: median(seconds) for name, seconds in times.items()}

        before = median_times_at(10_000)
        after = median_times_at(100_000)
    for name, seconds in after.items():
        yield f"{name} at 100,000 stored: {seconds * 1000:.1f} ms = {seconds / before[name]:.2f} x its time at 10,000"
