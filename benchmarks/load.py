"""How the judge holds up: under a burst, beside busy neighbours, with large files and with a large history."""

import asyncio
import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median

import aiohttp
import asyncpg

from benchmarks.rig import Judge, Rig, compile_plainly, fresh, sums, timed
from fjudge import api
from fjudge.client import Client
from fjudge_cli.stack.data_folder import read_settings

_WORKERS = ("compiler", "judge")
_SENDERS = 32
_STEADY_RUNS = 50
# Copies of one real submission, with its evaluation and cases, under new ids.
_MULTIPLY = """
    WITH added AS (
        INSERT INTO submissions (id, owner, problem, files)
        SELECT 'sub_' || left(md5(random()::text), 24), owner, problem, files
        FROM submissions, generate_series(1, $2 - (SELECT count(*) FROM submissions)) WHERE id = $1 RETURNING id
    ), judged AS (
        INSERT INTO evaluations (submission, owner, version_id, suite, official, state, due, verdict, score,
                                 score_unbounded, outcome, provenance, started_at, finished_at)
        SELECT added.id, owner, version_id, suite, official, state, due, verdict, score,
               score_unbounded, outcome, provenance, started_at, finished_at
        FROM added, evaluations WHERE submission = $1 RETURNING id
    )
    INSERT INTO cases SELECT judged.id, position, result
    FROM judged, cases JOIN evaluations e ON e.id = evaluation WHERE submission = $1"""


def _cpu_s(judge: Judge) -> dict[str, float]:
    """The CPU time that each part has used so far. The jails are the workers' ended children."""

    def used(pid: int, first_field: int) -> float:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[first_field]) + int(fields[first_field + 1])) / os.sysconf("SC_CLK_TCK")

    own, ended_children, postgres = 11, 13, judge.pid("postgres")
    backends = map(int, Path(f"/proc/{postgres}/task/{postgres}/children").read_text().split())
    return {
        "jails": sum(used(judge.pid(name), ended_children) for name in _WORKERS),
        **{name: used(judge.pid(name), own) for name in ("gateway", *_WORKERS, "minio", "rabbitmq")},
        "postgres": used(postgres, ended_children) + sum(used(pid, own) for pid in backends),
        "idle": int(Path("/proc/stat").read_text().split()[4]) / os.sysconf("SC_CLK_TCK"),
    }


def burst(rig: Rig, judge: Judge, count: int, source: Path) -> Iterator[str]:
    problem = f"algorithmic/{rig.problem(judge, 'one', sums(1))}"
    token = judge.client.create_token(api.NewToken("burst")).token

    async def send() -> list[str]:
        headers, connector = {"Authorization": f"Bearer {token}"}, aiohttp.TCPConnector(limit=_SENDERS)
        async with aiohttp.ClientSession(judge.client.url, headers=headers, connector=connector) as session:

            async def one() -> str:
                wanted = {"problem": problem, "source": fresh(source.read_bytes()).decode()}
                async with session.post("/api/v1/submissions", json=wanted, raise_for_status=True) as answer:
                    return str((await answer.json())["id"])

            return await asyncio.gather(*(one() for _ in range(count)))

    before = _cpu_s(judge)
    sending_s, ids = timed(lambda: asyncio.run(send()))
    judging_s, results = timed(lambda: judge.client.wait_many(ids))
    whole_s = (sending_s + judging_s) * len(os.sched_getaffinity(0))
    shares = {name: (after - before[name]) / whole_s for name, after in _cpu_s(judge).items()}
    right = sum(result.verdict == "accepted" for result in results)
    yield f"burst of {count} x {source.name}: accepted at {count / sending_s:.0f} a second; {right} judged right"
    leased = judge.leased_s(*ids) / whole_s
    yield f"  {count / (sending_s + judging_s):.1f} judged a second; cores leased {leased:.0%} of the time"
    yield "  the cores' time: " + ", ".join(f"{name} {share:.1%}" for name, share in shares.items())


