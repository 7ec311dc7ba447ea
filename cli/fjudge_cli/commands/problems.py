"""Commands that import, amend and read the judge's problems."""

import collections
import posixpath
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from fjudge import api
from fjudge.client import ApiError, Client
from fjudge.errors import ProblemError
from fjudge_cli import display
from fjudge_cli.commands.options import EXISTING_FOLDER, image_option, include_option, json_option
from fjudge_cli.commands.selecting import group_names, select_folders, select_problems
from fjudge_cli.finding_display import format_check, summarise

if TYPE_CHECKING:
    from fjudge_cli.amendments import AmendmentDraft
    from fjudge_cli.importing import ImportResult


@click.group()
def problems() -> None:
    """Create, check, import and read problems.

    `new` and `check` work on local folders, and need no running judge. `import`, `recheck`, `fetch`, `attach` and `set`
    need an operator's token.
    """


@problems.command("import")
@click.argument("path", type=EXISTING_FOLDER)
@click.option(
    "--only", metavar="ID,ID", help="Import only these problems, such as algorithmic/43, 43 or research/llm_sql."
)
@include_option
@click.option("--repair", is_flag=True, help="Upload every file again, to replace stored copies that may be damaged.")
@json_option
def import_(path: Path, only: str | None, include: tuple[Path, ...], repair: bool, as_json: bool) -> None:
    """Add problems to the judge, or update them.

    PATH is a problem folder, a folder of problems, or a Frontier-CS checkout. A problem that has changed gets a new
    version. The exit status is 1 if any problem failed to import.
    """
    from rich.console import Console
    from rich.progress import track

    from fjudge.kinds.registry import kind_of
    from fjudge_cli.importing import import_all

    folders = select_folders(path, only)
    console = Console(stderr=True)
    with Client() as client:
        imports = import_all(client, folders, include, repair)
        results = list(
            track(imports, "importing", len(folders), console=console, transient=True, disable=not console.is_terminal)
        )
    _print_imports(results, as_json)
    if any(result.change == "created" and kind_of(result.id).in_rounds for result in results):
        display.note("note: agents cannot see an optimization problem until a round with it opens; see `rounds set`")
    _suggest_fetch([result.id for result in results if result.fetchable])
    if others := [result.id for result in results if result.lacks and not result.fetchable]:
        names = ", ".join(group_names(others))
        display.note(f"note: `problems list` says what is lacking, and cannot be downloaded, in {names}")
    sys.exit(1 if any(result.change == "failed" for result in results) else 0)


