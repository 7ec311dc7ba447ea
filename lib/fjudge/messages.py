"""The messages that gateways and workers exchange through the broker. Any message may be lost or repeated."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fjudge.api import NetworkAccess
from fjudge.jobs import JobSpec
from fjudge.records import Cpu, Digest, Offer, Provenance

Name = Annotated[str, Meta(pattern=r"^[!-~]{1,200}$")]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
LIST_JOBS_EVERY = 3  # heartbeats
QUICK_JOB_S = 10  # if a restart of the broker loses the result of a quicker job, running it again costs little


class Job(Struct, frozen=True, kw_only=True):
    """Asks a worker to do one attempt at a job."""

    id: Name  # random, so that a worker cannot report on a job that it was not given
    attempt: Count
    submission: str | None  # for the logs
    spec: JobSpec
    background: bool = False  # no submission waits for it, so it yields to jobs that a submission waits for
    speed: float | None = None  # only a worker of similar speed may take it
    sources: tuple[bytes, ...] = ()  # the submitted files that it needs and that are not in the store
    handoff: str | None = None  # a worker with this handoff folder may leave its product there, instead of storing it
    replaces_lost_file: bool = False  # an earlier attempt succeeded, and the file that it made has been lost


class Heartbeat(Struct, frozen=True, kw_only=True, tag=True):
    """Renews a worker's lease, which covers all of the jobs that it has started.

    Some heartbeats also list those jobs, so that a gateway finds out if another message was lost.
    """

    worker: Name
    queue: Name
    slots: Count  # 0 while it takes no new jobs
    jobs: Count = 0  # how many it holds
    held: dict[str, Count] | None = None  # the attempt of each job that it holds, by id, if this heartbeat lists them
    limitations: tuple[str, ...] = ()
    other_queues: tuple[Name, ...] = ()  # served from the same slots
    waiting_for_cores: tuple[Name, ...] = ()  # the held jobs that are waiting for cores
    background: tuple[Name, ...] = ()  # the held jobs that it treats as background jobs
    cpu: Cpu | None = None
    handoff: Name | None = None  # identifies the folder that it shares with the other workers on its host
    networks: tuple[NetworkAccess, ...] = ()  # the kinds of access that a workspace worker can give its workspaces
    has_gpu: bool = False  # whether a workspace worker can lend its workspaces a GPU


class Started(Struct, frozen=True, kw_only=True, tag=True):
    """Reports that a worker holds an attempt at a job. From then on, the worker's lease covers the job."""

    job: Name
    attempt: Count
    worker: Name


class Finished(Struct, frozen=True, kw_only=True, tag=True):
    """Reports a job's result."""

    job: Name
    provenance: Provenance
    result: msgspec.Raw


class Failed(Struct, frozen=True, kw_only=True, tag=True):
    """Reports that an attempt at a job failed without a result."""

    job: Name
    attempt: Count
    cause: str
    missing: Digest | None = None  # a file that is missing from the store, if that is the cause
    missing_offer: Offer | None = None  # a file that is missing from the handoff folder, if that is the cause


class Abandoned(Struct, frozen=True, tag=True):
    """Gives a job back without using up a try, because the worker is stopping or the job must yield to others."""

    job: Name
    attempt: Count
    retry_delay_s: Annotated[float, Meta(ge=0, le=60)] = 0  # other jobs go first meanwhile


class Cancel(Struct, frozen=True, tag=True):
    """Tells workers to drop these jobs, or to close these episodes' workspaces."""

    jobs: tuple[str, ...]


class Superseded(Struct, frozen=True, tag=True):
    """Tells workers to drop these attempts at jobs. Their messages were delivered after their leases had expired."""

    attempts: dict[str, int]  # by job id


class Promote(Struct, frozen=True, tag=True):
    """Tells workers that a submission waits for these background jobs, so they must stop yielding to others."""

    jobs: tuple[str, ...]


class Drain(Struct, frozen=True, tag=True):
    """Tells a worker to finish its jobs and take no new ones."""

    worker: str


Report = Heartbeat | Started | Finished | Failed | Abandoned  # from a worker to the gateways
Control = Cancel | Superseded | Promote | Drain  # from a gateway to every worker