def steadiness(rig: Rig, judge: Judge) -> Iterator[str]:
    """Two solutions at 90% of their limit: one that watches its clock, and one with a fixed amount of work."""
    work, fixed, watcher = sums(80_000), fresh("fixed_work.cpp"), fresh("slow_sum.cpp")
    roomy, crowd = rig.problem(judge, "roomy", work, "10s"), rig.problem(judge, "one", sums(1))
    limit_ms = round(median(judge.accept(roomy, fixed).cases[0].cpu_ms for _ in range(11)) / 0.9)
    entrants = {
        "clock-watcher": (rig.problem(judge, "watched", sums(round(limit_ms * 0.9)), f"{limit_ms}ms"), watcher),
        "fixed work": (rig.problem(judge, "tight", work, f"{limit_ms}ms"), fixed),
    }
    binary = compile_plainly("fixed_work.cpp", rig.folder / "fixed")

    def shares(times_ms: Iterable[float]) -> str:
        ordered = sorted(each / limit_ms for each in times_ms)
        return f"{ordered[0]:.0%} / {median(ordered):.0%} / {ordered[-1]:.0%}"

    def bare_ms() -> float:
        return 1000 * timed(lambda: subprocess.run([binary], input=work[0][0].encode(), capture_output=True))[0]

    def spread(when: str, *, with_bare: bool = False) -> Iterator[str]:
        cases: dict[str, list[api.Case]] = {name: [] for name in entrants}
        bare = []
        for _ in range(_STEADY_RUNS):
            for name, entrant in entrants.items():
                cases[name] += judge.judge(*entrant).cases
            bare += [bare_ms()] if with_bare else []
        for name, runs in cases.items():
            passed, again = sum(c.verdict == "accepted" for c in runs), sum(bool(c.reruns) for c in runs)
            yield f"  {name}, {when}: {passed} of {len(runs)} pass, {again} run again; {shares(c.cpu_ms for c in runs)}"
        if bare:
            yield f"  fixed work with no judge: {sum(ms <= limit_ms for ms in bare)} within the limit; {shares(bare)}"

    yield f"at 90% of a {limit_ms} ms limit (least / median / most of it):"
    yield from spread("idle", with_bare=True)
    with Client(judge.client.url, judge.client.create_token(api.NewToken("crowd")).token) as other:
        other.submit_many([api.NewSubmission(f"algorithmic/{crowd}", fresh("sum.cpp").decode()) for _ in range(1000)])
        yield from spread("at full load")
        if not (left := [each for each in other.submissions() if not each.ended]):
            raise RuntimeError("the load ended before the measure did")
        for submission in left:
            other.cancel(submission.id)


def large_case(rig: Rig, judge: Judge) -> Iterator[str]:
    def peaks_mib() -> dict[str, int]:
        parts = ("gateway", *_WORKERS, "minio", "rabbitmq")
        status = {name: Path(f"/proc/{judge.pid(name)}/status").read_text() for name in parts}
        return {name: int(text.partition("VmHWM:")[2].split()[0]) // 1024 for name, text in status.items()}

    def peaks_after(megabytes: int) -> dict[str, int]:
        text = f"{time.time()}\n".ljust(megabytes * 10**6, "x")
        judge.accept(rig.problem(judge, f"large-{megabytes}", [(text, text)], "10s"), fresh("copy.cpp"))
        return peaks_mib()

    before, after = peaks_after(10), peaks_after(100)
    growth = ", ".join(f"{name} {before[name]} to {after[name]}" for name in before)
    yield f"peak memory in MiB, after a 10 MB case and after a 100 MB one: {growth}"


def history(rig: Rig, judge: Judge) -> Iterator[str]:
    problem = f"algorithmic/{rig.problem(judge, 'one', sums(1))}"
    agent = Client(judge.client.url, judge.client.create_token(api.NewToken("history")).token)
    first = agent.wait(agent.submit(problem, fresh("sum.cpp")).id)

    async def grow(size: int) -> None:
        database = await asyncpg.connect(read_settings(judge.data, "gateway")["FJUDGE_DATABASE_URL"])
        await database.execute(_MULTIPLY, first.id, size)
        await database.execute("CHECKPOINT")
        await database.close()

    def one_round() -> tuple[float, ...]:
        submit_s, submission = timed(lambda: agent.submit(problem, fresh(b"?")))
        agent.wait(submission.id)
        return submit_s, timed(lambda: agent.get(first.id))[0], timed(lambda: next(agent.submissions()))[0]

    def medians_at(size: int) -> list[float]:
        asyncio.run(grow(size))
        return [median(times) for times in zip(*(one_round() for _ in range(100)), strict=True)]

    with agent:
        small, large = medians_at(10_000), medians_at(100_000)
    for name, before, after in zip(("submit", "get", "list"), small, large, strict=True):
        yield f"{name} at 100,000 stored: {after * 1000:.1f} ms = {after / before:.2f} x its time at 10,000"
