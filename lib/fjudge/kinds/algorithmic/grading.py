"""Runs cases: the solution in one jail, and its checker or interactor in another. The limits are FrontierCS's."""

import asyncio
import contextlib
import io
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from fjudge.bench import Bench
from fjudge.kinds.algorithmic import verdicts
from fjudge.kinds.algorithmic.tasks import Case, Graded, GradeTask
from fjudge.records import CaseResult
from fjudge.sandbox import SOLUTION, Command, Limits, Sandbox, Sink
from fjudge.sandbox.spec import MIB

OUTPUT_LIMIT_BYTES = 128 * MIB
_STDERR = Sink(64 * MIB, keep_bytes=64 * 1024)
_INTERACTIVE_STDERR = replace(_STDERR, limit_bytes=MIB)
_CHECKER_LIMITS = Limits(cpu_ms=10_000, wall_ms=20_000, memory_bytes=256 * MIB)
_INTERACTOR_FACTOR = 4
_ENV = {"PATH": "/usr/bin:/bin"}


async def grade(task: GradeTask, bench: Bench) -> Graded:
    runner = _Runner(
        sandbox=bench.sandbox,
        solution=await bench.files.fetch(task.solution),
        helper=await bench.files.fetch(task.helper),
        files={name: await bench.files.fetch(blob) for name, blob in task.files.items()},
        folder=bench.folder,
    )
    run = runner.interact if task.interactive else runner.run_and_check
    async with bench.pool.lease(bench.cores) as cores:
        return Graded(tuple([await run(case, cores) for case in task.cases]))


@dataclass(frozen=True, kw_only=True)
class _Runner:
    sandbox: Sandbox
    solution: Path
    helper: Path
    files: Mapping[str, Path]
    folder: Path

    async def run_and_check(self, case: Case, cores: Sequence[int]) -> CaseResult:
        output = self.folder / f"output-{cores[0]}"
        command = replace(
            self._solution_command(replace(_limits(case), address_space_bytes=case.memory_bytes)),
            stdin=self.files[case.input],
            stdout=Sink(OUTPUT_LIMIT_BYTES, output),
            stderr=_STDERR,
        )
        try:
            solution = await self.sandbox.run(command, cores)
            if not solution.clean:
                fits = _image_bytes(self.solution) < case.memory_bytes
                return verdicts.with_facts(verdicts.failed_solution(solution, case.memory_bytes, fits), solution, None)
            command = self._helper_command(case, _CHECKER_LIMITS)
            checker = await self.sandbox.run(replace(command, files={**command.files, "out.txt": output}), cores)
        finally:
            output.unlink(missing_ok=True)
        return verdicts.with_facts(verdicts.checked(checker), solution, checker)

    async def interact(self, case: Case, cores: Sequence[int]) -> CaseResult:
        """Neither side is killed when the other ends: each meets a closed pipe, or its own limits."""
        with _pipe() as (questions, ask), _pipe() as (answers, answer):
            asker = replace(
                self._solution_command(_limits(case)), stdin=answers, stdout=ask, stderr=_INTERACTIVE_STDERR
            )
            answerer = replace(
                self._helper_command(case, _limits(case, _INTERACTOR_FACTOR)), stdin=questions, stdout=answer
            )
            async with (
                self.sandbox.start(answerer) as interactor_jail,
                self.sandbox.start(asker) as solution_jail,
                asyncio.TaskGroup() as both,
            ):
                runs = [both.create_task(jail.run(cores)) for jail in (interactor_jail, solution_jail)]
        interactor, solution = (run.result() for run in runs)
        return verdicts.with_facts(verdicts.interacted(solution, interactor, case.memory_bytes), solution, interactor)

    def _solution_command(self, limits: Limits) -> Command:
        return Command(profile=SOLUTION, argv=("a",), limits=limits, files={"a": self.solution}, env=_ENV)

    def _helper_command(self, case: Case, limits: Limits) -> Command:
        files = {"helper": self.helper, "in.txt": self.files[case.input], "ans.txt": self.files[case.answer]}
        argv = ("helper", "in.txt", "out.txt", "ans.txt")
        return Command(profile=SOLUTION, argv=argv, limits=limits, files=files, env=_ENV)


def _limits(case: Case, factor: int = 1) -> Limits:
    cpu_ms = case.time_ms * factor
    return Limits(cpu_ms=cpu_ms, wall_ms=2 * cpu_ms, memory_bytes=case.memory_bytes * factor)


@contextlib.contextmanager
def _pipe() -> Iterator[tuple[io.FileIO, io.FileIO]]:
    read_end, write_end = os.pipe()
    with io.FileIO(read_end, "r") as reader, io.FileIO(write_end, "w") as writer:
        yield reader, writer


def _image_bytes(binary: Path) -> int:
    """The address space that an ELF file takes when it is loaded, with its static arrays."""
    with binary.open("rb") as file:
        head = file.read(4096)
    try:
        table, entry_size, entries = struct.unpack_from("<32xQ14xHH", head)
        segments = [struct.unpack_from("<I36xQ", head, table + n * entry_size) for n in range(entries)]
    except (struct.error, OverflowError):
        return 0
    return sum(size for segment_type, size in segments if segment_type == 1)
