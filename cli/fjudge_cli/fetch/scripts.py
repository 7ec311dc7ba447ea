"""Gets a research task's data by running the task's own scripts on this host, as `fjudge judge` runs an evaluator."""

import asyncio
import fnmatch
import functools
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from fjudge.environments.jobs import build_job
from fjudge.errors import HostError
from fjudge.kinds.base import ProblemDraft
from fjudge.kinds.environment_step import ENVIRONMENT_STEP, built_environment, environment_fault
from fjudge.kinds.research.amendments import amended_task
from fjudge.kinds.research.config import read_config
from fjudge.kinds.research.missing import file_name
from fjudge.records import Bucket
from fjudge_cli.fetch import FetchError
from fjudge_cli.fetch.mirrors import Mirrors
from fjudge_cli.fetch.progress import Meter
from fjudge_cli.fetch.script_jail import RUN_SCRIPT, ScriptInput, ScriptResult, run_script
from fjudge_cli.local import LocalJudge

_ANOTHER_HOST = (
    "This host cannot run the task's script in a jail. Run the command on one that can, such as a worker's, with "
    "FJUDGE_URL and FJUDGE_TOKEN set, or get the data yourself and use `problems attach`."
)


def run_scripts(
    draft: ProblemDraft,
    scripts: Sequence[str],
    wanted: Mapping[str, Path],
    folder: Path,
    mirrors: Mirrors,
    meter: Meter,
) -> dict[str, str]:
    """Run scripts in turn until they have made the `wanted` attachments, and save each at its path.

    Return the cause for each attachment that no script made. Raise FetchError if no script can run.
    """
    try:
        return asyncio.run(_run_scripts(draft, scripts, wanted, folder, mirrors, meter))
    except* HostError as failures:
        raise FetchError(f"{failures.exceptions[0]}\n{_ANOTHER_HOST}") from None


def buckets_for(draft: ProblemDraft, attachments: Sequence[str], folder: Path) -> dict[str, Bucket]:
    """Return the bucket that an import would have given each data file: hidden, unless the task makes it public."""
    spec = amended_task(draft.problem).spec
    for name, blob in draft.problem.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(draft.paths[blob], folder / name)
    patterns = read_config(folder / spec.home, spec.home).public_patterns

    def is_public(name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) or fnmatch.fnmatch(name, f"{pattern}/*") for pattern in patterns)

    return {name: Bucket.PUBLIC if is_public(file_name(spec, name)) else Bucket.HIDDEN for name in attachments}


async def _run_scripts(
    draft: ProblemDraft,
    scripts: Sequence[str],
    wanted: Mapping[str, Path],
    folder: Path,
    mirrors: Mirrors,
    meter: Meter,
) -> dict[str, str]:
    task = amended_task(draft.problem)
    judge = LocalJudge(folder, {RUN_SCRIPT: functools.partial(run_script, meter=meter)})
    meter.start("building the task's environment")
    built = await judge.run_jobs(draft, {ENVIRONMENT_STEP: build_job(task.recipe, locked=True)})
    if fault := environment_fault(draft.problem, built):
        raise FetchError(f"{fault.message}:\n{fault.detail}")
    remaining = {file_name(task.spec, attachment): attachment for attachment in wanted}
    causes = []
    for script in scripts:
        job_input = ScriptInput(
            spec=task.spec,
            script=script,
            files=task.files,
            environment=built_environment(built),
            mirrors=dict(mirrors.urls),
            wanted={name: str(wanted[attachment]) for name, attachment in remaining.items()},
        )
        result = RUN_SCRIPT.read((await judge.run_jobs(draft, {script: RUN_SCRIPT.job(job_input)}))[script])
        remaining = {name: attachment for name, attachment in remaining.items() if name not in result.produced}
        causes.append(_explain(script, result))
        if not remaining or result.failed_downloads:  # another script would ask the same server
            break
    return dict.fromkeys(remaining.values(), "\n".join(causes))


def _explain(script: str, result: ScriptResult) -> str:
    """Say why a script's run did not give a file."""
    if result.failed_downloads:
        cause = f"{script}: {result.failed_downloads}"
    else:
        cause = f"{script} {result.failure or 'ended without making it'}"
    return f"{cause}. Its last output:\n{textwrap.indent(result.log, '    ')}" if result.log else cause
