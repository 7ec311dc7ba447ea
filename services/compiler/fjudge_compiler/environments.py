"""Builds a Python environment in a jail that can reach the package index and holds no problem or solution files."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fjudge.environments import index, mounting
from fjudge.environments.jobs import EnvironmentResult
from fjudge.environments.mounting import JUDGE_FOLDER, JailContents
from fjudge.environments.spec import PROJECT_VARIABLE, WHEELS_FOLDER, Environment, Recipe
from fjudge.errors import HostError, OutsideError, ProblemError
from fjudge.programs import runtime
from fjudge.records import Bucket
from fjudge.sandbox import EVALUATOR, Collect, Command, Limit, Report, Sink
from fjudge.sandbox.spec import MIB
from fjudge.text import excerpt_of_end
from fjudge.worker.context import JobContext
from fjudge_compiler import build_in_jail

# The environment is built at the path where it will be mounted, because its scripts contain their interpreter's path.
_BUILD_PROFILE = replace(EVALUATOR, work_folder=mounting.MOUNT)
_BUILD_TIMEOUT_S = 2 * 3600
_IMPORT_TIMEOUT_S = 1200
_WORKING_BYTES = 1024 * MIB  # memory for the build's processes, on top of the environment's files
_LOG_BYTES = 16 * 1024
_INDEX_UNREACHABLE = re.compile(
    r"Failed to (fetch|download)[: ]|error sending request|Request failed after|Max retries exceeded"
)


class _Description(Struct):
    """What `build_in_jail` reports about the environment that it built."""

    interpreter: str
    lock: dict[str, str]
    variables: dict[str, str]
    unavailable: dict[str, str]


async def build(recipe: Recipe, context: JobContext) -> EnvironmentResult:
    """Build and store the environment that a recipe describes. A failed build returns only its log."""
    archive = context.folder / "packages.tar"
    description_file = context.folder / "report.json"
    try:
        report = await _run_build(recipe, context, archive, description_file)
    except ProblemError as error:
        return EnvironmentResult(None, f"the image cannot be used: {error}")
    except HostError as error:  # reported as an outside failure, because this worker can still compile C++
        raise OutsideError(str(error)) from error
    log = index.without_credentials(excerpt_of_end(report.stderr, _LOG_BYTES))
    if not report.clean or report.collected != ("ok",):
        # Look for a known cause first, because uv reports a full folder as a failed download.
        cause = _known_cause(report, recipe)
        if not cause and _INDEX_UNREACHABLE.search(log):
            raise OutsideError(f"the package index cannot be reached: {log[-1000:]}")
        return EnvironmentResult(None, "\n".join(part for part in (log, cause) if part))
    description = msgspec.json.decode(description_file.read_bytes(), type=_Description)
    environment = Environment(
        python=recipe.python,
        runtime=recipe.runtime,
        image=recipe.image,
        parent=recipe.parent,
        packages=await context.files.store(Bucket.ENVIRONMENTS, archive),
        interpreter=description.interpreter,
        lock=dict(sorted(description.lock.items())),
        variables=description.variables,
    )
    warmed_up = [module for module in recipe.warm_up if module not in description.unavailable]
    errors = description.unavailable | await _offline_import_errors(environment, warmed_up, context)
    unavailable = {module: index.without_credentials(text).replace("\0", "") for module, text in errors.items()}
    return EnvironmentResult(replace(environment, unavailable=unavailable), log)


async def _run_build(recipe: Recipe, context: JobContext, archive: Path, description_file: Path) -> Report:
    system = await mounting.base_system(recipe, context)
    tools = await asyncio.to_thread(runtime.prefix, recipe.python)
    script = mounting.write_readable(context.folder / "build.py", Path(build_in_jail.__file__).read_text())
    recipe_file = mounting.write_readable(context.folder / "recipe", msgspec.json.encode(recipe).decode())
    system |= JailContents(
        {f"{JUDGE_FOLDER}/tools": tools, f"{JUDGE_FOLDER}/build.py": script, f"{JUDGE_FOLDER}/recipe": recipe_file}
    )
    egress = None
    if recipe.requirements or recipe.without_dependencies or recipe.keep_wheels or recipe.warm_up:
        access = index.access(context.settings.package_index, context.folder)
        system |= access.contents
        egress = mounting.egress(context, access.urls)
    limits = mounting.limits(_BUILD_TIMEOUT_S, recipe.max_bytes + _WORKING_BYTES, 1)
    command = Command(
        argv=(
            f"{JUDGE_FOLDER}/tools/bin/python3",
            "-I",
            f"{JUDGE_FOLDER}/build.py",
            f"{JUDGE_FOLDER}/recipe",
            PROJECT_VARIABLE,
            WHEELS_FOLDER,
        ),
        limits=replace(limits, scratch_bytes=recipe.max_bytes),
        files={},
        env=system.variables,
        stdout=Sink(recipe.max_bytes + _WORKING_BYTES, archive),
        stderr=Sink(16 * MIB),
        collect=(Collect(build_in_jail.REPORT, MIB, description_file),),
    )
    async with (
        context.lease() as cores,
        context.sandbox.open(system.jail_spec(cores, egress=egress, profile=_BUILD_PROFILE)) as jail,
    ):
        return await jail.run(command)


async def _offline_import_errors(
    environment: Environment, modules: Sequence[str], context: JobContext
) -> dict[str, str]:
    """Import each module as an evaluation would: read-only, and with no network. Return the errors by module."""
    if not modules:
        return {}
    system = await mounting.mount(environment, context)
    errors = {}
    async with context.lease() as cores, context.sandbox.open(system.jail_spec(cores)) as jail:
        for module in modules:
            argv = ("/bin/bash", "-c", f"cp -RsT {mounting.MOUNT}/home $HOME && python -c 'import {module}'")
            limits = mounting.limits(_IMPORT_TIMEOUT_S, 8 * _WORKING_BYTES, 1)
            report = await jail.run(Command(argv=argv, limits=limits, files={}, env=system.variables))
            if not report.clean:
                errors[module] = f"the module does not load without the network: {excerpt_of_end(report.stderr, 1000)}"
    return errors


def _known_cause(report: Report, recipe: Recipe) -> str | None:
    """Explain a failed build that exceeded a limit, or whose image cannot run our tools."""
    if report.exceeded in (Limit.WALL, Limit.CPU):
        return f"the build exceeded the time limit of {_BUILD_TIMEOUT_S} s"
    if report.exceeded or b"No space left on device" in report.stderr:
        return f"the build exceeded the size limit of {recipe.max_bytes // MIB} MiB"
    if recipe.image and report.exit_code == 127:
        return "the image's C library is not glibc"
    return None
