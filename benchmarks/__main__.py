"""Measure the judge on this host, which should be otherwise idle: `./run exec python -m benchmarks`."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import httpx

from benchmarks import episodes, latency, load, rewards
from benchmarks.rig import PROGRAMS, Judge, Peer, Rig

MEASURES = (
    "pipeline",
    "round-trip",
    "large-case",
    "episodes",
    "rewards",
    "real",
    "steadiness",
    "burst",
    "light-burst",
    "slow-cases",
    "tiny-cases",
    "history",
)
Measure = Callable[[Rig, Judge], Iterator[str]]  # yields the lines of its report
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(MEASURES))
@click.option("--peer", metavar="URL", help="Also measure a judge that speaks the FrontierCS protocol.")
@click.option("--peer-problems", type=_FOLDER, help="The peer's problems folder, to which the benchmark adds its own.")
@click.option("--checkout", type=_FOLDER, help="A Frontier-CS checkout, for the measure `real`.")
@click.option(
    "--table", type=click.Path(exists=True, path_type=Path), help="A CSV table of solutions and scores, for `real`."
)
@click.option("--burst", "burst_size", default=2000, show_default=True, help="How many submissions `burst` sends.")
@click.option(
    "--other",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Also send the bursts to a stack of this checkout, and compare its CPU use.",
)
@click.option(
    "--keep", type=_FOLDER, help="Keep the stack's data here, so that checkers are not built again next time."
)
def main(
    names: tuple[str, ...],
    peer: str | None,
    peer_problems: Path | None,
    checkout: Path | None,
    table: Path | None,
    burst_size: int,
    other: Path | None,
    keep: Path | None,
) -> None:
    if "real" in names and not (checkout and table):
        raise click.UsageError("`real` needs --checkout and --table")

    def real(rig: Rig, judge: Judge) -> Iterator[str]:
        if checkout and table:
            yield from latency.real_solutions(rig, judge, checkout, table)

    # These measures share one stack with the default settings.
    default_stack_measures: dict[str, Measure] = {
        "pipeline": latency.pipeline,
        "round-trip": latency.round_trip,
        "large-case": load.large_case,
        "episodes": lambda _, judge: episodes.measure(judge.client),
        "rewards": rewards.measure,
        "real": real,
        "steadiness": load.steadiness,
        "burst": lambda rig, judge: load.burst(rig, judge, burst_size, PROGRAMS / "typical_sum.cpp"),
        "light-burst": lambda rig, judge: load.burst(rig, judge, burst_size // 5, PROGRAMS / "sum.cpp"),
    }
    names = names or MEASURES
    with contextlib.ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fjudge-benchmark-")))
        folder = (keep or scratch).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        peer_judge = None
        if peer:
            peer_judge = Peer(cleanup.enter_context(httpx.Client(base_url=peer, timeout=60)), peer_problems)
        rig = Rig(folder, peer_judge, other)

        cores = len(os.sched_getaffinity(0))
        click.echo(f"{cores} cores; medians of submit-to-result times over HTTP, with uncached sources")
        _report(rig, [measure for name, measure in default_stack_measures.items() if name in names])
        _report_with_few_slots(rig, names)
        if "history" in names:  # this measure fills the database, so its stack is never kept
            _report(Rig(scratch, None), [load.history], data_name="history")


def _report(rig: Rig, measures: list[Measure], data_name: str = "data") -> None:
    """Run the measures on one stack, and print their reports."""
    if not measures:
        return
    with rig.up(data_name) as judge:
        for measure in measures:
            for line in measure(rig, judge):
                click.echo(line)


def _report_with_few_slots(rig: Rig, names: tuple[str, ...]) -> None:
    """Run those of the named measures that need a judge with exactly one or two slots, and print their reports."""
    if "slow-cases" not in names and "tiny-cases" not in names:
        return
    if "slow-cases" in names:
        with rig.up(SLOTS="2") as judge:
            two_slots_s = latency.slow_cases_s(rig, judge)
    with rig.up(SLOTS="1") as judge:
        if "slow-cases" in names:
            speed_up = latency.slow_cases_s(rig, judge) / two_slots_s
            click.echo(f"ten cases of 0.5 s on two slots: {two_slots_s:.2f} s, {speed_up:.2f} x as fast as on one")
        if "tiny-cases" in names:
            for line in latency.tiny_cases(rig, judge):
                click.echo(line)


main()
