"""The processes that outlive a jail's commands. They are frozen except while a command that keeps them is running."""

import asyncio
import contextlib
import os
from collections.abc import Sequence

from fjudge.sandbox.cgroups import Cgroup
from fjudge.sandbox.pausing import Pauser
from fjudge.sandbox.spec import Limits

_FREEZE_TIMEOUT_S = 10


class Background:
    """One cgroup for the background processes and the commands that run beside them, so that they share its limits.

    It lasts as long as its jail, which is faster than making one for each command.
    """

    def __init__(self, parent: Cgroup, limits: Limits, nsjail_pid: int) -> None:
        self._cleanup = contextlib.ExitStack()
        self.cgroup = self._cleanup.enter_context(parent.child(limits.memory_bytes, limits.processes, freezable=True))
        self._pauser = Pauser(nsjail_pid, self.cgroup)
        self._cores: Sequence[int] = ()

    def thaw(self, cores: Sequence[int]) -> None:
        """Move the processes to these cores, and let them run."""
        if cores != self._cores:
            for thread in self.cgroup.threads():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread, cores)
            self._cores = cores
        self._pauser.resume()

    async def freeze(self) -> bool:
        """Wait until every process has stopped. Return False if one does not, as when it waits for a failed disk."""
        try:
            return await asyncio.wait_for(self._pauser.pause(), _FREEZE_TIMEOUT_S)
        except TimeoutError:
            return False

    def close(self) -> None:
        """Remove the cgroup, once its processes have been killed."""
        self._pauser.resume()
        self._cleanup.close()
