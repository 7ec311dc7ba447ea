"""A model's attempts at a problem, and the rule for which of them count on a leaderboard."""

import itertools
import operator
import struct
from collections.abc import Collection, Container, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from fjudge import api

# One attempt in an `AttemptGroup`: two numbers that give the order of submission, four bytes that only the gateway
# uses, its own number or -1, and its scores.
PACKED = struct.Struct(">qq4xidd")

# A model, its harness and their owner's id. For episodes, also their network access and number of evaluations.
type Player = tuple[str, str, str] | tuple[str, str, str, api.NetworkAccess, int]


class Attempt(Struct, frozen=True, kw_only=True, gc=False):
    """The fields of an `api.Submission` that a leaderboard uses."""

    model: str
    harness: str | None = None
    problem: str
    problem_version: str
    owner: str = ""
    owner_id: str = ""
    attempt: int | None = None
    state: api.State = "done"
    verdict: str | None = None
    score: float | None = None
    score_unbounded: float | None = None
    passed: bool | None = None
    problem_fault: bool = False
    cancelled_by: api.Role | None = None
    isolation: api.Isolation | None = None
    gpu: str | None = None  # the name in its `environment`
    play: str = "single"  # an `api.Play`
    network: api.NetworkAccess | None = None  # this and `evaluations` are an episode's
    evaluations: int = 0
    lacks_gpu: bool = False  # whether it is an episode on a GPU task whose workspace had none
    # An episode that was scored on unlike GPUs has a record for each, with its best score there. Each names them all,
    # starting with that of the best score.
    gpus: tuple[str, ...] = ()
    set_aside: bool = False  # whether it was judged, but belongs on another leaderboard

    def player(self, merged: Container[str]) -> Player:
        """Return whose attempt this is. The owner ids in `merged` count as one owner."""
        who = self.model, self.harness or "", "" if self.owner_id in merged else self.owner_id
        return (*who, self.network, self.evaluations) if self.network else who

    def stands_for_its_episode(self, ranked_gpu: str | None = None) -> bool:
        """Return whether this is the one of an episode's records that counts on a GPU's leaderboard."""
        return self.gpu == (ranked_gpu if ranked_gpu in self.gpus else self.gpus[0])

    @property
    def cancelled_by_operator(self) -> bool:
        """Whether an operator cancelled the attempt, which then says nothing about the model."""
        return self.state == "cancelled" and self.cancelled_by != "agent"


class AttemptGroup(Attempt, frozen=True, kw_only=True, gc=False):
    """Attempts that differ only in their order, numbers and scores. A record for each would cost much more."""

    packed: bytes
    scores_hidden: bool = False  # from the token that a batch uses

    @property
    def has_scores(self) -> bool:
        """Whether the packed scores count. Those of attempts that their own agent cancelled are 0."""
        return not self.scores_hidden if self.state == "done" else self.cancelled_by == "agent"

    @property
    def size(self) -> int:
        return len(self.packed) // PACKED.size


def pack(attempt: Attempt, order: int) -> AttemptGroup:
    """Return a group of one attempt, given its place in the order of submission."""
    number = -1 if attempt.attempt is None else attempt.attempt
    packed = PACKED.pack(0, order, number, attempt.score or 0, attempt.score_unbounded or 0)
    return AttemptGroup(
        **asdict(attempt), packed=packed, scores_hidden=attempt.state == "done" and attempt.score is None
    )


def unpack(groups: Sequence[AttemptGroup]) -> list[Attempt]:
    """Return the attempts of some groups, in the order of submission."""
    unpacked = [(fields, group) for group in groups for fields in PACKED.iter_unpack(group.packed)]
    unpacked.sort(key=operator.itemgetter(0))
    return [
        replace(
            group,
            attempt=None if number < 0 else number,
            score=score if group.has_scores else None,
            score_unbounded=score_unbounded,
        )
        for (_, _, number, score, score_unbounded), group in unpacked
    ]


type AttemptsByNumber = dict[int, Attempt]  # one player's attempts at one problem id


def number_attempts(attempts: Sequence[Attempt]) -> tuple[AttemptsByNumber, Collection[Attempt]]:
    """Choose which of one player's attempts at one problem id count. They must be in the order of submission.

    Return the attempts that count, by number. Also return the retries: for each number, the latest submission that came
    after the counted one and did not replace it.

    An attempt with no number takes the lowest free one, and moves to the next free one if it is replaced there. Those
    that are set aside come after all others, so that they are neither first attempts nor missing ones.
    """
    counted: AttemptsByNumber = {each.attempt: each for each in attempts if each.attempt is not None}
    if len(counted) == len(attempts):  # the usual case: each has a number of its own
        return counted, ()
    counted = {}
    retries: AttemptsByNumber = {}
    free_numbers = (number for number in itertools.count() if number not in counted)
    for attempt in attempts:
        number = attempt.attempt
        if number is None:
            if not attempt.cancelled_by_operator:
                counted[next(free_numbers)] = attempt
            continue
        earlier = counted.get(number)
        if earlier and not _replaces(attempt, earlier):
            retries[number] = attempt
            continue
        counted[number] = attempt
        retries.pop(number, None)
        if earlier and earlier.attempt is None:
            counted[next(free_numbers)] = earlier
    for attempt in attempts:
        if attempt.attempt is None and attempt.set_aside:
            counted[next(free_numbers)] = attempt
    return counted, retries.values()


def _replaces(later: Attempt, earlier: Attempt) -> bool:
    """Return whether a submission takes the place of an earlier one with the same attempt number."""
    if earlier.cancelled_by == "agent" or later.cancelled_by_operator:
        return False
    return later.score is not None or earlier.score is None
