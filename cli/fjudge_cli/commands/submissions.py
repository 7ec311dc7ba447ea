"""Commands that judge a solution, or look at earlier ones."""

import asyncio
import contextlib
import itertools
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, get_args

import click

from fjudge import api, views
from fjudge.client import Client, WaitTimeout
from fjudge.errors import JudgeError
from fjudge.records import Outcome
from fjudge_cli import display
from fjudge_cli.commands.options import EXISTING_FOLDER, image_option, include_option, json_option
from fjudge_cli.result_display import report_result

if TYPE_CHECKING:
    from fjudge.kinds.base import ProblemDraft
    from fjudge_cli.local import LocalJudge

_QUIET_S = 3  # how long to wait for a result before showing any progress


@click.command()
@click.argument("problem")
@click.argument("file", type=click.File("rb"))
@click.option("--model", help="The name of the model that wrote the solution, for leaderboards.")
@click.option("--harness", help="The name of the harness that the model ran in, for leaderboards.")
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(0),
    default=3600,
    show_default=True,
    help="How many seconds to wait for the result. Judging goes on after that.",
)
@click.option("--no-wait", is_flag=True, help="Print the submission's id, and do not wait for the result.")
@json_option
def submit(
    problem: str, file: BinaryIO, model: str | None, harness: str | None, timeout_s: float, no_wait: bool, as_json: bool
) -> None:
    """Submit a solution, wait, and print its result.

    PROBLEM is an id from `problems list`, such as algorithmic/example-tour. FILE is the solution, or `-` for stdin.

    The exit status is 1 if the submission got no score. A wrong answer or a compile error still gets one.
    """
    with Client() as client:
        submission = client.submit(problem, file.read(), model=model, harness=harness)
        if no_wait and not as_json:
            display.say(submission.id)
            return
        if not as_json:
            display.note(f"submitted {submission.id}")
        report_result(submission if no_wait else _wait_for_result(client, submission.id, timeout_s), as_json)


@click.command()
@click.argument("problem_dir", type=EXISTING_FOLDER)
@click.argument("file", type=click.File("rb"))
@include_option
@click.option(
    "--attach",
    "data",
    metavar="NAME=PATH",
    multiple=True,
    help="Attach a data file to a research task, as `problems attach` does. May be repeated.",
)
@click.option(
    "--attach-public",
    "public_data",
    metavar="NAME=PATH",
    multiple=True,
    help="Attach a data file that the solution can read too. May be repeated.",
)
@image_option
@click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change a research task's setting, as `problems set` does. May be repeated.",
)
@click.option(
    "--suite", help="Judge on this suite of cases in place of the default one, such as a paper task's `hidden`."
)
@json_option
def judge(
    problem_dir: Path,
    file: BinaryIO,
    include: tuple[Path, ...],
    data: tuple[str, ...],
    public_data: tuple[str, ...],
    images: tuple[str, ...],
    settings: tuple[str, ...],
    suite: str | None,
    as_json: bool,
) -> None:
    """Judge a solution on this host, with no server.

    PROBLEM_DIR is the folder of one problem. FILE is the solution, or `-` for stdin. It runs in the same sandbox and is
    scored in the same way as on a running judge.

    The exit status is 1 if the solution got no score. A wrong answer or a compile error still gets one.
    """
    from fjudge.kinds.base import ProblemDraft
    from fjudge.kinds.registry import kind_of
    from fjudge_cli.amendments import AmendmentDraft
    from fjudge_cli.local import LocalJudge

    problem_id, folder = _find_one_problem(problem_dir)
    source = file.read()
    if not source.strip():
        raise JudgeError(f"source: {file.name} is empty")
    kind = kind_of(problem_id)
    draft = kind.load(problem_id, folder, include)
    amendment = AmendmentDraft.parse(data=data, public_data=public_data, settings=settings)
    amendment.attach_images(images)
    problem = amendment.for_problem(problem_id).applied_to(draft.problem)
    draft = ProblemDraft(problem, {**draft.paths, **amendment.paths}, draft.warnings)
    kind.prepare(problem)  # raises if the amendment is not valid for this problem
    suite = suite or problem.official_suite
    if suite not in problem.suites:
        raise JudgeError(f"--suite: the problem has no suite {suite!r}; it has {', '.join(problem.suites)}")
    for warning in draft.warnings:
        display.note(f"warning: {warning}")
    with tempfile.TemporaryDirectory(prefix="fjudge-") as scratch:
        local = LocalJudge(Path(scratch).resolve())
        outcome = asyncio.run(_evaluate_locally(local, draft, source, suite))
    state: api.State = "error" if outcome.score is None else "done"
    result = views.visible_result(
        outcome, [local.provenance], problem, suite, problem_version=problem.version, state=state, operator=True
    )
    report_result(result, as_json)


