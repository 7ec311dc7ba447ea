"""Compiles C++ in a jail that holds the sources and the toolchain, and no file of the host's own."""

import functools
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from fjudge.bench import Bench, Workshop
from fjudge.errors import HostError
from fjudge.kinds.algorithmic.tasks import MAIN_FILE, BuildTask, Built
from fjudge.programs import conda, toolchain
from fjudge.records import Bucket, excerpt
from fjudge.sandbox import COMPILER, Collect, Command, Limit, Limits, Report
from fjudge.sandbox.spec import MIB

# FrontierCS's own flags. No _FORTIFY_SOURCE: some real checkers overrun a buffer, and it would abort them.
_FLAGS = ("-O2", "-pipe", "-std=gnu++17")
# Static, so that a program's jail can be empty. Unless these symbols are forced in, std::thread aborts.
_THREAD_SYMBOLS = ("pthread_key_create", "__pthread_key_create", "pthread_create", "pthread_join")
_LINK_FLAGS = ("-static", "-s", *(f"-Wl,-u,{symbol}" for symbol in _THREAD_SYMBOLS))
_SOLUTION_LIMITS = Limits(cpu_ms=10_000, wall_ms=60_000, memory_bytes=512 * MIB)
_HELPER_LIMITS = Limits(cpu_ms=120_000, wall_ms=600_000, memory_bytes=2048 * MIB, scratch_bytes=512 * MIB)
_DIAGNOSTICS_BYTES = 32 * 1024
_HEADER = "bits/stdc++.h"


async def prepare(shop: Workshop) -> None:
    """Precompile bits/stdc++.h, once for each toolchain. g++ uses it only where it cannot change the meaning."""
    if conda.is_made(_precompiled()):
        return
    with tempfile.TemporaryDirectory(dir=shop.scratch) as name:
        source, result = Path(name, "all.h"), Path(name, "all.h.gch")
        source.write_text(f"#include <{_HEADER}>\n")
        source.chmod(0o644)
        command = _command(("-x", "c++-header", "all.h"), {"all.h": source}, _HELPER_LIMITS, result)
        async with shop.pool.lease(1) as cores:
            report = await shop.sandbox.run(command, cores)
        if failure := _failure(report, _HELPER_LIMITS):
            raise HostError(f"the compiler does not work in the sandbox: {failure}")
        conda.make_once(_precompiled(), functools.partial(_install_header, result))


async def build(task: BuildTask, bench: Bench) -> Built:
    files = {name: await bench.files.fetch(blob) for name, blob in task.sources.items()}
    files["/precompiled"] = _precompiled()
    limits = _HELPER_LIMITS if task.helper else _SOLUTION_LIMITS
    includes = ("-I.", "-I/precompiled") if task.helper else ("-I/precompiled",)
    binary = bench.folder / "binary"
    async with bench.pool.lease(bench.cores) as cores:
        report = await bench.sandbox.run(_command((*includes, MAIN_FILE, *_LINK_FLAGS), files, limits, binary), cores)
    if failure := _failure(report, limits):
        return Built(None, failure)
    return Built(await bench.files.keep(Bucket.CHECKERS if task.helper else Bucket.ARTIFACTS, binary), "")


@functools.cache
def _precompiled() -> Path:
    return conda.folder_for("precompiled", repr((toolchain.name(), _FLAGS)).encode())


def _install_header(precompiled: Path, folder: Path) -> None:
    header = folder / _HEADER
    header.parent.mkdir()
    shutil.copyfile(precompiled, f"{header}.gch")
    # For where g++ cannot use the precompiled form, such as a second #include of it.
    header.write_text(f"#include_next <{_HEADER}>\n")


def _command(arguments: Sequence[str], files: Mapping[str, Path], limits: Limits, product: Path) -> Command:
    tools = {"/toolchain": toolchain.prefix(), "/lib64": toolchain.prefix() / toolchain.SYSROOT / "lib64"}
    return Command(
        profile=COMPILER,
        argv=("/toolchain/bin/g++", *_FLAGS, *arguments, "-o", "product"),
        limits=replace(limits, stack_bytes=64 * MIB),
        files={**tools, **files},
        env={"PATH": "/toolchain/bin", "LD_LIBRARY_PATH": "/toolchain/lib"},
        collect=(Collect("product", limits.scratch_bytes, product),),
    )


def _failure(report: Report, limits: Limits) -> str | None:
    """What to tell the author if the build failed, with the limit that it met."""
    if report.clean and report.collected == ("ok",):
        return None
    too_large = any(sign in report.stderr for sign in (b"File size limit exceeded", b"No space left on device"))
    passed = {
        Limit.CPU: f"the time limit of {limits.cpu_ms // 1000} s",
        Limit.WALL: f"the wall time limit of {limits.wall_ms // 1000} s",
        Limit.MEMORY: f"the memory limit of {limits.memory_bytes // MIB} MiB",
        Limit.OUTPUT: "the limit of 1 MiB of diagnostics",
        None: f"the file size limit of {limits.scratch_bytes // MIB} MiB" if too_large else "",
    }[report.exceeded]
    diagnostics = excerpt(report.stderr, _DIAGNOSTICS_BYTES)
    if passed:
        return f"compiling passed {passed}\n{diagnostics}".rstrip()
    return diagnostics or "the compiler made no program"
