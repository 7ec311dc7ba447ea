"""The command that judges a folder of solutions."""

import collections
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fjudge import api
from fjudge.client import Client, JudgeError
from fjudge_cli import display
from fjudge_cli.commands.options import (
    EXISTING_FOLDER,
    all_problems_option,
    convention_option,
    json_option,
    k_option,
    kind_option,
)
from fjudge_cli.commands.selecting import select_problems

if TYPE_CHECKING:
    from fjudge_cli.batch.folder import Solution
    from fjudge_cli.batch.judging import Row

_MAX_REPORTED_FAILURES = 20


@click.command()
@click.argument("folder", type=EXISTING_FOLDER)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for results.csv and the leaderboard. Give the same folder again to resume the batch.",
)
@click.option(
    "--problem", "problems", metavar="ID,ID", help="Judge only these problems, such as 43 or research/llm_sql."
)
@click.option("--model", "models", metavar="NAME,NAME", help="Judge only these models' solutions.")
@click.option("--harness", help="The name of the harness that the models ran in, for leaderboards.")
@click.option("--retry-errors", is_flag=True, help="Also resubmit solutions that ended in an error, with no score.")
@k_option
@convention_option
@kind_option
@all_problems_option
@json_option
def batch(
    folder: Path,
    out: Path,
    problems: str | None,
    models: str | None,
    harness: str | None,
    retry_errors: bool,
    k: int,
    convention: api.Convention,
    kind: str | None,
    all_problems: bool,
    as_json: bool,
) -> None:
    """Judge a folder of solutions and rank the models.

    FOLDER holds files named <problem>/<model>[_<n>].<ext>, where n numbers the model's attempts from 0. Only files
    that are new or have changed, or whose problem has changed, are judged, so you can stop a batch and run it again.

    The exit status is 1 if any solution was skipped or refused, or ended in an error.
    """
    from fjudge.kinds.registry import KINDS
    from fjudge.reports.scope import ALL, Options
    from fjudge_cli.batch import outputs
    from fjudge_cli.batch.findings import fetch_findings
    from fjudge_cli.batch.folder import read_solutions
    from fjudge_cli.batch.judging import BatchJudge
    from fjudge_cli.batch.progress import show_progress
    from fjudge_cli.board_display import print_report

    if kind not in (None, ALL, *KINDS):
        raise click.BadParameter(f"expected one of {', '.join([*KINDS, ALL])}", param_hint="--kind")
    options = Options(convention=convention, k=k, kind=kind, all_problems=all_problems)
    with Client(retry_s=10) as client:
        known_problems = {problem.id: problem for problem in client.problems()}
    solutions, other_files = read_solutions(folder, known_problems)
    if other_files:
        display.note(f"warning: {len(other_files)} files are not solutions, such as {other_files[0]}")
    if not solutions:
        raise JudgeError(f"{folder} holds no <problem>/<model>.<ext> files")
    selected = _select_solutions(solutions, problems, models)

    def should_retry(solution: "Solution") -> bool:
        return retry_errors and solution in selected

    with outputs.lock_folder(out, harness) as state, Client(retry_s=0) as client:
        judge = BatchJudge(client, state.name, state.harness, solutions, known_problems, should_retry)
        rows = [row for row in judge.rows if row.solution in selected]
        display.note(f"batch {state.name}: {len(rows)} solutions, {sum(row.is_open for row in rows)} to judge")
        with Client(retry_s=60) as patient:
            findings = fetch_findings(patient, judge.rows, known_problems.values())
        try:
            with show_progress(rows) as on_progress:
                judge.judge(rows, on_progress)
            with Client(retry_s=60) as patient:  # checks may have ended meanwhile
                findings = fetch_findings(patient, judge.rows, patient.problems())
        except KeyboardInterrupt:
            display.note("stopped. What was submitted is still being judged; run the same command to resume")
            sys.exit(130)
        finally:
            output_rows = [row for row in judge.rows if row.earlier or row.solution in selected]
            board = outputs.write_results(out, output_rows, state, options, findings)
    print_report(board, None, as_json)
    has_failures = _report_failures(rows)
    display.note(f"wrote {out / 'results.csv'}")
    sys.exit(1 if has_failures else 0)


def _select_solutions(solutions: Sequence["Solution"], problems: str | None, models: str | None) -> set["Solution"]:
    """Return the solutions that --problem and --model select."""
    # A problem that the judge does not have gets an id with an empty kind, so that --problem can still name it.
    problem_of = {solution: solution.problem or f"/{solution.problem_folder}" for solution in solutions}
    problem_ids = set(problem_of.values())
    if problems is not None:
        problem_ids = set(select_problems(problems, problem_ids))
    all_models = {solution.model for solution in solutions}
    selected_models = all_models if models is None else {name.strip() for name in models.split(",")}
    if unknown := selected_models - all_models:
        raise JudgeError(f"--model: the folder has no {min(unknown)!r}; it has {', '.join(sorted(all_models))}")
    return {
        solution for solution in solutions if solution.model in selected_models and problem_of[solution] in problem_ids
    }


def _report_failures(rows: Sequence["Row"]) -> bool:
    """Say which rows got no score or were refused, and why. Return whether there were any."""
    causes: collections.Counter[str] = collections.Counter()
    for row in rows:
        if not row.submission or row.submission.state != "done":
            message = row.submission.message if row.submission else None
            causes[row.skipped or f"{row.solution.problem}: {message}"] += 1
    for cause, count in causes.most_common(_MAX_REPORTED_FAILURES):
        display.note(f"no score for {count}: {cause}")
    refused = [row for row in rows if row.refused and not row.skipped]
    for row in refused[:_MAX_REPORTED_FAILURES]:
        display.note(f"{row.solution.name} counts 0: {row.refused}")
    return bool(causes or refused)


COMMANDS = [batch]
