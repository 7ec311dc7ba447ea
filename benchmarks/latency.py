"""Measures how long one submission takes on an idle judge."""

import csv
import math
import os
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.rig import Judge, Peer, Rig, compile_plainly, fresh, fresh_program, seconds_for, sum_cases, timed
from fjudge.sandbox.affinity import pinned

_ROUND_TRIPS = 100_000
_EXTRA_CASES = 200


def _median_times(rounds: int, *calls: Callable[[], object]) -> list[float]:
    """Return the median time of each call, in seconds.

    The calls take turns, so that drift in the host's speed affects all equally. One extra round warms up first.
    """
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, call_times in zip(calls, times, strict=True):
            call_times.append(seconds_for(call))
    return [median(call_times[1:]) for call_times in times]


def _run_without_sandbox(solution: Path, checker: Path, input_path: Path) -> None:
    output_path = solution.with_suffix(".out")
    with input_path.open() as stdin, output_path.open("w") as stdout:
        subprocess.run([solution], stdin=stdin, stdout=stdout, check=True)
    subprocess.run([checker, input_path, output_path, input_path.with_suffix(".ans")], check=True)


def pipeline(rig: Rig, judge: Judge) -> Iterator[str]:
    """Time a+b from submission to result, against a plain compile, an execution with no sandbox, and the peer."""
    problem = rig.add_problem(judge, "one", sum_cases(1))
    solution = rig.folder / "sum"
    checker = compile_plainly("same_bytes.cc", rig.folder / "checker")
    seconds_by_submission: dict[str, float] = {}

    def submit() -> None:
        seconds, result = timed(lambda: judge.judge_correct(problem, fresh_program("sum.cpp")))
        seconds_by_submission[result.id] = seconds

    calls: list[Callable[[], object]] = [
        submit,
        lambda: compile_plainly("sum.cpp", solution),
        lambda: _run_without_sandbox(solution, checker, rig.first_input(problem)),
    ]
    peer = rig.peer_with_our_problems
    if peer:
        calls.append(lambda: peer.judge_correct(problem, fresh_program("sum.cpp")))
    total_s, compile_s, execute_s, *peer_times = _median_times(21, *calls)
    overheads = [seconds - judge.leased_s(submission) for submission, seconds in seconds_by_submission.items()]
    overhead_s = median(overheads[1:])  # the first submission was the warm-up

    yield f"a+b, whole pipeline: {total_s:.3f} s = {total_s / compile_s:.2f} x plain g++ ({compile_s:.3f} s)"
    yield f"  baseline, g++ then solution and checker with no sandbox: {compile_s + execute_s:.3f} s"
    for peer_s in peer_times:
        yield f"  peer: {peer_s:.3f} s = {peer_s / compile_s:.2f} x plain g++"
    yield f"added by HTTP, database, broker and store: {overhead_s * 1000:.0f} ms"


def tiny_cases(rig: Rig, judge: Judge) -> Iterator[str]:
    """Measure the cost of each extra case, by comparing a short problem with a long one. Needs a one-slot judge."""
    short = rig.add_problem(judge, "one", sum_cases(1))
    long = rig.add_problem(judge, "many", sum_cases(*range(1 + _EXTRA_CASES)))
    solution = compile_plainly("sum.cpp", rig.folder / "sum")
    checker = compile_plainly("same_bytes.cc", rig.folder / "checker")

    def submit(target: Judge | Peer, problem: str) -> None:
        target.judge_correct(problem, fresh_program("sum.cpp"))

    calls = [partial(submit, judge, short), partial(submit, judge, long)]
    peer = rig.peer_with_our_problems
    if peer:
        calls += [partial(submit, peer, short), partial(submit, peer, long)]
    short_s, long_s, *peer_times = _median_times(7, *calls)
    case_s = (long_s - short_s) / _EXTRA_CASES
    (baseline_s,) = _median_times(200, lambda: _run_without_sandbox(solution, checker, rig.first_input(short)))

    yield f"each further tiny case, one slot: {case_s * 1000:.1f} ms (no sandbox: {baseline_s * 1000:.1f} ms)"
    if peer:
        peer_short_s, peer_long_s = peer_times
        peer_case_s = (peer_long_s - peer_short_s) / _EXTRA_CASES
        yield f"  peer: {peer_case_s * 1000:.1f} ms; ours is {case_s / peer_case_s:.2f} x that"


