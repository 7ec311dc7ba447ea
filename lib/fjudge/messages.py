"""What gateways and workers say to each other. Any message may be lost or repeated."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fjudge.jobs import Work
from fjudge.records import Digest, Provenance

Name = Annotated[str, Meta(pattern=r"^[!-~]{1,200}$")]
Count = Annotated[int, Meta(ge=0, lt=2**31)]


class Job(Struct, frozen=True, kw_only=True):
    id: Name  # random, so that a worker cannot answer for a job that it was not given
    attempt: Count
    submission: str | None  # for the logs
    work: Work


class Heartbeat(Struct, frozen=True, kw_only=True, tag=True):
    """Renews the leases of the jobs that a worker holds. One is also sent as each job starts."""

    worker: Name
    queue: Name
    slots: Count  # 0 while it takes no new jobs
    held: dict[Name, Count]  # job id to attempt
    limitations: tuple[str, ...] = ()
    other_queues: tuple[Name, ...] = ()  # served from the same slots


class Finished(Struct, frozen=True, kw_only=True, tag=True):
    job: Name
    provenance: Provenance
    result: msgspec.Raw


class Failed(Struct, frozen=True, kw_only=True, tag=True):
    job: Name
    attempt: Count
    cause: str
    missing: Digest | None = None  # a file that the store lacks, if that is the cause


class Abandoned(Struct, frozen=True, tag=True):
    """The worker was told to stop before it could finish."""

    job: Name
    attempt: Count


class Cancel(Struct, frozen=True, tag=True):
    jobs: tuple[str, ...]


class Drain(Struct, frozen=True, tag=True):
    worker: str


Report = Heartbeat | Finished | Failed | Abandoned
Control = Cancel | Drain
