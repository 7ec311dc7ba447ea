"""The job that tries a checker or an interactor on synthetic outputs, for the problem check. Field names are stored."""

from typing import Self

from msgspec import Struct

from fjudge.jobs import JobType, Queue
from fjudge.kinds.algorithmic.jobs import HelperInput
from fjudge.records import Blob, CaseResult, Verdict

# The outputs' names, as findings print them.
EMPTY_OUTPUT = "empty output"
TRUNCATED_OUTPUT = "truncated output"
GARBLED_OUTPUT = "garbled output"
ANSWER_AS_OUTPUT = "its answer file"

_MAX_MESSAGE_LENGTH = 120


class ProbeInput(HelperInput, frozen=True, kw_only=True):
    source: Blob  # the helper's
    repeat: bool  # whether to give it each answer file twice, to see whether it responds in the same way


class Response(Struct, frozen=True):
    """How a helper responded to one output."""

    ratio: float
    failed: bool
    ending: str  # such as "exited with 3"
    message: str  # the start of it
    printed_ratio: bool

    @classmethod
    def of(cls, result: CaseResult) -> Self:
        """Return the response in the result of a case on which the helper ran."""
        message = result.details["checker_message"]
        return cls(
            ratio=result.ratio,
            failed=result.verdict == Verdict.CHECKER_FAILED,
            ending=result.details["checker_ending"],
            message=" ".join(message.split())[:_MAX_MESSAGE_LENGTH],
            printed_ratio="Ratio: " in message,
        )


class ProbedCase(Struct, frozen=True):
    responses: dict[str, Response]  # by the output's name
    has_blank_answer: bool


class ProbeResult(Struct, frozen=True, kw_only=True):
    cases: list[ProbedCase]
    hangs: bool  # if it does, the last cases may have been left out
    varies: bool  # whether it responded differently to the same output
    randomness: str | None  # the code with which its source reads the clock or another source of randomness
    can_print_ratio: bool  # whether its source has the word


PROBE = JobType("algorithmic.probe_helper", Queue.JUDGE, ProbeInput, ProbeResult)
