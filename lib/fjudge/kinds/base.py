"""The interface that each kind of problem implements, so that shared code never branches on the kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fjudge.jobs import JobSpec
from fjudge.records import Blob, Isolation, Manifest, Outcome
from fjudge.workspaces.messages import WorkspaceLayout

type Plan = Mapping[str, JobSpec]  # the jobs wanted next, by step name; the names are stored
type Results = Mapping[str, bytes]  # the encoded results of the jobs that have ended, by step name


@dataclass(frozen=True)
class ProblemDraft:
    """A problem that has been read from its folder, and has not been uploaded yet."""

    problem: Manifest
    paths: Mapping[Blob, Path]  # where each of the problem's files is on disk
    warnings: Sequence[str]  # for the problem's author


@dataclass(frozen=True)
class SubmittedSolution:
    """The files of a submission, and the suite on which to judge them."""

    suite: str
    files: Mapping[str, Blob]
    train_s: float | None = None  # for a run's train call, the train time that the run had left


@dataclass(frozen=True, kw_only=True)
class Download:
    """An attachment that `fjudge problems fetch` can get. Several for one attachment are alternatives, best first."""

    attachment: str  # the name under which to attach it
    method: Literal["image", "url", "script"]
    source: str  # an image's name in its registry, a file's URL, or the name of the problem's own download script
    public: bool = False  # whether agents may read a file from a URL


@dataclass(frozen=True, kw_only=True)
class ProblemNeeds:
    """What a problem needs from its operator."""

    lacks: Sequence[str] = ()  # what is missing, as noun phrases such as "the image lab/x"
    downloads: Sequence[Download] = ()  # those of the missing things that can be fetched
    queues: Sequence[str] = ()  # queues for special hardware, which some worker must serve
    caveat: str = ""  # a limitation of a problem that otherwise works
    detail: str = ""  # more on the caveat, for operators


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One kind of problem. Only `find` and `load` touch the disk; the other functions are pure."""

    name: str
    """The first part of the ids of this kind's problems."""

    submission_file: str
    """The name under which a submitted file is stored."""

    find: Callable[[Path], Mapping[str, Path]]
    """Return the problem folders at or under a path, by their ids without the kind's name."""

    load: Callable[[str, Path, Sequence[Path]], ProblemDraft]
    """Read a problem, given its id, its folder and extra folders to search for shared files. Raises ProblemError."""

    prepare: Callable[[Manifest], Plan]
    """Return the jobs to run before any submission arrives. Raises ProblemError for an invalid manifest."""

    fault: Callable[[Manifest, Results], Outcome | None]
    """Return an error if the results of the `prepare` jobs show that the problem is broken."""

    step: Callable[[Manifest, SubmittedSolution, Results], Plan | Outcome]
    """Given a submission and its results so far, return the jobs that it needs next, or its final outcome."""

    needs: Callable[[Manifest, Results], ProblemNeeds] = lambda problem, results: ProblemNeeds()
    """Return what the problem needs from its operator, given the results of its `prepare` jobs and pinned jobs."""

    limits: Callable[[Manifest], dict[str, int | bool]] = lambda problem: problem.limits
    """Return the limits to show submitters. A kind supplies this if an operator's settings can change them."""

    isolation: Callable[[Manifest], Isolation | None] = lambda problem: None
    """Return whether solutions run apart from the evaluator. This is None for a kind that offers no choice."""

    about: Callable[[Manifest], dict[str, Any]] = lambda problem: {}
    """Return further public facts about the problem, for the API's `Problem.about`."""

    workspace: Callable[[Manifest, Results], Plan | Outcome | WorkspaceLayout] | None = None
    """Return the layout of an episode's workspace, the jobs that must end first, or the error that prevents it.

    This is None for a kind that has no episodes.
    """

    briefing: Callable[[Manifest], str] = lambda problem: ""
    """Return the part of an episode's prompt that describes the limits and the scoring."""

    needs_gpu: Callable[[Manifest], bool] = lambda problem: False
    """Return whether solutions run on a GPU, so that an episode's workspace should have one."""

    extensions: tuple[str, ...] = ()
    """The file extensions that this kind's solutions usually have. A problem may give another in `about`."""

    ranked_suite: str | None = None
    """The suite that leaderboards count, if it is not the problem's official suite."""

    ranks_unbounded: bool = False
    """Whether leaderboards use the unbounded score."""

    has_pass_or_fail: bool = False
    """Whether outcomes set `passed`. Leaderboards read that field only if they do."""

    in_rounds: bool = False
    """Whether a problem stays hidden until a round that includes it opens."""
