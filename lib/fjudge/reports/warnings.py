"""Says what a leaderboard leaves out, and what else can mislead its reader. Every form carries these warnings."""

import collections
from collections.abc import Callable, Iterator, Sequence

from fjudge import api
from fjudge.reports.checks import CANNOT_BE_CHECKED
from fjudge.reports.estimates import MAX_RATED_ROWS
from fjudge.reports.wording import PLAYS, Row, counted, listed

type _Warnings = Iterator[tuple[str, str]]  # codes and texts

_MAX_NAMED_PROBLEMS = 200  # in a warning about findings; the board's own fields name them all


def of(board: api.Leaderboard | api.Board) -> list[api.BoardWarning]:
    own = _about_models(board) if isinstance(board, api.Leaderboard) else _about_runs(board)
    found = (*own, *_about_rows(board), *_about_gpus(board), *_about_problems(board))
    return [api.BoardWarning(code, text) for code, text in found]


def _about_models(board: api.Leaderboard) -> _Warnings:
    if board.isolation == "in_process":
        yield "in_process", "These attempts ran in their evaluators' processes, and could have forged their scores."
    if online := [row.label for row in board.items if row.network_access == "open"]:
        yield "open_network", f"Played with the open network, so they could have fetched the tests: {listed(online)}."
    if len(counts := sorted({row.evaluations for row in board.items if row.evaluations})) > 1:
        numbers = listed([str(count) for count in counts])
        yield "unequal_evaluations", f"The rows had different numbers of evaluations to take the best of: {numbers}."
    if blind := _rows(board.items, lambda row: row.without_gpu):
        yield "without_gpu", f"Episodes on GPU tasks whose workspaces had no GPU to test on: {blind}."
    if board.k > 1 and (short := _rows(board.items, lambda row: _shortfall(row, board.k))):
        effect = "counts 0" if board.convention == "by_model" else "is left out"
        text = f"Fewer than {board.k} scored attempts a problem: {short}. An attempt that was never submitted {effect}"
        yield "few_attempts", f"{text}, so compare these rows at a smaller k."
    if len(board.kinds) > 1:
        yield "mixed_kinds", f"This board mixes kinds of problem whose scores differ in meaning: {listed(board.kinds)}."
    if len(board.plays) > 1:
        yield "mixed_plays", f"This board mixes ways of playing: {listed([PLAYS[play] for play in board.plays])}."
    if board.kinds_left_out:
        others = [f"{counted(count, 'attempt')} at {kind} problems" for kind, count in board.kinds_left_out.items()]
        yield "kinds_left_out", f"Each kind of problem has a leaderboard of its own. Left out: {listed(others)}."
    if board.plays_left_out:
        others = [f"{counted(count, 'attempt')} as {PLAYS[play]}" for play, count in board.plays_left_out.items()]
        yield "plays_left_out", f"Each way of playing has a leaderboard of its own. Left out: {listed(others)}."
    if board.in_process_left_out:
        attempts = counted(board.in_process_left_out, "attempt")
        yield "in_process_left_out", f"{attempts} ran in process. Those have a leaderboard of their own."
    if len({row.problems for row in board.items}) > 1:
        yield "unequal_problems", "The rows cover different numbers of problems."
    if absent := _rows(board.items, lambda row: row.absent):
        effect = "counts 0 if another row has a score on it" if board.convention == "by_model" else "is left out"
        yield "absent", f"Problems that only other rows have attempted: {absent}. Each {effect}."
    if len(board.items) > MAX_RATED_ROWS:
        yield "no_elo", f"A board of more than {MAX_RATED_ROWS} rows has no Elo; narrow it with a filter."


def _shortfall(row: api.LeaderboardRow, k: int) -> str:
    attempts = row.avg_at_k.attempts or 0 if row.avg_at_k else 0
    return f"{attempts} of {row.problems * k}" if attempts < row.problems * k else ""


