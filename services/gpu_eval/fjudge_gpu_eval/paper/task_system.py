"""Puts together the system that a paper task is judged on.

A task's own sandbox clears the environment, and lets a program read only /usr, /lib64, /etc and the like. If a package
were missing in there, the evaluator would blame the patch. So, as in the task's image, nothing here depends on a
variable: the packages are at /usr/local, /usr/bin/python3 imports them, and the loader's cache lists the libraries.
"""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from fjudge import trees
from fjudge.environments import mounting
from fjudge.environments.mounting import JUDGE_FOLDER, JailContents, write_readable
from fjudge.environments.spec import PROJECT_VARIABLE
from fjudge.errors import TransientError
from fjudge.gpus.discovery import Gpu
from fjudge.kinds.paper.jobs import PatchInput
from fjudge.kinds.paper.spec import VERIFIER_HOME
from fjudge.programs import runtime, toolchain
from fjudge.sandbox import Collect, Command
from fjudge.sandbox.spec import MIB
from fjudge.text import excerpt_of_end
from fjudge.worker.context import JobContext

_PACKAGES = "/usr/local"
_SYSTEM_PACKAGES = "/usr/site-packages"
_LOCALE = "/usr/locale"
_LIBRARY_CACHE = "/etc/ld.so.cache"
_LDCONFIG = f"{JUDGE_FOLDER}/ldconfig"
_LDCONFIG_TIMEOUT_S = 120


def python_of(job: PatchInput) -> str:
    """Return the Python that runs the task's verifier."""
    return f"{mounting.MOUNT if job.environment.image else runtime.MOUNT}/bin/python"


async def assemble(job: PatchInput, gpu: Gpu | None, context: JobContext, cores: Sequence[int]) -> JailContents:
    """Return the task's environment with its variables, and with the GPU if there is one."""
    needs = job.spec.needs
    system = await mounting.mount(job.environment, context)
    has_own_sandbox = not job.spec.comparison
    libraries = []
    if not job.environment.image:
        if has_own_sandbox:
            system = _with_packages_in_usr(system, context.folder)
            libraries.append(f"{runtime.MOUNT}/lib")
        system |= JailContents(variables=needs.image_variables.get(job.suite, {}))
    if gpu:
        driver = gpu.jail_contents()
        system |= driver
        libraries.append(driver.variables["LD_LIBRARY_PATH"])
    if has_own_sandbox:
        system |= JailContents(variables={PROJECT_VARIABLE: VERIFIER_HOME})
        if libraries:
            system = await _with_library_cache(system, libraries, context, cores)
    return system | JailContents(variables=needs.variables)


def _with_packages_in_usr(system: JailContents, scratch: Path) -> JailContents:
    """Move the packages and the locale into the pinned system's folder, and leave links in their old places."""
    packages = system.folders[mounting.MOUNT]
    (site,) = (path.relative_to(packages) for path in packages.glob("lib/python*/site-packages"))
    system_site = system.folders[runtime.MOUNT] / site
    new_site = trees.make_folder(scratch, PurePosixPath("site-packages"))
    search_path = f"import site; site.addsitedir('{_PACKAGES}/{site}')\n{_SYSTEM_PACKAGES}\n{VERIFIER_HOME}\n"
    write_readable(new_site / "judge.pth", search_path)

    system = system.mounted_by_entry(runtime.MOUNT)
    folders = dict(system.folders)
    links = dict(system.links)
    for old, new in ((mounting.MOUNT, _PACKAGES), (runtime.LOCALE_MOUNT, _LOCALE)):
        folders[new] = folders.pop(old)
        links[old] = new
    folders |= {f"{runtime.MOUNT}/{site}": new_site, _SYSTEM_PACKAGES: system_site, "/sbin/ldconfig": _ldconfig()}
    return JailContents(folders, system.variables, links, system.devices)


async def _with_library_cache(
    system: JailContents, folders: Sequence[str], context: JobContext, cores: Sequence[int]
) -> JailContents:
    """Add folders to those in which the loader finds libraries."""
    cache = context.folder / "ld.so.cache"
    command = Command(
        argv=(_LDCONFIG, "-X", "-i", "-f", "/etc/ld.so.conf", "-C", cache.name, *folders),
        limits=mounting.limits(_LDCONFIG_TIMEOUT_S, 512 * MIB, len(cores)),
        files={},
        collect=(Collect(cache.name, 64 * MIB, cache),),
    )
    with_tool = system | JailContents({_LDCONFIG: _ldconfig()})
    async with context.sandbox.open(with_tool.jail_spec(cores)) as jail:
        report = await jail.run(command)
    if not report.clean or report.collected != ("ok",):
        raise TransientError(f"could not list the task's libraries: {excerpt_of_end(report.stderr, 500)}")
    cache.chmod(0o644)
    etc = system.folders.get("/etc")
    if etc and not (etc / cache.name).is_file():
        system = system.mounted_by_entry("/etc")
    return system | JailContents({_LIBRARY_CACHE: cache})


def _ldconfig() -> Path:
    return toolchain.prefix() / toolchain.SYSROOT / "sbin/ldconfig"
