"""Lays out a task's files and the shared verifier as FrontierCS 2's image has them, for one suite."""

import asyncio
import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import msgspec

from fjudge import trees
from fjudge.environments import mounting
from fjudge.environments.mounting import JailContents, write_readable
from fjudge.errors import ProblemError, TransientError
from fjudge.kinds.paper import spec
from fjudge.kinds.paper.dockerfile import is_within
from fjudge.kinds.paper.jobs import PatchInput
from fjudge.kinds.paper.spec import CONFIG, DATASETS, GENERATED_CONFIG, TASK_HOME, VERIFIER_HOME, BuildStage, Copy
from fjudge.sandbox import NESTING, Command, Sink
from fjudge.sandbox.spec import MIB
from fjudge.text import excerpt_of_end
from fjudge.worker.context import JobContext
from fjudge_gpu_eval.paper import stages_in_jail, task_system

# Maps each of the task's folders to its location under VERIFIER_HOME.
_LAYOUT = {spec.REPO_PREFIX: "task/pristine/", spec.SHARED_MODULES_PREFIX: "", spec.JUDGE_PREFIX: "task/"}
_UNRESTRICTED_SCOPE = {
    "allowed_paths": ["**"],
    **{name: [] for name in ("deny_paths", "allowed_suffixes", "forbidden_added", "forbidden_content")},
    **{f"allow_{what}": True for what in ("new_files", "delete", "rename", "executable", "empty")},
    **{f"max_{what}": 1 << 30 for what in ("changed_files", "patch_bytes", "file_bytes")},
}
_STEPS_TIMEOUT_S = 1800
_WORKING_BYTES = 2048 * MIB


async def add_to(
    system: JailContents, job: PatchInput, files: Mapping[str, Path], context: JobContext, cores: Sequence[int]
) -> JailContents:
    """Return the system with the verifier's home. Raises ProblemError if the task's files cannot be laid out."""
    needs = job.spec.needs
    runs_steps = bool(needs.stages) and not job.environment.image
    if GENERATED_CONFIG not in files:
        generated = write_readable(context.folder / "config", json.dumps(job.spec.judge_config))
        files = {**files, GENERATED_CONFIG: generated}
    home = await _copy_files(job, files, context.folder, with_judge=not runs_steps)
    if runs_steps:
        home = await _run_steps(system, home, job, files, context, cores)

    # Each item is mounted separately, so that an image's other files stay.
    system = system.mounted_by_entry("/opt").mounted_by_entry(VERIFIER_HOME)
    if not needs.datasets.get(job.suite, "").startswith("/"):
        # The job brings its suite's data set. An image's copies include the hidden one, which a sandbox may not hide.
        system = dataclasses.replace(
            system, folders={at: path for at, path in system.folders.items() if at != DATASETS}
        )
    mounts = {f"{VERIFIER_HOME}/{path.name}": path for path in home.iterdir() if not path.is_symlink()}
    uses_image = job.environment.image and needs.image_has_task
    task = (system.folders if uses_image else mounts).get(TASK_HOME)
    if not task or not all((task / name).is_file() for name in ("evaluator.py", "config.yaml")):
        origin = "the attached image has" if uses_image else "the Dockerfile's steps leave"
        raise ProblemError(f"{origin} no evaluator.py and config.yaml in {TASK_HOME}")
    mounts[TASK_HOME] = task
    if job.is_reference:
        mounts[CONFIG] = _without_scope(task / "config.yaml", context.folder / "reference-config")
    links = {} if job.environment.image else {f"{VERIFIER_HOME}/runtime-python": task_system.python_of(job)}
    return system | JailContents(mounts, links=links)


def _without_scope(config: Path, copy: Path) -> Path:
    """Copy the evaluator's configuration, with a scope that allows any patch."""
    try:
        values = json.loads(config.read_bytes())
        values["edit_scope"] |= _UNRESTRICTED_SCOPE
    except (ValueError, LookupError, TypeError) as error:
        raise ProblemError(f"{CONFIG} is not JSON with an edit_scope") from error
    return write_readable(copy, json.dumps(values))


async def _copy_files(job: PatchInput, files: Mapping[str, Path], scratch: Path, *, with_judge: bool) -> Path:
    """Copy the task's files to their usual places in a new folder, and return that."""
    locations = {
        name: target + name.removeprefix(prefix)
        for name in files
        for prefix, target in _LAYOUT.items()
        if name.startswith(prefix) and (with_judge or prefix != spec.JUDGE_PREFIX)
    }
    contents = {location: files[name] for name, location in locations.items()}
    if spec.TOML_FILE in files:
        contents["effective-task.toml"] = files[spec.TOML_FILE]
    contents["task/config.yaml"] = files[GENERATED_CONFIG]
    parameters = json.dumps({"entrypoint": job.spec.scope.entrypoint})
    contents["verifier.json"] = write_readable(scratch / "verifier.json", parameters)
    executables = {locations[name] for name in job.spec.executables if name in locations}
    return await mounting.copy_tree(contents, scratch / "home", executables)


async def _run_steps(
    system: JailContents,
    base: Path,
    job: PatchInput,
    files: Mapping[str, Path],
    context: JobContext,
    cores: Sequence[int],
) -> Path:
    """Run the steps of the suite's stage in a jail that has no part of the patch. Return the home that they make."""
    stages = _needed_stages(job.spec.needs.stages, job.spec.needs.targets[job.suite])
    steps = [step for stage in stages for step in stage.steps]
    read = {name for step in steps for name in step.files_read}
    sources = await mounting.copy_tree(
        {name: path for name, path in files.items() if is_within(name, read)},
        context.folder / "sources",
        job.spec.executables,
    )
    stages_file = write_readable(context.folder / "stages.json", msgspec.json.encode(stages).decode())
    system |= JailContents(
        {stages_in_jail.SOURCES: sources, stages_in_jail.BASE: base, stages_in_jail.STAGES: stages_file}
    )
    archive = context.folder / "home.tar"
    max_bytes = _WORKING_BYTES + len(stages) * sum(path.stat().st_size for path in files.values())
    command = Command(
        argv=(task_system.python_of(job), "-I", "-c", Path(stages_in_jail.__file__).read_text(), VERIFIER_HOME),
        limits=mounting.limits(_STEPS_TIMEOUT_S, max_bytes, len(cores)),
        files={},
        env=system.variables,
        stdout=Sink(max_bytes, archive),
        stderr=Sink(16 * MIB),
    )
    async with context.sandbox.open(system.jail_spec(cores, profile=NESTING)) as jail:
        report = await jail.run(command)
    if report.was_starved():
        raise TransientError("something outside the judge took the cores of the task's set-up")
    if not report.clean:
        limit = f"the Dockerfile's steps exceeded their {report.exceeded} limit\n" if report.exceeded else ""
        raise ProblemError(limit + excerpt_of_end(report.stderr, 4096))
    home = trees.make_folder(context.folder, PurePosixPath("built-home"))
    await asyncio.to_thread(trees.unpack_tar, archive, home)
    return home


def _needed_stages(stages: Sequence[BuildStage], target: str) -> list[BuildStage]:
    """Return the stages that the target is made from, and then the target."""
    needed: set[str | None] = {target}
    for stage in reversed(stages):
        if stage.name in needed:
            needed |= {stage.parent, *(step.stage for step in stage.steps if isinstance(step, Copy))}
    return [stage for stage in stages if stage.name in needed]
