"""Checks a problem's folder in this process, with the sample solutions that are kept near it."""

from collections.abc import Sequence
from pathlib import Path

from fjudge.api import Finding
from fjudge.errors import ProblemError, TransientError
from fjudge.kinds.base import ProblemDraft
from fjudge.kinds.registry import kind_of
from fjudge.logs import describe
from fjudge.problem_check import checking
from fjudge.problem_check.sample_solutions import Samples
from fjudge.records import Manifest
from fjudge_cli.batch.folder import model_and_attempt
from fjudge_cli.local import LocalJudge, NoGpu

_MAX_TRIES = 2
_SOLUTION_FOLDERS = ("solutions", "solvers", "patches")  # what a checkout may have beside its `problems` folder


async def check_problem(
    judge: LocalJudge,
    problem_id: str,
    folder: Path,
    include: Sequence[Path],
    solutions_folder: Path | None,
    max_solutions: int,
) -> list[Finding]:
    """Return the faults of the problem in `folder`.

    A transient fault of the host is retried, and then reported as a warning so that other problems are still checked.
    """
    try:
        draft = kind_of(problem_id).load(problem_id, folder, include)
        paths = _find_solutions(draft.problem, folder, solutions_folder)
        findings = await _check(judge, draft, Samples({path.name: path.read_bytes() for path in paths}, max_solutions))
    except ProblemError as error:
        return [Finding("broken", "does_not_load", str(error))]
    return findings + [Finding("warning", "import", warning) for warning in draft.warnings]


async def _check(judge: LocalJudge, draft: ProblemDraft, samples: Samples) -> list[Finding]:
    results: dict[str, bytes] = {}
    failed_tries = 0
    while True:
        answer = checking.step(draft.problem, results, may_build=True, samples=samples)
        if isinstance(answer, list):
            return answer
        if isinstance(answer, checking.Blocked):
            return [Finding("warning", "not_checked", f"not checked, because {answer.cause}")]
        cause = ""
        try:
            results |= await judge.run_jobs(draft, answer.plan, answer.sources)
        except* NoGpu as error:
            cause, failed_tries = str(error.exceptions[0]), _MAX_TRIES
        except* TransientError as error:
            cause, failed_tries = describe(error), failed_tries + 1
        if failed_tries >= _MAX_TRIES:
            return [Finding("warning", "not_checked", cause)]


def _find_solutions(problem: Manifest, problem_folder: Path, solutions_folder: Path | None) -> list[Path]:
    """Return the solutions in the first folder that has any for the problem.

    First attempts come first, so that the first few solutions are by different models.
    """
    kind = kind_of(problem.id)
    extensions = (*kind.extensions, kind.about(problem).get("extension"))
    for folder in _candidate_folders(problem.id, problem_folder.resolve(), solutions_folder):
        solutions = [path for path in folder.glob("[!.]*") if path.suffix in extensions]
        if solutions:
            return sorted(solutions, key=_attempt_then_model)
    return []


def _candidate_folders(problem_id: str, problem_folder: Path, solutions_folder: Path | None) -> list[Path]:
    """Return the folders that may hold a problem's solutions, in order of preference."""
    if solutions_folder:
        _, _, id_without_kind = problem_id.partition("/")
        return [solutions_folder / problem_id, solutions_folder / id_without_kind, solutions_folder]
    folders = [problem_folder / "solutions"]
    for ancestor in problem_folder.parents[:3]:
        if ancestor.name == "problems":
            folders += [ancestor.with_name(name) / problem_folder.relative_to(ancestor) for name in _SOLUTION_FOLDERS]
            break
    return folders


def _attempt_then_model(path: Path) -> tuple[int, str]:
    model, attempt = model_and_attempt(path)
    return attempt, model
