"""What a judge worker does."""

from fjudge import worker
from fjudge.jobs import Queue
from fjudge.kinds.algorithmic import grading
from fjudge.kinds.algorithmic.tasks import GRADE
from fjudge.records import Bucket


async def serve() -> None:
    reads = [Bucket.HIDDEN, Bucket.CHECKERS, Bucket.ARTIFACTS]
    await worker.serve(worker.Service(name="judge", queue=Queue.JUDGE, handlers={GRADE: grading.grade}, reads=reads))
