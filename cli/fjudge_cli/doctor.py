"""The checks behind `fjudge doctor`, which tests this host by running real programs in the real sandbox."""

import asyncio
import functools
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from fjudge.errors import HostError, JudgeError
from fjudge.gpus import discovery
from fjudge.gpus.pool import GpuPool
from fjudge.gpus.settings import GpuSettings
from fjudge.programs import conda, toolchain
from fjudge.sandbox import EVALUATOR, JailSpec, Network, kernel
from fjudge.sandbox.config import OUTSIDE_ID
from fjudge.worker import cpu_speed
from fjudge.worker.executor import JobExecutor
from fjudge.worker.settings import ExecutorSettings
from fjudge_gpu_eval.research import gpu_sharing
from fjudge_workspace.network.access import Networks

_MIN_FREE_BYTES = 5 << 30
_CORE_TIMEOUT_S = 20
_NO_EGRESS = "environments with packages cannot be built, and episodes cannot have the open network"


class Finding(Struct, frozen=True, omit_defaults=True):
    """The result of one check. A `limited` host can judge with that limitation, and a `failed` one cannot judge."""

    status: Literal["ok", "limited", "failed"]
    what: str
    why: str = ""
    remedy: str = ""


async def examine() -> list[Finding]:
    """Run every check. If the sandbox does not work at all, return only that finding."""
    with tempfile.TemporaryDirectory(prefix="fjudge-") as scratch:
        try:
            executor = JobExecutor.create(ExecutorSettings.read(), {}, Path(scratch).resolve(), slots=1)
            await executor.sandbox.self_test()
        except (HostError, conda.InstallError) as error:
            return [_error_finding("failed", "this host cannot judge, and no submitted code will run on it", error)]
        optional_features = [
            await _check_feature(_test_egress, executor, _NO_EGRESS),
            await _check_feature(_test_proxy, executor, "episodes cannot have their default network, the allowlist"),
            await _check_feature(_test_nesting, executor, "evaluators that run a sandbox of their own will fail"),
            await _check_feature(functools.partial(_test_gpus, GpuSettings.read()), executor, "a GPU cannot be used"),
            *await _referee_findings(executor),
        ]
    return [*await _sandbox_findings(executor), *_disk_findings(), *optional_features]


async def _sandbox_findings(executor: JobExecutor) -> list[Finding]:
    """Describe what the sandbox enforces on this host, and what it cannot."""
    sandbox = executor.sandbox
    findings = [
        Finding("ok", f"toolchain: {toolchain.name()}"),
        Finding("ok", "each jail has its own user, process, mount, network and IPC namespaces, and a seccomp filter"),
        Finding("ok", f"CPU: {await _describe_cpu(executor)}"),
        Finding("ok", f"CPU and wall time limits are enforced; jobs can use {len(executor.pool)} cores"),
    ]
    if sandbox.cgroup:
        findings.append(Finding("ok", f"memory and process limits: cgroup v{sandbox.cgroup.version}"))
    if sandbox.has_own_user:
        findings.append(Finding("ok", f"jails run under the user id {OUTSIDE_ID}"))
    handler = kernel.core_handler()
    if handler and sandbox.contains_core_dumps:
        findings.append(Finding("ok", f"core dumps from jails do not reach the host's core handler, {handler}"))
    for limitation in sandbox.limitation_details:
        findings.append(Finding("limited", limitation.what, limitation.why, limitation.remedy))
    return findings


def _disk_findings() -> list[Finding]:
    free_bytes = shutil.disk_usage(conda.cache_home()).free
    if free_bytes >= _MIN_FREE_BYTES:
        return []
    why = f"{free_bytes >> 20} MiB are free under {conda.cache_home()}"
    return [
        Finding(
            "limited", "little disk space", why, "free some space, or set FJUDGE_CACHE to a folder on a larger disk"
        )
    ]


async def _check_feature(
    check: Callable[[JobExecutor], Awaitable[str]], executor: JobExecutor, consequence: str
) -> Finding:
    """Run the check of an optional feature. `check` returns what works; `consequence` is reported if it raises."""
    try:
        return Finding("ok", await check(executor))
    except (JudgeError, conda.InstallError) as error:
        return _error_finding("limited", consequence, error)


def _error_finding(status: Literal["limited", "failed"], what: str, error: Exception) -> Finding:
    why, _, remedy = str(error).partition("\nRemedy: ")
    return Finding(status, what, why, remedy)


async def _describe_cpu(executor: JobExecutor) -> str:
    """Return the CPU's model and speed.

    The speed is measured on leased cores, so as not to disturb a job. The wait for them has a timeout, because a
    long job may hold them for hours.
    """
    try:
        cpu = await asyncio.wait_for(cpu_speed.measure(executor), _CORE_TIMEOUT_S)
    except TimeoutError:
        return f"{cpu_speed.model()}; its speed was not measured, because every core stayed busy"
    source = "set by FJUDGE_CPU_SPEED" if executor.settings.cpu_speed else "measured"
    return f"{cpu.model}; speed {cpu.speed:g}, as {source}"


async def _test_egress(executor: JobExecutor) -> str:
    spec = JailSpec(profile=EVALUATOR, cores=executor.settings.cores, files=(), network=Network())
    async with executor.sandbox.open(spec):
        return "jails can have firewalled network egress, which environment builds and the open network need"


async def _test_proxy(executor: JobExecutor) -> str:
    networks = await asyncio.to_thread(Networks.create, executor.settings, servers=())
    access = await networks.access("allowlist", executor.scratch)
    spec = JailSpec(profile=EVALUATOR, cores=executor.settings.cores, files=())
    async with executor.sandbox.open(spec) as jail, access.serving(jail):
        return f"by default, a workspace can reach only {networks.allowlist.describe()}"


async def _test_nesting(executor: JobExecutor) -> str:
    await executor.sandbox.test_nesting()
    return "namespaces can be created inside a jail, so evaluators can run a sandbox of their own"


async def _test_gpus(settings: GpuSettings, executor: JobExecutor) -> str:
    survey = discovery.survey(settings)
    await GpuPool(survey.gpus, executor.settings.lock_folder, settings).self_test(executor)
    working = f"CUDA works in a jail on {', '.join(gpu.name for gpu in survey.gpus)}"
    if survey.faults:
        facts = [*survey.faults, working] if survey.gpus else survey.faults
        remedy = "fix the NVIDIA driver, or set FJUDGE_GPUS to the GPUs to use, or to `none`"
        raise HostError(f"{'; '.join(facts)}\nRemedy: {remedy}")
    return (
        working if survey.gpus else "this host has no GPU to use; tasks that need one will wait for a worker that does"
    )


async def _referee_findings(executor: JobExecutor) -> list[Finding]:
    """Test the part of the kernel referee that needs no PyTorch, if this host has a GPU."""
    try:
        settings = GpuSettings.read()
        pool = GpuPool(discovery.find(settings), executor.settings.lock_folder, settings)
    except HostError:  # the finding about the GPUs has reported it
        return []
    check = functools.partial(_test_sharing, pool)
    return [await _check_feature(check, executor, "isolated kernels cannot be timed")] if pool.gpus else []


async def _test_sharing(pool: GpuPool, executor: JobExecutor) -> str:
    for gpu in pool.gpus:
        async with pool.lease([gpu]), executor.pool.lease(1) as cores:
            await gpu_sharing.check(gpu, executor.sandbox, cores, executor.scratch)
    return "two jails can share GPU memory; the referee of kernels proves its timing in a task's first job"