@problems.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the problems, with their status and limits."""
    with Client() as client:
        all_problems = list(client.problems())
    rows = ((problem.id, problem.version[:12], problem.status, _remark(problem)) for problem in all_problems)
    display.print_records(all_problems, as_json, ("id", "version", "status", ""), rows)
    if not as_json:
        _suggest_fetch([problem.id for problem in all_problems if problem.fetchable])
        _note_checks(all_problems)


@problems.command()
@click.argument("problem_ids", metavar="[PROBLEM[,PROBLEM]]", required=False)
@json_option
def findings(problem_ids: str | None, as_json: bool) -> None:
    """Show what the judge's own checks have found, and which problems they have yet to finish.

    PROBLEM is an id, or a group such as algorithmic. Without one, problems that were found sound are only counted.
    Only an operator sees the findings in full.
    """
    with Client() as client:
        described = {problem.id: problem for problem in client.problems()}
    selected = [described[key] for key in (select_problems(problem_ids, described) if problem_ids else described)]
    if as_json:
        fields = ("id", "version", "check_state", "check_message", "findings")
        display.print_json([{field: getattr(problem, field) for field in fields} for problem in selected])
        return
    for problem in selected:
        if problem_ids or problem.findings or problem.check_state != "checked":
            display.say(format_check(problem))
    display.say(summarise({problem.id: problem.findings for problem in selected if problem.check_state == "checked"}))
    if unfinished := sum(problem.check_state != "checked" for problem in selected):
        display.say(f"{unfinished} not checked yet")


@problems.command()
@click.argument("problem_ids", metavar="PROBLEM[,PROBLEM]")
def recheck(problem_ids: str) -> None:
    """Have the judge check problems again, in the background.

    PROBLEM is an id, or a group such as algorithmic. Replaced versions that have results are checked too. This also
    repeats failed builds, and builds the environments that would otherwise wait for a first submission.
    `problems findings` shows the progress and the results.
    """
    with Client() as client:
        for problem_id in select_problems(problem_ids, [problem.id for problem in client.problems()]):
            display.say(f"{client.check_problem(problem_id).check_state} {problem_id}")


@problems.command()
@click.argument("problem_id", metavar="PROBLEM")
@json_option
def show(problem_id: str, as_json: bool) -> None:
    """Print a problem's statement and limits.

    PROBLEM is an id from `problems list`.
    """
    with Client() as client:
        problem = client.problem(problem_id)
    if as_json:
        display.print_json(problem)
    else:
        heading = f"{problem.id} ({problem.status}): {_format_limits(problem.limits)}"
        settings = " ".join(f"{key}={value}" for key, value in problem.settings.items())
        check = format_check(problem) if problem.findings or problem.check_message else ""
        sections = (heading, settings, problem.message, problem.detail, check, problem.statement)
        display.say("\n\n".join(section for section in sections if section))
        _suggest_fetch([problem.id] if problem.fetchable else [])


@problems.command()
@click.argument("problem_id", metavar="PROBLEM")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def download(problem_id: str, folder: Path) -> None:
    """Save a problem's public files to a folder.

    PROBLEM is an id from `problems list`. FOLDER is created if needed, and also gets the problem's description as
    about.json.
    """
    with Client() as client:
        problem = client.problem(problem_id)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "about.json").write_bytes(msgspec.json.format(msgspec.json.encode(problem)))
        for name in problem.files:
            path = folder / posixpath.normpath(f"/{name}").lstrip("/")  # no name can lead out of the folder
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(client.problem_file(problem_id, name))
            display.say(path)


@problems.command()
@click.argument("problem_ids", metavar="PROBLEM[,PROBLEM]")
@click.option(
    "--mirror",
    "mirrors",
    metavar="HOST=URL",
    multiple=True,
    envvar="FJUDGE_MIRRORS",
    help="Download from URL in place of HOST, as in docker.io=https://registry.example/hub. May be repeated. "
    "Default: FJUDGE_MIRRORS, separated by spaces.",
)
@click.option("--dry-run", is_flag=True, help="List the downloads, and make none.")
def fetch(problem_ids: str, mirrors: tuple[str, ...], dry_run: bool) -> None:
    """Download the data and images that tasks lack, and attach them.

    PROBLEM is an id, or a group of tasks such as research/vdb_pareto. This host does the downloading, with your proxy
    settings and your Docker credentials. A task's own download script runs in a jail. Each file is checked before it is
    attached. If the command is interrupted, run it again to get the rest.

    The exit status is 1 if a task still lacks something other than a GPU.
    """
    from fjudge_cli.fetch.fetching import fetch_all, list_downloads
    from fjudge_cli.fetch.mirrors import Mirrors

    parsed_mirrors = Mirrors.parse(mirrors)
    with Client() as client:
        described = {problem.id: problem for problem in client.problems()}
        lacking = [problem_id for problem_id in select_problems(problem_ids, described) if described[problem_id].lacks]
        if dry_run:
            display.print_table(("problem", "attachment", "method", "source"), list_downloads(client, lacking))
        elif not fetch_all(client, lacking, parsed_mirrors):
            sys.exit(1)


@problems.command()
@click.argument("problem_ids", metavar="PROBLEM[,PROBLEM]")
@click.argument("data", metavar="[NAME=PATH]...", nargs=-1)
@click.option("--public", is_flag=True, help="Let solutions and agents read the data, as for a training set.")
@image_option
@click.option("--no-image", is_flag=True, help="Remove the task's own image. `--image NAME=` removes a named one.")
def attach(problem_ids: str, data: tuple[str, ...], public: bool, images: tuple[str, ...], no_image: bool) -> None:
    """Attach data files or images to tasks.

    PROBLEM is an id, or a group of tasks such as research/vdb_pareto. Each NAME=PATH attaches the local file or folder
    PATH as NAME, which is a path relative to the task's folder or one under /datasets/. `NAME=` removes an attachment.
    Without --public, only the evaluator can read the data. Later imports keep it. A paper task takes only an image.
    """
    from fjudge.environments.spec import IMAGE
    from fjudge_cli.amendments import AmendmentDraft

    if not (data or images or no_image):
        raise click.UsageError("give NAME=PATH or --image; `problems list` says what each problem is missing")
    amendment = AmendmentDraft.parse(data=() if public else data, public_data=data if public else ())
    amendment.attach_images(images)
    if no_image:
        amendment.attached.setdefault(IMAGE, None)
    _amend(problem_ids, amendment)


@problems.command("set")
@click.argument("problem_ids", metavar="PROBLEM[,PROBLEM]")
@click.argument("settings", metavar="KEY=VALUE...", nargs=-1, required=True)
def set_(problem_ids: str, settings: tuple[str, ...]) -> None:
    """Change the settings that research tasks run with.

    PROBLEM is an id, or a group of tasks such as research/vdb_pareto. `KEY=` restores the task's own value. Later
    imports keep what you set. The settings are:

    \b
      network=true        let the evaluator and the solution reach public hosts
      isolation=MODE      `isolated` or `in_process`
      cores=N             the number of CPU cores
      memory=SIZE         the memory limit, such as 32GB
      timeout=DURATION    the time limit, such as 2h
      gpu=MODEL           the GPU model to run on, or `any`
      packages='A B'      extra Python requirements, separated by spaces
      revision=TEXT       any new text rebuilds the environment
    """
    from fjudge_cli.amendments import AmendmentDraft

    _amend(problem_ids, AmendmentDraft.parse(settings=settings))


def _amend(selectors: str, amendment: "AmendmentDraft") -> None:
    """Upload an amendment's files, and apply it to each selected problem."""
    from fjudge_cli.importing import upload

    with Client() as client:
        selected = select_problems(selectors, [problem.id for problem in client.problems()])
        upload(client, amendment.paths)
        for problem_id in selected:
            try:
                amended = client.request(api.Imported, "POST", "amendments", amendment.for_problem(problem_id))
            except ApiError as error:
                raise ProblemError(f"{problem_id}: {error}") from error
            line = f"{amended.change} {amended.id} {amended.version[:12]}"
            if missing := client.problem(problem_id).lacks:
                line += f"; it still needs {'; '.join(missing)}"
            display.say(line)