@click.group()
def submissions() -> None:
    """List, show and cancel submissions."""


@submissions.command("list")
@click.option("--problem", help="List only the submissions to this problem.")
@click.option("--state", type=click.Choice(get_args(api.State)), help="List only the submissions in this state.")
@click.option("--group", help="List only the submissions of the batch, run, entry or episode with this id.")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="The maximum number to list.")
@json_option
def list_(problem: str | None, state: api.State | None, group: str | None, limit: int, as_json: bool) -> None:
    """List submissions, newest first."""
    with Client() as client:
        recent = list(itertools.islice(client.submissions(problem=problem, state=state, group=group), limit))
    rows = (
        (
            submission.id,
            f"{submission.created_at.astimezone():%F %T}",
            submission.owner,
            submission.problem,
            submission.verdict or submission.state,
            None if submission.score is None else round(submission.score, 4),
        )
        for submission in recent
    )
    display.print_records(recent, as_json, ("id", "created", "owner", "problem", "result", "score"), rows)


@submissions.command()
@click.argument("submission_id", metavar="ID")
@json_option
def show(submission_id: str, as_json: bool) -> None:
    """Print a submission's result.

    ID is from `fjudge submit` or `submissions list`. The exit status is 1 if the submission ended with no score.
    """
    with Client() as client:
        report_result(client.get(submission_id), as_json)


@submissions.command()
@click.argument("submission_id", metavar="ID")
def cancel(submission_id: str) -> None:
    """Cancel a submission, and print its state.

    ID is from `fjudge submit` or `submissions list`. A submission that has already ended is not changed.
    """
    with Client() as client:
        display.say(client.cancel(submission_id).state)


def _find_one_problem(path: Path) -> tuple[str, Path]:
    """Return the id and the folder of the only problem under `path`."""
    from fjudge.kinds.registry import find_problems

    (problem_id, folder), *others = find_problems(path).items()
    if others:
        raise JudgeError(f"{path} holds {len(others) + 1} problems; name one, such as {folder}")
    return problem_id, folder


async def _evaluate_locally(local: "LocalJudge", draft: "ProblemDraft", source: bytes, suite: str) -> Outcome:
    """Judge a solution, and tell the user if it has to wait for a core."""

    async def note_if_starved() -> None:
        await local.wait_until_starved_of_cores()
        display.note("waiting for a core: other jobs on this host are using them all")

    watcher = asyncio.create_task(note_if_starved())
    try:
        return await local.evaluate(draft, source, suite)
    finally:
        watcher.cancel()


def _wait_for_result(client: Client, submission_id: str, timeout_s: float) -> api.Submission:
    """Wait for a submission to end. If that takes more than a moment, show what it is waiting for."""
    quiet_s = min(_QUIET_S, timeout_s)
    with contextlib.suppress(WaitTimeout):
        return client.wait(submission_id, timeout_s=quiet_s)
    for submission in client.events(submission_id, timeout_s=timeout_s - quiet_s):
        if not submission.ended:
            display.note(submission.message or submission.state)
    return submission


COMMANDS = [submit, judge, submissions]
