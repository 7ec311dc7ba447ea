"""The job that runs a task's download script, in a jail with the task's environment and a network."""

import asyncio
import posixpath
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fjudge.environments import index, mounting
from fjudge.environments.mounting import JUDGE_FOLDER, JailContents, write_readable
from fjudge.environments.spec import PROJECT_VARIABLE, Environment
from fjudge.jobs import JobType, Queue
from fjudge.kinds.research.config import SET_UP_SCRIPT
from fjudge.kinds.research.spec import DATASETS_FOLDER, TASKS_FOLDER, Spec
from fjudge.programs import conda
from fjudge.records import Blob
from fjudge.sandbox import Command, Limit, Report, Sink
from fjudge.sandbox.spec import MIB
from fjudge.text import excerpt, excerpt_of_end
from fjudge.worker.context import JobContext
from fjudge_cli.fetch.progress import Meter

_TOOLS_MOUNT = f"{JUDGE_FOLDER}/tools"
_RUNNER = f"{JUDGE_FOLDER}/run_script.sh"
_TIMEOUT_S = 12 * 3600
_MIN_MEMORY_BYTES = 16 << 30
_LOG_BYTES = 1500
# With `fail`, curl does not save an error page as the file. The other lines give up on a server that has gone silent.
_CURL_CONFIG = "fail\nno-progress-meter\nconnect-timeout = 60\nspeed-limit = 1\nspeed-time = 300\n"
_WGET_CONFIG = "verbose = off\nconnect_timeout = 60\nread_timeout = 300\ntries = 3\nca_certificate = {certificates}\n"


class ScriptInput(Struct, frozen=True, kw_only=True):
    """A script to run, and the files to take from its jail afterwards."""

    spec: Spec
    script: str  # its name in the task's folder
    files: dict[str, Blob]  # the task's own files and the attached data
    environment: Environment
    mirrors: dict[str, str]
    wanted: dict[str, str]  # for each file's name in the task, the path on this host at which to save it


class ScriptResult(Struct, frozen=True, kw_only=True):
    failure: str | None = None  # how the script itself failed
    failed_downloads: str = ""  # a line for each
    produced: list[str] = []  # the wanted files that it made. They are saved only if nothing failed
    log: str = ""


RUN_SCRIPT = JobType("research.download", Queue.EVAL_CPU, ScriptInput, ScriptResult)


async def run_script(job: ScriptInput, context: JobContext, meter: Meter) -> ScriptResult:
    """Run the script, and save the wanted files if it succeeds."""
    proxies = urllib.request.getproxies_environment()
    system = await _jail_contents(job, context, proxies)
    egress = mounting.egress(context, [*job.mirrors.values(), *(url for key, url in proxies.items() if key != "no")])
    memory_bytes = max(job.spec.memory_bytes, _MIN_MEMORY_BYTES)
    limits = mounting.limits(_TIMEOUT_S, memory_bytes, 1)
    sizes, log_file = context.folder / "sizes", context.folder / "log"

    def command(arguments: Sequence[str], stdout: Sink) -> Command:
        argv = ("/bin/bash", *arguments)
        return Command(argv=argv, limits=limits, files={}, env=system.variables, stdout=stdout)

    async with context.lease() as cores:
        jail_spec = replace(system.jail_spec(cores, egress=egress), persistent_bytes=memory_bytes)
        async with context.sandbox.open(jail_spec) as jail:
            patterns = job.spec.unpacked if job.script == SET_UP_SCRIPT else ()
            script = command((_RUNNER, job.spec.home, job.script, *patterns), Sink(16 * MIB, sizes))
            meter.start(f"running {job.script}")
            watcher = asyncio.create_task(_show_sizes(sizes, meter))
            try:
                report = await jail.run(replace(script, stderr=Sink(256 * MIB, log_file)))
            finally:
                watcher.cancel()
            notes = await jail.run(command(("-c", "cat /work/.judge/failed/*"), Sink(MIB)))
            result = ScriptResult(
                failure=_describe_failure(report, memory_bytes),
                failed_downloads=index.without_credentials(excerpt(notes.stdout, _LOG_BYTES)).strip(),
                log=index.without_credentials(excerpt_of_end(log_file.read_bytes(), _LOG_BYTES)).strip(),
            )
            if result.failure or result.failed_downloads:
                return result
            produced = []
            for name, destination in job.wanted.items():
                arguments = ("-c", '[ -f "$0" ] && cat "$0"', posixpath.join(TASKS_FOLDER, name))
                if (await jail.run(command(arguments, Sink(memory_bytes, Path(destination))))).clean:
                    produced.append(name)
    return replace(result, produced=produced)


