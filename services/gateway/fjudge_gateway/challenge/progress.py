"""Estimates how far the judging of an entry has come, in the form that FrontierOR's client reads."""

import asyncio
import math

from msgspec import Struct

from fjudge import api
from fjudge.kinds.optimization.spec import MAIN, spec_of
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.versions import VersionCache

_EVALUATIONS = """
    SELECT version_id, finished_at IS NOT NULL AS ended,
           (SELECT count(*) FROM steps JOIN jobs ON jobs.id = job
            WHERE evaluation = e.id AND name ~ '^(public|private)-' AND jobs.state = 'done') AS instances_done,
           EXISTS (SELECT FROM steps JOIN jobs ON jobs.id = job
                   WHERE evaluation = e.id AND name ~ '^(public|private)-'
                     AND jobs.state = 'running' AND NOT waits_for_cores) AS is_on_an_instance
    FROM evaluations e WHERE submission IN (SELECT id FROM submissions WHERE group_id = $1) AND official"""
_COUNT_ENTRIES_AHEAD = """
    SELECT count(DISTINCT n.id) FROM evaluations e JOIN submissions s ON s.id = e.submission
    JOIN entries n ON n.id = s.group_id WHERE e.finished_at IS NULL AND n.created_at < $1"""


class _Evaluation(Struct, frozen=True):
    version_id: int
    ended: bool
    instances_done: int
    is_on_an_instance: bool


class Progress(Struct, frozen=True):
    instances_total: int  # 0 until the first instance starts. The client shows any other number as "Running"
    instances_done: int
    ahead: int  # the number of earlier entries that are still being judged
    results_in_minutes: int  # the longest that the entry's remaining instances can take, one after another

    @property
    def is_queued(self) -> bool:
        return not self.instances_total


async def of_entry(pool: Pool, versions: VersionCache, entry: api.Entry) -> Progress:
    """Return the progress of an entry that is being judged."""
    total = 0
    has_started = False
    remaining_limits_s: list[int] = []
    for evaluation in await fetch.rows(pool, _Evaluation, _EVALUATIONS, entry.id):
        spec = spec_of(await versions.manifest(pool, evaluation.version_id))
        public_instances = spec.public if entry.track == MAIN else ()
        instances = (*public_instances, *spec.scored_instances(entry.track))
        total += len(instances)
        has_started |= evaluation.ended or evaluation.is_on_an_instance or evaluation.instances_done > 0
        if not evaluation.ended:
            remaining_limits_s += [instance.time_limit_s for instance in instances[evaluation.instances_done :]]
        await asyncio.sleep(0)  # let other requests run: a round can have many problems
    return Progress(
        instances_total=total if has_started else 0,
        instances_done=total - len(remaining_limits_s),
        ahead=await fetch.value(pool, int, _COUNT_ENTRIES_AHEAD, entry.created_at),
        results_in_minutes=math.ceil(sum(remaining_limits_s) / 60) if entry.track == MAIN else 1,
    )
