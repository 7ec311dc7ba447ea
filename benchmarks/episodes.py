"""Measures how quickly an episode starts and answers a tool call, and how much memory an idle one uses."""

import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.rig import seconds_for
from fjudge.client import Client

_PROBLEM = "algorithmic/example-tour"
_EPISODES = 200
_NETWORKS = {"allowlist": None, "open": True, "none": False}  # what an episode asks for, to get each


def measure(client: Client) -> Iterator[str]:
    for name, network in _NETWORKS.items():
        yield from _measure(client, name, network)


def _measure(client: Client, name: str, network: bool | None) -> Iterator[str]:
    episodes: list[str] = []

    def start_episode() -> None:
        episode = client.start_episode(_PROBLEM, network=network)
        if episode.network_access != name:
            raise RuntimeError(f"the episode has the network {episode.network_access!r}, not {name!r}")
        episodes.append(episode.id)
        _trivial_call(client, episode.id)

    start_episode()  # the first episode warms the worker up, and is not measured
    available_before = _available_memory_bytes()
    start_times = [seconds_for(start_episode) for _ in range(_EPISODES - 1)]
    episode_mb = (available_before - _available_memory_bytes()) / len(start_times) / 1e6
    call_times = [seconds_for(partial(_trivial_call, client, episode)) for episode in episodes]
    yield (
        f"episodes with the network {name!r}: "
        f"{1000 * median(start_times):.0f} ms from start to first result; "
        f"{1000 * median(call_times):.1f} ms for a trivial bash call; "
        f"{episode_mb:.1f} MB of the host's memory for each of {_EPISODES} idle episodes"
    )
    for episode in episodes:
        client.close_episode(episode)


def _trivial_call(client: Client, episode: str) -> None:
    result = client.call_tool(episode, "bash", {"command": "true"})
    if result.is_error:
        raise RuntimeError(result.text)


def _available_memory_bytes() -> int:
    """Wait for memory use to settle, and return what the whole host has available, so the kernel's use counts too."""
    time.sleep(10)
    return int(re.findall(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[0]) * 1024
