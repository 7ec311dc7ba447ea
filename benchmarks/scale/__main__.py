"""Measure the control plane under load: `./run exec python -m benchmarks.scale [NAME...] [--other CHECKOUT]`."""

import inspect
from collections.abc import Callable, Coroutine
from pathlib import Path

import click
import uvloop

from benchmarks.scale import control_plane, leaderboard, listings, scheduling, throughput, waiting
from benchmarks.scale.control_plane import THIS_CHECKOUT, ControlPlane
from fjudge.settings import lift_open_file_limit

type Figures = dict[str, float]

MEASURES: dict[str, Callable[[ControlPlane], Figures | Coroutine[None, None, Figures]]] = {
    "cost": throughput.cost,
    "two-gateways": throughput.two_gateways,
    "lone": throughput.lone,
    "training": scheduling.training,
    "rounds": scheduling.rounds,
    "heartbeats": scheduling.heartbeats,
    "long-polls": waiting.long_polls,
    "streams": waiting.streams,
    "listings": listings.measure,
    "leaderboard": leaderboard.measure,
}


def _measure(name: str, checkout: Path) -> Figures:
    """Run one measure on a new stack."""
    with control_plane.start(checkout) as plane:
        result = MEASURES[name](plane)
        return uvloop.run(result) if inspect.isawaitable(result) else result


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option(
    "--other",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Also measure this checkout, such as an earlier release, and give the ratios.",
)
def main(names: tuple[str, ...], other: Path | None) -> None:
    lift_open_file_limit()
    for name in names or MEASURES:
        ours = _measure(name, THIS_CHECKOUT)
        theirs = _measure(name, other) if other else {}
        width = max(map(len, ours))
        click.echo(f"{name:{width + 2}}{'this':>10}" + (f"{'other':>10}{'ratio':>10}" if other else ""))
        for label, value in ours.items():
            line = f"  {label:{width}}{value:10.4g}"
            if label in theirs:
                line += f"{theirs[label]:10.4g}" + (f"{value / theirs[label]:10.2f}" if theirs[label] else "")
            click.echo(line)


main()
