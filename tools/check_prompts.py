"""Compare the prompt of every problem under each CHECKOUT with the files of its workspace.

    ./run exec python tools/check_prompts.py CHECKOUT...

It reports five faults. `promised`: the statement names a file that is not at that path, and the briefing says neither
where it is nor that it is absent. `misplaced`: the briefing gives a path that does not exist. `denied`: the briefing
says that a file is absent, and it is there. `unlisted`: the briefing does not tell of a file. `exposed`: a file in the
workspace is a hidden one. The exit status is 1 if any problem has a fault.

It also notes each public file that has the content of a hidden one. Only a reader can tell whether that is an answer.
"""

# This file shares no code with the briefings. It has its own idea of what a path is, and follows links on a real file
# system, so a rule that misses a name cannot excuse itself.

import collections
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from fjudge.environments.jobs import EnvironmentResult
from fjudge.environments.spec import Environment
from fjudge.errors import ProblemError
from fjudge.kinds.registry import find_problems, kind_of
from fjudge.records import Blob, Bucket, Manifest
from fjudge.workspaces.messages import WORK, WorkspaceLayout

EXTENSIONS = "py|cpp|cc|h|hpp|rs|cu|sh|json|yaml|toml|txt|md|csv|patch|zip|gz|npy|pkl|png|svg|gif|jpg|pdf"
NOT_A_FILE = re.compile(r"https?://[^\s\"')>]+|#include *<[^>]+>|path/to/\S+|\S*/\*\S*")
PATH = re.compile(
    rf"(?<![\w./-])(?:/(?:app|work|task|datasets|opt|data|input|home|root|src|out)(?:/[\w.-]*\w)+"
    rf"|(?:\.\.?/)*(?:[\w-]+/)*[\w.-]+\w\.(?:{EXTENSIONS})|(?:[a-z][\w-]*/)+[\w-]+\.[a-z]+|(?:[a-z][\w-]+/)+(?=[`\s]))"
    r"(?![\w(/])"
)
ABSENT = re.compile(r"^.*you are not given.*$", re.MULTILINE)
ELSEWHERE = re.compile(r"^- `(.+)` is /", re.MULTILINE)
CUT_SHORT = re.compile(r"^- and (\d+) more$", re.MULTILINE)
# The layout's files do not depend on the environment, so none is built.
ANY_ENVIRONMENT = Environment(
    python="",
    runtime="",
    image=None,
    packages=Blob.of_bytes(Bucket.ENVIRONMENTS, b""),
    interpreter="",
    lock={},
    variables={},
)


def layout_of(problem: Manifest) -> WorkspaceLayout:
    workspace = kind_of(problem.id).workspace
    assert workspace
    layout = workspace(problem, {})
    if isinstance(layout, dict):
        layout = workspace(problem, dict.fromkeys(layout, msgspec.json.encode(EnvironmentResult(ANY_ENVIRONMENT, ""))))
    assert isinstance(layout, WorkspaceLayout)
    return layout


def lay_out(layout: WorkspaceLayout, root: Path) -> list[str]:
    """Create the workspace under `root`, with empty files. Return the files' paths in the workspace."""
    files = [
        *(os.path.join(layout.folder, name) for name in layout.files),
        *(f"{WORK}/{name}" for name in layout.copies),
    ]
    links = {f"{WORK}/{name}": target for name, target in layout.links.items()}
    links |= {layout.work_alias: WORK} if layout.work_alias else {}
    Path(f"{root}{WORK}").mkdir()
    for path in (*files, *links):
        place = Path(f"{root}{path}")
        place.parent.mkdir(parents=True, exist_ok=True)
        if path in links:
            place.symlink_to(f"{root}{links[path]}")
        else:
            place.touch()
    return files


def paths_in(text: str) -> list[str]:
    """Return the paths in a text, apart from those of the solution, which the agent is to write."""
    paths = dict.fromkeys(PATH.findall(NOT_A_FILE.sub(" ", text)))
    return [path for path in paths if Path(path).stem != "solution"]


def faults(problem: Manifest, briefing: str, layout: WorkspaceLayout) -> Iterator[str]:
    absent = set(re.findall(r"`([^`]+)`", "".join(ABSENT.findall(briefing))))
    explained = absent | set(ELSEWHERE.findall(briefing))
    with tempfile.TemporaryDirectory() as root:
        files = lay_out(layout, Path(root))

        def exists(path: str) -> bool:
            return os.path.exists(root + os.path.join(WORK, path))

        for path in paths_in(problem.statement):
            if not exists(path) and path not in explained:
                yield f"promised: {path}"
        for path in paths_in(ELSEWHERE.sub("/", ABSENT.sub("", briefing))):
            if not exists(path):
                yield f"misplaced: {path}"
        for path in sorted(absent):
            if exists(path) or any(file.endswith(f"/{path}") for file in files):
                yield f"denied: {path}"
    unlisted = [path for path in files if f"- {path}" not in briefing.splitlines()]
    if len(unlisted) > sum(map(int, CUT_SHORT.findall(briefing))):
        yield from (f"unlisted: {path}" for path in unlisted)
    yield from (f"exposed: {name}" for name, blob in layout.files.items() if blob.bucket != Bucket.PUBLIC)


def copies_of_hidden_files(problem: Manifest) -> Iterator[str]:
    hidden = {blob.digest: name for name, blob in problem.files.items() if blob.bucket != Bucket.PUBLIC and blob.size}
    for name, blob in problem.public_files.items():
        if blob.digest in hidden:
            yield f"note: {name} has the content of {hidden[blob.digest]}"


@click.command(help=__doc__)
@click.argument(
    "checkouts",
    metavar="CHECKOUT...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
def main(checkouts: tuple[Path, ...]) -> None:
    checked = failed = skipped = 0
    counts: collections.Counter[str] = collections.Counter()
    for checkout in checkouts:
        try:
            folders = {name: folder for name, folder in find_problems(checkout).items() if kind_of(name).workspace}
        except ProblemError as error:
            raise click.ClickException(str(error)) from error
        if not folders:
            raise click.ClickException(f"{checkout} holds no problem that has episodes")
        for name, folder in folders.items():
            kind = kind_of(name)
            try:
                problem = kind.load(name, folder, ()).problem
            except ProblemError as error:
                click.echo(f"{folder}: skipped, since it cannot be imported: {error}", err=True)
                skipped += 1
                continue
            messages = list(faults(problem, kind.briefing(problem), layout_of(problem)))
            for message in (*messages, *copies_of_hidden_files(problem)):
                click.echo(f"{folder}: {message}")
            counts.update({message.partition(":")[0] for message in messages})
            checked, failed = checked + 1, failed + bool(messages)
    by_fault = "".join(f"; {fault} in {count}" for fault, count in sorted(counts.items()))
    click.echo(f"{checked - failed} of {checked} prompts agree with their workspaces{by_fault}; {skipped} skipped")
    sys.exit(1 if failed or not checked else 0)


if __name__ == "__main__":
    main()
