"""Measure the judge on this host, which should be otherwise idle: `./run exec python -m benchmarks`."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import httpx

from benchmarks import episodes, latency, load
from benchmarks.rig import PROGRAMS, Judge, Peer, Rig

MEASURES = (
    "pipeline",
    "round-trip",
    "large-case",
    "episodes",
    "real",
    "steadiness",
    "burst",
    "light-burst",
    "slow-cases",
    "tiny-cases",
    "history",
)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(MEASURES))
@click.option("--peer", metavar="URL", help="Also measure a judge that speaks the FrontierCS protocol.")
@click.option("--peer-problems", type=_FOLDER, help="The peer's problems folder, to which the benchmark adds its own.")
@click.option("--checkout", type=_FOLDER, help="A Frontier-CS checkout, for the measure `real`.")
@click.option("--table", type=click.Path(exists=True, path_type=Path), help="Its solutions and scores, as CSV.")
@click.option("--burst", "burst_size", default=2000, show_default=True)
@click.option("--keep", type=_FOLDER, help="Keep the stack here, so that a later run need not build checkers again.")
def main(
    names: tuple[str, ...],
    peer: str | None,
    peer_problems: Path | None,
    checkout: Path | None,
    table: Path | None,
    burst_size: int,
    keep: Path | None,
) -> None:
    if "real" in names and not (checkout and table):
        raise click.UsageError("`real` needs --checkout and --table")

    def real(rig: Rig, judge: Judge) -> Iterator[str]:
        return latency.real_solutions(rig, judge, checkout, table) if checkout and table else iter(())

    on_all_cores: dict[str, Callable[[Rig, Judge], Iterator[str]]] = {
        "pipeline": latency.pipeline,
        "round-trip": latency.round_trip,
        "large-case": load.large_case,
        "episodes": lambda _, judge: episodes.measure(judge.client),
        "real": real,
        "steadiness": load.steadiness,
        "burst": lambda rig, judge: load.burst(rig, judge, burst_size, PROGRAMS / "typical_sum.cpp"),
        "light-burst": lambda rig, judge: load.burst(rig, judge, burst_size // 5, PROGRAMS / "sum.cpp"),
    }
    with contextlib.ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="fjudge-benchmark-")))
        other = Peer(held.enter_context(httpx.Client(base_url=peer, timeout=60)), peer_problems) if peer else None
        (keep or scratch).mkdir(parents=True, exist_ok=True)
        wanted = names or MEASURES
        for line in _measure(Rig((keep or scratch).resolve(), other), wanted, on_all_cores):
            click.echo(line)
        if "history" in wanted:  # on a stack that is never kept, since it fills the database
            with (rig := Rig(scratch, None)).up("history") as judge:
                click.echo("\n".join(load.history(rig, judge)))


def _measure(
    rig: Rig, wanted: tuple[str, ...], on_all_cores: dict[str, Callable[[Rig, Judge], Iterator[str]]]
) -> Iterator[str]:
    yield f"{len(os.sched_getaffinity(0))} cores; medians of submit-to-result times over HTTP, with fresh sources"
    if chosen := [measure for name, measure in on_all_cores.items() if name in wanted]:
        with rig.up() as judge:
            for measure in chosen:
                yield from measure(rig, judge)
    if "slow-cases" in wanted:
        with rig.up(SLOTS="2") as judge:
            two_slots_s = latency.slow_cases_s(rig, judge)
    if {"slow-cases", "tiny-cases"} & set(wanted):
        with rig.up(SLOTS="1") as judge:
            if "slow-cases" in wanted:
                speed_up = latency.slow_cases_s(rig, judge) / two_slots_s
                yield f"ten cases of 0.5 s on two slots: {two_slots_s:.2f} s, {speed_up:.2f} x as fast as on one"
            if "tiny-cases" in wanted:
                yield from latency.tiny_cases(rig, judge)


main()
