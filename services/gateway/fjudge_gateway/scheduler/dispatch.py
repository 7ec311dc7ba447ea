"""Chooses the next jobs, and sends them to workers through the broker.

The backlog stays in the database. A queue gets one job for each free slot, and spare jobs: one for each worker, and one
for every 16 slots, or more if its jobs are quick. Gateways that claim at the same moment may each fill that room, and
then none sends more until the extra jobs have started.
"""

import msgspec
from msgspec import Struct

from fjudge import broker
from fjudge.errors import TransientError
from fjudge.jobs import JobSpec, Queue
from fjudge.logs import describe, log
from fjudge.messages import Job
from fjudge.records import Blob, Bucket, blobs_in
from fjudge_gateway.db import fetch, small_sources
from fjudge_gateway.db.database import Connection
from fjudge_gateway.scheduler import results, workers
from fjudge_gateway.scheduler.job_times import JobTimes
from fjudge_gateway.scheduler.jobs import BACKGROUND

LEASES_IN_BROKER = 8  # for how many leases a job's message may wait in its queue for a free slot
_MAX_CLAIMED = 200  # from one queue in one cycle
_MAX_HANDOFF_BACKLOG = 16  # waiting jobs for each slot of a judge

_READY = "state = 'waiting' AND (not_before IS NULL OR not_before <= now())"
# A job that has lost two workers may be what kills them. Such suspects are sent one at a time, so that an innocent
# job cannot use up its tries by dying beside the guilty one.
_SUSPECT = "losses > 1"
_UNLOCKED = "FOR NO KEY UPDATE SKIP LOCKED"

# A job on a worker that is draining or dead takes up none of the slots that are counted here.
_ON_A_COUNTED_SLOT = f"state = 'sent' OR worker IN (SELECT id FROM workers w WHERE {workers.TAKES_JOBS})"
# The handoff folder that all judges share, if they do, and if a binary left there would be judged soon. The binaries
# of a long backlog are stored, because they could outlast that folder, and judges on other hosts may join to help.
_JUDGES_HANDOFF = f"""
    SELECT handoff FROM (
        SELECT min(handoff) AS handoff, sum(slots) AS slots
        FROM workers w WHERE queue = '{Queue.JUDGE}' AND {workers.ALIVE}
        HAVING count(handoff) = count(*) AND min(handoff) = max(handoff) AND sum(slots) > 0) judges
    WHERE NOT EXISTS (SELECT FROM jobs WHERE queue = '{Queue.JUDGE}' AND state = 'waiting' AND lane <> '{BACKGROUND}'
                      OFFSET judges.slots * {_MAX_HANDOFF_BACKLOG})"""
_LOAD = f"""
    SELECT queue, slots, min_spare, leased, background,
           suspects = 0 AND EXISTS (SELECT FROM jobs WHERE queue = w.queue AND {_READY} AND {_SUSPECT} OFFSET 0)
               AS may_send_suspect,
           EXISTS (SELECT FROM lanes WHERE queue = w.queue AND lane = '{BACKGROUND}') AS has_background_lane,
           CASE WHEN queue = '{Queue.COMPILE}' THEN ({_JUDGES_HANDOFF}) END AS handoff
    FROM (SELECT served AS queue, sum(slots)::integer AS slots, count(*) + sum(slots) / 16 AS min_spare
          FROM workers w, unnest({workers.QUEUES}) served WHERE {workers.TAKES_JOBS} GROUP BY served
          HAVING EXISTS (SELECT FROM jobs WHERE queue = served AND state = 'waiting' OFFSET 0) OFFSET 0) w,
    LATERAL (SELECT count(*) FILTER (WHERE {_ON_A_COUNTED_SLOT}) AS leased,
                    count(*) FILTER (WHERE {_SUSPECT}) AS suspects,
                    count(*) FILTER (WHERE lane = '{BACKGROUND}') AS background
             FROM jobs WHERE queue = w.queue AND state IN ('sent', 'running')) j"""

