"""Examines this host by running real programs in the real sandbox."""

import shutil
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from fjudge import settings
from fjudge.bench import Workshop
from fjudge.errors import HostError, JudgeError
from fjudge.gpus import finding
from fjudge.gpus.pool import GpuPool
from fjudge.programs import conda, toolchain
from fjudge.sandbox import EVALUATOR, Network, Plan, Sandbox, cgroups
from fjudge.sandbox.config import OUTSIDE_ID

_ROOMY_BYTES = 5 << 30


class Finding(Struct, frozen=True, omit_defaults=True):
    status: Literal["ok", "limited", "failed"]
    what: str
    why: str = ""
    remedy: str = ""


async def examine() -> list[Finding]:
    with tempfile.TemporaryDirectory(prefix="fjudge-") as scratch:
        try:
            sandbox = Sandbox(Path(scratch).resolve())
            await sandbox.self_test()
            pool = settings.cores(cgroups.cpu_quota())
        except (HostError, conda.InstallError) as error:
            why, _, remedy = str(error).partition("\nRemedy: ")
            return [Finding("failed", "this host cannot judge, and no submitted code will run on it", why, remedy)]
        shop = Workshop({}, sandbox, pool, Path(scratch).resolve(), 1)
        extras = [
            await _try(_way_out, shop, "environments with packages cannot be built"),
            await _try(_gpus, shop, "the GPUs cannot be used"),
        ]
    findings = [
        Finding("ok", f"toolchain: {toolchain.name()}"),
        Finding("ok", "jails: own user, process, mount, network and IPC namespaces, with seccomp"),
        Finding("ok", f"CPU and wall limits, on {len(pool)} leased cores"),
    ]
    if sandbox.cgroup:
        findings.append(Finding("ok", f"memory and process limits: cgroup v{sandbox.cgroup.version}"))
    if sandbox.has_own_user:
        findings.append(Finding("ok", f"jails run under the user id {OUTSIDE_ID}"))
    findings += [Finding("limited", each.what, each.why, each.remedy) for each in sandbox.shortfalls]
    if (free := shutil.disk_usage(conda.cache_home()).free) < _ROOMY_BYTES:
        why = f"{free >> 20} MiB are free under {conda.cache_home()}"
        findings.append(Finding("limited", "little disk space", why, "free some, or set FJUDGE_CACHE"))
    return findings + extras


async def _try(check: Callable[[Workshop], Awaitable[str]], shop: Workshop, otherwise: str) -> Finding:
    try:
        return Finding("ok", await check(shop))
    except (JudgeError, conda.InstallError) as error:
        why, _, remedy = str(error).partition("\nRemedy: ")
        return Finding("limited", otherwise, why, remedy)


async def _way_out(shop: Workshop) -> str:
    plan = Plan(profile=EVALUATOR, cores=tuple(settings.pool_cores()), files=(), network=Network())
    async with shop.sandbox.open(plan):
        return "a firewalled network, for building environments"


async def _gpus(shop: Workshop) -> str:
    gpus = finding.find()
    await GpuPool(gpus).self_test(shop)
    return (
        f"CUDA in a jail, on {', '.join(gpu.name for gpu in gpus)}" if gpus else "no GPU; tasks that need one will wait"
    )
