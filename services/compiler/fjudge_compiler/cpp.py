"""Compiles C++ in a jail that holds only the sources and the toolchain."""

import functools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from fjudge.errors import HostError, TransientError
from fjudge.kinds.algorithmic.jobs import MAIN_FILE, BuildInput, BuildResult
from fjudge.programs import toolchain
from fjudge.records import Blob, Bucket
from fjudge.sandbox import COMPILER, Collect, Command, Limit, Limits, Report
from fjudge.sandbox.spec import MIB
from fjudge.text import excerpt, source_as_utf8
from fjudge.worker import deltas
from fjudge.worker.context import JobContext
from fjudge.worker.executor import JobExecutor
from fjudge_compiler import precompiled_headers

# These are FrontierCS's flags. _FORTIFY_SOURCE is left off, because it would abort real checkers that overrun a buffer.
_FLAGS = ("-O2", "-pipe", "-std=gnu++17")
# Programs are linked statically, so that their jails need no libraries. The C++ library has only weak references to
# these functions, so a static link omits them unless they are forced in, and a call to one of them then crashes.
THREAD_SYMBOLS = """
    __pthread_key_create pthread_cond_broadcast pthread_cond_destroy pthread_cond_signal pthread_cond_wait
    pthread_create pthread_detach pthread_getspecific pthread_join pthread_key_create pthread_key_delete
    pthread_mutex_lock pthread_mutex_unlock pthread_once pthread_rwlock_rdlock pthread_rwlock_unlock
    pthread_rwlock_wrlock pthread_setspecific
"""
_NAMED_STREAMS = "/named_streams.o"
_LINK_FLAGS = (
    *("-fuse-ld=mold", "-Wl,--no-fork,--threads=1"),  # mold links in a third of the time that GNU ld takes
    *("-static", "-s", *(f"-Wl,-u,{symbol}" for symbol in THREAD_SYMBOLS.split())),
    *(_NAMED_STREAMS, "-Wl,--wrap=__open"),
)
_SOLUTION_LIMITS = Limits(cpu_ms=10_000, wall_ms=60_000, memory_bytes=512 * MIB)
_HELPER_LIMITS = Limits(cpu_ms=120_000, wall_ms=600_000, memory_bytes=2048 * MIB, scratch_bytes=512 * MIB)
_DIAGNOSTICS_BYTES = 32 * 1024
# Solutions' binaries are stored as their differences from this program's. Most of them link the same library code.
_DELTA_BASE = """#include <iostream>
int main() { std::ios::sync_with_stdio(false); long n; std::cin >> n; std::cout << n << std::endl; }
"""

_delta_base: deltas.Base | None = None  # set by `prepare`


async def prepare(executor: JobExecutor) -> None:
    """Build the precompiled headers if they are missing or damaged, and the deltas' base, which tests the compiler."""
    global _delta_base

    async def compile_text(mounts: Mapping[str, Path], arguments: Sequence[str], text: str, output: Path) -> None:
        source = executor.scratch / "prepared.cpp"
        source.write_text(text)
        source.chmod(0o644)
        async with executor.pool.lease(1, short=True) as cores:
            command = _command((*arguments, MAIN_FILE), {MAIN_FILE: source}, _HELPER_LIMITS, output)
            report = await executor.sandbox.run(COMPILER, command, cores, mounts)
        source.unlink()
        if failure := _failure_message(report, _HELPER_LIMITS):
            raise HostError(
                f"the compiler does not work: {failure}\nRemedy: delete {toolchain.prefix()} and start again"
            )

    with tempfile.TemporaryDirectory(dir=executor.scratch) as folder:
        precompile = functools.partial(compile_text, _toolchain_mounts(), ("-x", "c++-header"))
        await _headers().ensure(precompile, Path(folder, "headers"))
        base = Path(folder, "base")
        await compile_text(_build_mounts(), (*precompiled_headers.flags_for(b""), *_LINK_FLAGS), _DELTA_BASE, base)
        _delta_base = deltas.Base(Bucket.ARTIFACTS, base.read_bytes())