# These three select the ids of up to $2 jobs of the queue $1.
_IN_LANE = f"FROM jobs WHERE queue = $1 AND lane = l.lane AND {_READY} AND NOT {_SUSPECT}"
# Round robin: each lane's first job, then each lane's second, and so on. The lane served longest ago goes first.
_IN_TURN = f"""
    SELECT j.id
    FROM (SELECT lane, last_turn, ceil($2::integer / count(*) OVER ()::float8)::integer AS share
          FROM (SELECT lane, last_turn FROM lanes l
                WHERE queue = $1 AND lane <> '{BACKGROUND}' AND EXISTS (SELECT {_IN_LANE} OFFSET 0)
                ORDER BY last_turn LIMIT $2::integer) ready) l,
    LATERAL (SELECT id, row_number() OVER () AS place
             FROM (SELECT id {_IN_LANE} ORDER BY rank, created_at LIMIT share {_UNLOCKED}) firsts) j
    ORDER BY j.place, l.last_turn LIMIT $2::integer"""
# If it is locked, no other takes its place, or two gateways could each send one.
_OLDEST_SUSPECT = f"""
    SELECT id FROM jobs
    WHERE id = ANY(ARRAY(SELECT id FROM jobs WHERE queue = $1 AND {_READY} AND {_SUSPECT} ORDER BY rank, id LIMIT $2))
      AND (state = 'waiting') IS TRUE
      AND NOT EXISTS (SELECT FROM jobs WHERE queue = $1 AND state IN ('sent', 'running') AND {_SUSPECT}) {_UNLOCKED}"""
# Background jobs are sent only while no submission has a job for a live worker, because all queues share the cores.
_IN_BACKGROUND = f"""
    SELECT id FROM jobs WHERE queue = $1 AND lane = '{BACKGROUND}' AND {_READY} AND NOT {_SUSPECT}
      AND NOT EXISTS (SELECT FROM lanes l JOIN workers w ON l.queue = ANY{workers.QUEUES}
                      WHERE l.lane <> '{BACKGROUND}' AND {workers.ALIVE})
    ORDER BY rank, created_at LIMIT $2 {_UNLOCKED}"""
# Leases the chosen jobs for $3 seconds, and moves their lanes to the back of the round robin. A lane that is locked is
# being moved there by another gateway.
_MARK_SENT = f"""
    WITH chosen AS MATERIALIZED (SELECT ARRAY({{choice}}) AS ids),
    sent AS (
        UPDATE jobs SET state = 'sent', attempt = attempt + 1, worker = NULL, sent_at = now(),
                        waits_for_cores = false, lease_until = now() + make_interval(secs => $3)
        WHERE id = ANY((SELECT ids FROM chosen)::text[])
        RETURNING id, attempt, submission, work, lane, provenance IS NOT NULL AS replaces_lost_file,
                  array_position((SELECT ids FROM chosen), id) AS place
    ), served AS (
        UPDATE lanes SET last_turn = (SELECT nextval('turns')) + (SELECT max(place) FROM sent WHERE lane = lanes.lane)
        WHERE queue = $1 AND lane = ANY(ARRAY(
            SELECT lane FROM lanes WHERE queue = $1 AND lane = ANY(ARRAY(SELECT lane FROM sent)) {_UNLOCKED}))
    )
    SELECT id, attempt, submission, work, lane, replaces_lost_file FROM sent ORDER BY place"""
_IS_IDLE = """
    NOT EXISTS (SELECT FROM jobs WHERE queue = l.queue AND lane = l.lane AND state = 'waiting' OFFSET 0)
    AND (queue, lane) NOT IN (SELECT queue, lane FROM jobs WHERE state IN ('sent', 'running'))"""
ANY_IDLE_LANE = f"EXISTS (SELECT FROM lanes l WHERE {_IS_IDLE})"


class _QueueLoad(Struct, frozen=True):
    """A queue that has both waiting jobs and workers."""

    queue: str
    slots: int
    min_spare: int
    leased: int  # how many jobs are sent or running
    background: int  # how many background jobs are sent or running
    may_send_suspect: bool
    has_background_lane: bool
    handoff: str | None  # the folder in which its jobs may leave their products


class _SentJob(Struct, frozen=True):
    id: str
    attempt: int
    submission: str | None
    work: str
    lane: str
    replaces_lost_file: bool  # it has been done before


