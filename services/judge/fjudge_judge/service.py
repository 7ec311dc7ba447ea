"""What a judge worker does."""

from fjudge import worker
from fjudge.jobs import Queue
from fjudge.kinds import handlers
from fjudge.records import Bucket


async def serve() -> None:
    reads = list(Bucket)
    await worker.serve(worker.Service(name="judge", queue=Queue.JUDGE, handlers=handlers.OF_JUDGE, reads=reads))
