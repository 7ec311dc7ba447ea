"""How quickly an episode starts and answers, and what an idle one costs."""

import re
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fjudge.client import Client

_PROBLEM, _OPEN, _CALLS = "algorithmic/example-tour", 200, 200


def measure(client: Client) -> Iterator[str]:
    for network in (True, False):
        yield from _measure(client, network)


def _measure(client: Client, network: bool) -> Iterator[str]:
    opened: list[str] = []

    def start() -> None:
        opened.append(client.start_episode(_PROBLEM, network=network).id)
        _trivial_call(client, opened[-1])

    start()
    before = _settled_free_bytes()
    start_ms = _median_ms(start, _OPEN - 1)
    each_mb = (before - _settled_free_bytes()) / (_OPEN - 1) / 1e6
    turns = iter(opened)
    call_ms = _median_ms(lambda: _trivial_call(client, next(turns)), _CALLS)
    yield (
        f"episodes {'with' if network else 'without'} a network: {start_ms:.0f} ms from start to first result; "
        f"{call_ms:.1f} ms for a trivial bash call; {each_mb:.1f} MB of the host's memory for each of {_OPEN} idle"
    )
    for episode in opened:
        client.close_episode(episode)


def _trivial_call(client: Client, episode: str) -> None:
    if (result := client.call_tool(episode, "bash", {"command": "true"})).is_error:
        raise RuntimeError(result.text)


def _median_ms(work: Callable[[], None], count: int) -> float:
    times = []
    for _ in range(count):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def _settled_free_bytes() -> int:
    """Of the whole host, so the kernel's share counts too."""
    time.sleep(10)
    return int(re.findall(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[0]) * 1024