class Claimed(Struct):
    jobs: list[Job]
    has_more: bool = False  # whether another claim may find more at once
    spare_jobs: dict[str, int] = {}  # of each queue that has no room left


async def claim(db: Connection, lease_s: float, job_times: JobTimes) -> Claimed:
    """Mark the next jobs as sent, and return them for `publish`. If one is never published, its lease expires.

    A shared transaction will do.
    """
    claimed = Claimed([])
    for load in await fetch.rows(db, _QueueLoad, _LOAD):
        spare = max(load.min_spare, job_times.spare_jobs(load.queue, load.slots))
        wanted = load.slots + spare - load.leased
        room = min(wanted, _MAX_CLAIMED)
        sent = await _mark_sent(db, _OLDEST_SUSPECT, load.queue, min(room, int(load.may_send_suspect)), lease_s)
        in_turn = await _mark_sent(db, _IN_TURN, load.queue, room - len(sent), lease_s)
        sent += in_turn
        if load.has_background_lane:
            background_room = max(1, load.slots // 2) - load.background
            sent += await _mark_sent(db, _IN_BACKGROUND, load.queue, min(room - len(sent), background_room), lease_s)
        # Lanes get equal shares of the room. If some could not fill theirs, the others may have more.
        has_several_lanes = len({job.lane for job in in_turn}) > 1
        claimed.has_more |= len(sent) < wanted and (has_several_lanes or len(sent) == room)
        if len(sent) >= wanted:
            claimed.spare_jobs[load.queue] = spare
        claimed.jobs += await _messages_for(db, sent, load.handoff)
    return claimed


async def publish(link: broker.Link, job: Job, lease_s: float) -> bool:
    """Send a claimed job to its queue, once the claim is committed. Return False if it should be requeued at once."""
    try:
        await link.publish(broker.JOBS, job.spec.queue, job, expires_s=LEASES_IN_BROKER * lease_s)
    except TransientError as error:
        log.warning("job not sent", submission=job.submission, job=job.id, cause=describe(error))
        # A job that was only not confirmed in time may be running, as when this gateway was frozen. Its lease decides.
        return isinstance(error, broker.NotConfirmed)
    log.info("job sent", submission=job.submission, job=job.id, action=job.spec.action, attempt=job.attempt)
    return True


async def close_idle_lanes(db: Connection) -> None:
    await db.execute(f"DELETE FROM lanes l WHERE {_IS_IDLE}")


async def _mark_sent(db: Connection, choice: str, queue: str, count: int, lease_s: float) -> list[_SentJob]:
    if count <= 0:
        return []
    return await fetch.rows(db, _SentJob, _MARK_SENT.replace("{choice}", choice), queue, count, lease_s)


async def _messages_for(db: Connection, rows: list[_SentJob], handoff: str | None) -> list[Job]:
    """Return the jobs' messages, with their small sources. If a job cannot be read, fail it and leave it out.

    Only a first attempt may use the `handoff` folder, so a job that is done again for a missing offer stores its file.
    """
    readable = []
    for row in rows:
        try:
            spec = msgspec.json.decode(row.work, type=JobSpec)
            readable.append((row, spec, _small_sources_of(spec)))
        except (msgspec.DecodeError, ValueError, TypeError) as error:
            await results.give_up(db, row.id, "the judge could not read one of its jobs", str(error))
    kept = await small_sources.read(db, {blob for _, _, blobs in readable for blob in blobs})
    return [
        Job(
            id=row.id,
            attempt=row.attempt,
            submission=row.submission,
            spec=spec,
            background=row.lane == BACKGROUND,
            sources=tuple(kept[blob] for blob in blobs if blob in kept),
            replaces_lost_file=row.replaces_lost_file,
            handoff=handoff if row.attempt == 1 and row.lane != BACKGROUND else None,
        )
        for row, spec, blobs in readable
    ]


def _small_sources_of(spec: JobSpec) -> set[Blob]:
    if Bucket.SUBMISSIONS.encode() not in bytes(spec.task):  # which saves decoding a long list of cases
        return set()
    return set(filter(small_sources.fits, blobs_in(msgspec.json.decode(spec.task))))