def _print_imports(results: Sequence["ImportResult"], as_json: bool) -> None:
    """Print each import's warnings and result. Among several imports, the unchanged ones appear only in the totals."""
    for result in results:
        for warning in result.warnings:
            display.note(f"warning: {result.id}: {warning}")
        if result.error:
            display.note(f"error: {result.id}: {result.error}")
        elif not as_json and (result.change != "unchanged" or len(results) == 1):
            display.say(f"{result.change} {result.id} {(result.version or '')[:12]}")
    if as_json:
        display.print_json(results)
    elif len(results) > 1:
        counts = collections.Counter(result.change for result in results)
        display.say(", ".join(f"{counts[change]} {change}" for change in ("created", "updated", "unchanged", "failed")))


def _suggest_fetch(problem_ids: Sequence[str]) -> None:
    """Print the commands that download what these problems lack, one for each group."""
    if not problem_ids:
        return
    program = click.get_current_context().find_root().info_name
    display.note("note: to download what is lacking, an operator can run:")
    for name, count in group_names(problem_ids).items():
        display.note(f"  {program} problems fetch {name}" + (f"    # {count} tasks" if count > 1 else ""))


def _note_checks(all_problems: Sequence[api.Problem]) -> None:
    with_findings = sum(bool(problem.findings) for problem in all_problems)
    unfinished = sum(problem.check_state in ("waiting", "checking") for problem in all_problems)
    if with_findings or unfinished:
        display.note(f"note: {with_findings} with findings, {unfinished} still to be checked; see `problems findings`")


def _remark(problem: api.Problem) -> str:
    if not problem.message and any(finding.voids_scores for finding in problem.findings):
        return "its scores are void"
    return problem.message or _format_limits(problem.limits)


def _format_limits(limits: dict[str, int | bool]) -> str:
    return " ".join(f"{name}={str(value).lower()}" for name, value in limits.items())


COMMANDS = [problems]