async def _jail_contents(job: ScriptInput, context: JobContext, proxies: dict[str, str]) -> JailContents:
    folder = context.folder
    tools = await asyncio.to_thread(conda.ensure, "download-tools", **{conda.MOUNT_VARIABLE: _TOOLS_MOUNT})
    # The jail's /work starts as a copy of this tree, and its /datasets leads there.
    files = {
        name.lstrip("/") if name.startswith(DATASETS_FOLDER) else f"research/{name}": await context.files.fetch(blob)
        for name, blob in job.files.items()
    }
    downloaders = dict.fromkeys(("curl", "wget"), Path(__file__).with_name("downloader.sh"))
    certificates = index.certificates(context.settings.package_index, folder)
    wget_config = _WGET_CONFIG.format(certificates=certificates.variables["SSL_CERT_FILE"])
    folders = {
        _RUNNER: write_readable(folder / "run_script.sh", Path(__file__).with_name("run_script.sh").read_text()),
        f"{JUDGE_FOLDER}/task": await mounting.copy_tree(files, folder / "task"),
        f"{JUDGE_FOLDER}/downloaders": await mounting.copy_tree(downloaders, folder / "downloaders", downloaders),
        f"{JUDGE_FOLDER}/.curlrc": write_readable(folder / "curlrc", _CURL_CONFIG),
        f"{JUDGE_FOLDER}/wgetrc": write_readable(folder / "wgetrc", wget_config),
    }
    variables = {
        "PATH": f"{JUDGE_FOLDER}/downloaders",
        "CURL_HOME": JUDGE_FOLDER,
        "WGETRC": f"{JUDGE_FOLDER}/wgetrc",
        "FJUDGE_MIRRORS": " ".join(f"{host}={url}" for host, url in job.mirrors.items()),
        **{f"{scheme}_proxy": url for scheme, url in proxies.items()},  # wget reads only the lower-case names
    }
    if job.spec.project:
        variables[PROJECT_VARIABLE] = posixpath.join(TASKS_FOLDER, job.spec.project)
    return (
        JailContents({_TOOLS_MOUNT: tools}, {"PATH": f"{_TOOLS_MOUNT}/bin"})
        | await mounting.mount(job.environment, context)
        | certificates
        | JailContents(folders, variables, links={"/datasets": "work/datasets"})
    )


async def _show_sizes(sizes: Path, meter: Meter) -> None:
    """Follow the lines that run_script.sh prints, until cancelled."""
    shown = 0
    while True:
        await asyncio.sleep(0.5)
        lines = sizes.read_bytes().split() if sizes.exists() else []
        size = int(lines[-1]) if lines and lines[-1].isdigit() else shown
        meter.advance(size - shown)
        shown = size


def _describe_failure(report: Report, memory_bytes: int) -> str | None:
    if report.exceeded == Limit.MEMORY:
        return f"needed over {memory_bytes >> 30} GiB for its programs and files; raise the task's `memory` setting"
    if report.exceeded:
        return "printed too much" if report.exceeded == Limit.OUTPUT else f"ran for {_TIMEOUT_S // 3600} hours"
    if report.signal:
        return f"was killed by signal {report.signal}"
    return None if report.clean else f"failed with status {report.exit_code}"
