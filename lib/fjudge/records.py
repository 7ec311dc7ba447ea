"""The records that every kind of problem shares.

Manifests and outcomes are stored, so give any new field a default.
"""

import enum
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from fjudge.api.basics import doc

_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*"
Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}(?!\n)$", description="SHA-256, in hex")]
# Names a file that is not in the store, but only in the folder that the workers on one host share.
Offer = Annotated[str, Meta(pattern=r"^offer-[0-9a-f]{32}-[0-9a-f]{32}(?!\n)$")]
ProblemId = Annotated[str, Meta(pattern=rf"^[a-z]+(/{_NAME})+(?!\n)$", max_length=200)]
NO_SOLUTION = ":failure"  # if a model gave no solution, the submission has only this file, which says why
SIMILAR_SPEED = 1.1  # two cores have a similar speed if they differ by at most this factor
FEWER_CORES = "fewer_cores"  # the note on a result whose worker had fewer cores than the problem asks for
Isolation = Literal["in_process", "isolated"]


class Bucket(enum.StrEnum):
    """A section of the store. Each service may use only the buckets that it needs."""

    PUBLIC = "public"  # a problem's files that submitters may see
    CHECKERS = "checkers"  # checkers and interactors, as sources and as binaries
    HIDDEN = "hidden"  # tests and answers
    SUBMISSIONS = "submissions"  # submitted files
    ARTIFACTS = "artifacts"  # what is built from submitted files. It is kept only while jobs refer to it
    ENVIRONMENTS = "environments"  # images, and the Python environments that were built


class Blob(Struct, frozen=True, gc=False):
    """A stored file, identified by the digest of its content."""

    bucket: Annotated[
        Bucket,
        doc("The section of the store that holds the file. Submitters can read only a problem's `public` files."),
    ]
    digest: Annotated[Digest, doc("The SHA-256 of the file's content, in hex.")]
    size: Annotated[int, Meta(ge=0), doc("The file's length in bytes.")]

    @classmethod
    def of_bytes(cls, bucket: Bucket, content: bytes) -> "Blob":
        return cls(bucket, hashlib.sha256(content).hexdigest(), len(content))

    @classmethod
    def of_file(cls, bucket: Bucket, path: Path) -> "Blob":
        with path.open("rb") as file:
            return cls(bucket, hashlib.file_digest(file, "sha256").hexdigest(), file.tell())


class Delta(NamedTuple):
    """A file that is stored as its differences from another. In JSON it is an array, so it cannot pass for a Blob."""

    changes: Blob
    base: Blob


class Feedback(enum.StrEnum):
    """How much of a result its submitter sees."""

    FULL = "full"
    CASES = "cases"
    SCORE = "score"
    NONE = "none"


class Manifest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One immutable version of a problem, with everything that is needed to judge it."""

    id: Annotated[ProblemId, doc("The problem's id. The part before the first slash is its kind.")]
    statement: Annotated[str, doc("The text that submitters are given.")]
    limits: Annotated[
        dict[str, int | bool], doc("The limits that submitters are shown, such as `time_ms` and `memory_bytes`.")
    ]
    suites: Annotated[
        dict[str, Feedback],
        doc("The problem's sets of cases by name, each with how much of a result its submitter sees."),
    ]
    official_suite: Annotated[str, doc("The one of `suites` on which a submission is judged by default.")]
    files: Annotated[dict[str, Blob], doc("All of the problem's files by name, hidden ones included.")]
    spec: Annotated[
        dict[str, Any],
        doc("The kind's own description of the problem, as its importer writes it. It refers to `files` by name."),
    ]
    attached: Annotated[
        dict[str, Blob], doc("The files that an operator has added, by name. Each new version keeps them.")
    ] = {}
    settings: Annotated[
        dict[str, str], doc("The settings that an operator has changed. Each new version keeps them.")
    ] = {}

    @property
    def kind(self) -> str:
        return self.id.partition("/")[0]

    @property
    def shows_scores(self) -> bool:
        """Whether submitters see their scores on the official suite."""
        return self.suites[self.official_suite] != Feedback.NONE

    @property
    def public_files(self) -> dict[str, Blob]:
        return only_public(self.files | self.attached)

    @property
    def version(self) -> str:
        """The digest that identifies this version."""
        # msgspec can take seconds to sort many keys, depending on their order. It is fast if they are already sorted.
        return digest_of(replace(self, files=dict(sorted(self.files.items()))))


class Amendment(Struct, frozen=True, forbid_unknown_fields=True):
    """A change to the files and settings that an operator has added to a problem. Null removes one."""

    problem: Annotated[ProblemId, doc("The id of the problem to change.")]
    attached: Annotated[
        dict[str, Blob | None], doc("Files to add or replace, by name. Upload them first. Null removes one.")
    ] = {}
    settings: Annotated[
        dict[str, str | None],
        doc("Settings to change, by name. The problem's kind decides which there are. Null removes one."),
    ] = {}

    def applied_to(self, problem: Manifest) -> Manifest:
        """Return the version of the problem that has this change."""
        attached = {**problem.attached, **self.attached}
        settings = {**problem.settings, **self.settings}
        return replace(
            problem,
            attached={name: blob for name, blob in attached.items() if blob is not None},
            settings={name: text for name, text in settings.items() if text is not None},
        )


class Verdict(enum.StrEnum):
    ACCEPTED = "accepted"
    PARTIAL = "partial"
    WRONG_ANSWER = "wrong_answer"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    OUTPUT_LIMIT = "output_limit"
    RUNTIME_ERROR = "runtime_error"
    COMPILE_ERROR = "compile_error"
    CHECKER_FAILED = "checker_failed"
    # The next seven are for an optimisation solver's answer.
    NO_OUTPUT = "no_output"
    INVALID_JSON = "invalid_json"
    INVALID_FORMAT = "invalid_format"
    INVALID_OBJECTIVE = "invalid_objective"
    INFEASIBLE = "infeasible"
    OBJECTIVE_MISMATCH = "objective_mismatch"
    NOT_RUN = "not_run"
    NOT_GENERATED = "not_generated"  # the model gave no solution
    REJECTED = "rejected"  # a patch that is malformed or out of scope
    RULE_BROKEN = "rule_broken"  # a research solution took a shortcut, and its true score is not known


def verdict_for_limit(limit: str) -> Verdict:
    """Return the verdict for a program that exceeded this limit, which is a value of the sandbox's `Limit`."""
    return {"memory": Verdict.MEMORY_LIMIT, "output": Verdict.OUTPUT_LIMIT}.get(limit, Verdict.TIME_LIMIT)