def _about_runs(board: api.Board) -> _Warnings:
    if len({row.tasks for row in board.items}) > 1:
        yield "unequal_problems", "The rows cover different numbers of tasks."
    if absent := _rows(board.items, lambda row: row.absent):
        yield "absent", f"Tasks with no ended run, each of which counts as a fail: {absent}."
    if running := _rows(board.items, lambda row: row.running):
        yield "running", f"Runs that have not ended, so the figures may change: {running}."


def _about_rows(board: api.Leaderboard | api.Board) -> _Warnings:
    rows: Sequence[Row] = board.items
    if errors := _rows(rows, lambda row: row.errors):
        yield "errors", f"Results that ended in an error, which no figure counts: {errors}."
    if judging := _rows(rows, lambda row: row.judging):
        yield "judging", f"Results that are still being judged, so the figures may change: {judging}."
    if faults := _rows(rows, lambda row: row.problem_faults):
        yield "problem_faults", f"Results that a fault of the problem or the judge may have lowered: {faults}."
    if split := _rows(rows, lambda row: row.on_other_gpus):
        yield "on_other_gpus", f"Results on other GPUs, which no figure counts: {split}."


def _about_gpus(board: api.Leaderboard | api.Board) -> _Warnings:
    if board.gpus_left_out:
        others = [f"{counted(count, 'result')} on {name}" for name, count in board.gpus_left_out.items()]
        yield "gpus_left_out", f"Each GPU has a leaderboard of its own. Left out: {listed(others)}."
    if board.models_left_out:
        yield "models_left_out", f"Models left out, as they were judged on other GPUs: {listed(board.models_left_out)}."
    if board.problems_on_other_gpus:
        where = "other GPUs" if board.gpu else "a GPU"
        problems = listed(board.problems_on_other_gpus, _MAX_NAMED_PROBLEMS)
        yield "problems_on_other_gpus", f"Problems left out, as they were judged on {where}: {problems}."


def _about_problems(board: api.Leaderboard | api.Board) -> _Warnings:
    """A finding is given by its check's name, since its message can quote hidden data, and boards get published."""
    void: dict[str, list[str]] = collections.defaultdict(list)  # the descriptions of problems, by code
    by_check: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
    for problem, findings in board.findings.items():
        if causes := sorted({finding.check for finding in findings if finding.voids_scores}):
            code = "void_left_out" if problem in board.void_left_out else "void_included"
            void[code].append(f"{problem} ({', '.join(causes)})")
        if not (causes and problem in board.void_left_out):
            for key in {(finding.level, finding.check) for finding in findings if not finding.voids_scores}:
                by_check[key].append(problem)
    mended = [problem for problem in board.void_left_out if not _is_void(board.findings.get(problem, ()))]
    uncheckable = by_check.pop((CANNOT_BE_CHECKED.level, CANNOT_BE_CHECKED.check), [])
    for code, start, problems in (
        ("void_left_out", "Problems left out, as their scores mean nothing", void["void_left_out"]),
        ("void_included", "Problems included although their scores mean nothing", void["void_included"]),
        ("void_versions", "Results on a version whose scores mean nothing are left out", mended),
        ("cannot_be_checked", "Included, on a replaced version that lacks the files to check it", uncheckable),
    ):
        if problems:
            yield code, f"{start}: {listed(problems, _MAX_NAMED_PROBLEMS)}."
    for (level, check), problems in sorted(by_check.items()):
        finding = f"the fault {check}" if level == "broken" else f"the warning {check}"
        yield "finding", f"Included, with {finding} from the problem check: {listed(problems, _MAX_NAMED_PROBLEMS)}."
    if board.unchecked:
        yield "unchecked", f"Not checked for faults yet: {listed(board.unchecked)}."
    if mixed := [problem for problem, versions in board.versions.items() if len(versions) > 1]:
        yield "mixed_versions", f"Judged on more than one version: {listed(mixed)}."


def _is_void(findings: Sequence[api.Finding]) -> bool:
    return any(finding.voids_scores for finding in findings)


def _rows[R: Row](rows: Sequence[R], amount: Callable[[R], int | str]) -> str:
    """List the rows that have some amount of a thing, each with that amount."""
    return listed([f"{row.label} has {amount(row)}" for row in rows if amount(row)])
