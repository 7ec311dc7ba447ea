"""The pool from which jobs lease cores. All workers on a host share the cores, and follow the same rules:

- Jobs get cores in the order in which they asked, and a job gets all of its cores at once.
- A job that needs many cores may have to wait for long jobs to end. Meanwhile short jobs may overtake it, so that no
  core stays idle.
- Once only short jobs hold the cores that it needs, no job may overtake it. So it starts when those end.
- Workers may have different sets of cores. A waiting job delays others only on its own worker's cores.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fjudge.errors import HostError
from fjudge.worker.core_locks import CoreLocks, mask_of
from fjudge.worker.core_queue import Ticket, WaitQueue
from fjudge.worker.core_wakeups import Wakeups

_POLL_S = 0.5  # for changes that bring no wake-up, such as the death of a process that held a core
_POLL_WITHOUT_WAKEUPS_S = 0.005


@dataclass
class CoreRequester:
    """A job's state in the pool. The pool keeps `ticket` and `holds_cores` up to date."""

    background: bool = False  # no submission waits for the job
    ticket: Ticket | None = None  # set while the job waits for cores
    holds_cores: bool = False

    @property
    def waited_s(self) -> float:
        return self.ticket.age_s if self.ticket else 0


class CorePool:
    """One worker's view of the host's cores. Pools that have the same lock folder never lease a core twice."""

    def __init__(self, cores: Iterable[int], lock_folder: Path) -> None:
        try:
            self._locks = CoreLocks(cores, lock_folder)
            self._queue = WaitQueue(lock_folder / "line", self._locks.mask)
        except OSError as error:
            raise HostError(f"cannot use the core locks: {error}\nRemedy: set FJUDGE_CORE_LOCKS") from error
        self._grants: dict[Ticket, asyncio.Future[list[int]]] = {}  # for each of this pool's waiting jobs
        self._wakeups = Wakeups(lock_folder / "line", self._grant_cores)
        self._poll: asyncio.TimerHandle | None = None

    @classmethod
    def within_quota(cls, cores: Sequence[int], lock_folder: Path, cpu_quota: float) -> Self:
        """Make a pool of only as many of the cores as the CPU quota can keep busy.

        With more, the kernel would throttle programs, and they would exceed their wall limits.
        """
        if cpu_quota < 1:
            raise HostError(
                f"a CPU quota of {cpu_quota:g} cores would change scores.\nRemedy: allow at least one whole core"
            )
        count = int(min(cpu_quota, len(cores)))
        return cls(cores[:count], lock_folder)

    def __len__(self) -> int:
        return len(self._locks)

    @contextlib.asynccontextmanager
    async def lease(
        self, count: int, *, short: bool = False, requester: CoreRequester | None = None
    ) -> AsyncIterator[list[int]]:
        """Wait for `count` cores, and hold them until the block ends.

        Pass `short` if the job's limits keep it to a minute or two. Such a job may overtake others.
        """
        if count > len(self):
            raise HostError(f"a job needs {count} cores, and this worker has {len(self)}")
        requester = requester or CoreRequester()
        cores = self._take_unless_others_wait(count, short)
        if not cores:
            cores = await self._wait_for_cores(count, short, requester)
        requester.holds_cores = True
        try:
            yield cores
        finally:
            requester.holds_cores = False
            self._release(cores)

    @contextlib.contextmanager
    def borrow(self, *, short: bool = False) -> Iterator[int | None]:
        """Yield an idle core that no job waits for, or None. Leave the block as soon as the pool `has_waiters`."""
        cores = self._take_unless_others_wait(1, short)
        try:
            yield cores[0] if cores else None
        finally:
            if cores:
                self._release(cores)

    def has_waiters(self) -> bool:
        """Return whether a job in any process is waiting for cores that this pool may lease."""
        return any(self._competing_tickets())

    def longest_wait_s(self) -> float:
        """Return the longest time that a submission's job, in any process, has been waiting for this pool's cores."""
        for ticket in self._competing_tickets():
            if not ticket.background:
                return ticket.age_s
        return 0

    def promote(self, requester: CoreRequester) -> None:
        """Treat a background job as an ordinary one from here on, because a submission waits for it."""
        requester.background = False
        ticket = requester.ticket
        if ticket and ticket.background and ticket in self._grants:
            requester.ticket = self._queue.promote(ticket)
            self._grants[requester.ticket] = self._grants.pop(ticket)

    def is_waiting_without_cores(self) -> bool:
        """Return whether this pool has a waiting job and holds no core."""
        return bool(self._grants) and not self._locks.holds_any()

    def has_idle_core(self) -> bool:
        """Return whether one of the cores is free, even if jobs are waiting."""
        cores = self._locks.take(1, short=True, usable_mask=self._locks.mask)
        self._locks.release(cores)
        return bool(cores)

    def _release(self, cores: Sequence[int]) -> None:
        """Release the cores, and let the waiting jobs of every pool try again."""
        self._locks.release(cores)
        self._grant_cores()
        self._offer_idle_cores()

    def _offer_idle_cores(self) -> None:
        """Wake the other pools, unless every core is in use. A needless wake-up costs more than looking."""
        if self.has_idle_core():
            self._wakeups.wake_others()

    def _competing_tickets(self) -> Iterator[Ticket]:
        return (ticket for ticket in self._queue.tickets() if ticket.pool_mask & self._locks.mask)

    def _take_unless_others_wait(self, count: int, short: bool) -> list[int]:
        return [] if self.has_waiters() else self._locks.take(count, short, self._locks.mask)

    async def _wait_for_cores(self, count: int, short: bool, requester: CoreRequester) -> list[int]:
        ticket = self._queue.join(count, short, requester.background)
        requester.ticket = ticket
        grant: asyncio.Future[list[int]] = asyncio.get_running_loop().create_future()
        self._grants[ticket] = grant
        try:
            self._grant_cores()
            cores = await grant
        except BaseException:
            self._stop_waiting(requester.ticket or ticket)  # `promote` may have replaced the ticket
            self._release(grant.result() if grant.done() and not grant.cancelled() else [])
            raise
        finally:
            requester.ticket = None
        self._offer_idle_cores()  # more cores may be free, for jobs that were behind this one
        return cores

    def _stop_waiting(self, ticket: Ticket) -> None:
        if self._grants.pop(ticket, None):
            self._queue.leave(ticket)
        if not self._grants:
            self._wakeups.stop_listening()

    def _grant_cores(self) -> None:
        """Go through the host's waiting jobs, oldest first, and give cores to those of this pool whose turn it is."""
        if self._poll:
            self._poll.cancel()
        if not self._grants:
            return
        poll_s = _POLL_S if self._wakeups.listen() else _POLL_WITHOUT_WAKEUPS_S
        self._poll = asyncio.get_running_loop().call_later(poll_s, self._grant_cores)
        self._queue.refresh()
        # Four sets of cores, as bit masks.
        examined = 0  # those already looked up for `held_long`
        held_long = 0  # held by long jobs
        reserved = 0  # kept for an earlier job that will start soon
        short_only = 0  # an earlier job waits for them, but cannot start before a long job ends
        for ticket in self._queue.tickets():
            held_long |= self._locks.held_by_long_jobs(ticket.pool_mask & ~examined)
            examined |= ticket.pool_mask
            usable = ticket.pool_mask & ~(held_long | reserved)
            if not ticket.short:
                usable &= ~short_only
            if usable.bit_count() < ticket.core_count:
                short_only |= ticket.pool_mask
            elif cores := self._try_to_grant(ticket, usable):
                if not ticket.short:
                    held_long |= mask_of(cores)
            else:
                reserved |= usable
            if not self._locks.mask & ~(held_long | reserved):
                return

    def _try_to_grant(self, ticket: Ticket, usable_mask: int) -> list[int]:
        """Give a job its cores and return them, if the job waits in this pool and enough usable cores are free."""
        grant = self._grants.get(ticket)
        if grant is None or grant.done():
            return []
        cores = self._locks.take(ticket.core_count, ticket.short, usable_mask)
        if cores:
            grant.set_result(cores)
            self._stop_waiting(ticket)
        return cores