class CaseResult(Struct, frozen=True, kw_only=True):
    """The result of one test case."""

    verdict: Verdict
    ratio: float = 0.0
    ratio_unbounded: float = 0.0
    cpu_ms: int = 0
    wall_ms: int = 0
    memory_bytes: int = 0
    hint: str | None = None  # written by the judge. It may quote the submitted file, but never a program's output
    reruns: tuple[str, ...] = ()  # why each earlier execution of the case was discarded
    details: dict[str, str] = {}  # what each program printed and how it ended. This may reveal hidden data
    name: str | None = None  # a name that reveals nothing about hidden data
    public: bool = False  # the case's data is public, so submitters may see its details


class CheckResult(Struct, frozen=True, kw_only=True):
    """The result of one check on one workload. The numbers are null if the task's evaluator only passes or fails it."""

    workload: str
    check: str
    passed: bool
    candidate: float | None = None
    reference: float | None = None
    bound: float | None = None  # what the candidate had to reach
    margin: float | None = None  # by how much it beat the bound. Negative if it fell short


class Outcome(Struct, frozen=True, kw_only=True):
    """How an evaluation ended. No score means an error, which is the problem's or the judge's fault."""

    verdict: Verdict | None = None
    score: float | None = None
    score_unbounded: float | None = None
    score_upstream: float | None = None  # what the task's own evaluator gives, if the judge refused a shortcut
    upstream_is_hidden: bool = False  # whether the solution could have chosen that figure, after reading hidden files
    message: str = ""  # the submitter sees this at every feedback level
    detail: str = ""  # only operators see this
    problem_fault: bool = False
    cases: tuple[CaseResult, ...] = ()
    isolation: Isolation | None = None  # for kinds whose evaluator may share a process with the solution
    flags: tuple[str, ...] = ()  # reasons to doubt the score, named by the judge
    notes: tuple[str, ...] = ()  # facts that bear on the score and are no fault of the solution
    environment: dict[str, str] = {}  # the hardware and the libraries that it ran on
    metrics: dict[str, Any] = {}  # reported by the evaluator. They may reveal hidden data
    progress: dict[str, Any] = {}  # the metrics that the task shows to its submitters
    passed: bool | None = None  # for kinds that compare with a reference
    checks: tuple[CheckResult, ...] = ()  # these reveal hidden workloads


class Cpu(Struct, frozen=True):
    """A worker's processor."""

    model: str
    speed: float  # on a fixed workload, in millions of steps a second

    def has_similar_speed(self, speed: float) -> bool:
        """Return whether this processor's speed is similar to `speed`."""
        return speed / SIMILAR_SPEED <= self.speed <= speed * SIMILAR_SPEED


class Provenance(Struct, frozen=True):
    """Where a job ran."""

    worker: str
    toolchain: str | None = None
    limitations: tuple[str, ...] = ()  # what that host's sandbox could not enforce
    cpu: Cpu | None = None


def only_public(files: dict[str, Blob]) -> dict[str, Blob]:
    """Return the files that submitters may see."""
    return {name: blob for name, blob in files.items() if blob.bucket == Bucket.PUBLIC}


def blobs_in(record: object) -> Iterator[Blob]:
    """Yield every file that a decoded JSON record refers to, at any depth."""
    if isinstance(record, dict) and record.keys() == set(Blob.__struct_fields__):
        yield Blob(Bucket(record["bucket"]), record["digest"], record["size"])
    elif isinstance(record, dict | list):
        parts = record.values() if isinstance(record, dict) else record
        for part in parts:
            yield from blobs_in(part)


def digest_of(record: object) -> str:
    """Return the SHA-256 of a record's JSON, with its keys sorted."""
    return hashlib.sha256(msgspec.json.encode(record, order="sorted")).hexdigest()
