"""The algorithmic job types, with their inputs and results. The field names are stored."""

from msgspec import Struct

from fjudge.jobs import JobType, Queue
from fjudge.kinds.algorithmic.spec import CaseSpec
from fjudge.records import Blob, CaseResult, Delta, Offer

MAIN_FILE = "main.cpp"  # the name under which every source is compiled


class BuildInput(Struct, frozen=True):
    """A C++ program to compile."""

    sources: dict[str, Blob]  # MAIN_FILE and its headers
    helper: bool  # true for a checker or an interactor, false for a solution
    revision: int = 2  # builds are cached by their input, so raise this whenever the output of a build changes


class BuildResult(Struct, frozen=True, omit_defaults=True):
    binary: Blob | Delta | Offer | None  # None if the program does not compile. A helper's is always a Blob
    diagnostics: str
    rejected: bool = False  # whether the compiler is known to have refused the source, and not to have hit a limit


class GradeInput(Struct, frozen=True, kw_only=True):
    """A compiled solution to run on some of a problem's cases, and the compiled helper that judges it."""

    solution: Blob | Delta | Offer
    helper: Blob
    interactive: bool
    cases: tuple[CaseSpec, ...]
    files: dict[str, Blob]  # the inputs and answers that `cases` name


class GradeResult(Struct, frozen=True):
    cases: tuple[CaseResult, ...]


class HelperInput(Struct, frozen=True, kw_only=True):
    """A compiled helper to try on a problem's cases, with no solution."""

    helper: Blob
    interactive: bool
    cases: tuple[CaseSpec, ...]
    files: dict[str, Blob]  # the inputs and answers that `cases` name


class Diagnosis(Struct, frozen=True):
    """Whether a helper fails on every case, whatever the output."""

    failure: str | None  # if it does, how it fails on the first case
    hit_limit: bool = False  # whether it fails by exceeding a limit, which may be the host's fault


BUILD = JobType("cpp.build", Queue.COMPILE, BuildInput, BuildResult)
GRADE = JobType("algorithmic.grade", Queue.JUDGE, GradeInput, GradeResult)
DIAGNOSE = JobType("algorithmic.diagnose", Queue.JUDGE, HelperInput, Diagnosis)
