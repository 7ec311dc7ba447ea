"""Examines this host by running real programs in the real sandbox."""

import shutil
import tempfile
from pathlib import Path
from typing import Literal

from msgspec import Struct

from fjudge import settings
from fjudge.errors import HostError
from fjudge.programs import conda, toolchain
from fjudge.sandbox import Sandbox, cgroups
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
            cores = len(settings.cores(cgroups.cpu_quota()))
        except (HostError, conda.InstallError) as error:
            why, _, remedy = str(error).partition("\nRemedy: ")
            return [Finding("failed", "this host cannot judge, and no submitted code will run on it", why, remedy)]
    findings = [
        Finding("ok", f"toolchain: {toolchain.name()}"),
        Finding("ok", "jails: own user, process, mount, network and IPC namespaces, with seccomp"),
        Finding("ok", f"CPU and wall limits, on {cores} leased cores"),
    ]
    if sandbox.cgroup:
        findings.append(Finding("ok", f"memory and process limits: cgroup v{sandbox.cgroup.version}"))
    if sandbox.has_own_user:
        findings.append(Finding("ok", f"jails run under the user id {OUTSIDE_ID}"))
    findings += [Finding("limited", each.what, each.why, each.remedy) for each in sandbox.shortfalls]
    if (free := shutil.disk_usage(conda.cache_home()).free) < _ROOMY_BYTES:
        why = f"{free >> 20} MiB are free under {conda.cache_home()}"
        findings.append(Finding("limited", "little disk space", why, "free some, or set FJUDGE_CACHE"))
    return findings
