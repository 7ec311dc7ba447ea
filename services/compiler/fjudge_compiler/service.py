"""What a compiler worker does. Its store user cannot read hidden tests, and no job of its queue names one."""

from fjudge import worker
from fjudge.environments import building as environments
from fjudge.environments.tasks import BUILD_ENVIRONMENT
from fjudge.jobs import Queue
from fjudge.kinds.algorithmic import building
from fjudge.kinds.algorithmic.tasks import BUILD
from fjudge.programs import toolchain
from fjudge.records import Bucket


async def serve() -> None:
    await worker.serve(
        worker.Service(
            name="compiler",
            queue=Queue.COMPILE,
            handlers={BUILD: building.build, BUILD_ENVIRONMENT: environments.build},
            reads=[Bucket.SUBMISSIONS],
            writes=[Bucket.ARTIFACTS, Bucket.CHECKERS, Bucket.ENVIRONMENTS],
            toolchain=toolchain.name(),
            prepare=building.prepare,
        )
    )
