"""Decides what each jail of an evaluation holds. An isolated solution's jail gets only the task's public files."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

from fjudge.environments import modules, mounting, watching
from fjudge.environments.mounting import JUDGE_FOLDER, JailContents, write_readable
from fjudge.environments.spec import PROJECT_VARIABLE, WHEELS_FOLDER
from fjudge.kinds.research.jobs import EvaluateInput
from fjudge.kinds.research.spec import DATASETS_FOLDER, TASKS_FOLDER, Spec
from fjudge.records import Blob, only_public
from fjudge.worker.context import JobContext
from fjudge_gpu_eval.research import proxy

SCRIPT = f"{JUDGE_FOLDER}/run.sh"
SOLUTION_MOUNT = f"{JUDGE_FOLDER}/solution"
_LAUNCHER_MOUNT = f"{JUDGE_FOLDER}/proxy"
_SETTINGS_MOUNT = f"{JUDGE_FOLDER}/task_config.json"
_MODULES_MOUNT = f"{JUDGE_FOLDER}/modules"
UNAVAILABLE = f"{proxy.NOTES}/unavailable"  # the note that names an unavailable module which was imported
# The solution.py that the evaluator loads if the real one is isolated. Keep its first line: the simulator's evaluator
# searches the file for the words "class", "Strategy" and "_step".
_STAND_IN = """# This stands in for a solution in another jail: a function, a class, a Strategy with a _step.
__import__("sys").path.append("{modules}")  # in case the evaluator starts Python without PYTHONPATH
from {package}.stand_ins.{proxy} import stand_in
stand_in(globals())
del stand_in
"""
# Runs the function `main` of a module of the proxy. It needs none of the evaluator's variables.
_RUN_MODULE = f"""exec {mounting.MOUNT}/bin/python -I -S -c "import sys; sys.path.append('{_MODULES_MOUNT}')
from {proxy.PACKAGE}.$1 import main; main()" "${{@:2}}"
"""
# Replaces a module that the environment could not provide. It exits instead of raising ImportError, because a solution
# could catch that, fall back on a worse method, and be scored on it.
_UNAVAILABLE_MODULE = f"""import os
with open({UNAVAILABLE!r}, "w") as file:
    file.write(__name__)
os._exit(1)
"""
_SITECUSTOMIZE = f"""from {proxy.PACKAGE} import failures
from {watching.PACKAGE} import evaluator
evaluator.watch({TASKS_FOLDER!r}, "{JUDGE_FOLDER}/task", {proxy.BUG!r}, {{has_solution}})
"""


async def common_contents(job: EvaluateInput, context: JobContext) -> JailContents:
    """Return what every jail of the job holds: run.sh, and our own Python modules."""
    sources = dict.fromkeys(job.environment.unavailable, _UNAVAILABLE_MODULE)
    sources["sitecustomize"] = _sitecustomize(job.spec)
    staged = modules.stage(context.folder / "modules", {proxy.PACKAGE: proxy, watching.PACKAGE: watching}, sources)
    script = write_readable(context.folder / "run.sh", Path(__file__).with_name("run.sh").read_text())
    wheels = f"{mounting.MOUNT}/{WHEELS_FOLDER}"
    variables = {}
    if job.spec.project:
        variables[PROJECT_VARIABLE] = posixpath.join(TASKS_FOLDER, job.spec.project)
    if job.spec.keep_wheels:
        variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels, "UV_OFFLINE": "1", "UV_FIND_LINKS": wheels}
        variables |= {"UV_NO_INDEX": "1", "UV_PYTHON_DOWNLOADS": "never", "UV_LINK_MODE": "copy"}
    return staged | JailContents({SCRIPT: script}, variables)


async def systems(job: EvaluateInput, context: JobContext) -> tuple[JailContents, JailContents]:
    """Return the evaluator's system and the solution's. Mounting one checks all its files, so do it once for a job."""
    system = await mounting.mount(job.environment, context)
    return system, await mounting.mount(job.solution_environment, context) if job.solution_environment else system


async def evaluator_contents(job: EvaluateInput, solution: Path, context: JobContext) -> JailContents:
    """Return all the task's files, with the solution or, if that is isolated, a stand-in for it."""
    mounts = {proxy.SOURCE: solution}
    if job.spec.evaluator_settings:
        mounts[_SETTINGS_MOUNT] = write_readable(context.folder / "settings", job.spec.evaluator_settings)
    if runs_apart(job.spec):
        solution = write_readable(context.folder / "stand-in", _stand_in_source(job.spec))
        if job.spec.extension == "cpp":
            mounts[_LAUNCHER_MOUNT] = write_readable(context.folder / "launcher", launcher())
            mounts[_LAUNCHER_MOUNT].chmod(0o755)
    # Some evaluators score only a sample unless they are told that the submission is final.
    own = JailContents(mounts, {"FRONTIER_SUBMISSION_ROLE": "final"})
    return await _task_contents(job.files, solution, context, "evaluator") | own


async def solution_contents(job: EvaluateInput, solution: Path, context: JobContext) -> JailContents:
    """Return what an isolated solution's jail holds: the task's public files, its downloads and the solution."""
    downloaded = {name: job.files[name] for name in job.spec.urls or ()}
    return await _task_contents(only_public(job.files) | downloaded, solution, context, "solution")


def runs_apart(spec: Spec) -> bool:
    """Return whether the solution has a jail of its own."""
    return spec.isolation == "isolated" and spec.proxy != "data"


def launcher(module: str = "") -> str:
    """Return a script that runs a module of the proxy: this one, or else the one that its first argument names."""
    return "#!/bin/bash\n" + (f'set -- {module} "$@"\n' if module else "") + _RUN_MODULE


def _sitecustomize(spec: Spec) -> str:
    """Return the code with which every Python of the job's jails starts."""
    has_solution = "lambda: True" if spec.proxy == "data" else "failures.has_solution"  # data is never imported
    lines = [_SITECUSTOMIZE.format(has_solution=has_solution)]
    if spec.isolation == "in_process":
        lines.append("failures.watch()")
    in_evaluator = f"if __import__('os').path.exists({proxy.DOCKER!r}):"
    if spec.urls:
        paths = {url: name for name, url in spec.urls.items()}
        lines.append(f"{in_evaluator} from {proxy.PACKAGE} import downloads; downloads.answer({paths!r})")
    if spec.proxy == "poc":  # FrontierCS's evaluator uses `sys` without importing it, and would fail on every solution
        lines.append(f"{in_evaluator} import builtins, sys; builtins.sys = sys")
    return "\n".join(lines)


def _stand_in_source(spec: Spec) -> str:
    if spec.extension == "py":
        return _STAND_IN.format(modules=_MODULES_MOUNT, package=proxy.PACKAGE, proxy=spec.proxy)
    return Path(proxy.__path__[0], "stand_ins", f"{spec.proxy}.{spec.extension}").read_text()


async def _task_contents(files: Mapping[str, Blob], solution: Path, context: JobContext, side: str) -> JailContents:
    paths = {name: await context.files.fetch(blob) for name, blob in files.items()}
    # Datasets are mounted directly at their own paths, and not copied.
    datasets = {name: paths.pop(name) for name in files if name.startswith(DATASETS_FOLDER)}
    tree = await mounting.copy_tree(paths, context.folder / f"{side}-files")
    return JailContents({f"{JUDGE_FOLDER}/task": tree, SOLUTION_MOUNT: solution, **datasets})
