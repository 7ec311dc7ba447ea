"""Compiles C++ in a jail that holds the sources and the toolchain, and no file of the host's own."""

import functools
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from fjudge.bench import Bench, Workshop
from fjudge.errors import HostError, TransientError
from fjudge.kinds.algorithmic.tasks import MAIN_FILE, BuildTask, Built
from fjudge.programs import conda, toolchain
from fjudge.records import Bucket, excerpt
from fjudge.sandbox import COMPILER, Collect, Command, Limit, Limits, Report
from fjudge.sandbox.spec import MIB

# FrontierCS's own flags. No _FORTIFY_SOURCE: some real checkers overrun a buffer, and it would abort them.
_FLAGS = ("-O2", "-pipe", "-std=gnu++17")
# Static, so that a program's jail can be empty. Unless these symbols are forced in, std::thread aborts.
_THREAD_SYMBOLS = ("pthread_key_create", "__pthread_key_create", "pthread_create", "pthread_join")
_LINKER = ("-fuse-ld=mold", "-Wl,--no-fork,--threads=1")  # a third of the time of GNU ld
_LINK_FLAGS = (*_LINKER, "-static", "-s", *(f"-Wl,-u,{symbol}" for symbol in _THREAD_SYMBOLS))
_SOLUTION_LIMITS = Limits(cpu_ms=10_000, wall_ms=60_000, memory_bytes=512 * MIB)
_HELPER_LIMITS = Limits(cpu_ms=120_000, wall_ms=600_000, memory_bytes=2048 * MIB, scratch_bytes=512 * MIB)
_DIAGNOSTICS_BYTES = 32 * 1024

# The headers that most solutions start with, by the file that stands in for the first of them. g++
# uses a precompiled header only for a source's first #include, and only if no macro before could change it.
_PRECOMPILED = {
    "any/bits/stdc++.h": ("bits/stdc++.h",),
    "any/iostream": ("iostream",),
    "vector/iostream": ("iostream", "vector"),  # holds more than its name says, so it needs the test below
}
_GAP = rb"(?:\s|//[^\\\r\n]*+[\r\n]|/\*[^\\*]*+\*/)*+"
_STARTS_WITH_BOTH = re.compile(_GAP + rb"#include *<iostream>[ \t]*[\r\n]" + _GAP + rb"#include *<vector>")


async def prepare(shop: Workshop) -> None:
    """Precompile the headers, once for each toolchain."""
    if conda.is_made(_precompiled()):
        return
    with tempfile.TemporaryDirectory(dir=shop.scratch) as name:
        source, results = Path(name, "all.h"), Path(name, "results")
        for place, headers in _PRECOMPILED.items():
            source.write_text("".join(f"#include <{header}>\n" for header in headers))
            source.chmod(0o644)
            (results / place).parent.mkdir(parents=True, exist_ok=True)
            # For where g++ cannot use the precompiled form, such as a second #include of it.
            (results / place).write_text(f"#include_next <{headers[0]}>\n")
            command = _command(
                ("-x", "c++-header", "all.h"), {"all.h": source}, _HELPER_LIMITS, results / f"{place}.gch"
            )
            async with shop.pool.lease(1) as cores:
                report = await shop.sandbox.run(COMPILER, command, cores, _tools())
            if failure := _failure(report, _HELPER_LIMITS):
                raise HostError(f"the compiler does not work in the sandbox: {failure}")
        conda.make_once(_precompiled(), functools.partial(_install_headers, results))


async def build(task: BuildTask, bench: Bench) -> Built:
    files = {name: await bench.files.fetch(blob) for name, blob in task.sources.items()}
    limits = _HELPER_LIMITS if task.helper else _SOLUTION_LIMITS
    includes = ["-I."] if task.helper else []
    if _STARTS_WITH_BOTH.match(files[MAIN_FILE].read_bytes()):
        includes.append("-I/precompiled/vector")
    binary = bench.folder / "binary"
    command = _command((*includes, "-I/precompiled/any", MAIN_FILE, *_LINK_FLAGS), files, limits, binary)
    async with bench.lease() as cores:
        report = await bench.sandbox.run(COMPILER, command, cores, {**_tools(), "/precompiled": _precompiled()})
    if report.was_starved():
        raise TransientError("something outside the judge took the compiler's core")
    if failure := _failure(report, limits):
        return Built(None, failure)
    return Built(await bench.files.keep(Bucket.CHECKERS if task.helper else Bucket.ARTIFACTS, binary), "")


@functools.cache
def _precompiled() -> Path:
    return conda.folder_for("precompiled", repr((toolchain.name(), _FLAGS, _PRECOMPILED)).encode())


def _install_headers(results: Path, folder: Path) -> None:
    for made in (path for path in results.rglob("*") if path.is_file()):
        target = folder / made.relative_to(results)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(made, target)


def _tools() -> dict[str, Path]:
    return {"/toolchain": toolchain.prefix(), "/lib64": toolchain.prefix() / toolchain.SYSROOT / "lib64"}


def _command(arguments: Sequence[str], files: Mapping[str, Path], limits: Limits, product: Path) -> Command:
    return Command(
        argv=("/toolchain/bin/g++", *_FLAGS, *arguments, "-o", "product"),
        limits=replace(limits, stack_bytes=64 * MIB),
        files=files,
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
