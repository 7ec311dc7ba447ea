"""Tests that two jails can share a GPU's memory, as the referee of kernels needs."""

import asyncio
import io
import socket
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fjudge.environments import modules, mounting
from fjudge.errors import HostError
from fjudge.gpus.discovery import Gpu
from fjudge.programs import runtime
from fjudge.sandbox import Command, Report, Sandbox
from fjudge.text import excerpt_of_end
from fjudge_gpu_eval.research import proxy

_SCRIPT = Path(__file__).with_name("gpu_sharing_in_jail.py")
_TIMEOUT_S = 120
_MEMORY_BYTES = 4 << 30


async def check(gpu: Gpu, sandbox: Sandbox, cores: Sequence[int], scratch: Path) -> None:
    """Have one jail write to memory that another has allocated. Raise HostError unless the write arrives."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        system = await mounting.pinned_system(runtime.VERSIONS[0], Path(folder)) | gpu.jail_contents()
        system |= modules.stage(Path(folder, "modules"), {proxy.PACKAGE: proxy}, {})
        limits = mounting.limits(_TIMEOUT_S, _MEMORY_BYTES, len(cores))

        async def run(role: str, connection: socket.socket) -> Report:
            argv = ("/usr/bin/python3", "-c", _SCRIPT.read_text(), role)
            with io.FileIO(connection.detach()) as stdin:
                async with sandbox.open(system.jail_spec(cores)) as jail:
                    command = Command(argv=argv, limits=limits, files={}, env=system.variables, stdin=stdin)
                    return await jail.run(command)

        reports = await asyncio.gather(*map(run, ("owner", "guest"), socket.socketpair()))
    causes = [
        excerpt_of_end(report.stderr, 500).strip() or report.exceeded or f"signal {report.signal}"
        for report in reports
        if not report.clean
    ]
    if causes:
        raise HostError(
            f"two jails cannot share the memory of {gpu.name} ({gpu.uuid}): {'; '.join(dict.fromkeys(causes))}\n"
            "Remedy: update the driver, or accept scores that can be forged with "
            "`fjudge problems set PROBLEM isolation=in_process`"
        )
