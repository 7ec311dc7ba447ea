"""What a compiler worker does. Its store user cannot read hidden tests, and no job of its queue names one."""

from fjudge import worker
from fjudge.jobs import Queue
from fjudge.kinds import handlers
from fjudge.kinds.algorithmic import building
from fjudge.programs import toolchain
from fjudge.records import Bucket


async def serve() -> None:
    await worker.serve(
        worker.Service(
            name="compiler",
            queue=Queue.COMPILE,
            handlers=handlers.OF_COMPILER,
            reads=[Bucket.SUBMISSIONS],
            writes=[Bucket.ARTIFACTS, Bucket.CHECKERS, Bucket.ENVIRONMENTS],
            toolchain=toolchain.name(),
            prepare=building.prepare,
        )
    )