async def build(job: BuildInput, context: JobContext) -> BuildResult:
    """Compile a solution or a helper. Return the stored or offered binary, or the diagnostics if the build fails."""
    texts = {name: await _read_source(blob, context, cached=job.helper) for name, blob in job.sources.items()}
    sources = {name: context.folder / f"source-{number}" for number, name in enumerate(texts)}
    for name, path in sources.items():
        path.write_bytes(texts[name])
        path.chmod(0o644)
    limits = _HELPER_LIMITS if job.helper else _SOLUTION_LIMITS
    includes = ["-I."] if job.helper else []
    includes += precompiled_headers.flags_for(texts[MAIN_FILE])
    binary = context.folder / "binary"
    command = _command((*includes, MAIN_FILE, *_LINK_FLAGS), sources, limits, binary)
    async with context.lease(short=True) as cores:
        report = await context.sandbox.run(COMPILER, command, cores, _build_mounts())
    _headers().check()
    if report.was_starved():
        raise TransientError("something outside the judge took the compiler's core")
    if failure := _failure_message(report, limits):
        if context.replaces_lost_file:  # as when it was close to the time limit. Losing a file must not cost a score
            raise TransientError("a source that has compiled before did not compile again")
        return BuildResult(None, failure, rejected=report.exit_code == 1 and not _exceeded_limit(report, limits))
    if job.helper:
        return BuildResult(await context.files.store(Bucket.CHECKERS, binary), "")
    assert _delta_base
    return BuildResult(context.files.offer(binary) or await _delta_base.store_delta(binary, context.files), "")


async def _read_source(blob: Blob, context: JobContext, *, cached: bool) -> bytes:
    """Return a source as UTF-8. Only helpers' sources are worth caching, because they share their headers."""
    if cached:
        return source_as_utf8((await context.files.fetch(blob)).read_bytes())
    with await context.files.open_once(blob) as file:
        return source_as_utf8(file.read())


@functools.cache
def _headers() -> precompiled_headers.Headers:
    return precompiled_headers.Headers((toolchain.name(), _FLAGS))


@functools.cache
def _toolchain_mounts() -> dict[str, Path]:
    return {
        "/toolchain": toolchain.prefix(),
        "/lib64": toolchain.prefix() / toolchain.SYSROOT / "lib64",
        _NAMED_STREAMS: toolchain.build_object(Path(__file__).with_name("named_streams.c")),
    }


def _build_mounts() -> dict[str, Path]:
    return {**_toolchain_mounts(), precompiled_headers.MOUNT: _headers().folder}


def _command(arguments: Sequence[str], files: Mapping[str, Path], limits: Limits, output: Path) -> Command:
    return Command(
        argv=("/toolchain/bin/g++", *_FLAGS, *arguments, "-o", "product"),
        limits=replace(limits, stack_bytes=64 * MIB),
        files=files,
        env={"PATH": "/toolchain/bin", "LD_LIBRARY_PATH": "/toolchain/lib"},
        collect=(Collect("product", limits.scratch_bytes, output),),
    )


def _failure_message(report: Report, limits: Limits) -> str | None:
    """Return the message for the source's author if the build failed, or None if it succeeded."""
    if report.clean and report.collected == ("ok",):
        return None
    diagnostics = excerpt(report.stderr, _DIAGNOSTICS_BYTES)
    if limit := _exceeded_limit(report, limits):
        return f"compilation exceeded {limit}\n{diagnostics}".rstrip()
    return diagnostics or "the compiler produced no program"


def _exceeded_limit(report: Report, limits: Limits) -> str | None:
    if report.exceeded:
        descriptions = {
            Limit.CPU: f"the time limit of {limits.cpu_ms // 1000} s",
            Limit.WALL: f"the wall time limit of {limits.wall_ms // 1000} s",
            Limit.MEMORY: f"the memory limit of {limits.memory_bytes // MIB} MiB",
            Limit.OUTPUT: "the limit of 1 MiB of diagnostics",
        }
        return descriptions[report.exceeded]
    if b"File size limit exceeded" in report.stderr or b"No space left on device" in report.stderr:
        return f"the file size limit of {limits.scratch_bytes // MIB} MiB"
    return None