def slow_cases_s(rig: Rig, judge: Judge) -> float:
    """Return the median time to judge ten cases that each use half a second of CPU time."""
    problem = rig.add_problem(judge, "slow", sum_cases(*[500] * 10))
    (seconds,) = _median_times(3, lambda: judge.judge_correct(problem, fresh_program("slow_sum.cpp")))
    return seconds


def round_trip(rig: Rig, judge: Judge) -> Iterator[str]:
    """Time one exchange between a solution and its interactor, against plain pipes on one core."""
    problem = rig.add_problem(judge, "talk", [(f"{_ROUND_TRIPS}\n", "")], "10s", "answer.cc")
    solution = compile_plainly("ask.cpp", rig.folder / "ask")
    command = [compile_plainly("answer.cc", rig.folder / "answer"), rig.first_input(problem)]

    def talk_over_pipes(new_sessions: bool) -> None:
        pipe = subprocess.PIPE
        with (
            pinned([max(os.sched_getaffinity(0))]),
            subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=new_sessions) as interactor,
        ):
            subprocess.run(
                [solution], stdin=interactor.stdout, stdout=interactor.stdin, start_new_session=new_sessions, check=True
            )

    def microseconds_each(totals_s: list[float]) -> float:
        return median(totals_s) / _ROUND_TRIPS * 1e6

    jailed, plain, in_sessions = [], [], []
    for _ in range(11):
        jailed.append(judge.judge_correct(problem, fresh_program("ask.cpp")).cases[0].wall_ms / 1000)
        plain.append(seconds_for(lambda: talk_over_pipes(new_sessions=False)))
        in_sessions.append(seconds_for(lambda: talk_over_pipes(new_sessions=True)))
    jailed_us, plain_us, sessions_us = map(microseconds_each, (jailed, plain, in_sessions))
    ratio = jailed_us / plain_us
    yield f"interactive round trip: {jailed_us:.1f} us = {ratio:.2f} x bare pipes on one core ({plain_us:.1f} us)"
    yield f"  bare pipes between two sessions, which Linux may schedule as two groups, like jails: {sessions_us:.1f} us"


def real_solutions(rig: Rig, judge: Judge, checkout: Path, table: Path) -> Iterator[str]:
    """Time the solutions of a score table one at a time, here and on the peer, and count the scores that match."""
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    judge.import_problems(checkout, {row["problem"] for row in rows})
    times, compile_times, peer_times = [], [], []
    matches = peer_matches = 0
    for row in rows:
        problem = row["problem"].partition("/")[2]
        source = fresh((checkout / row["solution"]).read_bytes())
        seconds, result = timed(partial(judge.judge, problem, source))
        times.append(seconds)
        compile_times.append(judge.leased_s(result.id, workers=["compiler"]))
        if _is_close(result.score, row["score"]) and _is_close(result.score_unbounded, row["score_unbounded"]):
            matches += 1
        if rig.peer:
            seconds, score = timed(partial(rig.peer.judge, problem, source))
            peer_times.append(seconds)
            if _is_close(score or 0, row["score"]):
                peer_matches += 1
    yield f"real solutions, one at a time: median {median(times):.3f} s; {matches} of {len(rows)} match the table"
    rest_s = median(total_s - compile_s for total_s, compile_s in zip(times, compile_times, strict=True))
    yield f"  medians of its parts: compiling and linking {median(compile_times):.3f} s; all the rest {rest_s:.3f} s"
    if peer_times:
        peer_s = median(peer_times)
        speed_up = peer_s / median(times)
        yield f"  peer: median {peer_s:.3f} s, so ours is {speed_up:.2f} x as fast; {peer_matches} match the table"


def _is_close(score: float | None, expected: str) -> bool:
    return score is not None and math.isclose(score, float(expected), rel_tol=1e-14, abs_tol=1e-6)
