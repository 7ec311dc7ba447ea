"""The settings that all worker services share. A process reads them once, at start, and passes them down."""

import os
import re
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from msgspec import Struct

from fjudge import settings
from fjudge.errors import HostError
from fjudge.programs import conda
from fjudge.sandbox.spec import WILDCARD, Network, host_and_port
from fjudge.worker.index_settings import IndexSettings

_CORE_OR_RANGE = re.compile(r"\s*(?P<first>\d{1,4})(?:-(?P<last>\d{1,4}))?\s*")


class ExecutorSettings(Struct, frozen=True, kw_only=True):
    """The settings for executing jobs on this host. Commands that use no broker or store need only these."""

    cores: tuple[int, ...]  # the cores that jobs may lease, in ascending order
    lock_folder: Path  # holds the lock files of cores and GPUs
    slots: int | None  # None: one for each core of the pool
    cpu_speed: float | None  # None: measure it
    egress: Network  # what a jail with network egress may and may not reach
    package_index: IndexSettings

    @classmethod
    def read(cls) -> Self:
        """Read the settings from the environment. Raise HostError if a value is invalid."""
        return cls(
            cores=read_cores(),
            lock_folder=Path(settings.text("CORE_LOCKS", "/tmp/fjudge-cores")),
            slots=settings.optional_number("SLOTS", int),
            cpu_speed=settings.optional_number("CPU_SPEED", float),
            egress=_read_egress(),
            package_index=IndexSettings.read(),
        )


class WorkerSettings(Struct, frozen=True, kw_only=True):
    """The settings of a service that takes its work from the broker."""

    executor: ExecutorSettings
    broker_url: str
    store_url: str
    ca_file: str | None  # the certificates that verify the broker and the store; None for the host's own
    work_root: Path  # each worker claims a folder in it
    cache_bytes: int
    heartbeat_s: float

    @classmethod
    def read(cls) -> Self:
        """Read the settings from the environment. Raise HostError if a value is missing or invalid."""
        return cls(
            broker_url=settings.text("BROKER_URL"),
            store_url=settings.text("STORE_URL"),
            ca_file=settings.text("CA_FILE", "") or None,
            work_root=Path(settings.text("WORK_DIR", str(conda.cache_home() / "work"))).resolve(),
            cache_bytes=settings.number("CACHE_BYTES", 10 << 30),
            heartbeat_s=settings.number("HEARTBEAT_S", 2.0),
            executor=ExecutorSettings.read(),
        )


def read_cores() -> tuple[int, ...]:
    """Return the cores that FJUDGE_CORES names, or all that this process may use if it is not set."""
    available = os.sched_getaffinity(0)
    chosen: set[int] = set()
    for part in settings.text("CORES", "").split(","):
        if not part:
            continue
        cores = _parse_core_range(part)
        if not cores or not cores <= available:
            raise HostError(f"FJUDGE_CORES: {part!r} is not a core or a range (0,2-5) within {sorted(available)}")
        chosen |= cores
    return tuple(sorted(chosen or available))


def _parse_core_range(text: str) -> set[int]:
    """Return the cores of `3` or `2-5`, or an empty set if the text has neither form."""
    match = _CORE_OR_RANGE.fullmatch(text)
    if not match:
        return set()
    first = int(match["first"])
    last = int(match["last"] or first)
    return set(range(first, last + 1))


def _read_egress() -> Network:
    """Read the hosts that the operator allows and refuses. The broker and the store are always refused."""
    try:
        allowed = [host_and_port(address) for address in settings.listed("NETWORK_ALLOW")]
    except ValueError:  # its message may quote a password
        raise HostError("FJUDGE_NETWORK_ALLOW must list HOST:PORT entries or URLs") from None
    if any("*" in endpoint[0].removeprefix(WILDCARD) for endpoint in allowed if endpoint):
        raise HostError("FJUDGE_NETWORK_ALLOW: a wildcard must have the form *.DOMAIN")
    refused = [host.lower().removesuffix(".") for host in settings.listed("NETWORK_REFUSE")]
    if any("*" in host for host in refused):
        raise HostError("FJUDGE_NETWORK_REFUSE must list hosts, with no wildcard")
    server_hosts = [_host_in_url("BROKER_URL"), _host_in_url("STORE_URL")]
    return Network(
        allowed=tuple(endpoint for endpoint in allowed if endpoint),
        refused=(*(host for host in server_hosts if host), *refused),
    )


def _host_in_url(setting: str) -> str | None:
    try:
        return urlsplit(settings.text(setting, "")).hostname
    except ValueError:  # its message may quote a password
        raise HostError(f"FJUDGE_{setting} is not a valid URL") from None
