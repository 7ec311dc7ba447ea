"""Cancels submissions."""

from collections.abc import Sequence

from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.scheduler.loop import Scheduler
from fjudge_gateway.submissions.reading import Submissions


async def cancel(submissions: Submissions, scheduler: Scheduler, caller: Caller, ids: Sequence[str]) -> None:
    """Cancel those of the submissions that have not ended. If the caller may not see one of them, cancel none."""
    if open_ids := await submissions.open_among(caller, ids):
        await scheduler.cancel(open_ids, caller.role)
