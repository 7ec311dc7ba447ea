"""Check, with no GPU, that the stand-in for the GPU tasks' image has all that real kernels need.

    ./run exec python tools/check_gpu_environment.py CHECKOUT RESULTS [TASK...]

RESULTS is FrontierCS's published results.csv for the research track. gpu_environment_in_jail.py runs each task's
solutions, best first, in the task's own environment and jail. A task passes once one of them compiles for an L4 and
gives the right output under Triton's interpreter. The exit status is 1 unless every task passes.
"""

import asyncio
import csv
import dataclasses
import sys
import tempfile
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from fjudge.kinds import folders
from fjudge.kinds.base import ProblemDraft
from fjudge.kinds.research import importer
from fjudge.records import Bucket
from fjudge_cli.local import LocalJudge

IN_JAIL = Path(__file__).with_name("gpu_environment_in_jail.py")
STEPS = ("compile", "interpret")


@click.command(help=__doc__)
@click.argument("checkout", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("tasks", nargs=-1)
@click.option("--most", default=35, show_default=True, help="How many solutions to try for each task.")
def main(checkout: Path, results: Path, tasks: tuple[str, ...], most: int) -> None:
    with results.open(newline="", encoding="utf-8-sig") as file:
        scores = {row["solution"]: float(row["score"] or 0) for row in csv.DictReader(file)}
    root = checkout / "research/solutions"
    solutions: dict[str, list[Path]] = {}
    for path in sorted(sorted(root.rglob("*.py")), key=lambda path: -scores.get(str(path.relative_to(root)), 0)):
        if b"triton.jit" in path.read_bytes():
            solutions.setdefault(str(path.parent.relative_to(root)), []).append(path)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        passed = asyncio.run(check(checkout, tasks, {task: paths[:most] for task, paths in solutions.items()}, scratch))
    sys.exit(0 if passed else 1)


async def check(checkout: Path, tasks: tuple[str, ...], solutions: dict[str, list[Path]], scratch: str) -> bool:
    judge = LocalJudge(Path(scratch))
    verdicts = []
    for task, folder in importer.find(checkout).items():
        if tasks and task not in tasks:
            continue
        draft = importer.load(f"research/{task}", folder, ())
        if not draft.problem.spec["gpus"]:
            continue
        draft = with_our_evaluator(draft, Path(scratch))
        verdicts.append(await one_passes(judge, draft, solutions.get(task, [])))
    click.echo(f"{sum(verdicts)} of {len(verdicts)} tasks passed")
    return bool(verdicts) and all(verdicts)


async def one_passes(judge: LocalJudge, draft: ProblemDraft, solutions: list[Path]) -> bool:
    for solution in solutions:
        outcome = await judge.evaluate(draft, solution.read_bytes(), draft.problem.official_suite)
        click.echo(f"{draft.problem.id} {solution.name}: {outcome.metrics or outcome.message}")
        if outcome.metrics == dict.fromkeys(STEPS, "ok"):
            return True
        click.echo(outcome.detail or "".join(case.details.get("stderr", "") for case in outcome.cases), err=True)
    return False


def with_our_evaluator(draft: ProblemDraft, scratch: Path) -> ProblemDraft:
    """Return the task with the same environment, but with no GPU, and with our script as its evaluator."""
    spec = draft.problem.spec
    own_files = {"evaluate.sh": scratch / "evaluate.sh", "kernels.json": scratch / "kernels.json", "check.py": IN_JAIL}
    own_files["evaluate.sh"].write_text(f"python3 check.py {' '.join(STEPS)}\n")
    own_files["kernels.json"].write_bytes(msgspec.json.encode(spec["kernels"]))
    blobs = {name: folders.blob_of(Bucket.HIDDEN, path) for name, path in own_files.items()}
    problem = replace(
        draft.problem,
        spec=spec | {"gpus": 0, "cores": 1, "kernels": (), "isolation": "in_process"},
        files=draft.problem.files | {f"{spec['home']}/{name}": blob for name, blob in blobs.items()},
    )
    paths = {**draft.paths, **{blob: own_files[name] for name, blob in blobs.items()}}
    return dataclasses.replace(draft, problem=problem, paths=paths)


if __name__ == "__main__":
    main()
