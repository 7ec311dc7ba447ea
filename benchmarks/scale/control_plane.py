"""Runs one checkout's gateway and servers with no real workers, and reads how much CPU time each has used."""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path

import asyncpg

from benchmarks.cpu import postgres_cpu_s, process_cpu_s
from fjudge import broker
from fjudge.jobs import Queue
from tests.support.problems import write_problem
from tests.support.stack import Stack, eventually, is_alive

THIS_CHECKOUT = Path(__file__).parents[2]
PROBLEM = "algorithmic/one-case"
_WORKERS = ("compiler", "judge", "gpu-eval", "workspace")


@dataclass(frozen=True)
class ControlPlane:
    """A stack that has imported PROBLEM and built its checker, and whose workers have then been stopped."""

    stack: Stack
    has_due_table: bool  # false for releases before database revision 0016, whose workers also report differently

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator["asyncpg.Connection[asyncpg.Record]"]:
        """Open a connection to the database for the block."""
        db = await asyncpg.connect(self.stack.settings("gateway")["FJUDGE_DATABASE_URL"])
        try:
            yield db
        finally:
            await db.close()

    def cpu_s(self) -> dict[str, float]:
        """Return the CPU time that the gateway and each server have used so far."""
        return {
            **{name: process_cpu_s(self.stack.pid(name)) for name in ("gateway", "rabbitmq", "minio")},
            "postgres": postgres_cpu_s(self.stack.pid("postgres")),
        }

    @contextlib.contextmanager
    def measuring_cpu(self) -> Iterator[dict[str, float]]:
        """Yield a dict that is filled, when the block ends, with the CPU time that each part used during it."""
        used: dict[str, float] = {}
        before = self.cpu_s()
        yield used
        used.update({name: seconds - before[name] for name, seconds in self.cpu_s().items()})


@contextlib.contextmanager
def start(checkout: Path) -> Iterator[ControlPlane]:
    """Run `fjudge up` from a checkout, in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="fjudge-scale-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        with Stack(folder / "data", command=(checkout / "run",)) as stack:
            stack.import_problems(write_problem(folder / PROBLEM.partition("/")[2]))
            placeholder = stack.admin.submit(PROBLEM, "int main() {}")  # so that the checker is built first
            stack.http(stack.token).get(f"/api/v1/submissions/{placeholder.id}?wait=60")
            stack.process.send_signal(signal.SIGSTOP)  # or it would start the workers again
            try:
                _stop_workers(stack)
                ((revision,),) = stack.sql("SELECT version_num FROM alembic_version")
                yield ControlPlane(stack, has_due_table=revision >= "0016")
            finally:
                stack.process.send_signal(signal.SIGCONT)


def _stop_workers(stack: Stack) -> None:
    """Stop the real workers, and forget them and the examples' unfinished builds."""
    pids = [stack.pid(name) for name in _WORKERS]
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, pids)))
    time.sleep(1)  # for their last heartbeats
    stack.sql("DELETE FROM jobs WHERE state <> 'done'")
    stack.sql("DELETE FROM workers")
    stack.rabbitmqctl("purge_queue", "-p", "fjudge", broker.job_queue(Queue.COMPILE))
