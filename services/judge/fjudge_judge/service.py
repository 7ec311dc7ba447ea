"""What a judge worker does."""

from fjudge import worker
from fjudge.jobs import Queue
from fjudge.kinds.algorithmic import grading
from fjudge.kinds.algorithmic.tasks import GRADE


async def serve() -> None:
    await worker.serve(worker.Service(name="judge", queue=Queue.JUDGE, handlers={GRADE: grading.grade}))
